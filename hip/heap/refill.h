// What the leader of a group does when its slot has run out of tickets.
//
// The leader that overdrew the slot finds a new lease and installs it; the others wait for that.
// Each step returns without waiting, since the lane it waits for may be in the same wave.
#pragma once

#include "quest.h"
#include "reuse.h"
#include "slab_size.h"
#include "slots.h"

namespace rocalloc::detail {

// Returns the lease as it was: the group's tickets are the `count` below its remaining().
ROCALLOC_DEVICE Lease take_tickets(Handle heap, u32 slot, u32 count) {
  // Acquires from install_lease.
  return {hw::fetch_add<acquire, device_scope>(heap.slot(slot), 0 - Lease::tickets(count))};
}

class Refill {
 public:
  // `seen` is what take_tickets returned.
  ROCALLOC_DEVICE explicit Refill(Lease seen) { note_overdraft(seen); }

  // Returns tickets for some of the group's `count` lanes as take_tickets would, none, or
  // Lease::refusal(). `polls` is how long the wave has waited.
  ROCALLOC_DEVICE Lease step(Handle heap, u32 slot, u32 count, u32 polls) {
    if (role_ == kWaiter) {
      const Lease lease = wait(heap, slot, count, polls);
      if (role_ == kWaiter || lease.bits != 0) return lease;
    }
    if (role_ == kNewHolder) plan(heap, slot, count);
    return seek(heap, slot, count);
  }

 private:
  enum Role : u32 { kWaiter, kNewHolder, kHolder, kLoner };

  ROCALLOC_DEVICE static Need need(u32 slot) {
    return {slot % kClasses, pages_for(class_size(slot % kClasses)), 1};
  }

  ROCALLOC_DEVICE void note_overdraft(Lease seen) {
    role_ = seen.remaining() >= 0 ? kNewHolder : kWaiter;
    pages_ = seen.page();
  }

  ROCALLOC_DEVICE Lease wait(Handle heap, u32 slot, u32 count, u32 polls) {
    Lease lease{peek(heap.slot(slot))};
    if (lease.remaining() >= 0) {
      lease = take_tickets(heap, slot, count);
      note_overdraft(lease);
      return lease.remaining() > 0 ? lease : Lease{};
    }
    if (lease.is_deep_in_debt()) return {};
    // Where the last refill failed, this one most likely will: do not queue for the same answer.
    if (polls >= tuning::kSlotPolls ||
        (lease.is_refusal() && is_marked_exhausted(heap, need(slot)))) {
      role_ = kLoner;
      pages_ = need(slot).pages;
    }
    return {};
  }

  ROCALLOC_DEVICE void plan(Handle heap, u32 slot, u32 count) {
    u64* const word = heap->layout.histories + slot;
    const SlotHistory history{peek(word)};
    const u32 last_page = pages_;
    const u32 now = Handle::now();
    pages_ = slab_pages(heap, slot % kClasses, count, pages_by_history(heap, history, now));
    hw::store<relaxed, device_scope>(word, SlotHistory::of(last_page, pages_, now).bits);
    if (history.older_page() != kNoPage) age_slab(heap, history.older_page());
    role_ = kHolder;
  }

  ROCALLOC_DEVICE Lease seek(Handle heap, u32 slot, u32 count) {
    const GrowthState growth = growth_state(heap);
    const bool thorough = !may_grow(heap, growth);
    const Quest::Step step = quest_.next_step(heap, need(slot), growth, thorough);
    if (step == Quest::Step::wait) return {};
    if (step == Quest::Step::give_up) {
      if (role_ == kHolder)
        hw::store<relaxed, device_scope>(heap.slot(slot), Lease::refusal().bits);
      return Lease::refusal();
    }

    const u32 epoch = begin_visit(heap);
    const bool is_tight = peek(&heap->tight_until) - epoch - 1 < tuning::kTightEpochs;
    bool changed = false;
    const Lease lease =
        search(heap, slot, is_tight || role_ == kLoner ? count : kMaxSlabChunks, thorough, changed);
    if (lease.bits != 0) {
      share(heap, slot, lease, count);
    } else if (thorough && evict_leases(heap, slot)) {
      hw::store<relaxed, device_scope>(&heap->tight_until, epoch + tuning::kTightEpochs);
      changed = true;
    }
    end_visit(heap, changed || lease.bits != 0);
    if (lease.bits == 0) quest_.note_failure(heap, need(slot), growth, thorough, epoch);
    return lease;
  }

  ROCALLOC_DEVICE Lease search(Handle heap, u32 slot, u32 most_chunks, bool thorough,
                               bool& changed) const {
    const Need least = need(slot);
    const Lease lease = lease_roomy_slab(heap, least.size_class, most_chunks, slot, changed);
    if (lease.bits != 0) return lease;
    if (may_have_pages(heap, least.pages)) {
      const PageRun run =
          claim_pages(heap, advance_rover(heap, pages_), least.pages, pages_, 1, changed);
      if (run.count != 0) return build_slab(heap, least.size_class, run);
    }
    return thorough ? lease_any_slab(heap, least.size_class, most_chunks, slot, changed) : Lease{};
  }

  // Keeps the group's tickets, and passes on the rest.
  ROCALLOC_DEVICE void share(Handle heap, u32 slot, Lease lease, u32 count) {
    const Lease rest = lease.less(smaller(count, static_cast<u32>(lease.remaining())));
    if (role_ == kHolder) install_lease(heap, slot, rest);
    if (lease.recycled_chunks() == 0) {
      PageSet(heap, PageSet::any_room(slot % kClasses)).insert(lease.page());
    }
    if (role_ == kLoner) {
      age_slab(heap, lease.page());
      if (rest.remaining() != 0) return_tickets(heap, rest);
    }
    role_ = kWaiter;
    quest_ = {};
  }

  Role role_;
  u32 pages_;  // of the slab to build; before plan(), the first page of the slot's last slab
  Quest quest_;
};

}  // namespace rocalloc::detail
