// What a checked heap does round each allocation and free.
//
// A block gets a guard, which its free looks at. A free must first clear the live bit of the
// block's record, so the allocator never sees a bad pointer. It then fills the block, and marks
// those cells as watched. Whoever is next given a watched cell, in any class, looks at it first. No
// freed memory is held back.
#pragma once

#include "faults.h"
#include "sharing.h"

namespace rocalloc::detail::checked {

// To watch every freed byte would make a large launch run at the speed of the device's memory. So
// one with more threads than this watches a matching share of its blocks whole, and the others'
// heads.
constexpr u32 kFullyWatchedThreads = 16384;
constexpr u32 kHeadBytes = 64;

ROCALLOC_DEVICE usize watched_bytes(u64 offset, usize size) {
  const u32 draw = scale_to(scatter(static_cast<u32>(offset / kCellBytes)), hw::waves_in_launch());
  const bool is_whole = draw < kFullyWatchedThreads / gpu::wave_size();
  return whole_cells(is_whole || size < kHeadBytes ? size : kHeadBytes);
}

// Clears the marks of the bytes `first` to `last`, and reports the first change that it finds in a
// watched cell. It goes down, so that a report still finds the start of the freed block.
ROCALLOC_DEVICE void reclaim(Handle heap, u64 first, u64 last) {
  bool has_reported = false;
  ROCALLOC_NO_UNROLL
  for (u32 line = line_at(last); line >= line_at(first); --line) {
    const u32 cells = cells_between(line, first, last);
    const u64 own = Marks::of(cells, cells).bits;
    const Marks old{own & hw::fetch_and<relaxed, device_scope>(marks_of(heap, line), ~own)};
    const char* const changed = find_change_in_cells(heap, line, has_reported ? 0 : old.watched());
    if (changed == nullptr) continue;
    const u64 starts = Marks::of(0, old.starts()).bits;
    hw::post_or<device_scope>(marks_of(heap, line), starts);
    report(heap, Kind::use_after_free, Finder::call, changed);
    hw::post_and<device_scope>(marks_of(heap, line), ~starts);
    has_reported = true;
  }
}

// Makes a live block of what the allocator gave for padded(size). `block` may be null.
ROCALLOC_DEVICE void admit(Handle heap, u64 mask, char* block, usize size) {
  size = block != nullptr ? hw::opaque(size) : 0;
  const u64 first = offset_of(heap, block);
  const u64 last = first + padded(size) - 1;
  open_ledgers(heap, mask, page_at(first), size != 0 ? page_at(last) + 1 : 0);
  if (size != 0) {
    reclaim(heap, first, last);
    record_live_block(heap, first, size);
  }
  const usize guarded = size / kCellBytes * kCellBytes;
  fill_together(mask, block + guarded, padded(size) - guarded);
  // With the first cell whole in the cache, the owner's first store need not fetch it from memory.
  fill_together(mask, block, guarded != 0 ? kCellBytes : 0);
  hw::unpoison(block, size);
}

ROCALLOC_DEVICE bool may_be_block(Handle heap, u64 offset) {
  return offset % kCellBytes == 0 && has_ledger(heap, offset);
}

// 0 unless `block` is live.
ROCALLOC_DEVICE usize live_size(Handle heap, const void* block) {
  const u64 offset = offset_of(heap, block);
  if (!may_be_block(heap, offset)) return 0;
  const Record record = record_at(heap, offset);
  return record.is_live() ? size_of(heap, offset, record) : 0;
}

struct Seizure {
  usize size;           // 0 unless the block was live
  const char* culprit;  // null if there is nothing to report
  Kind kind;
};

// Takes a block from its owner. Of the lanes that try at once, one succeeds.
ROCALLOC_DEVICE Seizure seize(Handle heap, const char* block) {
  const u64 offset = offset_of(heap, block);
  Record record{};
  if (may_be_block(heap, offset)) {
    record.bits = hw::fetch_and_short<device_scope>(record_of(heap, offset), Record::kLive - 1);
  }
  if (!record.is_live()) {
    stop_sanitizer_at_bad_free(heap);
    return {0, block, record.bits != 0 ? Kind::double_free : Kind::invalid_free};
  }
  const usize size = size_of(heap, offset, record);
  return {size, find_change_in_guard(block, size), Kind::overflow};
}

// Returns the block to release: null for a bad pointer. The fence of that release passes the
// pattern and the marks on to reclaim.
ROCALLOC_DEVICE void* retire(Handle heap, u64 mask, void* pointer) {
  char* const block = static_cast<char*>(pointer);
  const auto [size, culprit, kind] = block != nullptr ? seize(heap, block) : Seizure{};
  const u64 first = offset_of(heap, block);
  const usize watched = watched_bytes(first, size);
  if (size != 0) {
    const u64 last = first + watched - 1;
    u32 start = cell_bit(first);
    ROCALLOC_NO_UNROLL
    for (u32 line = line_at(first); line <= line_at(last); ++line, start = 0) {
      hw::post_or<device_scope>(marks_of(heap, line),
                                Marks::of(cells_between(line, first, last), start).bits);
    }
  }
  fill_together(mask, block, watched);
  hw::poison(block, padded(size));
  // After the marks, by which it finds the block.
  if (culprit != nullptr) report(heap, kind, Finder::call, culprit);
  return size != 0 ? block : nullptr;
}

// For a realloc that stays in place.
ROCALLOC_DEVICE void shrink(Handle heap, void* pointer, usize old_size, usize size) {
  char* const block = static_cast<char*>(pointer);
  const char* const changed = find_change_in_guard(block, old_size);
  if (changed != nullptr) report(heap, Kind::overflow, Finder::call, changed);
  hw::poison(block + size, padded(old_size) - size);
  restore_guard(block, size);
  record_live_block(heap, offset_of(heap, block), size);
}

// Copies, or zeroes, the bytes after the last whole granule. Returns how many are left before them.
ROCALLOC_DEVICE usize transfer_tail(void* to, const void* from, usize bytes) {
  ROCALLOC_NO_UNROLL
  for (; bytes % kGranuleBytes != 0; --bytes) {
    static_cast<u8*>(to)[bytes - 1] = from != nullptr ? static_cast<const u8*>(from)[bytes - 1] : 0;
  }
  return bytes;
}

}  // namespace rocalloc::detail::checked
