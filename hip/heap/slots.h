// Puts leases into slots and takes them out again. The work of one lane, inside a visit.
#pragma once

#include "slab.h"

namespace rocalloc::detail {

ROCALLOC_DEVICE u32 own_slot(Handle heap, u32 size_class) {
  return (hw::compute_unit() & (heap.shards() - 1)) * kClasses + size_class;
}

// Only the lane whose group overdrew the slot may call this.
ROCALLOC_DEVICE void install_lease(Handle heap, u32 slot, Lease lease) {
  // Releases a new slab, and the last use of its pages, to take_tickets.
  hw::store<release, device_scope>(heap.slot(slot), lease.bits);
  if (lease.remaining() == 0) return;
  // Releases the lease to evict_leases.
  hw::fetch_or<release, device_scope>(heap->layout.leased_slots + slot / kWordBits,
                                      bit_in_word(slot));
}

ROCALLOC_DEVICE bool evict_lease(Handle heap, u32 slot) {
  Lease lease{peek(heap.slot(slot))};
  ROCALLOC_NO_UNROLL
  while (lease.remaining() > 0) {
    const Lease emptied = lease.less(static_cast<u32>(lease.remaining()));
    const u64 seen =
        hw::compare_exchange<relaxed, device_scope>(heap.slot(slot), lease.bits, emptied.bits);
    if (seen == lease.bits) {
      return_tickets(heap, lease);
      return true;
    }
    lease.bits = seen;
  }
  return false;
}

// Returns every slot's tickets to their slabs, which closes those with no live block. Lanes that
// call this at once share the work. True if there were any.
ROCALLOC_DEVICE_COLD bool evict_leases(Handle heap, u32 seed) {
  bool evicted = false;
  const u32 words = words_for(heap->layout.slots);
  ROCALLOC_NO_UNROLL
  for (u32 step = 0; step < words; ++step) {
    const u32 index = (scale_to(scatter(seed), words) + step) % words;
    u64* const word = heap->layout.leased_slots + index;
    for (u64 leased = peek(word); leased != 0;) {
      const u32 bit = (hw::lowest_bit(rotate_right(leased, seed)) + seed) % kWordBits;
      // Acquires from install_lease: clear, then look.
      const u64 seen = hw::fetch_and<acquire, device_scope>(word, ~bit_in_word(bit));
      leased &= seen & ~bit_in_word(bit);
      if ((seen & bit_in_word(bit)) != 0) evicted |= evict_lease(heap, index * kWordBits + bit);
    }
  }
  return evicted;
}

}  // namespace rocalloc::detail
