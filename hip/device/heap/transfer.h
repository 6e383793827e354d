// Copies and zeroes blocks, for realloc and calloc. The whole wave works on each long one.
#pragma once

#include "size_class.h"

namespace rocalloc::detail {

constexpr u32 kGranulesInFlight = 4;  // a load takes hundreds of cycles

// By field: whole copies would put an array of granules in scratch memory on AMD.
ROCALLOC_DEVICE void read_granule(Granule& value, const Granule* from) {
  hw::note_read(from, sizeof(Granule));
  value.low = from->low;
  value.high = from->high;
}

ROCALLOC_DEVICE void write_granule(Granule* to, const Granule& value) {
  hw::note_write(to, sizeof(Granule));
  to->low = value.low;
  to->high = value.high;
}

// Writes every `stride`th granule from `first` on: zeroes if `from` is null.
ROCALLOC_DEVICE_COLD void transfer_granules(Granule* to, const Granule* from, u64 granules,
                                            u32 first, u32 stride) {
  to += first;
  if (from != nullptr) from += first;
  ROCALLOC_NO_UNROLL
  for (u64 left = granules - smaller<u64>(granules, first); left != 0;) {
    const u32 batch = static_cast<u32>(smaller<u64>(left, kGranulesInFlight * stride));
    Granule values[kGranulesInFlight] = {};
    if (from != nullptr) {
      for (u32 step = 0; step < kGranulesInFlight; ++step) {
        if (step * stride >= batch) continue;
        read_granule(values[step], from);
        from += stride;
      }
    }
    for (u32 step = 0; step < kGranulesInFlight; ++step) {
      if (step * stride >= batch) continue;
      write_granule(to, values[step]);
      to += stride;
    }
    left -= batch;
  }
}

// Both blocks must have room for `bytes` rounded up to a granule.
ROCALLOC_DEVICE void transfer(u64 mask, void* to, const void* from, usize bytes) {
  constexpr u64 kLongGranules = 32;
  const u64 granules = (bytes + sizeof(Granule) - 1) / sizeof(Granule);
  gpu::sync_lanes(mask);  // lanes touch each other's blocks, from here
  if (granules < kLongGranules) {
    transfer_granules(static_cast<Granule*>(to), static_cast<const Granule*>(from), granules, 0, 1);
  }
  for (u64 owners = gpu::ballot(mask, granules >= kLongGranules); owners != 0;
       owners &= owners - 1) {
    const u32 owner = hw::first_lane(owners);
    const uptr target = hw::read_lane(mask, owner, reinterpret_cast<uptr>(to));
    const uptr source = hw::read_lane(mask, owner, reinterpret_cast<uptr>(from));
    const u64 length = hw::read_lane(mask, owner, granules);
    transfer_granules(reinterpret_cast<Granule*>(target), reinterpret_cast<const Granule*>(source),
                      length, hw::rank_in(mask), hw::lanes_in(mask));
  }
  gpu::sync_lanes(mask);  // to here
}

// The same for a lone lane, between two chunks.
ROCALLOC_DEVICE void copy_alone(void* to, const void* from, u32 bytes) {
  auto* target = static_cast<Granule*>(to);
  const auto* source = static_cast<const Granule*>(from);
  u32 left = (bytes + kMinAlignment - 1) / kMinAlignment;
  ROCALLOC_NO_UNROLL
  for (;; left -= kGranulesInFlight, target += kGranulesInFlight, source += kGranulesInFlight) {
    Granule values[kGranulesInFlight] = {};
    for (u32 step = 0; step < kGranulesInFlight; ++step) {
      if (step < left) read_granule(values[step], source + step);
    }
    for (u32 step = 0; step < kGranulesInFlight; ++step) {
      if (step < left) write_granule(target + step, values[step]);
    }
    if (left <= kGranulesInFlight) return;
  }
}

}  // namespace rocalloc::detail
