// Where a heap's metadata lies, and the handle by which a kernel finds it.
//
//   slots | Control | page entries | other tables | chunk bitfields | pages that hold blocks
//
// Pages are numbered from the 2 MiB boundary below Control. Slots and page entries lie at fixed
// distances from it, so the first access of malloc and of free waits for no other.
#pragma once

#include "../rpc/mailbox.h"
#include "words.h"

namespace rocalloc::detail {

constexpr u32 kBitfieldWordsPerPage = kPageBytes / kMinAlignment / kWordBits;

// In mapped host memory.
struct GrowthPort {
  rpc::Mailbox mailbox;
  u32 pages_wanted;
  // The reply: new pages, if any.
  u32 first_page;
  u32 pages;
  u32 at_limit;
};

// Written by the host while no kernel runs.
struct Layout {
  u64* states;        // a SlabState for each page
  u64* bitfields;     // a set bit is a freed chunk
  u64* page_sets;     // the PageSets of page_set.h, one after another
  u64* histories;     // a SlotHistory for each slot
  u64* leased_slots;  // a bit for each slot that may hold tickets
  GrowthPort* port;   // null in a fixed heap
  u32 leaf_words;     // of one PageSet
  u32 set_words;      // likewise, its summary included
  u32 slots;
  u32 busy_shards;  // those that a compute unit maps to
  u32 first_page;   // the first that can hold blocks
  u32 end_page;
  u32 usable_pages;
  u32 ticks_per_microsecond;
};

// Words that many waves change have a cache line each.
struct alignas(256) Control {
  Layout layout;

  alignas(128) u64 activity;
  alignas(128) u64 rover;
  alignas(128) u32 used_pages;

  alignas(128) u32 committed_pages;
  u32 committed_end;   // no page from here on is committed
  u32 slab_end;        // no slab ever started from here on
  u32 eviction_epoch;  // when slots were last emptied
  u32 growth_epoch;    // the first in which the newest pages are sure to be seen
  u32 growth;          // a GrowthState
  u32 server_lost;
  u64 growth_time;  // of the pending request, or of the refusal

  alignas(128) u32 roomy_slabs[kClasses];  // a hint, which can be below zero for a moment
  alignas(128) u64 exhaustion[kClasses + 1];
  alignas(128) u64 failed_allocations;
};

// The address of Control, with the number of shards in its low bits.
class Handle {
 public:
  ROCALLOC_HOST_DEVICE explicit Handle(void* pointer) : bits_(reinterpret_cast<uptr>(pointer)) {}
  ROCALLOC_HOST_DEVICE static Handle of(Control* control, u32 shard_shift) {
    return Handle(reinterpret_cast<char*>(control) + shard_shift);
  }

  ROCALLOC_HOST_DEVICE void* pointer() const { return reinterpret_cast<void*>(bits_); }
  ROCALLOC_HOST_DEVICE Control* operator->() const {
    return reinterpret_cast<Control*>(hw::afresh(bits_) & ~uptr{alignof(Control) - 1});
  }
  ROCALLOC_HOST_DEVICE u32 shards() const { return 1u << field<0, 4>(bits_); }

  ROCALLOC_HOST_DEVICE char* page_address(u32 page) const {
    return reinterpret_cast<char*>(origin() + (uptr{page} << kPageShift));
  }
  ROCALLOC_HOST_DEVICE u32 page_of(const void* block) const {
    return static_cast<u32>((reinterpret_cast<uptr>(block) - origin()) >> kPageShift);
  }

  ROCALLOC_HOST_DEVICE u64* slot(u32 index) const {
    return reinterpret_cast<u64*>(operator->()) - 1 - index;
  }
  ROCALLOC_HOST_DEVICE u32* entry(u32 page) const {
    return reinterpret_cast<u32*>(operator->() + 1) + page;
  }
  ROCALLOC_DEVICE u64* state(u32 page) const { return (*this)->layout.states + page; }
  ROCALLOC_DEVICE u64* bitfield(u32 page) const {
    return (*this)->layout.bitfields + u64{page} * kBitfieldWordsPerPage;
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

}  // namespace rocalloc::detail
