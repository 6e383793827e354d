// Where a heap's metadata lies, and the handle by which a kernel finds it.
//
//   slot tables | Control | page entries | states | page sets | chunk bitfields | blocks
//
// Pages are numbered from the 2 MiB boundary below Control. The handle's low bits give the length
// of every table, so no access waits for an address to be loaded: an acquire empties the compute
// unit's cache, and each such load would cost a trip to memory.
#pragma once

#include "../rpc/mailbox.h"
#include "words.h"

namespace rocalloc::detail {

constexpr u32 kBitfieldWordsPerPage = kPageBytes / kMinAlignment / kWordBits;

constexpr u32 kHeapWideSets = 5;
constexpr u32 kPageSets = kHeapWideSets + 2 * kClasses;

// In mapped host memory.
struct GrowthPort {
  rpc::Mailbox mailbox;
  // The request: commit whichever of these pages are vacant. The first is on a mapping's boundary.
  u32 first_page;
  u32 pages_wanted;
  // The reply: all pages from first_page up to this one are committed.
  u32 end_page;
};

// Written by the host while no kernel runs.
struct Layout {
  GrowthPort* port;  // null in a fixed heap
  u32 busy_shards;   // those that a compute unit maps to
  u32 first_page;    // the first that can hold blocks
  u32 end_page;
  u32 usable_pages;
  u32 per_shard;  // 1 / busy_shards, as a fraction for scale_to
  u32 ticks_per_microsecond;
};

// The calls that gave null (failures.h).
struct Failures {
  static constexpr u32 kLimit = 1;
  static constexpr u32 kDriver = 2;
  static constexpr u32 kFragmentation = 4;
  static constexpr u32 kContention = 8;
  static constexpr u32 kSilentHost = 16;

  u64 count;  // since the last reset
  u64 before_reset;
  // Since the host last reported them.
  u64 largest_bytes;
  u32 causes;

  ROCALLOC_HOST_DEVICE u64 total() const { return before_reset + count; }
  ROCALLOC_HOST_DEVICE Failures after_reset() const { return {0, total(), largest_bytes, causes}; }
};

// Sums over the pages of slabs, two to a word. Terms may be negative, but no sum is.
struct SlabCounts {
  u64 holdings;
  u64 uses;

  ROCALLOC_HOST_DEVICE static SlabCounts of_page(u64 blocks, bool is_occupied, bool is_reusable) {
    return {blocks << kPageIndexBits | 1, u64{is_occupied} << kPageIndexBits | u64{is_reusable}};
  }
  ROCALLOC_HOST_DEVICE void add(SlabCounts more) {
    *this = {holdings + more.holdings, uses + more.uses};
  }
  ROCALLOC_HOST_DEVICE void subtract(SlabCounts less) {
    *this = {holdings - less.holdings, uses - less.uses};
  }

  ROCALLOC_HOST_DEVICE u64 blocks() const { return holdings >> kPageIndexBits; }
  ROCALLOC_HOST_DEVICE u64 pages() const { return field<0, kPageIndexBits>(holdings); }
  ROCALLOC_HOST_DEVICE u64 occupied_pages() const { return uses >> kPageIndexBits; }
  ROCALLOC_HOST_DEVICE u64 reusable_pages() const { return field<0, kPageIndexBits>(uses); }
};

struct HostBlock {
  void* block;
  u32 cause;  // of a null
};

// A reset zeroes the fields before `failures`, but for those that host/heap/stream_reset.hip names.
// Words that many waves change have a cache line each.
struct alignas(4096) Control {
  Layout layout;

  alignas(128) u64 activity;
  alignas(128) u32 cursor;           // a PageCursor, for slabs and short runs
  alignas(128) u32 long_run_cursor;  // and one for long runs
  alignas(128) u32 used_pages;
  alignas(128) u32 sought_pages;  // by the searches for long runs that are under way
  alignas(128) u32 leased_kib;    // the sum of every slot's SlotHistory::held_kib()
  alignas(128) u32 reclaimers;    // lanes that are taking memory back from slabs and slots

  alignas(128) u32 committed_pages;
  u32 committed_end;   // no page from here on is committed
  u32 trimmed_end;     // the highest committed_end that a trim has lowered
  u32 slab_end;        // no slab ever started from here on
  u32 eviction_epoch;  // when all slots were last emptied
  u32 reclaims;        // counts the times that memory was taken back
  u32 growth;          // a GrowthState
  u32 server_lost;
  u64 reply_time;  // of the host's last answer to a request for growth

  alignas(128) u32 roomy_slabs[kClasses];  // a hint, which can be below zero for a moment
  alignas(128) u64 exhaustion[kClasses + 1];
  alignas(128) Failures failures;

  // The results of the host's own kernels.
  HostBlock host_block;
  SlabCounts census[kClasses];
};

// The address of Control, with the number of shards and the tables' length in its low bits.
class Handle {
 public:
  ROCALLOC_HOST_DEVICE explicit Handle(void* pointer) : bits_(reinterpret_cast<uptr>(pointer)) {}
  // `length` picks table_pages(), which rises with it.
  ROCALLOC_HOST_DEVICE static Handle of(Control* control, u32 shard_shift, u32 length) {
    return Handle(reinterpret_cast<char*>(control) + (shard_shift | length << 5));
  }

  ROCALLOC_HOST_DEVICE void* pointer() const { return reinterpret_cast<void*>(bits_); }
  ROCALLOC_HOST_DEVICE Control* operator->() const {
    return reinterpret_cast<Control*>(hw::opaque(bits_) & ~uptr{alignof(Control) - 1});
  }
  ROCALLOC_HOST_DEVICE u32 shards() const { return 1u << field<0, 4>(bits_); }
  // Whether calls go through ../checked/checks.h.
  ROCALLOC_HOST_DEVICE bool is_checked() const {
    return field<4, 1>(hw::opaque(static_cast<u32>(bits_))) != 0;
  }
  ROCALLOC_HOST_DEVICE Handle as_checked() const {
    return Handle(reinterpret_cast<void*>(bits_ | 1u << 4));
  }

  // For the start of a large ROCALLOC_DEVICE_COLD function. The lanes of one call share a heap.
  ROCALLOC_DEVICE Handle uniform() const {
    return Handle(reinterpret_cast<void*>(hw::uniform(bits_)));
  }

  ROCALLOC_HOST_DEVICE u32 slots() const { return Slot::of(shards(), 0).index(); }
  // The pages that the tables have room for: a small floating-point number.
  ROCALLOC_HOST_DEVICE u32 table_pages() const {
    const uptr bits = hw::opaque(bits_);
    return (8 + field<5, 3>(bits)) * kWordBits << field<8, 4>(bits);
  }
  // Of one PageSet (page_set.h).
  ROCALLOC_HOST_DEVICE u32 leaf_words() const { return table_pages() / kWordBits; }
  ROCALLOC_HOST_DEVICE u32 set_words() const { return leaf_words() + leaf_words() / kWordBits + 1; }

  ROCALLOC_HOST_DEVICE char* page_address(u32 page) const {
    return reinterpret_cast<char*>(origin() + (uptr{page} << kPageShift));
  }
  ROCALLOC_HOST_DEVICE u32 page_of(const void* block) const {
    return static_cast<u32>(reinterpret_cast<uptr>(block) >> kPageShift) -
           static_cast<u32>(origin() >> kPageShift);
  }

  // A Lease.
  ROCALLOC_HOST_DEVICE u64* slot(u32 index) const {
    return reinterpret_cast<u64*>(operator->()) - 1 - index;
  }
  // A SlotHistory.
  ROCALLOC_HOST_DEVICE u64* history(u32 index) const { return slot(slots() + index); }
  // A bit for each slot that may hold tickets. It is the lowest table.
  ROCALLOC_HOST_DEVICE u64* leased_slots() const {
    return slot(2 * slots() + slots() / kWordBits - 1);
  }

  // A PageEntry.
  ROCALLOC_HOST_DEVICE u32* entry(u32 page) const {
    return reinterpret_cast<u32*>(operator->() + 1) + page;
  }
  ROCALLOC_HOST_DEVICE u64* table_word(u32 index) const {
    return reinterpret_cast<u64*>(entry(0)) + index;
  }
  // A SlabState.
  ROCALLOC_HOST_DEVICE u64* state(u32 page) const { return table_word(table_pages() / 2 + page); }
  ROCALLOC_HOST_DEVICE u32 set_start(u32 set) const {
    return hw::opaque(table_pages() / 2 * 3 + set * set_words());
  }
  ROCALLOC_HOST_DEVICE u64* page_set(u32 set) const { return table_word(set_start(set)); }
  // A set bit is a freed chunk. The bitfield of a slab starts at that of its first page.
  ROCALLOC_HOST_DEVICE u64* bitfield(u32 page, u32 word = 0) const {
    // In words for each page, the entries take 1/2, the states 1, and a page set 65/4096. That
    // comes to less than 19/4, and the 256 cover the one word more that each set has.
    static_assert(kPageSets <= 256 && 3 * 2048 + kPageSets * (kWordBits + 1) <= 19 * 1024);
    const u32 start = table_pages() / 4 * 19 + 256;
    return table_word(start + page * kBitfieldWordsPerPage + word);
  }

  ROCALLOC_DEVICE u64 ticks(u32 microseconds) const {
    return u64{microseconds} * (*this)->layout.ticks_per_microsecond;
  }

 private:
  ROCALLOC_HOST_DEVICE uptr origin() const { return bits_ & ~uptr{kMaxAlignment - 1}; }

  uptr bits_;
};

// A relaxed load: of a hint, or of a word that something else has ordered.
template <class T>
ROCALLOC_DEVICE T peek(const T* word) {
  return hw::load<relaxed, device_scope>(word);
}

ROCALLOC_DEVICE u32 short_clock() { return static_cast<u32>(hw::clock_ticks()); }

// Sends lanes that search at the same time to different places.
ROCALLOC_DEVICE u32 random_below(u32 bound) {
  return scale_to(scatter(short_clock() + scatter(hw::compute_unit()) + gpu::lane_id()), bound);
}

// Called between the steps of a loop that waits.
ROCALLOC_DEVICE void back_off(u32 polls) {
  constexpr u32 kSteps = tuning::kMaxSleepNanoseconds / tuning::kSleepStepNanoseconds;
  hw::sleep(smaller(polls, kSteps) * tuning::kSleepStepNanoseconds);
}

}  // namespace rocalloc::detail
