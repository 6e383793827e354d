// Chooses the size of a new slab: large enough to be replaced seldom, small enough that the
// part-used slabs of all slots waste little.
#pragma once

#include "control.h"

namespace rocalloc::detail {

// `lanes` of one wave ask for the class. `floor` is what the slot's history suggests.
ROCALLOC_DEVICE u32 slab_pages(Handle heap, u32 size_class, u32 lanes, u32 floor) {
  const Layout& layout = heap->layout;
  const u32 chunk_bytes = class_size(size_class);

  const u32 waves = hw::waves_in_launch() / (layout.busy_shards * tuning::kSlabsPerLaunch);
  const u32 demand = lanes * smaller(waves, kMaxSlabChunks);
  const u32 chunks = larger(larger(demand, lanes), tuning::kMinSlabChunks);
  const u32 wanted = larger(pages_for(u64{chunks} * chunk_bytes), floor);

  // The class's share of the wave stands for its share of all requests.
  const int spare = static_cast<int>(layout.usable_pages - peek(&heap->used_pages));
  const u32 affordable = static_cast<u32>(larger(spare, 0)) * lanes /
                         (gpu::wave_size() * layout.busy_shards * tuning::kSpareParts);
  const u32 largest = smaller(kMaxSlabPages, chunk_bytes / (kPageBytes / kMaxSlabChunks));
  return larger(smaller(smaller(wanted, affordable), largest), pages_for(chunk_bytes));
}

ROCALLOC_DEVICE u32 pages_by_history(Handle heap, SlotHistory history, u32 now) {
  const u32 lasted = now - history.time();
  const u32 quick = static_cast<u32>(heap.ticks(tuning::kQuickTurnoverMicroseconds));
  const u32 pages = lasted < quick       ? 2 * history.pages()
                    : lasted < 8 * quick ? history.pages()
                                         : history.pages() / 2;
  return smaller(pages, tuning::kMaxDoubledPages);
}

}  // namespace rocalloc::detail
