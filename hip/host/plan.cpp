#include "plan.h"

#include <algorithm>

#include "../heap/page_set.h"

namespace rocalloc::detail {
namespace {

u32 choose_shard_shift(std::size_t bytes, u32 compute_units) {
  u32 shift = 1;
  while (shift < Slot::kBits - Slot::kClassBits && (1u << shift) < compute_units &&
         (tuning::kBytesPerShard << (shift + 1)) <= bytes)
    ++shift;
  return shift;
}

}  // namespace

Plan::Plan(char* start, std::size_t bytes, std::size_t block_alignment,
           const runtime::DeviceInfo& device)
    : start(start) {
  const u32 shard_shift = choose_shard_shift(bytes, device.compute_units);
  layout.slots = Slot::of(1u << shard_shift, 0).index();
  layout.busy_shards = std::min(1u << shard_shift, device.compute_units);
  layout.ticks_per_microsecond =
      static_cast<u32>(std::max<u64>(device.clock_ticks_per_second / 1000000, 1));

  uptr next =
      round_up(reinterpret_cast<uptr>(start) + layout.slots * sizeof(u64), alignof(Control));
  handle = Handle::of(reinterpret_cast<Control*>(next), shard_shift);
  layout.end_page = handle.page_of(start + bytes);
  layout.leaf_words =
      words_for(layout.end_page + kMaxSlabPages);  // a claim may reach past the last page
  layout.set_words = layout.leaf_words + words_for(layout.leaf_words);

  next = reinterpret_cast<uptr>(handle.entry(layout.end_page));
  const auto table = [&next](u64 words) {
    const uptr address = round_up(next, alignof(Control));
    next = address + words * sizeof(u64);
    return reinterpret_cast<u64*>(address);
  };
  layout.states = table(layout.end_page);
  layout.page_sets = table(u64{PageSet::kSets} * layout.set_words);
  layout.histories = table(layout.slots);
  layout.leased_slots = table(words_for(layout.slots));
  layout.bitfields = table(u64{layout.end_page} * kBitfieldWordsPerPage);

  layout.first_page = handle.page_of(reinterpret_cast<char*>(round_up(next, block_alignment)));
  layout.usable_pages = layout.end_page - layout.first_page;
}

}  // namespace rocalloc::detail
