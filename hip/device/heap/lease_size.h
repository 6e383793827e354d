// Chooses the size of a slot's next lease: large enough to be replaced seldom, small enough that
// the leases of all slots waste little.
#pragma once

#include "page_set.h"

namespace rocalloc::detail {

ROCALLOC_DEVICE u32 kib_to_pages(u32 kib) { return at_least_zero(kib) / (kPageBytes / 1024); }

// What all slots together may hold, even if the heap has to grow for it.
ROCALLOC_DEVICE u32 slot_budget_pages() {
  return smaller(larger(hw::waves_in_launch(), tuning::kMinSlotBudgetPages),
                 tuning::kMaxSlotBudgetPages);
}

ROCALLOC_DEVICE bool is_too_small(u32 committed_pages) {
  return committed_pages < tuning::kBudgetsPerHeap * slot_budget_pages();
}

// What a refill goes by. These are hints, and are loaded together: each trip to memory keeps every
// wave of a compute unit waiting. They are kept as loaded, so that the atomic which begins the
// visit need not wait for them.
struct RefillHints {
  SlotHistory history;
  u32 used_pages;
  u32 committed_pages;
  u32 usable_pages;
  u32 leased_kib;
  u32 per_shard;
  u32 ticks_per_microsecond;
  u32 roomy_slabs;
  u32 slab_end;
  u32 eviction_epoch;
  Lease last_lease;
  u32 lease_age;  // in ticks

  ROCALLOC_DEVICE RefillHints(Handle heap, Slot slot)
      : history{peek(heap.history(slot.index()))},
        used_pages(peek(&heap->used_pages)),
        committed_pages(peek(&heap->committed_pages)),
        usable_pages(heap->layout.usable_pages),
        leased_kib(peek(&heap->leased_kib)),
        per_shard(heap->layout.per_shard),
        ticks_per_microsecond(heap->layout.ticks_per_microsecond),
        roomy_slabs(peek(&heap->roomy_slabs[slot.size_class()])),
        slab_end(peek(&heap->slab_end)),
        eviction_epoch(peek(&heap->eviction_epoch)),
        last_lease{peek(heap.slot(slot.index()))},
        lease_age(history.ticks_until(short_clock())) {}

  ROCALLOC_DEVICE u32 leased_pages() const { return kib_to_pages(leased_kib); }
  // Of all waves.
  ROCALLOC_DEVICE u32 waiting_lanes() const { return at_least_zero(-last_lease.remaining()); }
  ROCALLOC_DEVICE u32 spare_pages() const { return at_least_zero(committed_pages - used_pages); }
  ROCALLOC_DEVICE u32 pages_below_limit() const { return at_least_zero(usable_pages - used_pages); }
  // Whether the slot's last lease was used up so soon.
  ROCALLOC_DEVICE bool went_within(u32 microseconds) const {
    return history.planned_bytes() != 0 && lease_age < microseconds * ticks_per_microsecond;
  }
};

// Where blocks die at different times, a large lease leaves much room that no one else can use. A
// slab shows that only after a while: until then, short-lived blocks look the same.
ROCALLOC_DEVICE bool meets_stragglers(Handle heap, const RefillHints& hints, Slot slot) {
  using namespace tuning;
  const bool is_frugal = hints.history.frugal_leases() != 0;
  if (hints.went_within(is_frugal ? kFrugalSlowMicroseconds : kQuickTurnoverMicroseconds)) {
    return false;
  }
  // Not the last slab, where one launch's dead blocks lie beside the next one's live ones.
  const SlabState older{peek(heap.state(hints.history.older_page()))};
  // Waves that wait for the host keep their blocks meanwhile.
  const bool is_growing = short_clock() - static_cast<u32>(peek(&heap->reply_time)) <
                          kSettlingMicroseconds * hints.ticks_per_microsecond;
  if (is_growing && hints.went_within(kSlowTurnoverMicroseconds)) return false;
  return is_frugal || (older.was_last_leased_by(slot) && older.has_stragglers());
}

// For SlotHistory. A slot that goes through leases quickly cannot afford small ones for long.
ROCALLOC_DEVICE u32 next_frugal_leases(Handle heap, const RefillHints& hints, Slot slot) {
  if (meets_stragglers(heap, hints, slot)) return SlotHistory::kMaxFrugalLeases;
  return at_least_zero(hints.history.frugal_leases() - 1);
}

// The fewest pages of which chunks leave no more than an eighth unused.
ROCALLOC_DEVICE u32 snug_pages(u32 chunk_bytes) {
  u32 pages = pages_for(chunk_bytes);
  if (chunk_bytes <= kPageBytes / 8) return pages;
  ROCALLOC_NO_UNROLL
  while (pages * kPageBytes % chunk_bytes > pages * kPageBytes / 8) ++pages;
  return pages;
}

// The plan for one refill.
struct LeasePlan {
  u32 bytes;           // what the slot would like, if a used slab has it
  u32 slab_pages : 8;  // of a new slab; 0 if the slot is to forward its callers instead
  u32 reuses : 1;      // a roomy slab is worth looking for
  u32 takes_any_room : 1;
  u32 may_give_up : 1;  // the search for a used slab, and build a slab instead
  u32 has_spare_pages : 1;
  u32 frugal_leases : 4;  // for SlotHistory
  u32 slots_hold_too_much : 1;
  u32 is_memory_low : 1;
  u32 is_sparing : 1;  // the lease is no larger than the waiting lanes need

  // Then free chunks are sought before free pages, and slots share their slabs.
  ROCALLOC_DEVICE bool packs_tightly() const { return frugal_leases != 0 || is_memory_low; }
};

// `lanes` of one wave ask for the class, and another slot may have forwarded them.
ROCALLOC_DEVICE LeasePlan plan_lease(Handle heap, const RefillHints& hints, Slot slot, u32 lanes,
                                     bool were_forwarded) {
  using namespace tuning;
  const u32 chunk_bytes = class_size(slot.size_class());
  const u32 spare = hints.spare_pages();
  const u32 last_bytes = hints.history.planned_bytes();
  LeasePlan plan{};
  // A whole wave takes a lease too quickly for a search among nearly full slabs to keep up.
  const bool is_whole_wave = lanes == gpu::wave_size();
  plan.frugal_leases = is_whole_wave ? 0 : next_frugal_leases(heap, hints, slot);
  plan.has_spare_pages = spare != 0;
  const u32 low_parts = is_whole_wave ? kLowPartsForWholeWave : kLowParts;
  plan.is_memory_low = hints.pages_below_limit() * low_parts < hints.usable_pages;

  // Is a search for a roomy slab likely to be short? Where large leases go quickly, every shard may
  // be making one. A few slabs in a heap with much room can wait.
  const bool is_rush =
      last_bytes >= kLargeLeaseBytes && hints.went_within(kQuickTurnoverMicroseconds);
  const u32 left_aside = spare > hints.used_pages ? hints.slab_end / PageSet::kSummaryPages : 0;
  const u32 beyond = at_least_zero(hints.roomy_slabs - left_aside);
  const bool are_few = scale_to(hints.per_shard, beyond) == 0;
  plan.reuses = is_rush && spare != 0 ? !are_few : beyond != 0;

  // A busy heap that is too small for its slots must grow, or it would pass its few free chunks
  // round for ever.
  if (is_too_small(hints.committed_pages) && hints.committed_pages < hints.usable_pages &&
      hints.went_within(kQuickTurnoverMicroseconds)) {
    plan.reuses = false;
  }

  // Slots get memory that is committed and idle, or else their budget. `ceiling` is for all that
  // they hold, and so checks the estimates below.
  const u32 budget = slot_budget_pages();
  const u32 allowance =
      larger(spare / kSpareParts, smaller(budget, hints.pages_below_limit() / kSpareParts));
  const u32 ceiling =
      larger((spare + hints.leased_pages()) / 4 * 3,
             smaller(budget, (hints.pages_below_limit() + hints.leased_pages()) / 4 * 3));
  plan.slots_hold_too_much = hints.leased_pages() > ceiling / 4 * 3;
  const bool slots_hold_little = hints.leased_pages() < ceiling / 4;

  // The class's share of the wave stands for its share of all requests, unless the slots turn out
  // to hold little. A hub's share is that of all the shards that it may serve.
  const bool is_leaf = slot.shard() >= kHubShards;
  const u32 per_peer = is_leaf             ? hints.per_shard
                       : slot.shard() != 0 ? larger(hints.per_shard, ~0u / kHubShards)
                                           : ~0u;
  const bool is_proven = slots_hold_little && hints.went_within(kSlowTurnoverMicroseconds);
  u32 affordable =
      scale_to(per_peer, allowance * (is_proven ? gpu::wave_size() : lanes)) / gpu::wave_size();
  if (hints.leased_pages() > ceiling && slot.shard() != 0) {
    affordable = smaller(affordable, last_bytes / (is_leaf ? 2 * kPageBytes : kPageBytes));
  }

  const bool is_frugal = plan.frugal_leases != 0 || plan.slots_hold_too_much;
  u32 bytes = last_bytes / 2;
  if (hints.went_within(is_frugal ? kFrugalSlowMicroseconds : kSlowTurnoverMicroseconds))
    bytes *= 2;
  if (hints.went_within(is_frugal ? kFrugalQuickMicroseconds : kQuickTurnoverMicroseconds))
    bytes *= 2;
  u32 chunks = lanes;
  if (!is_frugal || is_whole_wave) {
    const u32 per_shard = were_forwarded ? per_peer : hints.per_shard;
    const u32 waves = scale_to(per_shard, hw::waves_in_launch() / kSlabsPerLaunch);
    chunks *= larger(smaller(waves, kMaxSlabChunks), 1u);
  }
  chunks = larger(chunks, hints.waiting_lanes());
  const u32 least = larger(kMinLeaseBytes, smaller(kMinLeaseChunks * chunk_bytes,
                                                   affordable >= kLeafSlabs ? kPageBytes : 0));
  const u32 largest =
      smaller(kMaxSlabPages, chunk_bytes / (kPageBytes / kMaxSlabChunks)) * kPageBytes;
  plan.bytes = static_cast<u32>(
      smaller<u64>(larger<u64>(larger(bytes, least), u64{chunks} * chunk_bytes), largest));

  // Where next to nothing is left, a ticket that lies in one slot makes another build a slab.
  if (!is_whole_wave && hints.pages_below_limit() * kScantParts < hints.usable_pages) {
    plan.bytes = smaller(plan.bytes,
                         larger(smaller(chunks, kMaxSlabChunks / 4) * chunk_bytes, kMinLeaseBytes));
  }

  // A slot that would not use a slab of its own shares its parent's. A single page is too cheap to
  // think twice about, unless it would be left to stragglers.
  const u32 min_pages = pages_for(kMinSlabChunks * chunk_bytes);
  const bool wants_slab = plan.bytes > (min_pages - 1) * kPageBytes &&
                          (plan.frugal_leases == 0 || plan.bytes >= kPageBytes);
  if (slot.shard() == 0 || plan.is_memory_low ||
      (wants_slab && affordable >= min_pages * (is_leaf ? kLeafSlabs : 1))) {
    const u32 pages = smaller(larger(pages_for(plan.bytes), min_pages), affordable);
    plan.slab_pages = larger(pages, snug_pages(chunk_bytes));
  }
  // A whole used slab is too much for a slot that can afford no new one.
  if (!plan.packs_tightly() && plan.slab_pages == 0) plan.reuses = false;

  // A class whose slabs are all but full has a few chunks for each lease, and every slot fights for
  // them. New slabs give it slack, until its searches succeed again. Nor do whole waves fight for
  // roomy slabs that are fewer than the shards.
  plan.may_give_up = (is_whole_wave ? are_few : plan.is_memory_low) && spare != 0 &&
                     hints.pages_below_limit() * kReserveParts > hints.usable_pages;
  return plan;
}

}  // namespace rocalloc::detail
