// The `aging` rows: a heap's footprint, and what it can still serve, once a program has used it.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "aging_common_rows.h"

namespace rocalloc::detail::bench {

inline void lengthen_row(Trial& trial) {
  const AgingScale scale(trial);
  const auto measure = [&](const char* name, Crowd crowd, u64 bytes, u32 sizes) {
    const Variant variant(trial, name, crowd.threads());
    sizes = AgingScale::repeats(sizes, 4);
    variant.sample([&] {
      AgingHeap heap = AgingHeap::growing();
      const Resizing work{crowd, bytes / sizes, bytes, sizes - 1};
      variant.record("time", "ms", variant.expect_no_null(heap.run(work)).kernel_ms);
      variant.record_footprint(heap, crowd.members * bytes);
    });
  };
  measure("to 16 KiB", {scale.count(65536)}, 16 * kKiB, 1024);
  measure("to 1 KiB", {scale.count(1U << 18)}, kKiB, 64);
  measure("lone lanes, to 128 KiB", {scale.count(4096), wave_size()}, 128 * kKiB, 32);
}

inline void stacks_row(Trial& trial) {
  const AgingScale scale(trial);
  const auto measure = [&](const char* name, Crowd crowd, u32 frame_bytes) {
    const Variant variant(trial, name, crowd.threads());
    AgingHeap heap = AgingHeap::growing();
    const auto holdings = zeroed_array<Holding>(crowd.members);
    for (u32 step = 0; step < AgingScale::repeats(300, 3); ++step) {
      variant.expect_no_null(heap.run(Stacks{crowd, holdings.get(), frame_bytes, step}));
    }
    variant.record_footprint(heap, heap.peak_live_bytes());
    variant.publish();
  };
  measure("7 KB frames", {scale.count(16384), kBlockThreads}, 7184);
  measure("40 KB frames", {scale.count(2048), kBlockThreads}, 40000);
  measure("every lane, 1 KB frames", {scale.count(65536)}, 1000);
}

// Lets an Arena run its kernels on a heap that another owns.
struct BorrowedHeap {
  const HostHeap& owner;

  Heap heap() const { return owner.heap(); }
};

// The median time of the allocating kernel of `fixed-64`. Its first run may grow the heap, and is
// left out.
inline double time_to_allocate_64(Trial& trial, const AgingHeap& heap) {
  ArenaOf<BorrowedHeap> arena(BorrowedHeap{heap.owner()});
  Batch batch{trial.scale().batch_threads, Sizes::exactly(64)};
  const auto blocks = zeroed_array<void*>(batch.threads);
  batch.blocks = blocks.get();
  std::vector<double> times;
  for (u32 run = 0; run <= trial.scale().runs; ++run) {
    const double time = arena.allocate(batch);
    if (run != 0) times.push_back(time);
    arena.free(batch);
    launch(count_nulls, batch.threads, batch, arena.tally());
  }
  trial.count_faults(arena.collect());
  return median(times);
}

inline void phases_row(Trial& trial) {
  const auto measure = [&](const char* name, u32 octaves) {
    const Variant variant(trial, name, 0);
    const double when_fresh = time_to_allocate_64(trial, AgingHeap::growing());
    AgingHeap heap = AgingHeap::growing();
    const Phases phases{AgingScale(trial)};
    splitmix::Generator random(octaves);
    for (u32 phase = 0; phase < AgingScale::repeats(300, 10); ++phase) {
      const auto smallest = static_cast<u32>(16 * std::exp2(random.below(octaves * 100) / 100.0));
      const u32 largest = std::min(16U << octaves, smallest << random.below(6));
      variant.expect_no_null(
          heap.run(phases.replace(Sizes::log_uniform(smallest, largest), phase)));
      heap.run(phases.decay(phase));
    }
    const double peak = in_mib(heap.peak_live_bytes());
    variant.record("peak live", "MiB", peak);
    variant.record("committed / peak live", "x", in_mib(heap.committed_bytes()) / peak);
    const double afterwards = time_to_allocate_64(trial, heap);
    variant.record("64 B, fresh", "us", when_fresh);
    variant.record("64 B, afterwards", "us", afterwards);
    variant.record("64 B, afterwards / fresh", "x", afterwards / when_fresh);
    variant.publish();
  };
  measure("to 1 MiB", 16);
  measure("to 16 KiB", 10);
}

inline void small_launches_row(Trial& trial) {
  const auto measure = [&](const char* name, Crowd crowd, u32 largest) {
    const Variant variant(trial, name, crowd.threads());
    const Sizes sizes = Sizes::log_uniform(16, largest);
    // Once 20 MiB are live, each launch replaces the blocks of an earlier one.
    const auto places = static_cast<u32>(20 * kMiB / mean_of_log_uniform(sizes)) / crowd.members;
    const auto holdings = zeroed_array<Holding>(u64{places} * crowd.members);
    AgingHeap heap = AgingHeap::growing();
    const u64 when_empty = heap.committed_bytes();
    for (u32 launch = 0; launch < AgingScale::repeats(1000, 10); ++launch) {
      Holding* own = holdings.get() + u64{launch % places} * crowd.members;
      variant.expect_no_null(heap.run(Turnover{crowd, own, sizes, 100, 100, launch}));
    }
    variant.record("peak live", "MiB", in_mib(heap.peak_live_bytes()));
    variant.record("committed, added", "MiB", in_mib(heap.committed_bytes() - when_empty));
    variant.publish();
  };
  measure("12 lone lanes", {12, kBlockThreads}, 12 * kKiB);
  measure("32 threads", {32}, 64 * kKiB);
  measure("256 lone lanes", {kEmulated ? 16 : 256, kBlockThreads}, 4 * kKiB);
}

// A run that cannot stay in place may have nowhere to go, so a null is a figure and no fault.
inline void resize_run_row(Trial& trial) {
  const AgingScale scale(trial);
  const auto measure = [&](const char* name, u64 from, u64 to, u32 steps) {
    const Variant variant(trial, name, 1);
    variant.sample([&] {
      AgingHeap heap = AgingHeap::growing(trial.scale().heap);
      const auto outcome = heap.run(Resizing{{1}, from, to, steps});
      variant.record("nulls", "", static_cast<double>(outcome.nulls));
      variant.record("moves", "", static_cast<double>(outcome.moves));
      variant.record("time", "ms", outcome.kernel_ms);
      if (to < from) {
        const u64 given_back = from - std::min<u64>(heap.owner().stats().live_bytes, from);
        variant.record("tail given back", "%", percent(given_back, from - to));
      }
    });
  };
  const u64 start = scale.bytes(4200) * kMiB + (kEmulated ? kMiB : 0);
  measure("4,200 to 4,201 MiB", start, start + kMiB, 1);
  measure("4,200 to 7,000 MiB", start, scale.bytes(7000) * kMiB, 4);
  measure("1 to 4 MiB", kMiB, 4 * kMiB, AgingScale::repeats(48, 3));
  measure("4,200 to 2,200 MiB", start, scale.bytes(2200) * kMiB, 1);
}

inline std::vector<Row> aging_rows() {
  return {
      {"scratch", "aging", kRocalloc, scratch_row<HostHeap>},
      {"lengthen", "aging", kRocalloc, lengthen_row},
      {"stacks", "aging", kRocalloc, stacks_row},
      {"phases", "aging", kRocalloc, phases_row},
      {"small-launches", "aging", kRocalloc, small_launches_row},
      {"large-beside-small", "aging", kRocalloc, large_beside_small_row<HostHeap>},
      {"hopeless", "aging", kRocalloc, hopeless_row<HostHeap>},
      {"nearly-full", "aging", kRocalloc, nearly_full_row<HostHeap>},
      {"survivors", "aging", kRocalloc, survivors_row<HostHeap>},
      {"resize-run", "aging", kRocalloc, resize_run_row},
      {"equal-blocks", "aging", kRocalloc, equal_blocks_row<HostHeap>},
  };
}

}  // namespace rocalloc::detail::bench
