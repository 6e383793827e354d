// Decides, for one lane that needs memory, what to try next.
//
// While the heap can grow, a search looks only where memory is cheap to find:
//
//   state       next step
//   start       search
//   searched    reclaim cheaply
//   reclaimed   search again if anyone has added memory; else grow, and start again
//
// Once it cannot, a search is thorough:
//
//   start       search
//   searched    reclaim anything, twice as much in each round, until nothing is left
//   emptied     search again if the heap has changed; else give null, once no visit is under way
//
// A run of several pages may never fit in a busy heap, and must not keep taking the others' leases.
// Unless the heap is still, it reclaims a little in each round (`reclaimed`), and has a deadline.
//
// That verdict is recorded, or each of a million failing threads would repeat the search.
#pragma once

#include "failures.h"
#include "reclaim.h"
#include "windows.h"

namespace rocalloc::detail {

struct Need {
  u32 size_class;
  u32 pages;
  u32 alignment;  // in pages

  // Then neither a ticket nor just any page will do, and a busy heap may never have room.
  ROCALLOC_DEVICE bool is_row() const { return size_class == kRunClass && pages + alignment > 2; }
};

// A hint: only a SearchPolicy can tell whether the verdict is the whole truth.
ROCALLOC_DEVICE bool is_marked_exhausted(Handle heap, Need need) {
  return Exhaustion{peek(&heap->exhaustion[need.size_class])}.covers(
             Activity{peek(&heap->activity)}.epoch(), need.pages, need.alignment) &&
         !may_grow(heap);
}

class SearchPolicy {
 public:
  enum class Verdict : u8 { search, search_thoroughly, wait, give_up, served };
  struct Outcome {
    Verdict verdict;
    u32 page;  // of a run that was served

    ROCALLOC_DEVICE bool is_search() const { return verdict <= Verdict::search_thoroughly; }
  };

  // What the caller has done since the last step.
  enum class Past : u8 {
    nothing_yet,  // this is the first step, and the policy is not initialised
    as_told,      // and any search failed
    no_search,    // it was told to search, but could not
  };

  // Takes one step other than a search, and says what the caller is to do.
  ROCALLOC_DEVICE Outcome step(Handle heap, Need need, u32 polls, Past past) {
    if (past == Past::nothing_yet) bits_ = seen_ = since_ = waited_ = 0;
    if (past == Past::no_search) enter(State::start);
    const Step next = next_step(heap, need, polls);
    switch (next) {
      case Step::search:
        enter(State::searched);
        // The search's visit then sees all that this counts.
        seen_ = is_thorough() ? Activity{peek(&heap->activity)}.epoch() : supply_count(heap);
        return {is_thorough() ? Verdict::search_thoroughly : Verdict::search, kNoPage};
      case Step::give_up:
        return {Verdict::give_up, kNoPage};
      case Step::reclaim_cheaply:
        enter(State::reclaimed);
        if (!is_thorough()) since_ = short_clock();
        if (is_thorough() || !is_too_small(peek(&heap->committed_pages)))
          reclaim_cheaply(heap, need.pages);
        // The highest window may hold a block that stays, so every other round starts lower down.
        return run_or_wait(is_long(need.pages) ? drain(heap, need, rounds() % 2 == 0) : kNoPage);
      case Step::reclaim_some:
      case Step::reclaim_everything:
        return run_or_wait(reclaim(heap, need, next == Step::reclaim_everything));
      case Step::grow:
        return run_or_wait(grow(heap, need));
      case Step::wait:
        break;
    }
    return {Verdict::wait, kNoPage};
  }

 private:
  enum class State : u8 { start, searched, reclaimed, emptied };
  enum class Step : u8 {
    search,
    reclaim_cheaply,
    reclaim_some,
    reclaim_everything,
    grow,
    wait,
    give_up
  };

  static constexpr u32 kStates = 3;
  static constexpr u32 kThorough = 4;
  // For the rest of this call, or a slow search would outlast each of the driver's refusals in
  // turn.
  static constexpr u32 kCannotGrow = 8;
  static constexpr u32 kOneRound = 16;

  ROCALLOC_DEVICE bool has(u32 flags) const { return (bits_ & flags) != 0; }
  ROCALLOC_DEVICE bool is_thorough() const { return has(kThorough); }
  ROCALLOC_DEVICE State state() const { return static_cast<State>(bits_ & kStates); }
  ROCALLOC_DEVICE void enter(State state) { bits_ = (bits_ & ~kStates) | static_cast<u32>(state); }
  ROCALLOC_DEVICE u32 rounds() const { return bits_ / kOneRound; }
  ROCALLOC_DEVICE bool has_taken(Handle heap, u32 microseconds) const {
    return short_clock() - since_ >= heap.ticks(microseconds);
  }
  ROCALLOC_DEVICE static Outcome run_or_wait(u32 page) {
    return {page != kNoPage ? Verdict::served : Verdict::wait, page};
  }

  ROCALLOC_DEVICE Step next_step(Handle heap, Need need, u32 polls) {
    const Exhaustion known{peek(&heap->exhaustion[need.size_class])};
    const GrowthState growth = growth_state(heap);
    if (!may_grow(heap, growth)) bits_ |= kCannotGrow;
    const bool grows = !has(kCannotGrow) && fits_under_limit(heap, need.pages);
    if (grows == is_thorough()) {
      bits_ = (bits_ & kCannotGrow) | (grows ? 0 : kThorough);
      renew_patience();
    }
    return grows ? towards_growth(heap, growth, polls) : towards_verdict(heap, need, known);
  }

  ROCALLOC_DEVICE Step towards_growth(Handle heap, GrowthState growth, u32 polls) {
    const u32 news = supply_count(heap) ^ seen_;
    if (state() == State::start || news >> 16 != 0) {
      bits_ %= kOneRound;
      return Step::search;
    }
    if (growth.has(GrowthState::kLocked)) {
      return polls % tuning::kPollsPerSearch == 0 ? Step::search : Step::wait;
    }
    if (rounds() >= tuning::kReclaimRounds) return Step::grow;
    if (news != 0) {
      bits_ += kOneRound;
      return Step::search;
    }
    if (state() == State::searched) return Step::reclaim_cheaply;
    const bool is_memory_coming =
        peek(&heap->reclaimers) != 0 && !has_taken(heap, tuning::kReclaimWaitMicroseconds);
    return is_memory_coming ? Step::wait : Step::grow;
  }

  ROCALLOC_DEVICE Step towards_verdict(Handle heap, Need need, Exhaustion known) {
    const Activity activity{peek(&heap->activity)};
    const bool is_known = known.covers(activity.epoch(), need.pages, need.alignment);
    if (!is_known) {
      if (state() == State::start) return Step::search;
      const bool is_still = activity.epoch() == seen_;
      if (state() == State::searched) {
        if (!need.is_row()) return Step::reclaim_some;
        if (is_still) return Step::reclaim_everything;
        return is_long(need.pages) ? Step::reclaim_cheaply : Step::reclaim_some;
      }
      if (!is_still || state() == State::reclaimed) {
        end_round(heap);
        if (!is_out_of_patience(heap, need)) return Step::search;
        note_cause(heap, Failures::kContention);
        return Step::give_up;
      }
    }
    // A visit under way may be about to show memory that it holds.
    if (activity.visits() != 0) return Step::wait;
    if (!is_known) {
      record_verdict(heap, need.size_class,
                     Exhaustion::of(activity.epoch(), need.pages, need.alignment));
    }
    return Step::give_up;
  }

  ROCALLOC_DEVICE void renew_patience() {
    since_ = short_clock();
    waited_ = 0;
  }

  // The clock also runs while another process has the GPU, so no one round may count for much.
  ROCALLOC_DEVICE void end_round(Handle heap) {
    const u32 now = short_clock();
    const u64 most = heap.ticks(tuning::kRunPatienceMicroseconds / tuning::kFewestRunSearches);
    waited_ += smaller(now - since_, static_cast<u32>(most));
    since_ = now;
    bits_ += kOneRound;
  }

  ROCALLOC_DEVICE bool is_out_of_patience(Handle heap, Need need) const {
    if (rounds() >= tuning::kPatientSearches) return true;
    return need.is_row() && peek(&heap->reclaimers) == 0 &&
           waited_ >= heap.ticks(tuning::kRunPatienceMicroseconds);
  }

  // For a thorough search that has failed. Returns the first page of a run, or kNoPage.
  ROCALLOC_DEVICE u32 reclaim(Handle heap, Need need, bool takes_everything) {
    enter(State::emptied);
    if (is_long(need.pages)) {
      // Where runs alone leave no room, the slabs are left in peace.
      if (find_window_to_drain(heap, need.pages, need.alignment, Slabs::any, true,
                               heap->layout.end_page) == kNoPage) {
        return kNoPage;
      }
      if (const u32 page = drain(heap, need, true); page != kNoPage) return page;
    }
    const u32 doublings = smaller(rounds(), need.is_row() ? 2u : 24u);
    const u32 most = takes_everything ? kNoBound : tuning::kFirstReclaims << doublings;
    const Yield yield = reclaim_anything(heap, most, need.pages == 1 && !need.is_row());
    if (!yield.is_complete) enter(State::reclaimed);
    // In a still heap, no one is kept waiting by the time that this takes.
    if (takes_everything) renew_patience();
    return kNoPage;
  }

  // Returns the first page of a run that it has gathered from slabs, or kNoPage.
  ROCALLOC_DEVICE u32 drain(Handle heap, Need need, bool from_top) const {
    const u32 within_reach = spare_pages(heap) + kib_to_pages(peek(&heap->leased_kib));
    if (!is_thorough() && within_reach < need.pages) return kNoPage;
    const bool commits = is_thorough() && may_grow(heap);
    u32 end = commits ? heap->layout.end_page : peek(&heap->committed_end);
    if (!from_top) end -= scale_to(scatter(short_clock()), at_least_zero(end - need.pages));
    const u32 page =
        find_window_to_drain(heap, need.pages, need.alignment, Slabs::recent, commits, end);
    if (page == kNoPage) return kNoPage;
    const GrowthState growth{peek(&heap->growth)};
    if (!lock_growth(heap, growth)) {
      note_put_back(heap);  // the window is still to be tried, so there can be no verdict yet
      return kNoPage;
    }
    begin_reclaiming(heap);
    const bool is_taken = take_window(heap, growth, {page, need.pages}, true);
    end_reclaiming(heap, false);
    return is_taken ? page : kNoPage;
  }

  // Returns the first page of a run that was grown for the caller, or kNoPage.
  ROCALLOC_DEVICE u32 grow(Handle heap, Need need) {
    const GrowthState growth = growth_state(heap);
    const bool has_grown = (growth.number() << 16 ^ seen_) >> 16 != 0;
    if (has_grown || growth.has(GrowthState::kLocked | GrowthState::kOverdue)) return kNoPage;
    const bool is_run = need.size_class == kRunClass;
    const u32 page = is_run ? find_window_to_commit(heap, need.pages, need.alignment) : kNoPage;
    if (page == kNoPage && is_long(need.pages)) {
      // The search may have met pages that the holder of the lock was moving.
      if (peek(&heap->growth) == growth.bits) bits_ |= kCannotGrow;
      return kNoPage;
    }
    if (!lock_growth(heap, growth)) return kNoPage;
    if (page != kNoPage)
      return take_window(heap, growth, {page, need.pages}, false) ? page : kNoPage;
    const u32 vacant = next_member(heap, PageSet::kVacantPages, 0, heap->layout.end_page);
    // A large launch would only ask again and again.
    const u32 expected = smaller(smaller(hw::waves_in_launch(), tuning::kFirstGrowthPages),
                                 heap->layout.end_page - vacant);
    const PageRun run{vacant, larger(at_least_zero(expected - peek(&heap->committed_pages)), 1u)};
    unlock_growth(heap, vacant != kNoPage ? commit_pages(heap, growth, run, false) : growth);
    return kNoPage;
  }

  u32 bits_;
  u32 seen_;    // before the last search: the epoch if it was thorough, else supply_count()
  u32 since_;   // a short_clock()
  u32 waited_;  // in ticks, by the rounds of a thorough search
};

// Most calls never come here. Their policy lies untouched on the stack, and takes no registers.
ROCALLOC_DEVICE_COLD SearchPolicy::Outcome consult(SearchPolicy* policy, Handle heap, Need need,
                                                   u32 polls, SearchPolicy::Past past) {
  heap = heap.uniform();
  const SearchPolicy::Outcome outcome = policy->step(heap, need, polls, past);
  if (outcome.page != kNoPage) write_run_entry(heap, {outcome.page, need.pages});
  return outcome;
}

}  // namespace rocalloc::detail
