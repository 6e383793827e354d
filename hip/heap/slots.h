// Puts leases into slots and takes them out again. The work of one lane, inside a visit.
#pragma once

#include "slab.h"

namespace rocalloc::detail {

ROCALLOC_DEVICE Slot own_slot(Handle heap, u32 size_class) {
  return Slot::of(hw::compute_unit() & (heap.shards() - 1), size_class);
}

// Only the lane whose group overdrew the slot may call this.
ROCALLOC_DEVICE void install_lease(Handle heap, Slot slot, Lease lease) {
  // Releases a new slab, and the last use of its pages, to take_tickets.
  hw::store<release, device_scope>(heap.slot(slot.index()), lease.bits);
  if (lease.remaining() == 0) return;
  // Releases the lease to evict_leases.
  hw::fetch_or<release, device_scope>(heap.leased_slots() + slot.index() / kWordBits,
                                      bit_in_word(slot.index()));
}

// Empties the slot, and returns what it held.
ROCALLOC_DEVICE Lease withdraw_lease(u64* slot) {
  Lease lease{peek(slot)};
  ROCALLOC_NO_UNROLL
  while (lease.remaining() > 0) {
    const Lease emptied = lease.less(static_cast<u32>(lease.remaining()));
    const u64 seen = hw::compare_exchange<relaxed, device_scope>(slot, lease.bits, emptied.bits);
    if (seen == lease.bits) break;
    lease.bits = seen;
  }
  return lease;
}

// Returns every slot's tickets to their slabs, which closes those with no live block. Lanes that
// call this at once, with different seeds, share the work. True if there were any.
ROCALLOC_DEVICE bool evict_leases(Handle heap, u32 seed) {
  bool evicted = false;
  seed = scatter(seed) >> 16;
  ROCALLOC_NO_UNROLL
  for (u32 step = 0; step < heap.slots(); ++step) {
    const u32 index = (seed + step) & (heap.slots() - 1);
    u64* const word = heap.leased_slots() + index / kWordBits;
    const u64 leased = peek(word) >> (index % kWordBits);
    if ((leased & 1) == 0) {
      step += (leased != 0 ? hw::lowest_bit(leased) : kWordBits - index % kWordBits) - 1;
      continue;
    }
    // Acquires from install_lease: clear, then look.
    const u64 seen = hw::fetch_and<acquire, device_scope>(word, ~bit_in_word(index));
    if ((seen & bit_in_word(index)) == 0) continue;
    const Lease lease = withdraw_lease(heap.slot(index));
    if (lease.remaining() <= 0) continue;
    return_tickets(heap, lease);
    evicted = true;
  }
  if (evicted) {
    hw::store<relaxed, device_scope>(&heap->eviction_epoch,
                                     Activity{peek(&heap->activity)}.epoch());
  }
  return evicted;
}

}  // namespace rocalloc::detail
