// The part of each public call that is inlined at its call site.
//
// On AMD it serves any lanes. On NVIDIA it serves a whole wave, whose mask is a constant and so
// makes wave calls cheap; the test for a checked heap shares the branch on that.
//
// There, lanes that call a function with atomics in it are left behind by the rest of their
// wave, which then runs the kernel's loop once for each part. So realloc and the containers, whose
// lanes call at different times, pay for a larger call site that serves any lanes inline.
#pragma once

#include "slow_paths.h"

namespace rocalloc::detail {
inline namespace ROCALLOC_CALLS {

ROCALLOC_DEVICE bool takes_whole_wave_path(Handle heap, u64 mask) {
  return hw::has_costly_masks() && hw::is_whole_wave(mask) && !heap.is_checked();
}

// Carries on from `own`, which is as far as a fast path got.
ROCALLOC_DEVICE void* pursue_block(Handle heap, u64 mask, BlockRequest request, Pursuit own) {
  SearchPolicy policy;
  ROCALLOC_NO_UNROLL
  for (;;) {
    own = pursue_chunks(heap, mask, own);
    if (own.is(Pursuit::Stage::done)) break;
    if (own.searches_for != 0) own = search_for_chunks(heap, own, &policy);
  }
  char* block = own.chunk();
  const bool wants_run = own.refill.slot().size_class() == kRunClass && request.bytes != 0;
  const u64 run_lanes = gpu::ballot(mask, wants_run);
  if (wants_run) block = serve_runs(heap, run_lanes, request);
  if (gpu::ballot(mask, heap.is_checked() || (block == nullptr && request.bytes != 0)) != 0)
    finish_allocation(heap, mask, request, block);
  return block;
}

enum class Inline : u8 { whole_wave, any_lanes };

ROCALLOC_DEVICE bool serves_any_lanes(Inline asked) {
  return asked == Inline::any_lanes || !hw::has_costly_masks();
}

template <Inline kInline>
ROCALLOC_DEVICE Pursuit begin_allocation(Handle heap, u64 mask, BlockRequest request) {
  if (takes_whole_wave_path(heap, mask))
    return attempt_allocation(heap, whole_wave(), request.size_class());
  if (serves_any_lanes(kInline) && !heap.is_checked())
    return attempt_allocation(heap, mask, request.size_class());
  return Pursuit::of(Pursuit::Stage::unbegun, {with_guard(heap, request).size_class()}, 0, {});
}

template <Inline kInline = Inline::whole_wave>
ROCALLOC_DEVICE void* allocate(Handle heap, u64 mask, BlockRequest request) {
  const Pursuit own = begin_allocation<kInline>(heap, mask, request);
  return own.is(Pursuit::Stage::done) ? own.chunk() : pursue_block(heap, mask, request, own);
}

template <Inline kInline = Inline::whole_wave>
ROCALLOC_DEVICE void deallocate(Handle heap, u64 mask, void* block) {
  PageEntry entry = PageEntry::unread();
  if (takes_whole_wave_path(heap, mask)) {
    entry = begin_free(heap, whole_wave(), block);
    if (hw::is_whole_wave(gpu::ballot(whole_wave(), entry.is_slab()))) {
      add_room(heap, slab_of(heap, block, entry), mark_chunk(heap, whole_wave(), block, entry));
      // A lane's next malloc must find the room that its leader has added.
      return gpu::sync_lanes(whole_wave());
    }
  } else if (heap.is_checked()) {
    block = check_free(heap, mask, block);
  }
  const SlowFree slow = serves_any_lanes(kInline) ? mark_chunks(heap, mask, block, entry)
                                                  : free_chunks(heap, mask, block, entry);
  add_room(heap, slab_of(heap, block, slow.entry), slow.freed);
  const u64 run_lanes = gpu::ballot(mask, slow.entry.is_run());
  if (slow.entry.is_run()) free_runs(heap, run_lanes, heap.page_of(block), slow.entry.run_pages());
  gpu::sync_lanes(mask);  // likewise
}

ROCALLOC_DEVICE usize usable_size(Handle heap, const void* block) {
  return heap.is_checked() ? checked_size(heap, block) : entry_of_block(heap, block).block_bytes();
}

// The commonest realloc that moves: a chunk outgrows its class. Gives null if memory has run out.
ROCALLOC_DEVICE void* lengthen_alone(Handle heap, u64 lane, void* block, PageEntry entry,
                                     u32 bytes) {
  const Pursuit own = attempt_alone(heap, lane, class_of(bytes));
  void* const moved =
      own.is(Pursuit::Stage::done) ? own.chunk() : pursue_block(heap, lane, {bytes}, own);
  if (moved == nullptr) return nullptr;
  copy_alone(moved, block, entry.chunk_bytes());
  release_contents();
  add_room(heap, slab_of(heap, block, entry), mark_lone_chunk(heap, block, entry));
  return moved;
}

ROCALLOC_DEVICE void* reallocate(Handle heap, u64 mask, void* block, usize bytes) {
  const PageEntry entry = entry_of_block(heap, heap.is_checked() ? nullptr : block);
  if (takes_lone_path(mask) && entry.is_slab() && bytes > entry.chunk_bytes() &&
      class_of(bytes) != kRunClass) {
    return lengthen_alone(heap, mask, block, entry, static_cast<u32>(bytes));
  }
  const usize usable = heap.is_checked() ? checked_size(heap, block) : entry.block_bytes();
  if (heap.is_checked() && block != nullptr && usable == 0) bytes = 0;  // a bad free, then
  const bool fits = bytes != 0 && bytes <= usable;
  bool stays = fits && (bytes >= usable / 2 || usable <= kMinAlignment || bytes > kMaxChunkBytes);
  // Only a run or a checked block has anything to do in place. No chunk is a whole number of pages.
  const bool is_resizable = usable != 0 && (usable % kPageBytes == 0 || heap.is_checked());
  const bool resizes = is_resizable && (stays || bytes > usable);
  if (gpu::ballot(mask, resizes) != 0) {
    stays |= resize_in_place(heap, mask, resizes ? block : nullptr, usable, bytes);
  }
  if (gpu::ballot(mask, !stays) == 0) return block;

  void* const moved = allocate<Inline::any_lanes>(heap, mask, {stays ? 0 : bytes, 0, fits});
  copy_block(heap, mask, moved, block, moved != nullptr ? smaller(bytes, usable) : 0);
  deallocate<Inline::any_lanes>(heap, mask, moved != nullptr || bytes == 0 ? block : nullptr);
  // A block that found no smaller home shrinks where it is.
  const bool is_left = fits && !stays && moved == nullptr;
  if (gpu::ballot(mask, is_left) != 0) {
    resize_in_place(heap, mask, is_left ? block : nullptr, usable, bytes);
  }
  return stays || is_left ? block : moved;
}

}  // namespace ROCALLOC_CALLS
}  // namespace rocalloc::detail
