// Wave primitives, atomics, fences and time: with gpu/, the only device code that names a vendor.
//
// A wave call is right for any mask of lanes that make it together: every lane of the mask must
// reach the same call with the same mask. Only sync_lanes orders memory. Leave `site` to its
// default.
#pragma once

#include "device/gpu/atomics.h"

namespace rocalloc::detail::hw {

using backend::clock_ticks;   // at the constant rate that the runtime reports
using backend::compute_unit;  // its low bits spread evenly; it may change while a kernel runs
using backend::rank_in;       // how many of a mask's lanes are below the caller
using backend::sleep;
using backend::stop;  // ends the kernel, and prints a reason
using backend::thread_id;
using backend::trap;

ROCALLOC_DEVICE bool masks_are_narrow() { return backend::wave_size() <= 32; }

// Whether a wave call takes more instructions if its mask is not known when compiling.
ROCALLOC_DEVICE bool has_costly_masks() { return backend::is_nvidia(); }

ROCALLOC_DEVICE u32 lanes_in(u64 mask) {
  return masks_are_narrow() ? popcount(u32(mask)) : popcount(mask);
}

ROCALLOC_DEVICE u32 first_lane(u64 mask) {
  return masks_are_narrow() ? lowest_bit(u32(mask)) : lowest_bit(mask);
}

ROCALLOC_DEVICE u32 last_lane(u64 mask) {
  return masks_are_narrow() ? highest_bit(u32(mask)) : highest_bit(mask);
}

// `lane` is below the wave size.
ROCALLOC_DEVICE bool has_lane(u64 mask, u32 lane) {
  return masks_are_narrow() ? u32(mask) >> lane & 1 : mask >> lane & 1;
}

ROCALLOC_DEVICE bool is_whole_wave(u64 mask) {
  return masks_are_narrow() ? u32(mask) == ~0u >> (32 - backend::wave_size()) % 32
                            : mask == ~u64{0};
}

// A shuffle with no check: `lane` is in the mask.
template <class T>
ROCALLOC_DEVICE T read_lane(u64 mask, u32 lane, T x, Site site = ROCALLOC_CALLER) {
  return T(backend::read_lane(mask, lane, Word<T>(x), site));
}

// Saturates.
ROCALLOC_DEVICE u32 waves_in_launch() {
  const LaunchShape shape = backend::launch_shape();
  const u32 threads = shape.block.x * shape.block.y * shape.block.z;
  const u64 blocks = u64{shape.grid.x} * shape.grid.y * shape.grid.z;
  const u64 waves = blocks * ((threads + backend::wave_size() - 1) / backend::wave_size());
  return (blocks | waves) >> 32 ? ~0u : u32(waves);
}

ROCALLOC_DEVICE u64 thread_index() {
  const LaunchShape shape = backend::launch_shape();
  const ThreadId id = thread_id();
  const u64 block = (u64{id.block.z} * shape.grid.y + id.block.y) * shape.grid.x + id.block.x;
  const u32 thread = (id.thread.z * shape.block.y + id.thread.y) * shape.block.x + id.thread.x;
  return block * u64{shape.block.x * shape.block.y * shape.block.z} + thread;
}

template <class W>
ROCALLOC_DEVICE W scan_words(u64 mask, W sum, Site site) {
  const u32 lane = backend::lane_id();
  if (is_whole_wave(mask)) {
    for (u32 distance = 1; distance < backend::wave_size(); distance *= 2) {
      const W earlier =
          backend::read_lane(mask, (lane - distance) % backend::wave_size(), sum, site);
      if (lane >= distance) sum += earlier;
    }
    return sum;
  }
  // A mask with holes goes by rank. `source` is the lane `distance` ranks below, or the first lane,
  // and doubles its reach by taking its own source's source.
  const u32 rank = rank_in(mask);
  u32 source = rank ? last_lane(mask & ((u64{1} << lane) - 1)) : lane;
  ROCALLOC_NO_UNROLL
  for (u32 distance = 1; distance < lanes_in(mask); distance *= 2) {
    const W earlier = backend::read_lane(mask, source, sum, site);
    source = backend::read_lane(mask, source, source, site);
    if (rank >= distance) sum += earlier;
  }
  return sum;
}

template <class W>
ROCALLOC_DEVICE W reduce_words(u64 mask, W sum, Site site) {
#ifdef ROCALLOC_NATIVE_REDUCE
  if (sizeof(W) == 4 && backend::is_nvidia()) return nvidia::reduce(mask, u32(sum), site);
#endif
  if (!is_whole_wave(mask)) {
    return backend::read_lane(mask, last_lane(mask), scan_words(mask, sum, site), site);
  }
  for (u32 distance = 1; distance < backend::wave_size(); distance *= 2) {
    sum += backend::read_lane(mask, backend::lane_id() ^ distance, sum, site);
  }
  return sum;
}

}  // namespace rocalloc::detail::hw

namespace rocalloc::gpu {

ROCALLOC_DEVICE unsigned wave_size() { return detail::backend::wave_size(); }
ROCALLOC_DEVICE unsigned lane_id() { return detail::backend::lane_id(); }

// Lanes that are here with the caller. Ask once, and derive later masks from it by ballot.
ROCALLOC_DEVICE detail::u64 lane_mask(detail::Site site = ROCALLOC_CALLER) {
  return detail::backend::lane_mask(site);
}

// Waits for the mask's lanes, and orders memory among them.
ROCALLOC_DEVICE void sync_lanes(detail::u64 mask, detail::Site site = ROCALLOC_CALLER) {
  detail::backend::sync_lanes(mask, site);
}

// The mask's lanes for which `predicate` holds.
ROCALLOC_DEVICE detail::u64 ballot(detail::u64 mask, bool predicate,
                                   detail::Site site = ROCALLOC_CALLER) {
  return detail::backend::ballot(mask, predicate, site);
}

// The mask's lanes whose `x` equals the caller's.
template <class T>
ROCALLOC_DEVICE detail::u64 match_any(detail::u64 mask, T x, detail::Site site = ROCALLOC_CALLER) {
  return detail::backend::match_any(mask, detail::hw::Word<T>(x), site);
}

// The `x` of the mask's first lane.
template <class T>
ROCALLOC_DEVICE T broadcast(detail::u64 mask, T x, detail::Site site = ROCALLOC_CALLER) {
  return T(detail::backend::broadcast(mask, detail::hw::Word<T>(x), site));
}

// The `x` of `lane`, or 0 if that lane is outside the mask.
template <class T>
ROCALLOC_DEVICE T shuffle(detail::u64 mask, unsigned lane, T x,
                          detail::Site site = ROCALLOC_CALLER) {
  const bool inside = lane < wave_size() && detail::hw::has_lane(mask, lane);
  const T value = detail::hw::read_lane(mask, inside ? lane : lane_id(), x, site);
  return inside ? value : T{0};
}

// The sum over the mask, in every lane. It wraps.
template <class T>
ROCALLOC_DEVICE T reduce(detail::u64 mask, T x, detail::Site site = ROCALLOC_CALLER) {
  return T(detail::hw::reduce_words(mask, detail::hw::Word<T>(x), site));
}

// The sum over the mask's lanes up to and including the caller. It wraps.
template <class T>
ROCALLOC_DEVICE T scan(detail::u64 mask, T x, detail::Site site = ROCALLOC_CALLER) {
  return T(detail::hw::scan_words(mask, detail::hw::Word<T>(x), site));
}

}  // namespace rocalloc::gpu
