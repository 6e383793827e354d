// A set of pages: a bit for each, under a summary with a bit for each word that may not be empty.
#pragma once

#include "visit.h"

namespace rocalloc::detail {

class PageSet {
 public:
  static constexpr u32 kFreePages = 0;    // committed, and in no slab or run
  static constexpr u32 kVacantPages = 1;  // below the limit, but not committed
  static constexpr u32 kHeldPages = 2;    // gathered for a run by the holder of the lock on growth
  // The other sets hold the first pages of slabs.
  static constexpr u32 kUninspectedSlabs = 3;  // all that may have empty pages
  static constexpr u32 kSparseSlabs = 4;       // the roomy ones among them; a hint
  ROCALLOC_HOST_DEVICE static u32 roomy(u32 size_class) { return kHeapWideSets + 2 * size_class; }
  ROCALLOC_HOST_DEVICE static u32 any_room(u32 size_class) { return roomy(size_class) + 1; }

  // A search passes this many in one step.
  static constexpr u32 kSummaryPages = kWordBits * kWordBits;

  ROCALLOC_DEVICE PageSet(Handle heap, u32 set) : heap_(heap), start_(heap.set_start(set)) {}

  ROCALLOC_DEVICE u64* leaf(u32 page) const { return heap_.table_word(start_ + page / kWordBits); }

  // `bits` are those of the word that holds `page`.
  ROCALLOC_DEVICE void insert_bits(u32 page, u64 bits) const {
    if (hw::fetch_or<relaxed, device_scope>(leaf(page), bits) != 0) return;
    release_leaves();
    end_insert(page);
  }

  ROCALLOC_DEVICE void insert_run(u32 first, u32 count) const {
    const u32 end = first + count;
    if (end <= next_word_start(first)) return insert_bits(first, bits_in_word(first, count));
    ROCALLOC_NO_UNROLL
    for (u32 page = first; page < end; page = next_word_start(page)) {
      hw::post_or<device_scope>(leaf(page), bits_in_word(page, end - page));
    }
    summarise(first, end);
  }

  // The two halves of an insert, for a caller who has a release fence between them anyway. Neither
  // waits for memory.
  ROCALLOC_DEVICE void begin_insert(u32 page) const {
    hw::post_or<device_scope>(leaf(page), bit_in_word(page));
  }
  ROCALLOC_DEVICE void end_insert(u32 page) const {
    hw::post_or<device_scope>(summary(page), summary_bit(page));
  }

  // Follows the setting of bits in the leaves of these pages.
  ROCALLOC_DEVICE void summarise(u32 first, u32 end) const {
    release_leaves();
    ROCALLOC_NO_UNROLL
    for (u32 word = first / kWordBits; word < words_for(end); word = next_word_start(word)) {
      hw::post_or<device_scope>(summary(word * kWordBits),
                                bits_in_word(word, words_for(end) - word));
    }
  }

  // Whether the page was there. A caller that then looks at the slab sees what it was inserted for.
  ROCALLOC_DEVICE bool remove(u32 page) const {
    // Acquires from list_slab.
    return (hw::fetch_and<acquire, device_scope>(leaf(page), ~bit_in_word(page)) &
            bit_in_word(page)) != 0;
  }

  ROCALLOC_DEVICE void discard(u32 page) const {
    hw::post_and<device_scope>(leaf(page), ~bit_in_word(page));
  }

  // Takes a word that was seen empty out of the summary. False if it had filled meanwhile.
  ROCALLOC_DEVICE bool prune(u32 page) const {
    // Acquires from release_leaves: clear, then look again.
    hw::fetch_and<acquire, device_scope>(summary(page), ~summary_bit(page));
    if (peek(leaf(page)) == 0) return true;
    hw::post_or<device_scope>(summary(page), summary_bit(page));
    note_put_back(heap_);
    return false;
  }

  // The same, for a word that cannot fill, since the caller holds all its pages.
  ROCALLOC_DEVICE void prune_owned(u32 page) const {
    hw::post_and<device_scope>(summary(page), ~summary_bit(page));
  }

  // Moves `page` on to the first word with members at or after it, and returns those, with
  // bit 0 for `page`; 0 if there are none before `end`.
  ROCALLOC_DEVICE u64 next_word(u32& page, u32 end) const {
    ROCALLOC_NO_UNROLL
    while (page < end) {
      const u64 word = peek(leaf(page));
      const u64 summarised = peek(summary(page)) >> (page / kWordBits % kWordBits);
      if (word >> (page % kWordBits) != 0) return word >> (page % kWordBits);
      const bool is_stale = word == 0 && (summarised & 1) != 0;
      const u32 next = summarised > 1
                           ? next_word_start(page) + hw::lowest_bit(summarised >> 1) * kWordBits
                           : (page | (kSummaryPages - 1)) + 1;
      if (!is_stale || prune(page)) page = next;
    }
    return 0;
  }

  // The first member from `page` on, or kNoPage. It may lie up to a word past `end`.
  ROCALLOC_DEVICE u32 next(u32 page, u32 end) const {
    const u64 members = next_word(page, end);
    return members != 0 ? page + hw::lowest_bit(members) : kNoPage;
  }

  // As next(); but unless the `lowest` is wanted, compute units choose different members of its
  // word. Members come in clusters, and a crowd that all chose the first would take them in turn.
  ROCALLOC_DEVICE u32 one_of_next(u32 page, u32 end, bool lowest) const {
    const u64 members = next_word(page, end);
    return members != 0 ? page + set_bit_from(members, lowest ? 0 : hw::compute_unit()) : kNoPage;
  }

  // Where the row of members that ends just before `end` starts, but no lower than `first`.
  ROCALLOC_DEVICE u32 start_of_row(u32 first, u32 end) const {
    ROCALLOC_NO_UNROLL
    while (end > first) {
      const u32 page = larger(first, (end - 1) / kWordBits * kWordBits);
      const u64 absent = bits_in_word(page, end - page) & ~peek(leaf(page));
      if (absent != 0) return page - page % kWordBits + hw::highest_bit(absent) + 1;
      end = page;
    }
    return first;
  }

 private:
  ROCALLOC_DEVICE u64* summary(u32 page) const {
    return heap_.table_word(start_ + heap_.leaf_words() + page / kSummaryPages);
  }
  ROCALLOC_DEVICE static u64 summary_bit(u32 page) { return bit_in_word(page / kWordBits); }

  // Releases the leaves to prune. Their summary bits are set after it.
  ROCALLOC_DEVICE static void release_leaves() { hw::fence<release, device_scope>(); }

  Handle heap_;
  u32 start_;
};

// PageSet::next, for the rare paths to share.
ROCALLOC_DEVICE_COLD u32 next_member(Handle heap, u32 set, u32 page, u32 end) {
  return PageSet(heap, set).next(page, end);
}

// The caller has fenced, to release the slab's state to PageSet::remove.
ROCALLOC_DEVICE void list_released_slab(Handle heap, u32 set, u32 page) {
  PageSet(heap, set).insert_bits(page, bit_in_word(page));
}

ROCALLOC_DEVICE void list_slab(Handle heap, u32 set, u32 page) {
  // Releases the slab's state to PageSet::remove.
  hw::fence<release, device_scope>();
  list_released_slab(heap, set, page);
}

}  // namespace rocalloc::detail
