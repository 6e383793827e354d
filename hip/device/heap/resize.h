// Lengthens and shortens a run where it lies, for realloc.
#pragma once

#include "runs.h"

namespace rocalloc::detail {

enum class Extension : u8 { done, impossible, try_again };

// Takes the pages of `extra` if they are all free, or can be committed. The work of one lane.
ROCALLOC_DEVICE Extension try_to_extend(Handle heap, PageRun extra, u32 polls) {
  if (extra.end() > heap->layout.end_page) return Extension::impossible;
  // Read before the pages, some of which the holder of the lock may be moving from set to set.
  const GrowthState growth = growth_state(heap);
  if (first_page_in_use(heap, extra.first, extra.end(), false) == extra.end()) {
    begin_visit(heap);
    const u32 taken = take_pages(heap, extra.first, extra.count);
    if (taken == extra.count) {
      hw::post_add<device_scope>(&heap->used_pages, taken);
    } else if (taken != 0) {
      mark_pages_free(heap, extra.first, taken);
    }
    end_visit(heap, true);
    return taken == extra.count ? Extension::done : Extension::impossible;
  }
  if (!may_grow(heap, growth)) return Extension::impossible;
  if (first_page_in_use(heap, extra.first, extra.end(), true) != extra.end()) {
    const bool may_be_moving = growth.has(GrowthState::kLocked) && polls < tuning::kExtensionPolls;
    return may_be_moving ? Extension::try_again : Extension::impossible;
  }
  if (!lock_growth(heap, growth)) return Extension::try_again;
  return take_window(heap, growth, extra, false) ? Extension::done : Extension::impossible;
}

// Gives each lane's run the length of `pages`, if it can. A lane with an empty `run` has none.
ROCALLOC_DEVICE bool resize_run(Handle heap, u64 mask, PageRun run, u32 pages) {
  const bool shrinks = pages < run.count;
  const u64 shrinkers = gpu::ballot(mask, shrinks);
  if (shrinks) {
    // Releases the tail's contents to take_pages.
    hw::fence<release, device_scope>();
    free_runs(heap, shrinkers, run.first + pages, run.count - pages);
  }

  Extension extension = run.count == 0       ? Extension::impossible
                        : pages <= run.count ? Extension::done
                                             : Extension::try_again;
  ROCALLOC_NO_UNROLL
  for (u32 polls = 0; gpu::ballot(mask, extension == Extension::try_again) != 0; ++polls) {
    if (polls != 0) back_off(polls);
    if (extension == Extension::try_again) {
      extension = try_to_extend(heap, {run.end(), pages - run.count}, polls);
    }
  }
  if (extension == Extension::done && pages != run.count) write_run_entry(heap, {run.first, pages});
  return extension == Extension::done;
}

}  // namespace rocalloc::detail
