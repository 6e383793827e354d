// The `aging` rows that an adapter can run too, since they need only a fixed heap, malloc and free.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "aging_heap.h"
#include "main_rows.h"

namespace rocalloc::detail::bench {

// One size or shape of a row. Its name goes ahead of each metric.
class Variant {
 public:
  Variant(Trial& trial, std::string name, u32 threads) : trial_(trial), name_(std::move(name)) {
    trial.use_threads(threads);
  }

  void record(const char* metric, const char* unit, double value) const {
    trial_.record(name_ + ": " + metric, unit, value);
  }

  template <class Owner>
  void record_footprint(const AgingHeapOf<Owner>& heap, u64 peak_live_bytes) const {
    const double committed = in_mib(heap.committed_bytes());
    record("peak live", "MiB", in_mib(peak_live_bytes));
    record("committed", "MiB", committed);
    record("committed / bound", "x", committed / (1.5 * in_mib(peak_live_bytes) + 256));
  }

  // For work that is known to fit, so that a null is a fault.
  AgingOutcome expect_no_null(const AgingOutcome& outcome) const {
    trial_.count_faults({outcome.nulls, 0, 0});
    return outcome;
  }

  // Each run needs a new heap, so there are few.
  template <class Run>
  void sample(const Run& run) const {
    for (u32 runs = std::min(trial_.scale().runs, kEmulated ? 1U : 3U); runs != 0; --runs) run();
    publish();
  }

  void publish() const { trial_.publish(); }

 private:
  Trial& trial_;
  std::string name_;
};

// On an adapter's figures, where rocalloc's include the growth of its heap.
constexpr const char* kFixedNote = "in a fixed heap";

template <class Owner>
auto open_owned(std::size_t initial, std::size_t limit) {
  return std::make_unique<ArenaOf<Owner>>(sizing_for<Owner>(initial, limit));
}

// What a scratch loop has live when each member holds a block.
inline u64 live_bytes_of(const Scratch& work) {
  return static_cast<u64>(work.crowd.members * mean_of_log_uniform(work.sizes));
}

template <class Owner>
void scratch_row(Trial& trial) {
  const AgingScale scale(trial);
  const u64 limit = kIsRocalloc<Owner> ? Options::kDeviceMemory : trial.scale().heap;
  if (!kIsRocalloc<Owner>) trial.note(kFixedNote);
  const auto measure = [&](const char* name, const Scratch& work) {
    const Variant variant(trial, name, work.crowd.threads());
    variant.sample([&] {
      auto heap = AgingHeapOf<Owner>::growing(limit);
      variant.record("time", "ms", variant.expect_no_null(heap.run(work)).kernel_ms);
      if constexpr (kIsRocalloc<Owner>) variant.record_footprint(heap, live_bytes_of(work));
    });
  };
  const u32 members = scale.count(65536);
  const u32 rounds = AgingScale::repeats(1000, 2);
  const u32 wave = wave_size();
  measure("to 4 KiB", {{members}, mixed_sizes(), 5 * rounds});
  measure("to 64 KiB", {{members / 4}, Sizes::log_uniform(16, 64 * kKiB), rounds});
  measure("a size a wave", {{members, 1, wave}, mixed_sizes(), rounds});
  measure("lone lanes", {{members / 16, wave}, mixed_sizes(), rounds});
}

inline Scratch scratch_beside(const AgingScale& scale, u64 large_bytes) {
  return {{scale.count(65536)},
          mixed_sizes(),
          AgingScale::repeats(20000, 12),
          scale.bytes(large_bytes)};
}

template <class Owner>
void large_beside_small_row(Trial& trial) {
  const AgingScale scale(trial);
  const auto measure = [&](const char* name, u64 large_bytes, u64 limit, bool is_fixed) {
    if (!is_fixed && !kIsRocalloc<Owner>) return;
    const Scratch work = scratch_beside(scale, large_bytes);
    const Variant variant(trial, name, work.crowd.threads());
    variant.sample([&] {
      auto heap = is_fixed ? AgingHeapOf<Owner>::fixed(limit) : AgingHeapOf<Owner>::growing(limit);
      const auto outcome = variant.expect_no_null(heap.run(work));
      variant.record("served", "%", percent(outcome.large_blocks, 1));
      variant.record("call", "ms", outcome.longest_call_ms);
      variant.record("kernel", "ms", outcome.kernel_ms);
      if constexpr (kIsRocalloc<Owner>) {
        if (limit != Options::kDeviceMemory) return;
        variant.record_footprint(heap, work.large_bytes + live_bytes_of(work));
      }
    });
  };
  // Every class needs a page, however few the threads.
  const u64 limit = std::max<u64>(scale.bytes(kGiB), 32 * kMiB);
  measure("256 MiB of 1 GiB", 256 * kMiB, limit, false);
  measure("256 MiB of 1 GiB, fixed", 256 * kMiB, limit, true);
  measure("16 MiB of 1 GiB, fixed", 16 * kMiB, limit, true);
  measure("1 GiB, no limit", kGiB, Options::kDeviceMemory, false);
}

template <class Owner>
void hopeless_row(Trial& trial) {
  const AgingScale scale(trial);
  const u64 heap_bytes = trial.scale().heap;
  // The heap is filled with runs, and a random half of them freed.
  const auto measure = [&](const char* name, u32 run_bytes, u64 large_bytes) {
    const Scratch work = scratch_beside(scale, large_bytes);
    const Variant variant(trial, name, work.crowd.threads());
    variant.sample([&] {
      auto heap = AgingHeapOf<Owner>::fixed(heap_bytes);
      const Crowd crowd{static_cast<u32>(heap_bytes / run_bytes * 98 / 100)};
      const auto holdings = zeroed_array<Holding>(crowd.members);
      heap.run(Turnover{crowd, holdings.get(), Sizes::exactly(run_bytes), 0, 100, 1});
      heap.run(Turnover{crowd, holdings.get(), {}, 50, 0, 2});
      const auto outcome = variant.expect_no_null(heap.run(work));
      variant.record("refused", "%", 100 - percent(outcome.large_blocks, 1));
      variant.record("call", "ms", outcome.longest_call_ms);
      variant.record("kernel", "ms", outcome.kernel_ms);
    });
  };
  measure("1 GiB among 64 KiB holes", 64 * kKiB, kGiB);
  measure("2 GiB among 1 MiB holes", kMiB, 2 * kGiB);
  measure("more than is free", 64 * kKiB, 6 * kGiB);
}

// How many nulls there are is the figure here, so they are no fault.
template <class Owner>
void nearly_full_row(Trial& trial) {
  const AgingScale scale(trial);
  const auto measure = [&](const char* name, u32 members, u32 largest, u32 percent_full,
                           bool rejoins_lanes = false) {
    const Crowd crowd{scale.count(members)};
    const Variant variant(trial, name, crowd.threads());
    const Sizes sizes = Sizes::log_uniform(16, largest);
    const double bytes = mean_of_log_uniform(sizes) * crowd.members * 100 / percent_full;
    auto heap = AgingHeapOf<Owner>::fixed(static_cast<u64>(bytes) / (2 * kMiB) * 2 * kMiB);
    const auto holdings = zeroed_array<Holding>(crowd.members);
    const u32 rounds = AgingScale::repeats(128, 3);
    const auto outcome =
        heap.run(Turnover{crowd, holdings.get(), sizes, 50, 100, 1, rounds, true, rejoins_lanes});
    variant.record("nulls", "", static_cast<double>(outcome.nulls));
    variant.record("longest call", "ms", outcome.longest_call_ms);
    variant.record("kernel", "ms", outcome.kernel_ms);
    variant.publish();
  };
  measure("to 64 KiB at 80%", 1U << 18, 64 * kKiB, 80);
  measure("to 1 MiB at 70%", 1U << 16, kMiB, 70);
  measure("to 8 KiB at 80%", 1U << 19, 8 * kKiB, 80);
  measure("to 64 KiB at 80%, lanes rejoin", 1U << 18, 64 * kKiB, 80, true);
  measure("to 1 MiB at 70%, lanes rejoin", 1U << 16, kMiB, 70, true);
}

template <class Owner>
void survivors_row(Trial& trial) {
  const Scale& scale = trial.scale();
  const u32 threads = scale.loop_threads / 4;
  if (!kIsRocalloc<Owner>) trial.note(kFixedNote);
  const auto measure = [&](const char* name, u64 heap_bytes, u32 first_size, u32 second_size) {
    const Variant variant(trial, name, threads);
    auto arena = open_owned<Owner>(0, heap_bytes);
    [[maybe_unused]] const Owner& owner = arena->adapter();
    ListedHeap heap(std::move(arena), threads);
    heap.fill(Sizes::exactly(first_size));
    heap.free_share(99);
    if constexpr (kIsRocalloc<Owner>) {
      variant.record("unoccupied", "%", 100 - percent(owner.stats().occupied_bytes, heap_bytes));
    }
    const auto second = heap.fill(Sizes::exactly(second_size));
    variant.record("share", "%", percent(second.bytes, heap_bytes));
    variant.record("time", "ms", second.microseconds / 1e3);
    variant.publish();
  };
  measure("4 KiB, then 1 KiB", scale.crowded_heap, 4 * kKiB, kKiB);
  measure("256 B, then 1 KiB", scale.fill_heap, 256, kKiB);
  measure("5 KiB, then 64 KiB", scale.fill_heap, 5 * kKiB, 64 * kKiB);
}

template <class Owner>
void equal_blocks_row(Trial& trial) {
  const AgingScale scale(trial);
  const u64 heap_bytes = trial.scale().heap;
  const auto measure = [&](const char* name, u32 size, u32 threads, bool is_fixed) {
    if (!is_fixed && !kIsRocalloc<Owner>) return;
    const Variant variant(trial, name, threads);
    ListedHeap heap(open_owned<Owner>(is_fixed ? heap_bytes : 0, heap_bytes), threads);
    const u64 bytes = heap.fill(Sizes::exactly(scale.count(size))).bytes;
    variant.record("share", "%", percent(bytes, heap_bytes));
    variant.publish();
  };
  const u32 many = scale.count(65536);
  measure("500 MB, one thread", 500'000'000, 1, false);
  measure("500 MB, fixed", 500'000'000, many, true);
  measure("50 MB", 50'000'000, many, false);
  measure("5 MB, fixed", 5'000'000, many, true);
}

template <class Adapter>
std::vector<Row> adapter_aging_rows() {
  return {
      {"scratch", "aging", kAdapter, scratch_row<Adapter>},
      {"large-beside-small", "aging", kAdapter, large_beside_small_row<Adapter>},
      {"hopeless", "aging", kAdapter, hopeless_row<Adapter>},
      {"nearly-full", "aging", kAdapter, nearly_full_row<Adapter>},
      {"survivors", "aging", kAdapter, survivors_row<Adapter>},
      {"equal-blocks", "aging", kAdapter, equal_blocks_row<Adapter>},
  };
}

}  // namespace rocalloc::detail::bench
