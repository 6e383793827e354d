// The life of a slab: built, given room by frees, listed, and closed when all of it is free.
//
// A new slab belongs whole to its lease, so its bitfield is clear and nothing is available. A free
// sets the chunk's bit, then counts it as available. Each function is the work of one lane.
#pragma once

#include "pages.h"
#include "visit.h"

namespace rocalloc::detail {

ROCALLOC_DEVICE void mark_chunks_freed(u64* bitfield, u32 first, u32 end) {
  ROCALLOC_NO_UNROLL
  for (u32 chunk = first; chunk < end; chunk = next_word_start(chunk)) {
    hw::post_or<device_scope>(bitfield + chunk / kWordBits, bits_in_word(chunk, end - chunk));
  }
}

// Waves are waiting for this one lane, so it stores in strides. `entry` is that of the first page,
// and each next page's is one more.
ROCALLOC_DEVICE void write_slab_tables(Handle heap, PageRun run, PageEntry entry, u32 capacity) {
  constexpr u32 kStride = 8;
  u32* next = heap.entry(run.first);
  hw::note_write(next, run.count * sizeof(u32));
  ROCALLOC_NO_UNROLL
  for (u32 left = run.count; left >= kStride; left -= kStride) {
    for (u32 index = 0; index < kStride; ++index) {
      hw::store<relaxed, device_scope>(next++, entry.bits++);
    }
  }
  ROCALLOC_NO_UNROLL
  for (u32 left = run.count % kStride; left != 0; --left) {
    hw::store<relaxed, device_scope>(next++, entry.bits++);
  }

  // The bitfields of whole pages have room for the excess.
  Granule* granules = reinterpret_cast<Granule*>(heap.bitfield(run.first));
  hw::note_write(granules, words_for(capacity) * sizeof(u64));
  ROCALLOC_NO_UNROLL
  for (u32 chunk = 0; chunk < capacity; chunk += kStride * 2 * kWordBits, granules += kStride) {
    for (u32 index = 0; index < kStride; ++index) granules[index] = {};
  }
}

// Leases up to `most` of its chunks, and counts the others as freed. The caller publishes the
// slab, after a release fence.
ROCALLOC_DEVICE Lease build_slab(Handle heap, Slot slot, PageRun run, u32 most) {
  const u32 size_class = slot.size_class();
  hw::post_add<device_scope>(&heap->used_pages, run.count);
  hw::post_max<device_scope>(&heap->slab_end, run.first + 1);
  const u32 capacity = run.count * kPageBytes / class_size(size_class);
  const u32 leased = smaller(capacity, most);
  write_slab_tables(heap, run, PageEntry::slab(class_size(size_class)), capacity);
  if (leased != capacity) {
    mark_chunks_freed(heap.bitfield(run.first), leased, capacity);
    // A searcher with a stale entry may lease available chunks at once. Releases to try_lease.
    hw::fence<release, device_scope>();
  }
  hw::store<relaxed, device_scope>(
      heap.state(run.first), SlabState::open(slot, run.count, capacity).bits + (capacity - leased));
  return Lease::fresh(run.first, leased);
}

// Keeps the hints in step with a change that the caller made to a slab's state.
ROCALLOC_DEVICE void track_roominess(Handle heap, u32 page, SlabState before, SlabState after) {
  if (before.is_roomy() == after.is_roomy()) return;
  const u32 size_class = before.size_class();
  if (after.is_roomy() && !after.is_all_free()) {
    list_slab(heap, PageSet::roomy(size_class), page);
    if (after.pages() > 1) list_released_slab(heap, PageSet::kSparseSlabs, page);
  }
  hw::post_add<device_scope>(&heap->roomy_slabs[size_class], after.is_roomy() ? 1u : ~0u);
}

// Lets the slab be reused, if it is still the one that `slot` leased. A wrong guess is harmless.
ROCALLOC_DEVICE void age_slab(Handle heap, Slot slot, u32 page) {
  if (page == kNoPage) return;
  constexpr u64 kFlag = SlabState::kRecentlyLeased;
  const SlabState seen{peek(heap.state(page))};
  if (!seen.has(kFlag) || !seen.was_last_leased_by(slot)) return;
  const SlabState state{hw::fetch_and<relaxed, device_scope>(heap.state(page), ~kFlag)};
  track_roominess(heap, page, state, SlabState{state.bits & ~kFlag});
}

// Puts the slab back in the sets that searchers have taken it out of.
ROCALLOC_DEVICE void relist_slab(Handle heap, u32 page, u64 flags) {
  // The flags go first: after the insert, a searcher may set them again, and that must stand.
  const SlabState state{hw::fetch_and<relaxed, device_scope>(heap.state(page), ~flags)};
  if (state.has(flags & SlabState::kUnlisted)) {
    list_slab(heap, PageSet::any_room(state.size_class()), page);
  }
  if (state.has(flags & SlabState::kInspected)) {
    list_slab(heap, PageSet::kUninspectedSlabs, page);
    if (state.is_roomy()) list_released_slab(heap, PageSet::kSparseSlabs, page);
  }
}

// Whether the slab at `first`, which must stay open or keep that page, still owns page `index`.
ROCALLOC_DEVICE bool owns_page(Handle heap, u32 first, u32 index) {
  return hw::racy_load<device_scope>(heap.entry(first + index)) ==
         PageEntry{peek(heap.entry(first))}.on_page(index).bits;
}

// Frees the pages that a closed slab still owned, and returns how many. The first goes last: a new
// slab there could cover a former hole, and its entry would pass for ours.
ROCALLOC_DEVICE u32 free_pages_between_holes(Handle heap, u32 first, u32 pages) {
  u32 freed = 0;
  u64 owned = 0;
  ROCALLOC_NO_UNROLL
  for (u32 index = pages; index-- != 0;) {
    if (owns_page(heap, first, index)) owned |= bit_in_word(first + index);
    if (owned == 0 || (index != 0 && (first + index) % kWordBits != 0)) continue;
    PageSet(heap, PageSet::kFreePages).insert_bits(first + index, owned);
    freed += hw::popcount(owned);
    owned = 0;
  }
  return freed;
}

// Does nothing if someone has leased the slab, or closed it, since `state` was seen.
ROCALLOC_DEVICE void close_slab(Handle heap, u32 page, SlabState state) {
  ROCALLOC_NO_UNROLL
  for (;;) {
    if (!state.is_all_free()) return;
    const u64 seen = hw::compare_exchange<relaxed, device_scope>(heap.state(page), state.bits, 0);
    if (seen == state.bits) break;
    state.bits = seen;
  }
  if (state.is_roomy()) {
    hw::post_sub<device_scope>(&heap->roomy_slabs[state.size_class()], 1);
  }
  PageSet(heap, PageSet::roomy(state.size_class())).discard(page);
  PageSet(heap, PageSet::any_room(state.size_class())).discard(page);
  PageSet(heap, PageSet::kUninspectedSlabs).discard(page);
  PageSet(heap, PageSet::kSparseSlabs).discard(page);
  // Acquires from the fence of every free and carving of this slab, and releases to take_pages.
  hw::fence<acq_rel, device_scope>();
  u32 freed = state.pages();
  if (state.has(SlabState::kHasHoles)) {
    freed = free_pages_between_holes(heap, page, freed);
  } else {
    mark_pages_free(heap, page, freed);
  }
  hw::post_sub<device_scope>(&heap->used_pages, freed);
}

// Follows an add to the slab's state. A carver that returns its tickets brings no new room.
ROCALLOC_DEVICE_COLD void settle_slab(Handle heap, u32 page, SlabState before, SlabState after,
                                      bool has_new_room) {
  const u64 flags = SlabState::kUnlisted | (has_new_room ? SlabState::kInspected : 0);
  track_roominess(heap, page, before, after);
  if (!after.has(flags) && !after.is_all_free()) return;
  begin_visit(heap);
  if (after.has(flags)) relist_slab(heap, page, flags);
  close_slab(heap, page, after);
  end_visit(heap, true);
  // Last, so that nothing waits for its loads.
  if (after.is_all_free()) rewind_cursor(heap, &heap->cursor);
}

// Counts `count` chunks as available. Their bits must be set already, after a release fence: the
// slab may close at once, and a late bit would land in the bitfield of the next one.
ROCALLOC_DEVICE void add_room(Handle heap, u32 page, u32 count) {
  if (count == 0) return;
  const SlabState before{hw::fetch_add<relaxed, device_scope>(heap.state(page), count)};
  if (before.may_change_with(count)) settle_slab(heap, page, before, {before.bits + count}, true);
}

// Gives a slab back the tickets that nobody took.
ROCALLOC_DEVICE void return_tickets(Handle heap, Lease lease) {
  const u32 count = static_cast<u32>(lease.remaining());
  if (lease.recycled_chunks() == 0) {
    // Acquires the cleared bitfield from the builder of the lease.
    hw::fence<acquire, device_scope>();
    mark_chunks_freed(heap.bitfield(lease.page()), 0, count);
    // Releases the bits to the slab's closer.
    hw::fence<release, device_scope>();
  }
  add_room(heap, lease.page(), count);
}

}  // namespace rocalloc::detail
