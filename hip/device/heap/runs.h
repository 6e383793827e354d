// Blocks that are runs of whole pages. A wave's requests share one visit and one move of the
// cursor.
#pragma once

#include "search_policy.h"

namespace rocalloc::detail {

// Next fit would soon leave no hole for the longer runs. So this claims the start of one that is at
// most twice as long as needed, if there is one near a random place.
ROCALLOC_DEVICE_COLD PageRun claim_snug_hole(Handle heap, u32 pages) {
  const u32 committed_end = peek(&heap->committed_end);
  u32 page = random_below(committed_end) / kWordBits * kWordBits;
  const u32 end = smaller(committed_end, page + tuning::kSnugSearchPages);
  ROCALLOC_NO_UNROLL
  for (; page < end; page += kWordBits) {
    u64 word = peek(PageSet(heap, PageSet::kFreePages).leaf(page));
    if (~word == 0) break;  // there is open space to spare
    // A hole at either end may go on in the next word.
    word &= (word + 1) & ~u64{0} >> leading_ones(word);
    u64 holes = row_starts(word, pages) & ~(word << 1) & ~row_starts(word, 2 * pages + 1);
    for (; holes != 0; holes &= holes - 1) {
      const u32 first = page + hw::lowest_bit(holes);
      const u32 taken = take_pages(heap, first, pages);
      if (taken == pages) return {first, pages};
      if (taken != 0) mark_pages_free(heap, first, taken);
      note_put_back(heap);
    }
  }
  return {};
}

struct RunSearch {
  u32 page;  // kNoPage if the search failed, or was put off
  bool is_put_off;
};

// Ends the visit of a wave that sought and claimed that many pages.
ROCALLOC_DEVICE void end_run_search(Handle heap, u32 sought, u32 claimed, bool was_lone_long) {
  hw::post_add<device_scope>(&heap->used_pages, claimed);
  if (sought != 0) hw::post_sub<device_scope>(&heap->sought_pages, sought);
  // Long runs that come one at a time are placed first fit, which leaves no gap between them.
  if (was_lone_long) {
    hw::store<relaxed, device_scope>(&heap->long_run_cursor, heap->layout.first_page);
  }
  end_visit(heap, claimed != 0);
  if (claimed >= tuning::kTidyingPages) tidy_one_slot(heap, false);
}

// One search by the lanes of `mask`, which all use the same cursor.
//
// A crowd that wants more than is free would send the cursor round the heap, and its members would
// then cut up each other's stretches. So long runs whose pages are spoken for are put off.
ROCALLOC_DEVICE_COLD RunSearch search_runs(Handle heap, hw::NarrowMask mask, u32 pages,
                                           u32 alignment) {
  heap = heap.uniform();
  const u32 leader = hw::last_lane(mask);
  const bool leads = gpu::lane_id() == leader;
  // A long run that cannot fit must not put off those that can.
  const u32 share = !is_long(pages) || spare_pages(heap) >= pages ? pages + alignment - 1 : 0;
  const u32 shares = gpu::scan(mask, share);
  // The pages that other long runs seek, or where the stretches of short ones start.
  u32 before = 0;
  if (leads) {
    before = hw::fetch_add<relaxed, device_scope>(
        is_long(pages) ? &heap->sought_pages : &heap->cursor, shares);
    begin_visit(heap);
  }
  gpu::sync_lanes(mask);  // every lane's search lies inside the leader's visit
  before = hw::read_lane(mask, leader, before) + shares - share;
  const u32 committed = peek(&heap->committed_pages);
  const u32 spare = at_least_zero(committed - peek(&heap->used_pages));
  const bool is_put_off =
      is_long(pages) && spare >= pages && (share == 0 || before > spare - pages);
  const bool searches = spare >= pages && !is_put_off;

  PageCursor start{before};
  if (const u64 searchers = gpu::ballot(mask, searches && is_long(pages)); searchers != 0) {
    const u32 last = hw::last_lane(searchers);
    if (gpu::lane_id() == last) start = advance_cursor(&heap->long_run_cursor, shares);
    start.bits = hw::read_lane(mask, last, start.bits) + shares - share;
  }
  PageRun run{};
  const bool is_crowded = spare < committed / 2;
  if (searches && is_crowded && alignment == 1 && pages <= kWordBits / 4)
    run = claim_snug_hole(heap, pages);
  if (searches && run.count == 0) run = claim_pages(heap, start, pages, pages, alignment);
  if (run.count != 0) {
    write_run_entry(heap, run);
    prune_whole_words(heap, run);
    prune_shared_word(heap, run);
  }

  const u32 claimed = gpu::reduce(mask, run.count);
  gpu::sync_lanes(mask);
  if (leads)
    end_run_search(heap, is_long(pages) ? shares : 0, claimed, is_long(pages) && before == 0);
  return {run.first, is_put_off};
}

// Whether a search would be put off. Looking first keeps a crowd from hiding that it would not.
ROCALLOC_DEVICE_COLD bool are_pages_spoken_for(Handle heap, u32 pages) {
  const u32 spare = spare_pages(heap);
  return is_long(pages) && spare >= pages && peek(&heap->sought_pages) > spare - pages;
}

// `alignment` is in pages. Lanes that ask for more than the heap get null with no reclaiming.
ROCALLOC_DEVICE char* allocate_run(Handle heap, u64 mask, usize bytes, u32 alignment) {
  using Verdict = SearchPolicy::Verdict;
  using Past = SearchPolicy::Past;
  const u32 pages = pages_for(bytes);
  // The exact limit would have to be loaded, so it is left until a search has failed.
  bool done = bytes > u64{heap.table_pages()} * kPageBytes;
  u32 page = kNoPage;
  SearchPolicy policy;
  Past past = Past::nothing_yet;
  ROCALLOC_NO_UNROLL
  for (u32 polls = 0; gpu::ballot(mask, !done) != 0; ++polls) {
    // A lane that has sat out the first turn must follow that visit before it trusts a verdict.
    if (polls == 1) gpu::sync_lanes(mask);
    if (polls != 0 && pages > heap->layout.usable_pages) done = true;
    // The first search needs no advice.
    bool searches = !done;
    if (polls != 0) back_off(polls);
    if (polls != 0 && !done) {
      const SearchPolicy::Outcome outcome =
          consult(&policy, heap, {kRunClass, pages, alignment}, polls, past);
      page = outcome.page;
      done = outcome.verdict == Verdict::give_up || outcome.verdict == Verdict::served;
      searches = outcome.is_search();
      past = searches ? Past::no_search : Past::as_told;
      if (searches && are_pages_spoken_for(heap, pages)) searches = false;
    }
    // Long runs and short ones take turns.
    const u64 long_searchers = gpu::ballot(mask, searches && is_long(pages));
    const u64 short_searchers = gpu::ballot(mask, searches && !is_long(pages));
    const bool is_long_turn = short_searchers == 0 || (long_searchers != 0 && polls % 2 == 0);
    if (searches && is_long(pages) == is_long_turn) {
      const RunSearch found =
          search_runs(heap, is_long_turn ? long_searchers : short_searchers, pages, alignment);
      if (!found.is_put_off && polls != 0) past = Past::as_told;
      page = found.page;
      done = page != kNoPage;
    }
  }
  return page == kNoPage ? nullptr : heap.page_address(page);
}

// The caller has fenced.
ROCALLOC_DEVICE_COLD void free_runs(Handle heap, hw::NarrowMask mask, u32 first, u32 pages) {
  const bool leads = gpu::lane_id() == hw::first_lane(mask);
  if (leads) begin_visit(heap);
  gpu::sync_lanes(mask);  // every lane's work lies inside the leader's visit
  mark_pages_free(heap, first, pages);
  const u32 freed = gpu::reduce(mask, pages);
  gpu::sync_lanes(mask);
  if (leads) {
    hw::post_sub<device_scope>(&heap->used_pages, freed);
    end_visit(heap, true);
    rewind_cursor(heap, cursor_for(heap, pages));
  }
}

}  // namespace rocalloc::detail
