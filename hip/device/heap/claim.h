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
    const u32 bit = set_bit_from(freed, seed);
    // Acquires from the fence of the chunk's free.
    freed = hw::fetch_and<acquire, device_scope>(bitfield + word, ~bit_in_word(bit));
    if ((freed & bit_in_word(bit)) != 0) return word * kWordBits + bit;
  }
  return kNoChunk;
}

// The word that a ticket's probe comes to at that step. It may lie beyond the slab's `words`.
ROCALLOC_DEVICE u32 probed_word(u32 words, u32 ticket, u32 step) {
  const u32 draw = scatter(ticket);
  // An odd stride visits every word, and leaves a crowded stretch at once.
  return ((draw >> 16) + step * (draw >> 24 | 1)) & ~0u >> (31 - hw::highest_bit((words - 1) | 1));
}

// Finds a chunk for each lane that has none. It waits for nobody: the bit is always there. But the
// last bits of a slab may be in any of 256 words, so the other lanes help, each at another word.
ROCALLOC_DEVICE u32 probe_for_chunks(Handle heap, u64 mask, u32 page, u32 words, u32 ticket,
                                     u32 chunk) {
  u32 step = 0;
  ROCALLOC_NO_UNROLL
  for (;;) {
    const u64 seekers = gpu::ballot(mask, chunk == kNoChunk);
    if (seekers == 0) return chunk;
    // A seeker's team is itself and the lanes above it, up to the next seeker and going round.
    const u64 below = seekers & ~(~u64{1} << gpu::lane_id());
    const u32 seeker = hw::highest_bit(below != 0 ? below : seekers);
    const u64 team = gpu::match_any(mask, seeker);
    const u32 team_words = hw::read_lane(mask, seeker, words);
    const u32 word = probed_word(team_words, hw::read_lane(mask, seeker, ticket),
                                 hw::read_lane(mask, seeker, step) + hw::rank_in(team));
    const u64* const bits = heap.bitfield(hw::read_lane(mask, seeker, page), word);
    const u64 seen = word < team_words ? peek(bits) : 0;
    step += hw::lanes_in(team);

    const u64 finders = gpu::ballot(mask, seen != 0) & team;
    const u32 finder = finders != 0 ? hw::first_lane(finders) : seeker;
    const u32 found = hw::read_lane(mask, finder, word);
    const u64 freed = hw::read_lane(mask, finder, seen);
    if (chunk == kNoChunk) chunk = claim_any_bit(heap.bitfield(page), found, freed, ticket);
  }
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
