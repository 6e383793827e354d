// What a checked heap does round each allocation and free.
//
// A block gets a guard, which its free looks at. A free must first clear the block's live mark, so
// the allocator never sees a bad pointer. It then fills the block, and marks its cells as watched.
// Whoever is next given a watched cell, in any class, looks at it first. No freed memory is held
// back.
#pragma once

#include "faults.h"
#include "teams.h"

namespace rocalloc::detail::checked {

ROCALLOC_DEVICE u32 watched_in(Handle heap, CellRange range) {
  return Marks{peek(marks_of(heap, range.line()))}.watched() & range.cells();
}

// Reports the first change among the watched cells of each lane's range.
ROCALLOC_DEVICE void inspect(Handle heap, u64 mask, const char* block, usize size) {
  bool is_suspect = false;
  ROCALLOC_NO_UNROLL
  for (CellRange rest(heap, block, padded(size)); gpu::ballot(mask, !rest.is_empty()) != 0;
       rest.next()) {
    is_suspect |=
        Team(mask).sees_change(heap, rest.line(), rest.is_empty() ? 0 : watched_in(heap, rest));
  }
  if (gpu::ballot(mask, is_suspect) == 0) return;
  const char* changed = nullptr;
  ROCALLOC_NO_UNROLL
  for (CellRange rest(heap, block, padded(size)); !rest.is_empty() && changed == nullptr;
       rest.next()) {
    changed = find_change_in_cells(heap, rest.line(), watched_in(heap, rest));
  }
  if (changed != nullptr) report(heap, Kind::use_after_free, Finder::call, changed);
}

// Makes a live block of what the allocator gave for padded(size). `block` may be null.
ROCALLOC_DEVICE void admit(Handle heap, u64 mask, char* block, usize size) {
  size = block != nullptr ? hw::afresh(size) : 0;
  const u64 first = offset_of(heap, block);
  open_ledgers(heap, mask, page_at(first), size != 0 ? page_at(first + padded(size) - 1) + 1 : 0);
  gpu::sync_lanes(mask);  // lanes read each other's blocks, from here
  inspect(heap, mask, block, size);
  gpu::sync_lanes(mask);  // to here; and a report needs the marks that are about to go
  if (size == 0) return;

  ROCALLOC_NO_UNROLL
  for (CellRange rest(heap, block, padded(size)); !rest.is_empty(); rest.next()) {
    hw::post_and<device_scope>(marks_of(heap, rest.line()),
                               ~Marks::of(rest.cells(), rest.cells(), 0).bits);
  }
  fill(block + size / kCellBytes * kCellBytes, block + padded(size));
  hw::unpoison(block, size);
  const u64 offset = offset_of(heap, block);
  ledger(heap, page_at(offset))->set_size(offset, size);
  hw::post_or<device_scope>(marks_of(heap, line_at(offset)),
                            Marks::of(0, cell_bit(offset), cell_bit(offset)).bits);
}

ROCALLOC_DEVICE bool may_be_block(Handle heap, u64 offset) {
  return offset % kCellBytes == 0 && has_ledger(heap, offset);
}

// 0 unless `block` is live.
ROCALLOC_DEVICE usize live_size(Handle heap, const void* block) {
  const u64 offset = offset_of(heap, block);
  if (!may_be_block(heap, offset)) return 0;
  const Marks marks{peek(marks_of(heap, line_at(offset)))};
  return (marks.live() & cell_bit(offset)) != 0 ? size_at(heap, offset) : 0;
}

// Takes a block from its owner and returns its size. Of the lanes that try at once, one succeeds.
// Any other pointer is reported, and gives 0.
ROCALLOC_DEVICE usize seize(Handle heap, const char* block) {
  const u64 offset = offset_of(heap, block);
  const u32 cell = cell_bit(offset);
  Marks marks{};
  if (may_be_block(heap, offset)) {
    marks.bits = hw::fetch_and<relaxed, device_scope>(marks_of(heap, line_at(offset)),
                                                      ~Marks::of(0, 0, cell).bits);
  }
  usize size = 0;
  const char* culprit = block;
  Kind kind = (marks.starts() & cell) != 0 ? Kind::double_free : Kind::invalid_free;
  if ((marks.live() & cell) != 0) {
    size = size_at(heap, offset);
    culprit = find_change_in_guard(block, size);
    kind = Kind::overflow;
  } else {
    stop_sanitizer_at_bad_free(heap);
  }
  if (culprit != nullptr) report(heap, kind, Finder::call, culprit);
  return size;
}

// The fence of the block's release passes the pattern and these marks on to inspect.
ROCALLOC_DEVICE void watch(Handle heap, u64 mask, char* block, usize bytes) {
  Team(mask).fill_ranges(block, bytes);
  ROCALLOC_NO_UNROLL
  for (CellRange rest(heap, block, bytes); !rest.is_empty(); rest.next()) {
    hw::post_or<device_scope>(marks_of(heap, rest.line()), Marks::of(rest.cells(), 0, 0).bits);
  }
}

// Returns the block to release: null for a bad pointer.
ROCALLOC_DEVICE void* retire(Handle heap, u64 mask, void* block) {
  const usize size = block != nullptr ? seize(heap, static_cast<char*>(block)) : 0;
  watch(heap, mask, static_cast<char*>(block), whole_cells(size));
  return size != 0 ? block : nullptr;
}

// For a realloc that stays in place.
ROCALLOC_DEVICE void shrink(Handle heap, void* pointer, usize old_size, usize size) {
  char* const block = static_cast<char*>(pointer);
  const char* const changed = find_change_in_guard(block, old_size);
  if (changed != nullptr) report(heap, Kind::overflow, Finder::call, changed);
  hw::poison(block + size, padded(old_size) - size);
  restore_guard(block, size);
  const u64 offset = offset_of(heap, block);
  ledger(heap, page_at(offset))->set_size(offset, size);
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
