// Allocation.
//
// Lanes are grouped by size class. Each group's leader takes the group's tickets from the slot of
// its compute unit and class with one atomic add, and no look first. While the slot leases a fresh
// slab, a ticket is a chunk and that is all. Otherwise the wave enters one loop, in which tickets
// of recycled slabs are redeemed (claim.h) and each leader takes a step towards more (refill.h).
#pragma once

#include "claim.h"
#include "refill.h"
#include "runs.h"

namespace rocalloc::detail {

// Below zero if the lease had none for this lane. The leader is first in rank, so served last.
ROCALLOC_DEVICE int ticket_of(Lease lease, u64 group) {
  return lease.remaining() - static_cast<int>(hw::lanes_in(group) - hw::rank_in(group));
}

ROCALLOC_DEVICE char* chunk_address(Handle heap, u32 page, u32 size_class, u32 chunk) {
  return heap.page_address(page) + chunk * class_size(size_class);
}

// `group` and `lease` are those of the first attempt, which did not serve the lanes of `mask`.
ROCALLOC_DEVICE_COLD char* allocate_chunk(Handle heap, u64 mask, u64 group, u32 slot, Lease lease) {
  Refill refill(lease);
  int ticket = ticket_of(lease, group);
  u32 polls = 0;
  ROCALLOC_NO_UNROLL
  for (u64 pending = gpu::ballot(mask, ticket < 0); pending != 0;) {
    bool waits = hw::has_lane(pending, gpu::lane_id());
    if (waits) {
      group &= pending;
      const u32 leader = hw::first_lane(group);
      if (gpu::lane_id() == leader) lease = refill.step(heap, slot, hw::lanes_in(group), polls);
      gpu::sync_lanes(pending);  // passes on what the leader acquired, or built
      lease.bits = hw::read_lane(pending, leader, lease.bits);
      ticket = ticket_of(lease, group);
      waits = ticket < 0 && !lease.is_refusal();
    }
    const u64 still_pending = gpu::ballot(mask, waits);
    if (still_pending == pending) back_off(++polls);
    pending = still_pending;
  }

  const bool recycles = ticket >= 0 && lease.recycled_chunks() != 0;
  const u64 recyclers = gpu::ballot(mask, recycles);
  u32 chunk = static_cast<u32>(ticket);
  if (recycles) chunk = claim_chunk(heap, recyclers, lease, chunk);
  return ticket < 0 ? nullptr : chunk_address(heap, lease.page(), slot % kClasses, chunk);
}

// `size_class` is that of `bytes`, or kRunClass; `alignment` applies to runs, and is in pages.
ROCALLOC_DEVICE char* allocate(Handle heap, u64 mask, usize bytes, u32 size_class, u32 alignment) {
  const bool is_run = size_class == kRunClass;
  const u64 group = gpu::match_any(mask, size_class);
  const u32 leader = hw::first_lane(group);
  const u32 slot = own_slot(heap, size_class);
  Lease lease{};
  if (gpu::lane_id() == leader && !is_run) lease = take_tickets(heap, slot, hw::lanes_in(group));
  gpu::sync_lanes(mask);  // passes on what the leader acquired
  lease.bits = hw::read_lane(mask, leader, lease.bits);

  const int ticket = ticket_of(lease, group);
  char* block = chunk_address(heap, lease.page(), size_class, static_cast<u32>(ticket));
  const bool is_served = ticket >= 0 && lease.recycled_chunks() == 0;
  const u64 unserved = gpu::ballot(mask, !is_served);
  if (unserved == 0) return block;

  // Slots first: a slot that this wave has overdrawn stays empty until it refills it.
  const u64 chunk_lanes = gpu::ballot(mask, !is_served && !is_run);
  if (!is_served && !is_run) block = allocate_chunk(heap, chunk_lanes, group, slot, lease);
  gpu::sync_lanes(mask);
  if (is_run) block = allocate_run(heap, group, bytes, alignment);
  gpu::sync_lanes(mask);
  return block;
}

ROCALLOC_DEVICE void count_failures(Handle heap) {
  const u64 mask = gpu::lane_mask();
  if (gpu::lane_id() == hw::first_lane(mask)) {
    hw::fetch_add<relaxed, device_scope>(&heap->failed_allocations, hw::lanes_in(mask));
  }
}

}  // namespace rocalloc::detail
