// Freeing.
//
// Lanes are grouped by slab. They set their chunks' bits, and the group's leader then adds their
// number to the slab's state. Chunks that lie in a row, as a wave gets them, share their atomics.
#pragma once

#include "runs.h"
#include "slab.h"

namespace rocalloc::detail {

// Atomic, so that it is right even if the user passed the pointer on with no acquire.
ROCALLOC_DEVICE PageEntry entry_of(Handle heap, u32 page) { return {peek(heap.entry(page))}; }

// None for null.
ROCALLOC_DEVICE PageEntry entry_of_block(Handle heap, const void* block) {
  if (block == nullptr) return {};
  hw::note_read(heap.entry(heap.page_of(block)), sizeof(u32));
  return entry_of(heap, heap.page_of(block));
}

ROCALLOC_DEVICE u32 slab_of(Handle heap, const void* chunk, PageEntry entry) {
  return heap.page_of(chunk) - entry.page_in_slab();
}

// Sets each lane's bit. Returns how many were set in its slab to one lane, and 0 to the others.
ROCALLOC_DEVICE u32 mark_chunk(Handle heap, u64 mask, const void* block, PageEntry entry) {
  const u32 page = slab_of(heap, block, entry);
  const u32 chunk = entry.chunk_at(reinterpret_cast<uptr>(block) % kPageBytes);
  const u64 group = gpu::match_any(mask, page);
  const u32 rank = hw::rank_in(group);
  const u32 first_chunk = chunk - rank;
  const bool follows = first_chunk == hw::read_lane(mask, hw::last_lane(group), first_chunk);
  const bool in_a_row = (gpu::ballot(mask, !follows) & group) == 0;

  u64 already_free = 0;
  if (!in_a_row || rank == 0 || chunk % kWordBits == 0) {
    const u64 bits = bits_in_word(chunk, in_a_row ? hw::lanes_in(group) - rank : 1);
    already_free =
        bits & hw::fetch_or<relaxed, device_scope>(heap.bitfield(page, chunk / kWordBits), bits);
  }
  // The count depends on what those atomics returned, so they have landed before it does. That
  // also keeps most double frees from closing a slab that still has live blocks.
  const u32 count = hw::lanes_in(gpu::ballot(mask, already_free == 0) & group);
  return rank == 0 ? count : 0;
}

// The same for a lone lane.
ROCALLOC_DEVICE u32 mark_lone_chunk(Handle heap, const void* block, PageEntry entry) {
  const u32 chunk = entry.chunk_at(reinterpret_cast<uptr>(block) % kPageBytes);
  u64* const word = heap.bitfield(slab_of(heap, block, entry), chunk / kWordBits);
  const u64 before = hw::fetch_or<relaxed, device_scope>(word, bit_in_word(chunk));
  return (before & bit_in_word(chunk)) == 0 ? 1 : 0;
}

// Releases the contents of a block that is being freed to its next owner: claim_chunk, close_slab,
// carve_slab or take_pages.
ROCALLOC_DEVICE void release_contents() { hw::fence<release, device_scope>(); }

// Returns the block's entry, or none for null. The caller must put it to a ballot before any lane
// frees a chunk: else the slab could close, and the entry be rewritten, before a slow lane read it.
ROCALLOC_DEVICE PageEntry begin_free(Handle heap, u64 mask, const void* block) {
  const u32 page = block != nullptr ? heap.page_of(block) : kNoPage;
  hw::note_read(heap.entry(page), sizeof(u32));
  gpu::sync_lanes(mask);  // one lane's atomic may free another's chunk
  // Nothing stands between the load and the fence, so the wave waits for both at once.
  const PageEntry entry = entry_of(heap, page);
  release_contents();
  return entry;
}

}  // namespace rocalloc::detail
