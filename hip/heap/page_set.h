// A set of pages: a bit for each, under a summary with a bit for each word that may not be empty.
//
// A heap has one set of free pages, and for each class two sets of the first pages of slabs: the
// roomy ones, and those that may have any room at all.
#pragma once

#include "control.h"

namespace rocalloc::detail {

class PageSet {
 public:
  static constexpr u32 kFreePages = 0;

  ROCALLOC_HOST_DEVICE static u32 roomy(u32 size_class) { return 1 + 2 * size_class; }
  ROCALLOC_HOST_DEVICE static u32 any_room(u32 size_class) { return 2 + 2 * size_class; }

  ROCALLOC_DEVICE PageSet(Handle heap, u32 set) : heap_(heap), set_(set) {}

  ROCALLOC_DEVICE u64* leaf(u32 page) const { return heap_.page_set(set_, page / kWordBits); }

  // `bits` are those of the word that holds `page`.
  ROCALLOC_DEVICE void insert_bits(u32 page, u64 bits) const {
    if (hw::fetch_or<relaxed, device_scope>(leaf(page), bits) != 0) return;
    // Releases the leaf to prune.
    hw::fetch_or<release, device_scope>(summary(page), summary_bit(page));
  }

  ROCALLOC_DEVICE void insert(u32 page) const {
    // Releases the slab's state to remove.
    hw::fence<release, device_scope>();
    insert_bits(page, bit_in_word(page));
  }

  // Whether the page was there. A caller that then looks at the slab sees what it was inserted for.
  ROCALLOC_DEVICE bool remove(u32 page) const {
    // Acquires from insert.
    return (hw::fetch_and<acquire, device_scope>(leaf(page), ~bit_in_word(page)) &
            bit_in_word(page)) != 0;
  }

  ROCALLOC_DEVICE void discard(u32 page) const {
    hw::fetch_and<relaxed, device_scope>(leaf(page), ~bit_in_word(page));
  }

  // Takes a word that was seen empty out of the summary. True if it had filled meanwhile, and so
  // was hidden for a moment.
  ROCALLOC_DEVICE bool prune(u32 page) const {
    // Acquires from insert_bits: clear, then look again.
    hw::fetch_and<acquire, device_scope>(summary(page), ~summary_bit(page));
    if (peek(leaf(page)) == 0) return false;
    hw::fetch_or<relaxed, device_scope>(summary(page), summary_bit(page));
    return true;
  }

  // Moves `page` on to the first word with members at or after it, and returns those; 0 if there
  // are none before `end`.
  ROCALLOC_DEVICE u64 next_word(u32& page, u32 end, bool& changed) const {
    for (bool in_summary = false; page < end;) {
      const u64 word = peek(leaf(page));
      const u64 members = word >> (page % kWordBits) << (page % kWordBits);
      if (members != 0) return members;
      if (in_summary && prune(page)) {
        changed = true;
        continue;
      }
      page = next_summarised(next_word_start(page), end);
      in_summary = true;
    }
    return 0;
  }

  // The first member from `start` on, going round at `end`; kNoPage if there is none.
  ROCALLOC_DEVICE u32 find(u32 start, u32 end, bool& changed) const {
    ROCALLOC_NO_UNROLL
    for (;; end = start, start = 0) {
      u32 page = start;
      const u64 members = next_word(page, end, changed);
      if (members != 0) return page - page % kWordBits + hw::lowest_bit(members);
      if (start == 0) return kNoPage;
    }
  }

 private:
  static constexpr u32 kSummaryPages = kWordBits * kWordBits;

  ROCALLOC_DEVICE u64* summary(u32 page) const {
    return heap_.page_set(set_, heap_.leaf_words() + page / kSummaryPages);
  }
  ROCALLOC_DEVICE static u64 summary_bit(u32 page) { return bit_in_word(page / kWordBits); }

  ROCALLOC_DEVICE u32 next_summarised(u32 page, u32 end) const {
    ROCALLOC_NO_UNROLL
    for (; page < end; page = (page | (kSummaryPages - 1)) + 1) {
      const u64 words = peek(summary(page)) >> (page / kWordBits % kWordBits);
      if (words != 0) return page + hw::lowest_bit(words) * kWordBits;
    }
    return end;
  }

  Handle heap_;
  u32 set_;
};

}  // namespace rocalloc::detail
