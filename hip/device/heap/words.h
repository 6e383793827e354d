// The packed words of the heap's metadata. Each changes by a single atomic.
#pragma once

#include "bits.h"
#include "size_class.h"
#include "tuning.h"

namespace rocalloc::detail {

// Counted in 8 bits. A multiple of four, so that a slab of 4 KiB chunks ends with a whole wave.
constexpr u32 kMaxSlabPages = 252;
static_assert(kMaxSlabPages < 1u << 8);
constexpr u32 kMaxSlabChunks = 16384;
// Page 0 always holds metadata.
constexpr u32 kNoPage = 0;

template <u32 kFirst, u32 kWidth>
ROCALLOC_HOST_DEVICE u32 field(u64 word) {
  return static_cast<u32>(word >> kFirst) & (~0u >> (32 - kWidth));
}

// The cache of one size class in one shard.
struct Slot {
  u32 bits;

  static constexpr u32 kClassBits = 7;
  static constexpr u32 kBits = 16;
  static_assert(kClasses < 1u << kClassBits);

  ROCALLOC_HOST_DEVICE static Slot of(u32 shard, u32 size_class) {
    return {shard << kClassBits | size_class};
  }
  ROCALLOC_HOST_DEVICE u32 index() const { return bits; }
  ROCALLOC_HOST_DEVICE u32 size_class() const { return field<0, kClassBits>(bits); }
  ROCALLOC_HOST_DEVICE u32 shard() const { return bits >> kClassBits; }
  // Where this slot forwards its callers. Shard 0 never does.
  ROCALLOC_HOST_DEVICE Slot parent() const {
    return of(shard() < tuning::kHubShards ? 0 : shard() % tuning::kHubShards, size_class());
  }
};

// What a slot holds: tickets for chunks of one slab, which callers count down.
//
// In a fresh lease, ticket n is chunk n. In a recycled one, a ticket is the right to claim any one
// freed chunk. A forwarding lease has no slab, and sends its callers to the slot's parent. The
// caller who takes the count below zero must refill the slot.
struct Lease {
  u64 bits;

  static constexpr u32 kForwarding = 0x7FFF;  // in place of recycled_chunks()

  ROCALLOC_HOST_DEVICE static Lease fresh(u32 page, u32 chunks) { return {page | tickets(chunks)}; }
  ROCALLOC_HOST_DEVICE static Lease recycled(u32 page, u32 chunks) {
    return {page | u64{chunks} << 24 | tickets(chunks)};
  }
  ROCALLOC_HOST_DEVICE static Lease forwarding(u32 calls) {
    return {u64{kForwarding} << 24 | tickets(calls)};
  }
  // It keeps the page of the slot's last slab, which is still to be aged.
  ROCALLOC_HOST_DEVICE static Lease refusal(u32 page = kNoPage) { return {page | u64{1} << 39}; }
  ROCALLOC_HOST_DEVICE static u64 tickets(u32 count) { return u64{count} << 40; }

  ROCALLOC_HOST_DEVICE u32 page() const { return field<0, kPageIndexBits>(bits); }
  // The tickets that a recycled lease began with; 0 for a fresh one.
  ROCALLOC_HOST_DEVICE u32 recycled_chunks() const { return field<24, 15>(bits); }
  ROCALLOC_HOST_DEVICE bool is_forwarding() const { return recycled_chunks() == kForwarding; }
  ROCALLOC_HOST_DEVICE bool is_refusal() const { return field<39, 1>(bits) != 0; }
  ROCALLOC_HOST_DEVICE int remaining() const { return static_cast<int>(bits >> 32) >> 8; }
  ROCALLOC_HOST_DEVICE Lease less(u32 count) const { return {bits - tickets(count)}; }
  // Past this, callers must wait for the refill: if they left and called again, the count could
  // wrap round. The other half of its range is four times the threads that a GPU holds.
  ROCALLOC_HOST_DEVICE bool is_deep_in_debt() const { return remaining() < -(1 << 22); }
};

// One for each page, and zero unless an open slab starts there. Only a slab's builder stores to
// it; all who may hold a stale view of it use compare-and-swap.
struct SlabState {
  u64 bits;

  // Most of its blocks may be about to be freed, so it is not yet reused.
  static constexpr u64 kRecentlyLeased = u64{1} << 48;
  // Taken out of the set of slabs with any room: the next free must put it back.
  static constexpr u64 kUnlisted = u64{1} << 49;
  // Has been searched for empty pages (carve.h): the next free must have it searched again.
  static constexpr u64 kInspected = u64{1} << 50;
  static constexpr u64 kBeingCarved = u64{1} << 51;
  // Has given pages away. The chunks that touched them are not part of its capacity.
  static constexpr u64 kHasHoles = u64{1} << 52;
  static constexpr u32 kShardShift = 55;
  static constexpr u64 kOneCapacity = u64{1} << 16;

  ROCALLOC_HOST_DEVICE static SlabState open(Slot slot, u32 pages, u32 capacity) {
    return SlabState{capacity * kOneCapacity | u64{slot.size_class()} << 32 | u64{pages} << 40}
        .leased_by(slot);
  }
  ROCALLOC_HOST_DEVICE SlabState leased_by(Slot slot) const {
    return {bits % (u64{1} << kShardShift) | u64{slot.shard()} << kShardShift | kRecentlyLeased};
  }

  // Freed chunks that no ticket has been issued for. It is the lowest field, so a free adds to it.
  ROCALLOC_HOST_DEVICE u32 available() const { return field<0, 16>(bits); }
  ROCALLOC_HOST_DEVICE u32 capacity() const { return field<16, 16>(bits); }
  ROCALLOC_HOST_DEVICE u32 size_class() const { return field<32, 8>(bits); }
  // With the holes.
  ROCALLOC_HOST_DEVICE u32 pages() const { return field<40, 8>(bits); }
  ROCALLOC_HOST_DEVICE u32 chunks() const {
    return has(kHasHoles) ? pages() * kPageBytes / class_size(size_class()) : capacity();
  }
  // The first pages, which a slab keeps until it closes: those whose share of the tables holds its
  // state and its bitfield, and those of chunk 0, so that its capacity is never zero.
  ROCALLOC_HOST_DEVICE u32 kept_pages() const {
    return larger(pages_for(chunks() * kMinAlignment), pages_for(class_size(size_class())));
  }

  ROCALLOC_HOST_DEVICE bool has(u64 flags) const { return (bits & flags) != 0; }
  ROCALLOC_HOST_DEVICE bool is_open() const { return capacity() != 0; }
  ROCALLOC_HOST_DEVICE bool serves(u32 wanted) const { return is_open() && size_class() == wanted; }
  ROCALLOC_HOST_DEVICE bool was_last_leased_by(Slot slot) const {
    return serves(slot.size_class()) && bits >> kShardShift == slot.shard();
  }
  ROCALLOC_HOST_DEVICE bool is_all_free() const { return is_open() && available() == capacity(); }
  ROCALLOC_HOST_DEVICE bool is_roomy() const {
    return is_open() && !has(kRecentlyLeased) && available() * tuning::kRoomyParts >= capacity();
  }
  // Some blocks have died, and others have outlived them.
  ROCALLOC_HOST_DEVICE bool has_stragglers() const {
    return available() * tuning::kDeadParts > capacity() &&
           (capacity() - available()) * tuning::kStragglerParts > capacity();
  }
  // False if that many more available chunks leave nothing to be done. Every free asks.
  ROCALLOC_HOST_DEVICE bool may_change_with(u32 freed) const {
    const u32 after = available() + freed;
    const bool passes_roomy =
        after * tuning::kRoomyParts - capacity() < freed * tuning::kRoomyParts;
    return after == capacity() || passes_roomy || has(kUnlisted | kInspected);
  }
};

// Leads from a block's address to its metadata. Valid on every page of a slab, and on the first
// page of a run. A slab owns exactly those pages of its span whose entries lead to it.
struct PageEntry {
  u32 bits;

  ROCALLOC_HOST_DEVICE static PageEntry run(u32 pages) { return {1u << 31 | pages}; }
  ROCALLOC_HOST_DEVICE static PageEntry slab(u32 chunk_bytes) {
    const u32 shift = hw::lowest_bit(chunk_bytes);
    const u32 odd = chunk_bytes >> shift;
    u32 inverse = odd;  // right to 3 bits; each of Newton's steps doubles that
    for (int step = 0; step < 3; ++step) inverse *= 2 - odd * inverse;
    return {shift << 8 | odd / 2 << 13 | (inverse % kMaxSlabChunks) << 16};
  }
  // No page has this one.
  ROCALLOC_HOST_DEVICE static PageEntry unread() { return {~0u}; }
  ROCALLOC_HOST_DEVICE PageEntry on_page(u32 index) const { return {bits | index}; }

  ROCALLOC_HOST_DEVICE bool is_run() const { return field<31, 1>(bits) != 0; }
  // The entry of kNoPage is 0, and so is neither.
  ROCALLOC_HOST_DEVICE bool is_slab() const { return static_cast<int>(bits) > 0; }
  ROCALLOC_HOST_DEVICE u32 run_pages() const { return field<0, kPageIndexBits>(bits); }
  ROCALLOC_HOST_DEVICE u32 page_in_slab() const { return field<0, 8>(bits); }
  // The odd factor of a class's size is at most 15.
  ROCALLOC_HOST_DEVICE u32 chunk_bytes() const {
    return (2 * field<13, 3>(bits) + 1) << field<8, 5>(bits);
  }
  ROCALLOC_HOST_DEVICE usize block_bytes() const {
    return is_slab() ? chunk_bytes() : usize{run_pages()} << kPageShift;
  }
  // A chunk's offset is an exact multiple of its size, so the modular inverse divides it.
  ROCALLOC_HOST_DEVICE u32 chunk_at(u32 offset_in_page) const {
    const u32 offset = page_in_slab() << kPageShift | offset_in_page;
    return (offset >> field<8, 5>(bits)) * field<16, 16>(bits) % kMaxSlabChunks;
  }
};

// What a slot remembers of its leases.
struct SlotHistory {
  u64 bits;

  // Time is kept in units of this many ticks, and wraps after a quarter of a second or more. It
  // steers only the size of leases and the choice of idle slots, so a wrong age does no lasting
  // harm.
  static constexpr u32 kTicksPerUnit = 2048;
  static constexpr u32 kTimeBits = 17;
  static constexpr u32 kMaxFrugalLeases = 15;
  // The fields that an eviction clears.
  static constexpr u64 kHoldings = (u64{1} << 38) - 1;

  ROCALLOC_HOST_DEVICE static SlotHistory of(u32 older_page, u32 held_bytes, u32 planned_bytes,
                                             u32 frugal_leases, u32 ticks) {
    return {older_page | u64{held_bytes / 1024 + (held_bytes != 0)} << 24 |
            u64{hw::highest_bit(planned_bytes)} << 38 | u64{frugal_leases} << 43 |
            u64{ticks / kTicksPerUnit} << 47};
  }
  // The slab before the one that is in the slot.
  ROCALLOC_HOST_DEVICE u32 older_page() const { return field<0, kPageIndexBits>(bits); }
  // The size of the last lease, as it counts in Control::leased_kib.
  ROCALLOC_HOST_DEVICE u32 held_kib() const { return field<24, 14>(bits); }
  // The size that was planned for it, rounded down to a power of two; 0 if there was none.
  ROCALLOC_HOST_DEVICE u32 planned_bytes() const { return 1u << field<38, 5>(bits) & ~1u; }
  // Leases are small while this is above zero, since the slot has seen stragglers.
  ROCALLOC_HOST_DEVICE u32 frugal_leases() const { return field<43, 4>(bits); }
  ROCALLOC_HOST_DEVICE u32 ticks_until(u32 now) const {
    return field<0, kTimeBits>(now / kTicksPerUnit - field<47, kTimeBits>(bits)) * kTicksPerUnit;
  }
};

// Where the next search for pages starts. The high bits count its laps of the heap, so that it can
// be sent back to the bottom by an atomic maximum.
struct PageCursor {
  u32 bits;

  ROCALLOC_HOST_DEVICE u32 page() const { return field<0, kPageIndexBits>(bits); }
  // The first time that it reaches `target` from here.
  ROCALLOC_HOST_DEVICE PageCursor ahead_at(u32 target) const {
    return {bits + field<0, kPageIndexBits>(target - bits)};
  }
};

// Counts the visits under way, and those that ended having changed something (visit.h).
struct Activity {
  u64 bits;

  static constexpr u64 kOneVisit = 1;
  static constexpr u64 kHasVerdicts = u64{1} << 31;  // some Exhaustion may be on record
  static constexpr u64 kOneEpoch = u64{1} << 32;
  ROCALLOC_HOST_DEVICE u32 visits() const { return field<0, 31>(bits); }
  ROCALLOC_HOST_DEVICE u32 epoch() const { return field<32, 32>(bits); }
};

// A request that is known to fail until the epoch changes.
struct Exhaustion {
  u64 bits;

  ROCALLOC_HOST_DEVICE static Exhaustion of(u32 epoch, u32 pages, u32 alignment) {
    return {pages | u64{alignment} << 24 | u64{epoch} << 32};
  }
  ROCALLOC_HOST_DEVICE bool covers(u32 epoch, u32 pages, u32 alignment) const {
    return bits != 0 && field<32, 32>(bits) == epoch && field<0, kPageIndexBits>(bits) <= pages &&
           field<24, 8>(bits) <= alignment;
  }
};

// The lock on growth, and the sequence number of the last request whose pages were added.
struct GrowthState {
  u32 bits;

  static constexpr u32 kLocked = 1;
  static constexpr u32 kOverdue = 2;  // the next request is posted, and past its deadline
  static constexpr u32 kRefused = 4;  // the driver had too little memory for the last request

  ROCALLOC_HOST_DEVICE static GrowthState of(u32 number, u32 flags) {
    return {number << 5 | flags};
  }
  ROCALLOC_HOST_DEVICE u32 number() const { return bits >> 5; }
  ROCALLOC_HOST_DEVICE u32 next_number() const { return of(number() + 1, 0).number(); }
  ROCALLOC_HOST_DEVICE bool has(u32 flags) const { return (bits & flags) != 0; }
};

}  // namespace rocalloc::detail
