// What a checked heap knows of its blocks. It is kept by address and apart from the blocks, so it
// outlives a slab, and an overflow cannot change it.
//
//   FaultLog | ledger states | the tables of heap/control.h | ledgers | blocks
//
// Blocks start on cells of 32 bytes, and one word marks a line of 16 cells. A page's ledger is
// committed with the page, so it holds garbage until the first block there opens it.
#pragma once

#include "../heap/control.h"

namespace rocalloc::detail::checked {

constexpr u32 kCellBytes = 32;
constexpr u32 kLineCells = 16;
constexpr u32 kLineBytes = kLineCells * kCellBytes;
constexpr u32 kPageLines = kPageBytes / kLineBytes;

// Three sets of the cells of a line.
struct Marks {
  u64 bits;

  ROCALLOC_HOST_DEVICE static Marks of(u32 watched, u32 starts, u32 live) {
    return {watched | u64{starts} << 16 | u64{live} << 32};
  }
  // Freed, and filled with the pattern.
  ROCALLOC_HOST_DEVICE u32 watched() const { return field<0, kLineCells>(bits); }
  // A block starts here, or did and its memory has not been handed out since.
  ROCALLOC_HOST_DEVICE u32 starts() const { return field<16, kLineCells>(bits); }
  ROCALLOC_HOST_DEVICE u32 live() const { return field<32, kLineCells>(bits); }
};

// Offsets count bytes from page 0.
ROCALLOC_HOST_DEVICE u64 offset_of(Handle heap, const void* address) {
  return hw::afresh(reinterpret_cast<uptr>(address)) - reinterpret_cast<uptr>(heap.page_address(0));
}
ROCALLOC_HOST_DEVICE char* address_at(Handle heap, u64 offset) {
  return heap.page_address(0) + offset;
}
ROCALLOC_HOST_DEVICE u32 page_at(u64 offset) { return static_cast<u32>(offset / kPageBytes); }
ROCALLOC_HOST_DEVICE u32 line_at(u64 offset) { return static_cast<u32>(offset / kLineBytes); }
ROCALLOC_HOST_DEVICE u32 cell_bit(u64 offset) { return 1u << (offset / kCellBytes % kLineCells); }
ROCALLOC_HOST_DEVICE u64 cell_offset(u32 line, u32 cell) {
  return u64{line} * kLineBytes + u64{cell} * kCellBytes;
}

// The cells of a block, a line at a time. It is three registers.
class CellRange {
 public:
  // `bytes` is whole cells. If there are none, `block` may be anything.
  ROCALLOC_DEVICE CellRange(Handle heap, const char* block, usize bytes) {
    const u64 first = offset_of(heap, block);
    const u64 last = first + hw::afresh(bytes) - 1;
    line_ = line_at(first);
    lines_ = bytes != 0 ? line_at(last) - line_ + 1 : 0;
    ends_ = (kAllCells + 1 - cell_bit(first)) | (2 * cell_bit(last) - 1) << kLineCells;
  }

  ROCALLOC_DEVICE bool is_empty() const { return lines_ == 0; }
  ROCALLOC_DEVICE u32 line() const { return line_; }
  ROCALLOC_DEVICE u32 cells() const {
    return ends_ & (lines_ == 1 ? ends_ >> kLineCells : kAllCells);
  }
  ROCALLOC_DEVICE void next() {
    ++line_;
    lines_ -= is_empty() ? 0 : 1;
    ends_ |= kAllCells;
  }

 private:
  static constexpr u32 kAllCells = (1u << kLineCells) - 1;

  u32 line_;
  u32 lines_;
  u32 ends_;  // the cells from the start on in this line, and up to the end in the last line
};

class alignas(kCellBytes) Ledger {
 public:
  // The size that was asked for the block whose start is marked at `offset`.
  ROCALLOC_HOST_DEVICE u64 size_at(u64 offset) const {
    const u16 size = sizes_[offset % kPageBytes / kCellBytes];
    return size != kLong ? size : long_sizes_[offset % kPageBytes / kLongAlignment];
  }
  ROCALLOC_HOST_DEVICE void set_size(u64 offset, u64 size) {
    sizes_[offset % kPageBytes / kCellBytes] = size < kLong ? static_cast<u16>(size) : kLong;
    if (size >= kLong) long_sizes_[offset % kPageBytes / kLongAlignment] = size;
  }

  u64 marks[kPageLines];

 private:
  static constexpr u16 kLong = 0xFFFF;
  static constexpr u32 kLongAlignment = kPageBytes / 8;  // of every class above a page

  u16 sizes_[kPageBytes / kCellBytes];
  u64 long_sizes_[kPageBytes / kLongAlignment];
};

constexpr u32 kLedgerShut = 0;
constexpr u32 kLedgerOpening = 1;
constexpr u32 kLedgerOpen = 2;

ROCALLOC_HOST_DEVICE u32* ledger_state(Handle heap, u32 page) {
  return reinterpret_cast<u32*>(heap.leased_slots()) - heap.table_pages() + page;
}
ROCALLOC_HOST_DEVICE Ledger* ledger(Handle heap, u32 page) {
  return reinterpret_cast<Ledger*>(heap.bitfield(heap.table_pages())) + page;
}

// The line's ledger must be open.
ROCALLOC_DEVICE u64* marks_of(Handle heap, u32 line) {
  return ledger(heap, line / kPageLines)->marks + line % kPageLines;
}

ROCALLOC_DEVICE u64 size_at(Handle heap, u64 offset) {
  return ledger(heap, page_at(offset))->size_at(offset);
}

ROCALLOC_DEVICE bool is_open(Handle heap, u32 page) {
  // Acquires from try_to_open.
  return hw::load<acquire, device_scope>(ledger_state(heap, page)) == kLedgerOpen;
}

// Safe for any offset at all: it reads only tables that are always committed.
ROCALLOC_DEVICE bool has_ledger(Handle heap, u64 offset) {
  return offset / kPageBytes < heap.table_pages() && is_open(heap, page_at(offset));
}

// False while another lane is opening it.
ROCALLOC_DEVICE bool try_to_open(Handle heap, u32 page) {
  if (is_open(heap, page)) return true;
  u32* const state = ledger_state(heap, page);
  if (hw::compare_exchange<relaxed, device_scope>(state, kLedgerShut, kLedgerOpening) !=
      kLedgerShut) {
    return false;
  }
  u64* const marks = ledger(heap, page)->marks;
  hw::note_write(marks, kPageLines * sizeof(u64));
  ROCALLOC_NO_UNROLL
  for (u32 line = 0; line < kPageLines; ++line) marks[line] = 0;
  // Releases the marks to is_open.
  hw::store<release, device_scope>(state, kLedgerOpen);
  return true;
}

// Each lane opens the pages from `page` up to `end`. The lane it waits for may be in this wave.
ROCALLOC_DEVICE void open_ledgers(Handle heap, u64 mask, u32 page, u32 end) {
  ROCALLOC_NO_UNROLL
  while (gpu::ballot(mask, page < end) != 0) {
    if (page >= end) continue;
    if (try_to_open(heap, page)) {
      ++page;
    } else {
      hw::sleep(tuning::kSleepStepNanoseconds);
    }
  }
}

}  // namespace rocalloc::detail::checked
