// Fills and compares freed blocks, which is most of what checking costs.
//
// Neighbouring lanes form a team, and do each member's work together, so that one request to memory
// covers a cache line. In a wave with lanes missing, each lane is a team of one.
#pragma once

#include "pattern.h"

namespace rocalloc::detail::checked {

constexpr u32 kTeamLanes = 8;

class Team {
 public:
  ROCALLOC_DEVICE explicit Team(u64 mask) : mask_(hw::afresh(mask)) {}

  // Each lane names a range of whole granules, which may be empty.
  ROCALLOC_DEVICE void fill_ranges(char* begin, usize bytes) const {
    gpu::sync_lanes(mask_);  // lanes touch each other's blocks, from here
    ROCALLOC_NO_UNROLL
    for (u32 member = 0; member < size(); ++member) {
      char* const start = reinterpret_cast<char*>(of(member, reinterpret_cast<uptr>(begin)));
      const usize length = of(member, bytes);
      if (length != 0) fill(start + rank() * kGranuleBytes, start + length, size() * kGranuleBytes);
    }
    gpu::sync_lanes(mask_);  // to here
  }

  // Each lane names some cells of a line. True in all lanes if any of those has changed.
  ROCALLOC_DEVICE bool sees_change(Handle heap, u32 line, u32 cells) const {
    if (gpu::ballot(mask_, cells != 0) == 0) return false;
    u32 changes = 0;
    ROCALLOC_NO_UNROLL
    for (u32 member = 0; member < size(); ++member) {
      const u64 request = of(member, u64{line} << 32 | cells);
      changes |= changes_in_share(address_at(heap, cell_offset(field<32, 32>(request), 0)),
                                  field<0, kLineCells>(request));
    }
    return gpu::ballot(mask_, changes != 0) != 0;
  }

 private:
  ROCALLOC_DEVICE u32 size() const { return hw::is_whole_wave(mask_) ? kTeamLanes : 1; }
  ROCALLOC_DEVICE u32 rank() const { return gpu::lane_id() & (size() - 1); }

  template <class T>
  ROCALLOC_DEVICE T of(u32 member, T value) const {
    return hw::read_lane(mask_, gpu::lane_id() - rank() + member, value);
  }

  ROCALLOC_DEVICE u32 changes_in_share(const char* line, u32 cells) const {
    constexpr u32 kInFlight = 2;  // more would cost every kernel registers, checked or not
    if (cells == 0) return 0;
    const u32 stride = size() * kGranuleBytes;
    u32 changes = 0;
    ROCALLOC_NO_UNROLL
    for (u32 start = hw::lowest_bit(cells) * kCellBytes + rank() * kGranuleBytes;
         cells >> start / kCellBytes != 0; start += kInFlight * stride) {
      Granule seen[kInFlight] = {};
      for (u32 step = 0; step < kInFlight; ++step) {
        const u32 at = start + step * stride;
        if ((cells >> at / kCellBytes & 1) != 0) seen[step] = changes_in(line + at);
      }
      for (const Granule& granule : seen) {
        changes |=
            field<0, 32>(granule.low | granule.high) | field<32, 32>(granule.low | granule.high);
      }
    }
    return changes;
  }

  u64 mask_;
};

}  // namespace rocalloc::detail::checked
