// Claims and returns runs of pages. Each function is the work of one lane, inside a visit.
//
// The search is next fit. Each searcher first moves a cursor on by what it wants, and keeps to the
// stretch that it passed, so that searchers who come at once do not collide. Long runs have a
// cursor of their own, so they do not draw slabs into the open space after them.
#pragma once

#include "page_set.h"

namespace rocalloc::detail {

struct PageRun {
  u32 first;
  u32 count;  // 0 if there is none

  ROCALLOC_HOST_DEVICE u32 end() const { return first + count; }
  // The part of the run that lies in the same word of a page set as `page`.
  ROCALLOC_HOST_DEVICE u64 bits_in_word_of(u32 page) const {
    const u32 from = larger(first, page - page % kWordBits);
    return from < smaller(end(), next_word_start(page)) ? bits_in_word(from, end() - from) : 0;
  }
};

ROCALLOC_DEVICE void mark_pages_free(Handle heap, u32 first, u32 count) {
  PageSet(heap, PageSet::kFreePages).insert_run(first, count);
}

ROCALLOC_DEVICE void write_run_entry(Handle heap, PageRun run) {
  hw::note_write(heap.entry(run.first), sizeof(u32));
  hw::store<relaxed, device_scope>(heap.entry(run.first), PageEntry::run(run.count).bits);
}

ROCALLOC_DEVICE bool is_long(u32 pages) { return pages >= tuning::kLongRunPages; }

// The cursor for claims of at least that many pages.
ROCALLOC_DEVICE u32* cursor_for(Handle heap, u32 pages) {
  return is_long(pages) ? &heap->long_run_cursor : &heap->cursor;
}

// Follows the return of pages, and keeps the heap compact, so that the top stays open for long
// runs. Going back sooner would meet small holes, and make small slabs; and in a heap that is half
// full, every search would walk through the crowd at the bottom.
ROCALLOC_DEVICE void rewind_cursor(Handle heap, u32* cursor) {
  // Loaded together, since a kernel that frees often ends with this.
  const u32 bottom = heap->layout.first_page;
  const u32 used = peek(&heap->used_pages);
  const u32 committed = peek(&heap->committed_pages);
  const u32 usable = heap->layout.usable_pages;
  const u32 page = PageCursor{peek(cursor)}.page();
  const u32 reach = smaller(used * tuning::kRewindSpread, (used + committed) / 2);
  if (used <= usable / 2 && page > bottom + reach + tuning::kMinRewindPages) {
    hw::store<relaxed, device_scope>(cursor, bottom);
  }
}

ROCALLOC_DEVICE u32 align_up(u32 page, u32 alignment) {
  return (page + alignment - 1) & ~(alignment - 1);
}

// A short row, and the step between the places where one may start, both fit in a word.
static_assert(tuning::kLongRunPages <= kWordBits && kMaxAlignment / kPageBytes <= kWordBits);

// The bits of a word whose numbers are multiples of `alignment`.
ROCALLOC_DEVICE u64 aligned_bits(u32 alignment) {
  u64 bits = 1;
  for (u32 step = kWordBits / 2; step != 0; step /= 2) bits |= step >= alignment ? bits << step : 0;
  return bits;
}

// For fewer pages than a word has. In a crowded heap it may pass every word, so it loads several at
// once.
ROCALLOC_DEVICE u32 find_short_row(PageSet free_pages, u32 page, u32 end, u32 count,
                                   u32 alignment) {
  constexpr u32 kInFlight = 3;
  u32 hole_start = page;  // of the free pages that end at `page`
  ROCALLOC_NO_UNROLL
  while (page < end) {
    const u32 skipped = page % kWordBits;
    page -= skipped;
    u64 words[kInFlight];
    for (u32 index = 0; index < kInFlight; ++index) {
      words[index] = page + index * kWordBits < end ? peek(free_pages.leaf(page) + index) : 0;
    }
    words[0] &= ~u64{0} << skipped;
    bool are_empty = true;
    ROCALLOC_NO_UNROLL
    for (u32 turn = 0; turn < kInFlight; ++turn) {
      const u64 word = words[0];
      // A computed index would put the array in scratch memory.
      for (u32 index = 1; index < kInFlight; ++index) words[index - 1] = words[index];
      hole_start = align_up(hole_start, alignment);
      if (page + trailing_ones(word) >= hole_start + count) return hole_start;
      const u64 starts = row_starts(word, count) & aligned_bits(alignment);
      if (starts != 0) return page + hw::lowest_bit(starts);
      page += kWordBits;
      hole_start = page - leading_ones(word);
      are_empty &= word == 0;
    }
    if (are_empty) {
      if (free_pages.next_word(page, end) == 0) break;
      hole_start = page;
    }
  }
  return kNoPage;
}

// Looks at each place from its far end, so that one page in use rules out `count` places.
ROCALLOC_DEVICE u32 find_long_row(Handle heap, u32 page, u32 end, u32 count, u32 alignment) {
  ROCALLOC_NO_UNROLL
  for (;;) {
    page = align_up(PageSet(heap, PageSet::kFreePages).next(page, end), alignment);
    if (page == kNoPage || page + count > end) return kNoPage;
    const u32 start = PageSet(heap, PageSet::kFreePages).start_of_row(page, page + count);
    if (start == page) return page;
    page = start;
  }
}

// The start of the first `count` free pages at that alignment, from `from` up to about `end`; or
// kNoPage.
ROCALLOC_DEVICE u32 find_pages(Handle heap, u32 from, u32 end, u32 count, u32 alignment) {
  const PageSet free_pages(heap, PageSet::kFreePages);
  return is_long(count) ? find_long_row(heap, from, end, count, alignment)
                        : find_short_row(free_pages, from, end, count, alignment);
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
  }
  return count;
}

// Spares later searches the words that lie wholly in `run`. No one may free the run meanwhile.
ROCALLOC_DEVICE void prune_whole_words(Handle heap, PageRun run) {
  ROCALLOC_NO_UNROLL
  for (u32 word = words_for(run.first); word < run.end() / kWordBits; ++word) {
    PageSet(heap, PageSet::kFreePages).prune_owned(word * kWordBits);
  }
}

// The same for a word whose last pages `run` took. It waits for memory, but can be done later.
ROCALLOC_DEVICE void prune_shared_word(Handle heap, PageRun run) {
  const PageSet free_pages(heap, PageSet::kFreePages);
  if (run.first % kWordBits != 0 && next_word_start(run.first) <= run.end() &&
      peek(free_pages.leaf(run.first)) == 0) {
    free_pages.prune(run.first);
  }
}

ROCALLOC_DEVICE PageCursor advance_cursor(u32* cursor, u32 pages) {
  return {hw::fetch_add<relaxed, device_scope>(cursor, pages)};
}

// Moves the cursor past the `count` pages from `first`. True if no other searcher was sent there.
ROCALLOC_DEVICE bool reserve_pages(u32* cursor, PageCursor from, u32 first, u32 count) {
  const PageCursor target = from.ahead_at(first);
  if (target.bits + count < from.bits) {  // the count of laps has wrapped round
    hw::store<relaxed, device_scope>(cursor, first + count);
    return true;
  }
  return hw::fetch_max<relaxed, device_scope>(cursor, target.bits + count) <= target.bits;
}

// Claims `most` pages, or as few as `least`. `start` is what advance_cursor gave for them, and for
// what the alignment may skip. The caller adds them to used_pages, and prunes their words.
ROCALLOC_DEVICE PageRun claim_pages(Handle heap, PageCursor start, u32 least, u32 most,
                                    u32 alignment) {
  ROCALLOC_NO_UNROLL
  for (u32 tries = 0;; ++tries) {
    // A new stretch is cheaper than a walk through those that others are taking. Its end needs no
    // load: no page beyond the committed ones is free.
    const u32 end = tries == 0 ? smaller(start.page() + most + alignment - 1, heap.table_pages())
                               : peek(&heap->committed_end);
    const u32 first = find_pages(heap, start.page(), end, least, alignment);
    if (first != kNoPage) {
      const u32 skipped = first - start.page();
      const bool is_own = skipped < most + alignment - least;
      if (is_own || reserve_pages(cursor_for(heap, least), start, first, most) ||
          tries > tuning::kYieldingTries) {
        const u32 count = is_own ? smaller(most, most + alignment - 1 - skipped) : most;
        const u32 taken = take_pages(heap, first, count);
        if (taken >= least) return {first, taken};
        if (taken != 0) mark_pages_free(heap, first, taken);
        note_put_back(heap);
      }
    } else if (tries != 0) {
      if (start.page() == 0) return {};
      start = start.ahead_at(0);
      continue;
    }
    start = advance_cursor(cursor_for(heap, least), most + alignment - 1);
  }
}

// Never too few, but for what visits under way will return.
ROCALLOC_DEVICE u32 spare_pages(Handle heap) {
  return at_least_zero(peek(&heap->committed_pages) - peek(&heap->used_pages));
}

}  // namespace rocalloc::detail
