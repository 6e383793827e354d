// Turns tickets of a recycled lease into chunks, by clearing set bits of the slab's bitfield.
//
// A ticket guarantees that a bit is there. Tickets are spread evenly over the bitfield, so that
// waves seldom meet, and the lanes that aim at one word claim their bits with one atomic.
#pragma once

#include "control.h"

namespace rocalloc::detail {

constexpr u32 kNoChunk = ~0u;

// Claims any bit of a word that was seen to hold `freed`. Returns its chunk, or kNoChunk.
ROCALLOC_DEVICE u32 claim_any_bit(u64* bitfield, u32 word, u64 freed, u32 seed) {
  ROCALLOC_NO_UNROLL
  while (freed != 0) {
    const u32 bit = (hw::lowest_bit(rotate_right(freed, seed)) + seed) % kWordBits;
    // Acquires from the fence of the chunk's free.
    freed = hw::fetch_and<acquire, device_scope>(bitfield + word, ~bit_in_word(bit));
    if ((freed & bit_in_word(bit)) != 0) return word * kWordBits + bit;
  }
  return kNoChunk;
}

// Finds a chunk for each lane that has none. It waits for nobody: the bit is always there. But the
// last bits of a slab may be in any of 256 words, so all the slab's lanes look, each at another.
ROCALLOC_DEVICE u32 probe_for_chunks(Handle heap, u64 mask, u32 page, u32 words, u32 ticket,
                                     u32 chunk) {
  u64 seekers = gpu::ballot(mask, chunk == kNoChunk);
  if (seekers == 0) return chunk;
  const u64 group = gpu::match_any(mask, page);
  const u32 draw = scatter(hw::read_lane(mask, hw::first_lane(group), ticket));
  // An odd stride visits every word, and leaves a crowded stretch at once.
  const u32 stride = draw >> 24 | 1;
  const u32 wrap = ~0u >> (31 - hw::highest_bit((words - 1) | 1));
  u32 word = (draw >> 16) + hw::rank_in(group) * stride;
  ROCALLOC_NO_UNROLL
  for (; seekers != 0; seekers = gpu::ballot(mask, chunk == kNoChunk)) {
    word = (word + hw::lanes_in(group) * stride) & wrap;
    const bool looks = (seekers & group) != 0 && word < words;
    const u64 seen = looks ? peek(heap.bitfield(page, word)) : 0;
    const u64 finders = gpu::ballot(mask, seen != 0) & group;
    const u32 finder =
        finders != 0 ? hw::highest_bit(lowest_set_bits(finders, hw::rank_in(seekers & group) + 1))
                     : gpu::lane_id();
    const u32 found = hw::read_lane(mask, finder, word);
    const u64 freed = hw::read_lane(mask, finder, seen);
    if (chunk == kNoChunk) chunk = claim_any_bit(heap.bitfield(page), found, freed, ticket);
  }
  return chunk;
}

ROCALLOC_DEVICE u32 claim_chunk(Handle heap, u64 mask, Lease lease, u32 ticket) {
  const u32 chunks = SlabState{peek(heap.state(lease.page()))}.chunks();
  const u32 aim = ticket * chunks / lease.recycled_chunks();
  u64* const word = heap.bitfield(lease.page(), aim / kWordBits);

  const u64 peers = gpu::match_any(mask, lease.page() * kBitfieldWordsPerPage + aim / kWordBits);
  const u32 leader = hw::last_lane(peers);
  const bool leads = gpu::lane_id() == leader;
  // Bits are dealt from where the first peer aims, since the word's lower part is another wave's.
  const u32 start = hw::read_lane(mask, hw::first_lane(peers), aim) % kWordBits;
  const u64 freed = hw::read_lane(mask, leader, leads ? peek(word) : 0);
  const u64 dealt = lowest_set_bits(rotate_right(freed, start), hw::rank_in(peers) + 1);

  u64 won = 0;
  if (leads && dealt != 0) {
    // Acquires from the fences of these chunks' frees; redeem_tickets passes that on to the peers.
    won = hw::fetch_and<acquire, device_scope>(word, ~rotate_right(dealt, kWordBits - start));
  }
  won = hw::read_lane(mask, leader, won);
  u32 chunk = kNoChunk;
  if (static_cast<u32>(hw::popcount(dealt)) > hw::rank_in(peers)) {
    const u32 bit = (hw::highest_bit(dealt) + start) % kWordBits;
    if ((won & bit_in_word(bit)) != 0) chunk = aim - aim % kWordBits + bit;
  }
  return probe_for_chunks(heap, mask, lease.page(), words_for(chunks), ticket, chunk);
}

}  // namespace rocalloc::detail
