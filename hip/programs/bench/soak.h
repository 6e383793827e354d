// The `soak` row: minutes of mixed work on one growing heap, in windows that each do the same.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

#include "aging_heap.h"
#include "main_rows.h"

namespace rocalloc::detail::bench {

class Stream {
 public:
  Stream() { require(hipStreamCreate(&stream_), "creating a stream"); }
  ~Stream() { static_cast<void>(hipStreamDestroy(stream_)); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  hipStream_t get() const { return stream_; }

 private:
  hipStream_t stream_ = nullptr;
};

class Soak {
 public:
  explicit Soak(Trial& trial) : trial_(trial), scale_(trial) {}

  // The sizes rise from 16 bytes to 1 MiB and fall again. Cycles differ only in their seeds.
  void play_cycle() {
    const u32 steps = AgingScale::repeats(48, 3);
    for (u32 step = 0; step < steps; ++step, ++seed_) {
      const double height = 1 - std::abs(2.0 * step / steps - 1);
      const auto smallest = static_cast<u32>(16 * std::exp2(14 * height));
      heap_.start(phases_.replace(Sizes::log_uniform(smallest, 4 * smallest), seed_), drift_.get());
      heap_.start(scratch(step), scratch_.get());
      heap_.start(turnover_of_runs(), runs_.get());
      const AgingOutcome outcome = heap_.collect();
      trial_.count_faults({outcome.nulls + 1 - outcome.large_blocks, 0, 0});
      longest_large_call_ms_ = std::max(longest_large_call_ms_, outcome.longest_call_ms);
      peak_live_bytes_ = std::max(peak_live_bytes_, heap_.live_bytes() + scratch(step).large_bytes);
      heap_.start(phases_.decay(seed_), drift_.get());
    }
    heap_.collect();
  }

  void publish_window(u32 window, double cycle_ms) {
    trial_.record("time a cycle", "ms", cycle_ms);
    trial_.record("longest large call", "ms", longest_large_call_ms_);
    trial_.record("peak live", "MiB", in_mib(peak_live_bytes_));
    trial_.record("committed", "MiB", in_mib(heap_.committed_bytes()));
    trial_.publish(window);
    longest_large_call_ms_ = 0;
    peak_live_bytes_ = 0;
  }

 private:
  Scratch scratch(u32 step) const {
    return {{kEmulated ? 128 : scale_.count(32768)},
            mixed_sizes(),
            AgingScale::repeats(64, 2),
            scale_.bytes(32 * kMiB << step % 4),
            false};
  }

  Turnover turnover_of_runs() const {
    const Sizes sizes = Sizes::log_uniform(256 * kKiB, 8 * kMiB);
    return {{run_count_, wave_size_}, run_holdings_.get(), sizes, 25, 100, ~seed_, 4};
  }

  Trial& trial_;
  AgingScale scale_;
  AgingHeap heap_ = AgingHeap::growing();
  Phases phases_{scale_};
  u32 wave_size_ = wave_size();
  u32 run_count_ = scale_.count(128);
  runtime::DevicePtr<Holding> run_holdings_ = zeroed_array<Holding>(run_count_);
  Stream drift_;
  Stream scratch_;
  Stream runs_;
  u32 seed_ = 0;
  double longest_large_call_ms_ = 0;
  u64 peak_live_bytes_ = 0;
};

inline void soak_row(Trial& trial) {
  constexpr u32 kWindows = 18;
  using Clock = std::chrono::steady_clock;
  const auto ms_since = [](Clock::time_point start) {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  };
  const double window_ms = kEmulated ? 0 : AgingScale(trial).count(10'000);
  Soak soak(trial);
  const auto began = Clock::now();

  // The first window ends by the clock, and so settles how many cycles the others have.
  u32 cycles = 0;
  do {
    soak.play_cycle();
    ++cycles;
  } while (ms_since(began) < window_ms);
  soak.publish_window(1, ms_since(began) / cycles);

  for (u32 window = 2; window <= kWindows || ms_since(began) < kWindows * window_ms; ++window) {
    const auto start = Clock::now();
    for (u32 cycle = 0; cycle < cycles; ++cycle) soak.play_cycle();
    soak.publish_window(window, ms_since(start) / cycles);
  }
}

}  // namespace rocalloc::detail::bench
