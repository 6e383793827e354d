// Puts leases into slots and takes them out again. The work of one lane, inside a visit.
#pragma once

#include "slab.h"

namespace rocalloc::detail {

ROCALLOC_DEVICE Slot own_slot(Handle heap, u32 size_class) {
  return Slot::of(hw::compute_unit() & (heap.shards() - 1), size_class);
}

// Only the lane whose group overdrew the slot may call this, after a release fence.
ROCALLOC_DEVICE void install_lease(Handle heap, Slot slot, Lease lease) {
  hw::store<relaxed, device_scope>(heap.slot(slot.index()), lease.bits);
}

ROCALLOC_DEVICE void mark_leased(Handle heap, Slot slot) {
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

// Returns the tickets of `count` slots from `first` on, going round, to their slabs. That closes
// those with no live block. Lanes that call this at once share the work. True if there were any.
ROCALLOC_DEVICE bool evict_leases(Handle heap, u32 first, u32 count) {
  bool evicted = false;
  ROCALLOC_NO_UNROLL
  for (u32 next = first; next < first + count; ++next) {
    const u32 index = next & (heap.slots() - 1);
    u64* const word = heap.leased_slots() + index / kWordBits;
    const u64 leased = peek(word) >> (index % kWordBits);
    if ((leased & 1) == 0) {
      next += (leased != 0 ? hw::lowest_bit(leased) : kWordBits - index % kWordBits) - 1;
      continue;
    }
    // Acquires from mark_leased: clear, then look.
    const u64 seen = hw::fetch_and<acquire, device_scope>(word, ~bit_in_word(index));
    if ((seen & bit_in_word(index)) == 0) continue;
    const Lease lease = withdraw_lease(heap.slot(index));
    if (lease.remaining() <= 0) continue;
    return_tickets(heap, lease);
    evicted = true;
  }
  return evicted;
}

ROCALLOC_DEVICE u32 random_slot(u32 seed) { return scatter(seed) >> 16; }

// Tells later searches that memory is short.
ROCALLOC_DEVICE void note_shortage(Handle heap) {
  hw::store<relaxed, device_scope>(&heap->eviction_epoch, Activity{peek(&heap->activity)}.epoch());
}

ROCALLOC_DEVICE bool evict_all_leases(Handle heap, u32 seed) {
  const bool evicted = evict_leases(heap, random_slot(seed), heap.slots());
  if (evicted) note_shortage(heap);
  return evicted;
}

// Looks at one other slot of the shard. Returns it if it has long held a large slab, which a class
// that is no longer asked for would keep for ever; else `own`.
ROCALLOC_DEVICE Slot find_idle_slot(Handle heap, Slot own) {
  const u32 now = static_cast<u32>(hw::clock_ticks());
  const u32 start = own.index() - own.size_class() + scale_to(scatter(now), kClasses);
  const u64 leased = rotate_right(peek(heap.leased_slots() + start / kWordBits), start);
  if (leased == 0) return own;
  const Slot other{start - start % kWordBits + (start + hw::lowest_bit(leased)) % kWordBits};
  const SlotHistory history{peek(heap.history(other.index()))};
  // A refill since `now` gives a small negative age.
  const u32 idle = static_cast<u32>(heap.ticks(tuning::kIdleMicroseconds));
  const bool is_idle = now - history.time() + idle > 2 * idle;
  return is_idle && history.pages() >= tuning::kLargeSlabPages ? other : own;
}

}  // namespace rocalloc::detail
