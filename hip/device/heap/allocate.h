// Allocation.
//
// Lanes are grouped by size class. Each group's leader takes the group's tickets from the slot of
// its compute unit and class with one atomic add, and no look first. While the slot leases a fresh
// slab, a ticket is a chunk and that is all. Otherwise the wave enters one loop, in which each
// leader takes steps towards more tickets (refill.h); those of recycled slabs are then redeemed
// (claim.h).
#pragma once

#include "claim.h"
#include "refill.h"

namespace rocalloc::detail {

// What `lease` has for this lane: its ticket is the remaining(), and none if that is below zero.
// The leader is first in rank, so it is served last.
ROCALLOC_DEVICE Lease own_ticket(Lease lease, u64 group) {
  return lease.less(hw::lanes_in(group) - hw::rank_in(group));
}

ROCALLOC_DEVICE char* chunk_address(Handle heap, u32 page, u32 size_class, u32 chunk) {
  return heap.page_address(page) + chunk * class_size(size_class);
}

// The first step of an allocation, and most often all of it.
struct FastAlloc {
  Slot slot;
  Lease lease;  // as the leader of this lane's group found it

  // `size_class` may be kRunClass.
  ROCALLOC_DEVICE FastAlloc(Handle heap, u64 mask, u64 group, u32 size_class)
      : slot(own_slot(heap, size_class)), lease{} {
    if (hw::rank_in(group) == 0 && size_class != kRunClass) {
      lease = take_tickets(heap, slot, hw::lanes_in(group));
    }
    gpu::sync_lanes(mask);  // passes on what the leader acquired
    lease.bits = hw::read_lane(mask, hw::first_lane(group), lease.bits);
  }

  // As own_ticket, in 32 bits.
  ROCALLOC_DEVICE int ticket(u64 group) const {
    return lease.remaining() - static_cast<int>(hw::lanes_in(group) - hw::rank_in(group));
  }
  ROCALLOC_DEVICE bool is_unserved(u64 group) const {
    return ticket(group) < 0 || lease.recycled_chunks() != 0;
  }
  // Of a lane that was served.
  ROCALLOC_DEVICE char* block(Handle heap, u64 group, u32 size_class) const {
    return chunk_address(heap, lease.page(), size_class, static_cast<u32>(ticket(group)));
  }
};

// One lane's share of an allocation that its first step did not complete.
//
// The wave goes to and fro between pursue_chunks and search_for_chunks, and its call site makes
// both calls. The first must not use the stack, which would be slow for the many waves that only
// wait; the second does, to save registers. If one called the other, a kernel would need registers
// for both.
struct Pursuit {
  enum class Stage : u8 {
    unbegun,
    attempted,  // `lease` is that of a FastAlloc
    waiting,    // the lane has no ticket yet, and its leader's `lease` may have some
    ticketed,   // `lease` is the lane's own_ticket, or a refusal
    done,       // `lease` holds the chunk's address, or null
  };

  Lease lease;
  Refill refill;
  hw::NarrowMask group;  // the lanes of this one's class; later, those of them that still wait
  u32 polls : 21;        // how long the wave has waited; it wraps
  u32 searches_for : 8;  // the lanes for which this one must now search, if any
  u32 stage : 3;

  ROCALLOC_DEVICE static Pursuit of(Stage stage, Slot slot, u64 group, Lease lease) {
    return {lease, Refill(slot), static_cast<hw::NarrowMask>(group), 0, 0, static_cast<u32>(stage)};
  }
  ROCALLOC_DEVICE static Pursuit finished(u32 size_class, char* chunk) {
    return of(Stage::done, {size_class}, 0, {reinterpret_cast<uptr>(chunk)});
  }
  ROCALLOC_DEVICE bool is(Stage asked) const { return stage == static_cast<u32>(asked); }
  ROCALLOC_DEVICE void enter(Stage next) { stage = static_cast<u32>(next); }
  ROCALLOC_DEVICE char* chunk() const { return reinterpret_cast<char*>(lease.bits); }
};

// Is `done` if the first attempt has served every lane of `lanes`.
ROCALLOC_DEVICE Pursuit attempt_allocation(Handle heap, u64 lanes, u32 size_class) {
  const u64 group = gpu::match_any(lanes, size_class);
  const FastAlloc first(heap, lanes, group, size_class);
  if (gpu::ballot(lanes, first.is_unserved(group)) == 0) {
    return Pursuit::finished(size_class, first.block(heap, group, size_class));
  }
  return Pursuit::of(Pursuit::Stage::attempted, first.slot, group, first.lease);
}

// The same for a lone lane, and any class but kRunClass.
ROCALLOC_DEVICE Pursuit attempt_alone(Handle heap, u64 lane, u32 size_class) {
  const Slot slot = own_slot(heap, size_class);
  const Lease lease = take_tickets(heap, slot, 1);
  if (lease.remaining() <= 0 || lease.recycled_chunks() != 0) {
    return Pursuit::of(Pursuit::Stage::attempted, slot, lane, lease);
  }
  const auto chunk = static_cast<u32>(lease.remaining() - 1);
  return Pursuit::finished(size_class, chunk_address(heap, lease.page(), size_class, chunk));
}

ROCALLOC_DEVICE Pursuit redeem_tickets(Handle heap, u64 mask, Lease ticket, u32 size_class) {
  const bool is_served = ticket.remaining() >= 0;
  const bool recycles = is_served && ticket.recycled_chunks() != 0;
  const u64 recyclers = gpu::ballot(mask, recycles);
  u32 chunk = static_cast<u32>(ticket.remaining());
  if (recycles) chunk = claim_chunk(heap, recyclers, ticket, chunk);
  if (recyclers != 0) gpu::sync_lanes(mask);  // passes on what claim_chunk's leaders acquired
  char* const block = is_served ? chunk_address(heap, ticket.page(), size_class, chunk) : nullptr;
  return Pursuit::finished(size_class, block);
}

// Returns once all lanes are done, or some must search. A lane whose slot is of kRunClass gets
// null.
ROCALLOC_DEVICE_COLD Pursuit pursue_chunks(Handle heap, hw::NarrowMask mask, Pursuit own) {
  heap = heap.uniform();
  using Stage = Pursuit::Stage;
  const u32 size_class = own.refill.slot().size_class();
  if (own.is(Stage::unbegun)) {
    own = takes_lone_path(mask) && size_class != kRunClass
              ? attempt_alone(heap, mask, size_class)
              : attempt_allocation(heap, mask, size_class);
    if (own.is(Stage::done)) return own;
  }
  if (own.is(Stage::attempted)) {
    own.lease = size_class != kRunClass ? own.refill.accept(own.lease, hw::lanes_in(own.group))
                                        : Lease::refusal();
    own.enter(Stage::waiting);
  }
  own.searches_for = 0;

  ROCALLOC_NO_UNROLL
  for (;; ++own.polls) {
    gpu::sync_lanes(mask);  // passes on what the leader acquired, or built
    const u32 source = own.is(Stage::waiting) ? hw::first_lane(own.group) : gpu::lane_id();
    own.lease.bits = hw::read_lane(mask, source, own.lease.bits);
    if (own.is(Stage::waiting)) {
      own.lease = own_ticket(own.lease, own.group);
      if (own.lease.remaining() >= 0 || own.lease.is_refusal()) own.enter(Stage::ticketed);
    }
    const u64 waiting = gpu::ballot(mask, own.is(Stage::waiting));
    if (waiting == 0) return redeem_tickets(heap, mask, own.lease, size_class);

    if (own.polls != 0) back_off(own.polls);
    own.group &= waiting;
    if (own.is(Stage::waiting) && hw::rank_in(own.group) == 0) {
      own.lease = own.refill.poll(heap, hw::lanes_in(own.group));
      if (own.lease.bits == 0 && own.refill.must_search())
        own.searches_for = hw::lanes_in(own.group);
    }
    // Not within the next test: nvcc would then peel the loop, which slows every waiting wave.
    if (gpu::ballot(mask, own.searches_for != 0 && own.refill.consults_first()) != 0) {
      catch_up_with_visits(heap, mask);
    }
    if (gpu::ballot(mask, own.searches_for != 0) != 0) {
      ++own.polls;
      return own;
    }
  }
}

ROCALLOC_DEVICE_COLD Pursuit search_for_chunks(Handle heap, Pursuit own, SearchPolicy* policy) {
  hw::save_callers_registers(search_for_chunks);
  heap = heap.uniform();
  own.lease = own.refill.search(heap, policy, own.searches_for, own.polls);
  return own;
}

}  // namespace rocalloc::detail
