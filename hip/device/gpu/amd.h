// Wave calls on AMD, wave64 and wave32. The emulator compiles this file too.
//
// The instructions take no mask: they act on the running lanes, which may be more than the mask
// when several groups of one wave make the same call.
#pragma once

#include "base.h"

namespace rocalloc::detail::amd {

#ifndef ROCALLOC_CPU
#if defined(__GFX8__) || defined(__GFX9__) || defined(__gfx900__) || defined(__gfx906__) || \
    defined(__gfx908__) || defined(__gfx90a__) || !defined(ROCALLOC_DEVICE_PASS)
#define ROCALLOC_AMD_WAVE_SIZE 64
#else
#define ROCALLOC_AMD_WAVE_SIZE 32
#endif

// Refuses wave64 on a wave32 target. Newer compilers lack or deprecate the macro that tells, and
// refuse that mode themselves, at __builtin_amdgcn_ballot_w32 below.
#if defined(ROCALLOC_DEVICE_PASS) && defined(__AMDGCN_WAVEFRONT_SIZE) && __clang_major__ < 19
#if __AMDGCN_WAVEFRONT_SIZE != ROCALLOC_AMD_WAVE_SIZE
#error "rocalloc does not support -mwavefrontsize64 on RDNA, where ds_bpermute spans 32 lanes"
#endif
#endif

// These tell the emulator which lanes a wave call expects (emulator_calls.h). A GPU needs nothing.
ROCALLOC_DEVICE void announce(u64, Site) {}
ROCALLOC_DEVICE void announce(Site) {}

ROCALLOC_DEVICE constexpr bool is_nvidia() { return false; }
constexpr u32 kWaveSize = ROCALLOC_AMD_WAVE_SIZE;
ROCALLOC_DEVICE constexpr u32 wave_size() { return kWaveSize; }

// The running lanes for which `predicate` holds.
ROCALLOC_DEVICE u64 vote(bool predicate) {
#if !__has_builtin(__builtin_amdgcn_ballot_w64) && !__has_builtin(__builtin_amdgcn_ballot_w32)
  constexpr int kNotEqual = 33;
  const u64 lanes = __builtin_amdgcn_uicmp(predicate, 0, kNotEqual);
  return wave_size() == 32 ? u32(lanes) : lanes;
#elif ROCALLOC_AMD_WAVE_SIZE == 32
  return __builtin_amdgcn_ballot_w32(predicate);
#else
  return __builtin_amdgcn_ballot_w64(predicate);
#endif
}
#undef ROCALLOC_AMD_WAVE_SIZE
#endif

// How many lanes of `mask` are below this one.
ROCALLOC_DEVICE u32 rank_in(u64 mask) {
  const u32 low = __builtin_amdgcn_mbcnt_lo(u32(mask), 0);
  return wave_size() == 32 ? low : __builtin_amdgcn_mbcnt_hi(u32(mask >> 32), low);
}

ROCALLOC_DEVICE u32 lane_id() { return rank_in(~u64{0}); }

ROCALLOC_DEVICE u32 first_lane(u64 mask) {
  return wave_size() == 32 ? hw::lowest_bit(u32(mask)) : hw::lowest_bit(mask);
}

// Cross-lane instructions move 32 bits, so a 64-bit value takes two.
template <class W, class Move>
ROCALLOC_DEVICE W by_halves(W x, Move move) {
  const W low = u32(move(int(x)));
  if constexpr (sizeof(W) == 8) {
    return low | W{u32(move(int(x >> 32)))} << 32;
  } else {
    return low;
  }
}

template <class W>
ROCALLOC_DEVICE W permute(u32 lane, W x) {
  return by_halves(x, [=](int half) { return __builtin_amdgcn_ds_bpermute(int(lane * 4), half); });
}

ROCALLOC_DEVICE u64 lane_mask(Site site) {
  announce(site);
  return vote(true);
}

ROCALLOC_DEVICE void sync_lanes(u64 mask, Site site) {
  announce(mask, site);
  // The barrier emits no instruction; the fences stop the compiler moving memory across it.
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

ROCALLOC_DEVICE u64 ballot(u64 mask, bool predicate, Site site) {
  announce(mask, site);
  return vote(predicate) & mask;
}

template <class W>
ROCALLOC_DEVICE W read_lane(u64 mask, u32 lane, W x, Site site) {
  announce(mask, site);
  return permute(lane, x);
}

template <class W>
ROCALLOC_DEVICE W broadcast(u64 mask, W x, Site site) {
  announce(mask, site);
  // readfirstlane reads the first running lane, which is the mask's only if no other group runs.
  if (vote(true) != mask) return permute(first_lane(mask), x);
  return by_halves(x, [](int half) { return __builtin_amdgcn_readfirstlane(half); });
}

// AMD has no instruction for match_any, so this makes one pass for each distinct value. It covers
// all running lanes, not only the mask's: readlane needs a lane number that is the same in all of
// them.
template <class Lanes, class W>
ROCALLOC_DEVICE Lanes equal_lanes(W x) {
  Lanes unmatched = Lanes(vote(true));
  Lanes matches = 0;
  do {
    const int lane = int(hw::lowest_bit(unmatched));
    const W value = by_halves(x, [=](int half) { return __builtin_amdgcn_readlane(half, lane); });
    const Lanes equal = Lanes(vote(x == value));
    if (x == value) matches = equal;
    unmatched &= ~equal;
  } while (unmatched);
  return matches;
}

template <class W>
ROCALLOC_DEVICE u64 match_any(u64 mask, W x, Site site) {
  announce(mask, site);
  return (wave_size() == 32 ? equal_lanes<u32>(x) : equal_lanes<u64>(x)) & mask;
}

}  // namespace rocalloc::detail::amd
