// What the public calls do when their fast paths do not serve, and all that they do in a checked
// heap. A program holds these functions once, however many call sites it has.
#pragma once

#include "../checked/checks.h"
#include "../heap/allocate.h"
#include "../heap/release.h"
#include "../heap/resize.h"
#include "../heap/runs.h"
#include "../heap/transfer.h"

// A linker keeps one copy of an inline function, so those without the checks have other names.
// Heap's own calls take a tag instead: it must stay one type, to pass between both kinds of file.
#ifdef ROCALLOC_NO_CHECKS
#define ROCALLOC_CALLS without_checks
#define ROCALLOC_HEAP_CALL __attribute__((abi_tag("without_checks"))) ROCALLOC_DEVICE
#else
#define ROCALLOC_CALLS with_checks
#define ROCALLOC_HEAP_CALL ROCALLOC_DEVICE
#endif

namespace rocalloc::detail {
inline namespace ROCALLOC_CALLS {

#ifdef ROCALLOC_NO_CHECKS
constexpr bool kHasChecks = false;
#else
constexpr bool kHasChecks = true;
#endif

struct BlockRequest {
  usize bytes;
  u8 alignment_shift = 0;
  bool is_optional = false;  // the caller can do without, so a null is no failure

  ROCALLOC_DEVICE u32 alignment() const { return 1u << alignment_shift; }
  ROCALLOC_DEVICE u32 size_class() const {
    // The class of a multiple of the alignment is one too, and slabs start on a page.
    return alignment() >= kPageBytes ? kRunClass : class_of(((bytes - 1) | (alignment() - 1)) + 1);
  }
};

// A kernel without the checks would make blocks that a checked heap has no record of.
ROCALLOC_DEVICE bool runs_checks(Handle heap) {
  if (!kHasChecks && heap.is_checked()) {
    hw::stop("rocalloc: this heap is checked, but the kernel was built with ROCALLOC_NO_CHECKS");
  }
  return kHasChecks && heap.is_checked();
}

// What the allocator has to find for a request.
ROCALLOC_DEVICE BlockRequest with_guard(Handle heap, BlockRequest request) {
  if (kHasChecks && heap.is_checked()) request.bytes = checked::padded(request.bytes);
  return request;
}

ROCALLOC_DEVICE_COLD char* serve_runs(Handle heap, hw::NarrowMask mask, BlockRequest request) {
  hw::save_callers_registers(serve_runs);
  heap = heap.uniform();
  return allocate_run(heap, mask, with_guard(heap, request).bytes, pages_for(request.alignment()));
}

ROCALLOC_DEVICE_COLD void check_allocation(Handle heap, hw::NarrowMask mask, char* block,
                                           usize bytes) {
  heap = heap.uniform();
  if (runs_checks(heap)) checked::admit(heap, mask, block, bytes);
}

// Counts the nulls, and makes the blocks of a checked heap live.
ROCALLOC_DEVICE_COLD void finish_allocation(Handle heap, hw::NarrowMask mask, BlockRequest request,
                                            char* block) {
  hw::save_callers_registers(finish_allocation);
  count_failures(heap, mask, block == nullptr && request.bytes != 0 && !request.is_optional,
                 request.bytes);
  if (heap.is_checked()) check_allocation(heap, mask, block, request.bytes);
}

// Returns the block to free: null for a bad pointer.
ROCALLOC_DEVICE_COLD void* check_free(Handle heap, hw::NarrowMask mask, void* block) {
  heap = heap.uniform();
  return runs_checks(heap) ? checked::retire(heap, mask, block) : block;
}

// For a wave with lanes missing, or with blocks that are no chunks.
struct SlowFree {
  PageEntry entry;
  u32 freed;  // as mark_chunk returns it
};

// `entry` is what begin_free gave, if the fast path has called it.
ROCALLOC_DEVICE SlowFree mark_chunks(Handle heap, u64 mask, void* block, PageEntry entry) {
  if (entry.bits == PageEntry::unread().bits) entry = begin_free(heap, mask, block);
  const u64 chunk_lanes = gpu::ballot(mask, entry.is_slab());
  return {entry, entry.is_slab() ? mark_chunk(heap, chunk_lanes, block, entry) : 0};
}

ROCALLOC_DEVICE_COLD SlowFree free_chunks(Handle heap, hw::NarrowMask mask, void* block,
                                          PageEntry entry) {
  if (!takes_lone_path(mask)) return mark_chunks(heap, mask, block, entry);
  entry = entry_of_block(heap, block);
  release_contents();
  return {entry, entry.is_slab() ? mark_lone_chunk(heap, block, entry) : 0};
}

ROCALLOC_DEVICE_COLD usize checked_size(Handle heap, const void* block) {
  return runs_checks(heap) ? checked::live_size(heap, block) : 0;
}

// Makes the block hold `bytes` where it lies, in the lanes that give one. It has `usable` bytes
// now. A shrinking always succeeds.
ROCALLOC_DEVICE_COLD bool resize_in_place(Handle heap, hw::NarrowMask mask, void* block,
                                          usize usable, usize bytes) {
  hw::save_callers_registers(resize_in_place);
  const bool shrinks = block != nullptr && bytes <= usable;
  if (runs_checks(heap)) {
    // A block that grows always moves, so that a stale pointer to it shows.
    if (!shrinks) block = nullptr;
    if (shrinks) checked::shrink(heap, block, usable, bytes);
    bytes = checked::padded(bytes);
  }
  const u32 page = block != nullptr && bytes <= kMaxHeapBytes / 2 ? heap.page_of(block) : kNoPage;
  const PageEntry entry = entry_of(heap, page);
  const PageRun run{page, entry.is_run() ? entry.run_pages() : 0};
  return resize_run(heap, mask, run, pages_for(bytes)) || shrinks;
}

// Zeroes if `from` is null.
ROCALLOC_DEVICE_COLD void copy_block(Handle heap, hw::NarrowMask mask, void* to, const void* from,
                                     usize bytes) {
  hw::save_callers_registers(copy_block);
  // Whole granules would reach into a checked block's guard.
  if (runs_checks(heap)) bytes = checked::transfer_tail(to, from, bytes);
  transfer(mask, to, from, bytes);
}

}  // namespace ROCALLOC_CALLS
}  // namespace rocalloc::detail
