// Finds a part-free slab and leases its freed chunks. The work of one lane, inside a visit.
#pragma once

#include "slab.h"

namespace rocalloc::detail {

enum class Room : u8 {
  // Looks in the set of roomy slabs, which is a hint: a slab that it lacks still has its room.
  plenty,
  // Looks in a set that is exact: a slab joins it when built, and again on the first free after it
  // was unlisted. Only a heap that is short of memory does, so only there do frees pay for listing.
  any,
};

// Takes up to `most` available chunks, if the slab is of the slot's class and has such room.
// Returns a refusal if others keep changing the slab first.
ROCALLOC_DEVICE Lease try_lease(Handle heap, Slot slot, u32 page, Room room, u32 most) {
  SlabState state{peek(heap.state(page))};
  ROCALLOC_NO_UNROLL
  for (u32 tries = 0; state.serves(slot.size_class()) &&
                      (room == Room::any ? state.available() != 0 : state.is_roomy());
       ++tries) {
    // A roomy slab has left its set, so no crowd gathers there.
    if (room == Room::any && tries == tuning::kLeaseTries) return Lease::refusal();
    const u32 count = smaller(state.available(), most);
    SlabState after{state.bits - count};
    if (!after.is_roomy()) after = after.leased_by(slot);  // else other slots may share the rest
    // Acquires from build_slab and from the fences of frees: the bitfield is ready to be read.
    const u64 seen =
        hw::compare_exchange<acquire, device_scope>(heap.state(page), state.bits, after.bits);
    if (seen == state.bits) {
      track_roominess(heap, page, state, after);
      if (after.is_roomy()) list_slab(heap, PageSet::roomy(slot.size_class()), page);
      return Lease::recycled(page, count);
    }
    state.bits = seen;
  }
  return {};
}

// Searchers start at scattered places, so that they meet at different slabs. Those that `pack` keep
// near the bottom, so that a class with too many slabs lets the upper ones empty.
ROCALLOC_DEVICE u32 find_slab(Handle heap, u32 set, u32 seed, bool packs) {
  const u32 end = peek(&heap->slab_end);
  const u32 draw = scatter(seed + short_clock());
  u32 lowest = kNoPage;
  u32 start = packs ? 0 : scale_to(draw, end);
  u32 stop = end;
  ROCALLOC_NO_UNROLL
  for (;;) {
    const u32 page = PageSet(heap, set).one_of_next(start, stop, packs);
    if (lowest != kNoPage) return page != kNoPage ? page : lowest;
    if (page == kNoPage && start != 0) {
      stop = start;
      start = 0;
    } else if (page != kNoPage && packs) {
      lowest = page;
      start = page + scale_to(draw, end / tuning::kPackingParts);
      stop = smaller(end, page + end / tuning::kPackingParts);
    } else {
      return page;
    }
  }
}

// Takes a slab that was seen to have no room out of the set, unless it has gained some.
ROCALLOC_DEVICE void unlist_slab(Handle heap, u32 size_class, u32 page) {
  if (!PageSet(heap, PageSet::any_room(size_class)).remove(page)) return;
  SlabState state{peek(heap.state(page))};
  ROCALLOC_NO_UNROLL
  while (state.serves(size_class)) {
    if (state.available() != 0) {
      list_slab(heap, PageSet::any_room(size_class), page);
      return note_put_back(heap);
    }
    const u64 seen = hw::compare_exchange<relaxed, device_scope>(heap.state(page), state.bits,
                                                                 state.bits | SlabState::kUnlisted);
    if (seen == state.bits) break;
    state.bits = seen;
  }
}

// A searcher that `may_give_up` gets nothing once a few slabs have had nothing for it.
ROCALLOC_DEVICE Lease lease_used_slab(Handle heap, Slot slot, Room room, bool packs,
                                      bool may_give_up, u32 most) {
  const u32 size_class = slot.size_class();
  const bool takes_any = room == Room::any;
  const u32 set = takes_any ? PageSet::any_room(size_class) : PageSet::roomy(size_class);
  // One word holds both, since a second would add five registers to every kernel that allocates.
  constexpr u32 kPacks = 1;
  constexpr u32 kOneTry = 2;
  u32 course = (may_give_up ? tuning::kSlabMisses * kOneTry : ~kPacks) + packs;
  ROCALLOC_NO_UNROLL
  for (; course >= kOneTry; course -= kOneTry) {
    const u32 page = find_slab(heap, set, slot.bits, (course & kPacks) != 0);
    if (page == kNoPage) break;
    if (!takes_any && !PageSet(heap, set).remove(page)) continue;
    const Lease lease = try_lease(heap, slot, page, room, most);
    if (lease.is_refusal()) {
      course &= ~kPacks;
    } else if (lease.bits != 0) {
      return lease;
    } else if (takes_any) {
      unlist_slab(heap, size_class, page);
    }
  }
  return {};
}

}  // namespace rocalloc::detail
