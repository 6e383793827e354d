// Gathers a run where a search of the free pages finds none: from free pages, from vacant ones that
// the host commits, and from slabs that are about to empty. The work of one lane.
//
// That lane holds the lock on growth. It chooses a window of pages, and holds each as it comes
// free, so that no small block can take it meanwhile.
#pragma once

#include "growth.h"
#include "slots.h"

namespace rocalloc::detail {

// The first page from `page` up to `end` that is neither free nor, if those count, vacant; or
// `end`.
ROCALLOC_DEVICE_COLD u32 first_page_in_use(Handle heap, u32 page, u32 end, bool vacant_counts) {
  ROCALLOC_NO_UNROLL
  for (; page < end; page = next_word_start(page)) {
    const u64 free_pages = peek(PageSet(heap, PageSet::kFreePages).leaf(page));
    const u64 vacant = vacant_counts ? peek(PageSet(heap, PageSet::kVacantPages).leaf(page)) : 0;
    const u64 in_use = bits_in_word(page, end - page) & ~(free_pages | vacant);
    if (in_use != 0) return page - page % kWordBits + hw::lowest_bit(in_use);
  }
  return end;
}

// The lowest window of free and vacant pages that has some vacant ones; or kNoPage.
ROCALLOC_DEVICE_COLD u32 find_window_to_commit(Handle heap, u32 count, u32 alignment) {
  const u32 end = heap->layout.end_page;
  ROCALLOC_NO_UNROLL
  for (u32 page = 0;;) {
    const u32 vacant = next_member(heap, PageSet::kVacantPages, page, end);
    if (vacant == kNoPage) return kNoPage;
    const u32 lowest = at_least_zero(vacant + 1 - count);
    const u32 first =
        align_up(PageSet(heap, PageSet::kFreePages).start_of_row(lowest, vacant), alignment);
    if (first + count > end) return kNoPage;
    page = first_page_in_use(heap, larger(first, vacant), first + count, true);
    if (page == first + count) return first;
  }
}

// Which slabs a window may hold.
enum class Slabs : u8 {
  recent,  // those that were leased recently: their blocks may be short-lived, or there may be none
  any,
};

// Where the slab that owns `page` ends, if it is one of `slabs`; else kNoPage. It can take a run in
// a slab's hole for that slab.
ROCALLOC_DEVICE u32 end_of_slab(Handle heap, u32 page, Slabs slabs) {
  const PageEntry entry{hw::racy_load<device_scope>(heap.entry(page))};
  if (!entry.is_slab()) return kNoPage;
  const u32 slab = page - entry.page_in_slab();
  const SlabState state{peek(heap.state(slab))};
  const bool counts = slabs == Slabs::any || state.has(SlabState::kRecentlyLeased);
  return counts && slab + state.pages() > page ? slab + state.pages() : kNoPage;
}

// The highest window below `end` that holds only free pages, `slabs` and, if those count, vacant
// pages; or kNoPage. Each is read from its far end, so that one obstacle rules out `count` windows.
ROCALLOC_DEVICE_COLD u32 find_window_to_drain(Handle heap, u32 count, u32 alignment, Slabs slabs,
                                              bool vacant_counts, u32 end) {
  // A slab that is being built or closed looks like an obstacle for some microseconds.
  constexpr u32 kLookAgainNanoseconds = 8000;
  constexpr u32 kLooksAtOnePage = 4;
  u32 looks_left = 256;

  u32 page = kNoPage;
  ROCALLOC_NO_UNROLL
  for (u32 looks = 0; end >= heap->layout.first_page + count;) {
    const u32 first = (end - count) & ~(alignment - 1);
    if (first < heap->layout.first_page) break;
    page = first_page_in_use(heap, larger(page, first), first + count, vacant_counts);
    if (page == first + count) return first;
    if (const u32 slab_end = end_of_slab(heap, page, slabs); slab_end != kNoPage) {
      page = slab_end;
      looks = 0;
    } else if (++looks < kLooksAtOnePage && looks_left != 0 &&
               Activity{peek(&heap->activity)}.visits() != 0) {
      --looks_left;
      hw::sleep(kLookAgainNanoseconds);
    } else {
      end = page;
      page = kNoPage;
      looks = 0;
    }
  }
  return kNoPage;
}

// Moves the window's free pages to the held set. Returns how many are neither held nor vacant.
ROCALLOC_DEVICE u32 hold_free_pages(Handle heap, PageRun window) {
  u32 missing = 0;
  ROCALLOC_NO_UNROLL
  for (u32 page = window.first; page < window.end(); page = next_word_start(page)) {
    u64* const held = PageSet(heap, PageSet::kHeldPages).leaf(page);
    const u64 wanted = bits_in_word(page, window.end() - page) &
                       ~(peek(held) | peek(PageSet(heap, PageSet::kVacantPages).leaf(page)));
    if (wanted == 0) continue;
    // Acquires from the fence of whoever freed these pages.
    const u64 won = wanted & hw::fetch_and<acquire, device_scope>(
                                 PageSet(heap, PageSet::kFreePages).leaf(page), ~wanted);
    hw::fetch_or<relaxed, device_scope>(held, won);
    hw::post_add<device_scope>(&heap->used_pages, hw::popcount(won));
    missing += hw::popcount(wanted & ~won);
  }
  return missing;
}

// Empties the held set, into the free one unless the pages are `kept`.
ROCALLOC_DEVICE void stop_holding(Handle heap, PageRun window, bool kept) {
  ROCALLOC_NO_UNROLL
  for (u32 page = window.first; page < window.end(); page = next_word_start(page)) {
    const u64 held =
        hw::exchange<relaxed, device_scope>(PageSet(heap, PageSet::kHeldPages).leaf(page), 0);
    if (kept || held == 0) continue;
    PageSet(heap, PageSet::kFreePages).insert_bits(page, held);
    hw::post_sub<device_scope>(&heap->used_pages, hw::popcount(held));
  }
}

// True once every page is held or vacant. If it `drains`, it evicts the leases in the window, and
// waits for as long as pages keep coming free.
ROCALLOC_DEVICE bool hold_window(Handle heap, PageRun window, bool drains) {
  constexpr u32 kPauseNanoseconds = 50000;
  constexpr u32 kMostPasses = 128;
  constexpr u32 kMostIdlePasses = 8;
  u32 missing_before = ~0u;
  ROCALLOC_NO_UNROLL
  for (u32 passes = 0, idle_passes = 0;; ++passes) {
    const u32 missing = hold_free_pages(heap, window);
    if (missing == 0) return true;
    idle_passes = missing == missing_before ? idle_passes + 1 : 0;
    missing_before = missing;
    if (!drains || passes == kMostPasses || idle_passes == kMostIdlePasses) return false;
    // Again, for a slab that was built on freed pages before they could be held.
    if (passes == 0 || idle_passes == kMostIdlePasses / 2) {
      const u32 first = at_least_zero(window.first - kMaxSlabPages);
      evict_slots(heap, {}, kNoBound, {first, window.end() - first});
    }
    hw::sleep(kPauseNanoseconds);
  }
}

// True if the window is now the caller's. The caller holds the lock on growth, which had `state`,
// and this releases it.
ROCALLOC_DEVICE_COLD bool take_window(Handle heap, GrowthState state, PageRun window, bool drains) {
  heap = heap.uniform();
  begin_visit(heap);
  bool is_taken = hold_window(heap, window, drains);
  const u32 vacant = next_member(heap, PageSet::kVacantPages, window.first, window.end());
  if (is_taken && vacant != kNoPage && vacant < window.end()) {
    if (!state.has(GrowthState::kOverdue)) state = commit_pages(heap, state, window, true);
    is_taken = !state.has(GrowthState::kRefused | GrowthState::kOverdue);
  }
  stop_holding(heap, window, is_taken);
  end_visit(heap, true);
  unlock_growth(heap, state);
  return is_taken;
}

}  // namespace rocalloc::detail
