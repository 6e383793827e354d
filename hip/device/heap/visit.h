// Tells "the heap is full" from "the heap was busy".
//
// Free memory is out of sight while someone moves it: from the page map to a slot, from a slab to
// the page map. All such work is done inside a visit, which is counted while it lasts and advances
// the epoch if it changed anything. A search that found nothing is therefore the truth once no
// visit is under way and the epoch is still the one that it began in.
#pragma once

#include "control.h"

namespace rocalloc::detail {

// Returns the epoch.
ROCALLOC_DEVICE u32 begin_visit(Handle heap) {
  // Acquires from end_visit: this visit sees the work of all that have ended.
  return Activity{hw::fetch_add<acquire, device_scope>(&heap->activity, Activity::kOneVisit)}
      .epoch();
}

// Follows the return of memory that this visit hid by mistake: others may have missed it.
ROCALLOC_DEVICE void note_put_back(Handle heap) {
  // Releases to begin_visit.
  hw::fetch_add<release, device_scope>(&heap->activity, Activity::kOneEpoch);
}

// For lanes that may trust a verdict with no visit of their own. One of them may just have freed a
// block, and left its listing to another's visit: a mere load could still miss that visit.
ROCALLOC_DEVICE void catch_up_with_visits(Handle heap, u64 mask) {
  // Releases these lanes' frees to begin_visit, and acquires from end_visit.
  if (hw::rank_in(mask) == 0) hw::fetch_or<acq_rel, device_scope>(&heap->activity, 0);
  gpu::sync_lanes(mask);
}

// A verdict names its epoch, but epochs wrap round. So the first change after it also erases it.
ROCALLOC_DEVICE void erase_verdicts(Handle heap) {
  // Acquires from record_verdict: clear the flag, then erase what it stood for.
  hw::fetch_and<acquire, device_scope>(&heap->activity, ~Activity::kHasVerdicts);
  ROCALLOC_NO_UNROLL
  for (u32 size_class = 0; size_class <= kRunClass; ++size_class) {
    hw::store<relaxed, device_scope>(&heap->exhaustion[size_class], 0);
  }
}

ROCALLOC_DEVICE void record_verdict(Handle heap, u32 size_class, Exhaustion verdict) {
  hw::store<relaxed, device_scope>(&heap->exhaustion[size_class], verdict.bits);
  // Releases the verdict to erase_verdicts.
  hw::fetch_or<release, device_scope>(&heap->activity, Activity::kHasVerdicts);
}

ROCALLOC_DEVICE void end_visit(Handle heap, bool changed) {
  const u64 step = (changed ? Activity::kOneEpoch : 0) - Activity::kOneVisit;
  // Releases to begin_visit.
  const u64 before = hw::fetch_add<release, device_scope>(&heap->activity, step);
  if (changed && (before & Activity::kHasVerdicts) != 0) erase_verdicts(heap);
}

}  // namespace rocalloc::detail
