// Claims and returns runs of pages. Each function is the work of one lane, inside a visit.
//
// The search is next fit. Each searcher first moves the rover on by what it wants, so that
// searchers who come at once start at different pages and, in free memory, never collide.
#pragma once

#include "page_set.h"

namespace rocalloc::detail {

struct PageRun {
  u32 first;
  u32 count;  // 0 if there is none
};

ROCALLOC_DEVICE void mark_pages_free(Handle heap, u32 first, u32 count) {
  const PageSet free_pages(heap, PageSet::kFreePages);
  const u32 end = first + count;
  ROCALLOC_NO_UNROLL
  for (u32 page = first; page < end; page = next_word_start(page)) {
    free_pages.insert_bits(page, bits_in_word(page, end - page));
  }
}

// Accounts for pages that were in use and have been marked free.
ROCALLOC_DEVICE void count_pages_freed(Handle heap, u32 count) {
  hw::fetch_sub<relaxed, device_scope>(&heap->used_pages, count);
  const Rover rover{hw::fetch_add<relaxed, device_scope>(&heap->rover, count)};
  // Keeps the heap compact, and pays for a new pass over it with the pages that it can find.
  if (rover.freed() + count >=
      larger((rover.position() - heap->layout.first_page) / tuning::kRewindParts,
             tuning::kMinRewindPages)) {
    hw::store<relaxed, device_scope>(&heap->rover, Rover::pages_on(heap->layout.first_page));
  }
}

// The start of the first `count` free pages in [from, end) at that alignment, or kNoPage.
ROCALLOC_DEVICE u32 find_pages(Handle heap, u32 from, u32 end, u32 count, u32 alignment,
                               bool& changed) {
  const PageSet free_pages(heap, PageSet::kFreePages);
  u32 hole_start = kNoPage;
  u32 hole_end = kNoPage;
  ROCALLOC_NO_UNROLL
  for (u32 page = from;; page = next_word_start(page)) {
    u64 word = free_pages.next_word(page, end, changed);
    if (word == 0) return kNoPage;
    do {
      const u32 bit = hw::lowest_bit(word);
      const u32 start = page - page % kWordBits + bit;
      if (start != hole_end) hole_start = (start + alignment - 1) & ~(alignment - 1);
      hole_end = start + trailing_ones(word >> bit);
      if (hole_end >= hole_start + count) return hole_start;
      word &= word + (u64{1} << bit);
    } while (word != 0);
  }
}

// Takes as many of the `count` pages from `first` as are free in a row, and returns how many.
ROCALLOC_DEVICE u32 take_pages(Handle heap, u32 first, u32 count) {
  const PageSet free_pages(heap, PageSet::kFreePages);
  const u32 end = first + count;
  ROCALLOC_NO_UNROLL
  for (u32 page = first; page < end; page = next_word_start(page)) {
    const u64 wanted = bits_in_word(page, end - page);
    // Acquires from the fence of whoever freed these pages.
    const u64 word = hw::fetch_and<acquire, device_scope>(free_pages.leaf(page), ~wanted);
    const u64 missed = wanted & ~word;
    if (missed != 0) {
      const u64 past_the_gap = wanted & word & ~(missed ^ (missed - 1));
      if (past_the_gap != 0) free_pages.insert_bits(page, past_the_gap);
      return page - page % kWordBits + hw::lowest_bit(missed) - first;
    }
    if (word == wanted) free_pages.prune(page);
  }
  return count;
}

ROCALLOC_DEVICE u32 advance_rover(Handle heap, u32 pages) {
  return Rover{hw::fetch_add<relaxed, device_scope>(&heap->rover, Rover::pages_on(pages))}
      .position();
}

// Spares those who follow the walk that led from `position` to `page`.
ROCALLOC_DEVICE void move_rover(Handle heap, u32 position, u32 page) {
  if (page <= position) {
    hw::store<relaxed, device_scope>(&heap->rover, Rover::pages_on(page));
  } else {
    hw::fetch_max<relaxed, device_scope>(&heap->rover,
                                         Rover::pages_on(page) | Rover{peek(&heap->rover)}.freed());
  }
}

// Claims `most` pages, or as few as `least`. `position` is what advance_rover gave for them.
// The caller adds them to used_pages.
ROCALLOC_DEVICE PageRun claim_pages(Handle heap, u32 position, u32 least, u32 most, u32 alignment,
                                    bool& changed) {
  ROCALLOC_NO_UNROLL
  for (bool from_bottom = false;;) {
    const u32 end = peek(&heap->committed_end);
    const u32 first =
        find_pages(heap, from_bottom ? 0 : position % end, end, least, alignment, changed);
    if (first == kNoPage) {
      if (from_bottom) return {};
      from_bottom = true;
      continue;
    }
    if (first != position) move_rover(heap, position, first + most);
    changed = true;
    const u32 taken = take_pages(heap, first, most);
    if (taken >= least) return {first, taken};
    if (taken != 0) mark_pages_free(heap, first, taken);
    position = advance_rover(heap, most);
    from_bottom = false;
  }
}

// False only if no search could find that many, but for what visits under way will return.
ROCALLOC_DEVICE bool may_have_pages(Handle heap, u32 count) {
  return static_cast<int>(peek(&heap->committed_pages) - peek(&heap->used_pages)) >=
         static_cast<int>(count);
}

}  // namespace rocalloc::detail
