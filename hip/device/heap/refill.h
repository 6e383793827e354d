// What the leader of a group does when its slot has no tickets for it.
//
//   role       how it came to it                  what it does
//   waiter     the slot was overdrawn already     polls the slot, then takes tickets again
//   arrival    a slot forwarded it                takes tickets from that slot's parent
//   refiller   it overdrew the slot               finds a lease, and installs it for all
//   bypass     it has waited too long             finds a lease for its own group alone
//
// No step waits for another lane, since that lane may be in the same wave.
#pragma once

#include "lease_search.h"
#include "search_policy.h"

namespace rocalloc::detail {

// Returns the lease as it was: the group's tickets are the `count` below its remaining().
ROCALLOC_DEVICE Lease take_tickets(Handle heap, Slot slot, u32 count) {
  // Acquires from install_lease.
  return {hw::fetch_add<acquire, device_scope>(heap.slot(slot.index()), 0 - Lease::tickets(count))};
}

class Refill {
 public:
  Refill() = default;
  ROCALLOC_DEVICE explicit Refill(Slot slot) : bits_(slot.bits) {}

  ROCALLOC_DEVICE Slot slot() const { return {field<0, Slot::kBits>(bits_)}; }

  // Takes on the role that follows from what take_tickets returned. Returns that lease if it has
  // chunks for any of the `count` lanes, and else none.
  ROCALLOC_DEVICE Lease accept(Lease seen, u32 count) {
    if (count == gpu::wave_size()) bits_ |= kWholeWave;
    const bool has_overdrawn = static_cast<u32>(seen.remaining()) < count;
    if (has_overdrawn) {
      become(Role::refiller);
      if (seen.is_refusal()) need_advice(Advice::before_search);
    } else if (seen.is_forwarding() && !seen.is_deep_in_debt()) {
      go_to_parent();
    } else {
      become(Role::waiter);
    }
    return seen.remaining() > 0 && !seen.is_forwarding() ? seen : Lease{};
  }

  // The step of a waiter or an arrival. Returns tickets for some of the `count` lanes that wait, as
  // take_tickets would, or none. A bypass that has found nothing yet comes back for them too.
  ROCALLOC_DEVICE Lease poll(Handle heap, u32 count) {
    if (role() == Role::waiter || role() == Role::bypass) watch_slot(heap, count);
    return role() == Role::arrival ? accept(take_tickets(heap, slot(), count), count) : Lease{};
  }

  ROCALLOC_DEVICE bool must_search() const { return role() >= Role::refiller; }

  // Then it may take a recorded verdict for its answer, though it has made no visit.
  ROCALLOC_DEVICE bool consults_first() const { return advice() == Advice::before_search; }

  // The step of the other roles. It may also return Lease::refusal().
  ROCALLOC_DEVICE Lease search(Handle heap, SearchPolicy* policy, u32 count, u32 polls) {
    // A slot's first search needs no advice, unless its last refill failed.
    bool is_retry = false;
    bool is_thorough = false;
    if (advice() != Advice::unneeded) {
      using Past = SearchPolicy::Past;
      const SearchPolicy::Outcome outcome =
          consult(policy, heap, need(), polls,
                  advice() == Advice::begun ? Past::as_told : Past::nothing_yet);
      set_advice(Advice::begun);
      if (outcome.verdict == SearchPolicy::Verdict::give_up) return give_up(heap);
      if (!outcome.is_search()) return {};
      is_retry = !is_too_small(peek(&heap->committed_pages));
      is_thorough = outcome.verdict == SearchPolicy::Verdict::search_thoroughly;
    }
    const Lease lease =
        search_for_lease(heap, {slot().bits, count, has(kWholeWave), has(kWasForwarded),
                                role() == Role::refiller, is_retry, is_thorough});
    need_advice(Advice::after_search);
    if (lease.bits == 0) return {};
    set_advice(Advice::unneeded);
    become(Role::waiter);
    if (!lease.is_forwarding()) return lease;
    go_to_parent();
    return {};
  }

 private:
  enum class Role : u8 { waiter, arrival, refiller, bypass };
  // When the leader turns to its SearchPolicy.
  enum class Advice : u8 { unneeded, before_search, after_search, begun };

  static constexpr u32 kRoleShift = 16;
  static constexpr u32 kWholeWave = 1u << 18;  // asked for this class, however few lanes still wait
  static constexpr u32 kWasForwarded = 1u << 19;
  static constexpr u32 kAdviceShift = 20;
  static constexpr u32 kWaitsShift = 22;

  ROCALLOC_DEVICE bool has(u32 flags) const { return (bits_ & flags) != 0; }
  ROCALLOC_DEVICE void set_two_bits(u32 shift, u32 value) {
    bits_ = (bits_ & ~(3u << shift)) | value << shift;
  }
  ROCALLOC_DEVICE Role role() const { return static_cast<Role>(field<kRoleShift, 2>(bits_)); }
  ROCALLOC_DEVICE void become(Role role) { set_two_bits(kRoleShift, static_cast<u32>(role)); }
  ROCALLOC_DEVICE Advice advice() const {
    return static_cast<Advice>(field<kAdviceShift, 2>(bits_));
  }
  ROCALLOC_DEVICE void set_advice(Advice advice) {
    set_two_bits(kAdviceShift, static_cast<u32>(advice));
  }
  ROCALLOC_DEVICE void need_advice(Advice when) {
    if (advice() == Advice::unneeded) set_advice(when);
  }
  ROCALLOC_DEVICE u32 chunk_bytes() const { return class_size(slot().size_class()); }
  ROCALLOC_DEVICE Need need() const { return {slot().size_class(), pages_for(chunk_bytes()), 1}; }

  ROCALLOC_DEVICE void go_to_parent() {
    bits_ = slot().parent().bits | (bits_ & kWholeWave) | kWasForwarded;
    become(Role::arrival);
  }

  ROCALLOC_DEVICE void watch_slot(Handle heap, u32 count) {
    const Lease lease{peek(heap.slot(slot().index()))};
    if (lease.remaining() > 0) return become(Role::arrival);
    if (role() == Role::bypass || lease.is_deep_in_debt()) return;
    if (lease.remaining() == 0) return become(Role::arrival);
    // Where the last refill failed, this one most likely will: do not queue for the same answer.
    const bool is_hopeless = lease.is_refusal() && is_marked_exhausted(heap, need());
    if (is_hopeless || has_waited(heap, patience(count))) {
      become(Role::bypass);
      need_advice(Advice::before_search);
    }
  }

  // In polls. Where free pages are few and scattered, a hub's lease has a few large chunks, and its
  // one refiller cannot keep up with all the shards that it serves.
  ROCALLOC_DEVICE u32 patience(u32 count) const {
    const bool is_large = count * chunk_bytes() > tuning::kLargeDemandBytes;
    return has(kWasForwarded) && is_large ? tuning::kHubPolls : tuning::kSlotPolls;
  }

  // Counts a poll that found no tickets, and is true once `most` have. Growth starts the count
  // again: else all who had waited for it would bypass before their refiller used the new pages.
  ROCALLOC_DEVICE bool has_waited(Handle heap, u32 most) {
    constexpr u32 kPollsPerLook = tuning::kHubPolls;
    static_assert(tuning::kSlotPolls % kPollsPerLook == 0);
    static_assert(tuning::kSlotPolls <= ~0u >> kWaitsShift);
    u32 waits = smaller((bits_ >> kWaitsShift) + 1, most);
    if (waits % kPollsPerLook == 0 && GrowthState{peek(&heap->growth)}.has(GrowthState::kLocked)) {
      waits = 0;
    }
    bits_ = field<0, kWaitsShift>(bits_) | waits << kWaitsShift;
    return waits == most;
  }

  ROCALLOC_DEVICE Lease give_up(Handle heap) const {
    if (role() == Role::refiller) {
      u64* const word = heap.slot(slot().index());
      hw::store<relaxed, device_scope>(word, Lease::refusal(Lease{peek(word)}.page()).bits);
    }
    return Lease::refusal();
  }

  u32 bits_;  // the slot, the role, the flags and the waits share one register
};

}  // namespace rocalloc::detail
