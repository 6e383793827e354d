// Decides, for one lane that needs memory, whether to search, to wait, or to give null.
//
// While the heap can grow, a search looks only where memory is cheap to find, and then asks for
// growth. Once it cannot, a search is thorough, and visit.h says when its failure is final. That
// verdict is remembered, or each of a million failing threads would repeat the search.
#pragma once

#include "growth.h"

namespace rocalloc::detail {

struct Need {
  u32 size_class;
  u32 pages;
  u32 alignment;  // in pages
};

// A hint: only a Quest can tell whether the mark is the whole truth.
ROCALLOC_DEVICE bool is_marked_exhausted(Handle heap, Need need) {
  return Exhaustion{peek(&heap->exhaustion[need.size_class])}.covers(
             Activity{peek(&heap->activity)}.epoch(), need.pages, need.alignment) &&
         !may_grow(heap, GrowthState{peek(&heap->growth)});
}

class Quest {
 public:
  enum class Step { search, wait, give_up };

  // `growth` was read just before, and `thorough` is !may_grow of it.
  ROCALLOC_DEVICE Step next_step(Handle heap, Need need, GrowthState growth, bool thorough) const {
    const Exhaustion known{peek(&heap->exhaustion[need.size_class])};
    if (searches_ == 0 && known.bits == 0) return Step::search;

    const Activity activity{peek(&heap->activity)};
    const bool is_stale = searches_ == 0 || activity.epoch() != epoch_;
    if (!thorough) {
      if (is_stale) return Step::search;
      request_growth(heap, growth, need.pages);
      return Step::wait;
    }
    const bool is_known = known.covers(activity.epoch(), need.pages, need.alignment);
    if (!is_known && (is_stale || searches_ < kFirstThorough)) {
      return is_out_of_patience(heap) ? Step::give_up : Step::search;
    }
    // A visit under way may be about to show memory that it holds.
    if (activity.visits() != 0) return Step::wait;
    if (!is_known) {
      hw::store<relaxed, device_scope>(
          &heap->exhaustion[need.size_class],
          Exhaustion::of(activity.epoch(), need.pages, need.alignment).bits);
    }
    return Step::give_up;
  }

  // Notes a search, begun in `epoch`, that found nothing.
  ROCALLOC_DEVICE void note_failure(Handle heap, Need need, GrowthState growth, bool thorough,
                                    u32 epoch) {
    epoch_ = epoch;
    if (!thorough) {
      searches_ = 1;
      request_growth(heap, growth, need.pages);
    } else if (searches_ < kFirstThorough) {
      searches_ = kFirstThorough;
      first_thorough_time_ = Handle::now();
    } else {
      ++searches_;
    }
  }

 private:
  static constexpr u32 kFirstThorough = 2;

  ROCALLOC_DEVICE bool is_out_of_patience(Handle heap) const {
    return searches_ >= kFirstThorough + tuning::kPatientSearches &&
           Handle::now() - first_thorough_time_ >= heap.ticks(tuning::kPatientMicroseconds);
  }

  u32 searches_ = 0;  // 1 after any number of quick ones
  u32 epoch_ = 0;
  u32 first_thorough_time_ = 0;
};

// Called by a wave after its `polls`th step in a row that served none of its lanes.
ROCALLOC_DEVICE void back_off(u32 polls) {
  constexpr u32 kSteps = tuning::kMaxSleepNanoseconds / tuning::kSleepStepNanoseconds;
  hw::sleep(smaller(polls, kSteps) * tuning::kSleepStepNanoseconds);
}

}  // namespace rocalloc::detail
