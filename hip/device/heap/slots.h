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

// Follows install_lease. Returns the history that `history` replaces.
ROCALLOC_DEVICE SlotHistory record_lease(Handle heap, Slot slot, SlotHistory history) {
  const SlotHistory old{
      hw::exchange<relaxed, device_scope>(heap.history(slot.index()), history.bits)};
  hw::post_add<device_scope>(&heap->leased_kib, history.held_kib() - old.held_kib());
  return old;
}

// Follows record_lease and a release fence.
ROCALLOC_DEVICE void mark_leased(Handle heap, Slot slot) {
  hw::post_or<device_scope>(heap.leased_slots() + slot.index() / kWordBits,
                            bit_in_word(slot.index()));
}

// Empties the slot, and returns what it held. A forwarding lease holds no memory, and stays.
ROCALLOC_DEVICE Lease withdraw_lease(u64* slot) {
  Lease lease{peek(slot)};
  ROCALLOC_NO_UNROLL
  while (lease.remaining() > 0 && !lease.is_forwarding()) {
    const Lease emptied = lease.less(static_cast<u32>(lease.remaining()));
    const u64 seen = hw::compare_exchange<relaxed, device_scope>(slot, lease.bits, emptied.bits);
    if (seen == lease.bits) break;
    lease.bits = seen;
  }
  return lease.is_forwarding() ? Lease{} : lease;
}

// Withdraws the slot's lease, and lets others reuse its slabs. The caller returns the tickets: that
// makes a call, which from here would be the deepest on the stack.
ROCALLOC_DEVICE_COLD Lease vacate_slot(Handle heap, Slot slot) {
  u64* const word = heap.leased_slots() + slot.index() / kWordBits;
  const u64 bit = bit_in_word(slot.index());
  // Acquires from share_lease: clear, then look.
  if ((hw::fetch_and<acquire, device_scope>(word, ~bit) & bit) == 0) return {};
  const SlotHistory history{
      hw::fetch_and<relaxed, device_scope>(heap.history(slot.index()), ~SlotHistory::kHoldings)};
  const Lease lease = withdraw_lease(heap.slot(slot.index()));
  hw::post_sub<device_scope>(&heap->leased_kib, history.held_kib());
  age_slab(heap, slot, lease.page());
  age_slab(heap, slot, history.older_page());
  return lease;
}

// Returns the slot's tickets to their slab, which closes if it has no live block. True if there
// were any.
ROCALLOC_DEVICE bool evict_slot(Handle heap, Slot slot) {
  const Lease lease = vacate_slot(heap, slot);
  if (lease.remaining() > 0) return_tickets(heap, lease);
  return lease.remaining() > 0;
}

ROCALLOC_DEVICE Slot random_slot(Handle heap) { return {random_below(heap.slots())}; }

// What came of a bounded attempt to take memory back.
struct Yield {
  bool got_any;
  bool is_complete;  // it did not stop early
};

// Evicts up to `most` slots whose slabs start among `pages`, from the slot `first` on and going
// round. Lanes that call this at once share the work.
ROCALLOC_DEVICE_COLD Yield evict_slots(Handle heap, Slot first, u32 most, PageRun pages) {
  heap = heap.uniform();
  bool evicted = false;
  ROCALLOC_NO_UNROLL
  for (u32 next = first.index(); next < first.index() + heap.slots() && most != 0; ++next) {
    const u32 index = next & (heap.slots() - 1);
    const u64 leased = peek(heap.leased_slots() + index / kWordBits) >> (index % kWordBits);
    const u32 page = Lease{peek(heap.slot(index))}.page();
    if ((leased & 1) == 0) {
      next += (leased != 0 ? hw::lowest_bit(leased) : kWordBits - index % kWordBits) - 1;
    } else if (page - pages.first < pages.count) {
      evicted |= evict_slot(heap, {index});
      --most;
    }
  }
  return {evicted, most != 0};
}

constexpr u32 kNoBound = ~0u;
ROCALLOC_DEVICE PageRun every_page() { return {0, ~0u}; }

// Looks at one leased slot at random, and evicts it if it has long been idle: a class that is no
// longer asked for would keep its lease for ever. Unless the slots `hold_too_much`, that is done
// only where it closes a slab. Not inside a visit.
ROCALLOC_DEVICE_COLD void tidy_one_slot(Handle heap, bool hold_too_much) {
  u32 index = random_slot(heap).index();
  const u64 leased = peek(heap.leased_slots() + index / kWordBits);
  if (leased == 0) return;
  index = index - index % kWordBits + set_bit_from(leased, index);
  const Lease lease{peek(heap.slot(index))};
  const u32 age = SlotHistory{peek(heap.history(index))}.ticks_until(short_clock());
  if (lease.remaining() < 0 || age < heap.ticks(tuning::kIdleMicroseconds)) return;
  const SlabState after{peek(heap.state(lease.page())) + static_cast<u32>(lease.remaining())};
  if (!hold_too_much && !after.is_all_free()) return;
  begin_visit(heap);
  end_visit(heap, evict_slot(heap, {index}));
}

}  // namespace rocalloc::detail
