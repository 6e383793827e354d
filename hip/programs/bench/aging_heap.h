// A heap for the `aging` rows and `soak`: it runs their kernels, and follows its live bytes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "../../device/gpu/splitmix.h"
#include "../../rocalloc_host.h"
#include "aging_kernels.h"
#include "trial.h"

namespace rocalloc::detail::bench {

inline double in_mib(u64 bytes) { return static_cast<double>(bytes) / kMiB; }

inline double mean_of_log_uniform(Sizes sizes) {
  return (sizes.largest - sizes.smallest) / std::log(1.0 * sizes.largest / sizes.smallest);
}

// The rows are written at full size. This gives what they come to under --shrink, or emulated.
class AgingScale {
 public:
  explicit AgingScale(const Trial& trial) : divisor_(Scale{}.heap / trial.scale().heap) {}

  u64 bytes(u64 full) const { return full / divisor_; }
  u32 count(u32 full) const { return std::max(static_cast<u32>(full / divisor_), 1U); }
  // Of rounds or kernels, which --shrink leaves alone.
  static u32 repeats(u32 full, u32 emulated) { return kEmulated ? emulated : full; }

 private:
  u64 divisor_;
};

// A heap's Owner is HostHeap or an adapter.
template <class Owner>
constexpr bool kIsRocalloc = std::is_same_v<Owner, HostHeap>;

// What an Owner is made from. An adapter's heap cannot grow, so it starts at the limit.
template <class Owner>
auto sizing_for([[maybe_unused]] std::size_t initial, std::size_t limit) {
  if constexpr (kIsRocalloc<Owner>) {
    Options options;
    options.initial = initial;
    options.limit = limit;
    return options;
  } else {
    return limit;
  }
}

struct AgingOutcome : AgingTally {
  double kernel_ms;
  double longest_call_ms;
};

template <class Owner>
class AgingHeapOf {
  using DeviceHeap = decltype(std::declval<Owner&>().heap());

 public:
  static AgingHeapOf growing(std::size_t limit = Options::kDeviceMemory) { return {0, limit}; }
  static AgingHeapOf fixed(std::size_t bytes) { return {bytes, bytes}; }

  const Owner& owner() const { return owner_; }
  u64 committed_bytes() const { return owner_.stats().committed_bytes; }
  // As asked for, between kernels, in holdings.
  u64 live_bytes() const { return live_bytes_; }
  u64 peak_live_bytes() const { return peak_live_bytes_; }

  // These do not wait. Only one Scratch may run at a time.
  void start(const Turnover& work, hipStream_t stream) {
    start_kernel(turn_over<DeviceHeap>, stream, work);
  }
  void start(const Resizing& work, hipStream_t stream) {
    start_kernel(resize_blocks<DeviceHeap>, stream, work);
  }
  void start(const Stacks& work, hipStream_t stream) {
    start_kernel(push_and_pop<DeviceHeap>, stream, work);
  }
  void start(const Scratch& work, hipStream_t stream) {
    require(hipMemsetAsync(signals_.get(), 0, sizeof(ScratchSignals), stream), "a memset");
    start_kernel(use_scratch<DeviceHeap>, stream, work, signals_.get());
  }

  // Waits for the kernels, and gives what they have counted since the last call.
  AgingOutcome collect() {
    require(hipGetLastError(), "the launch");
    require(hipDeviceSynchronize(), "the kernel");
    AgingTally tally{};
    runtime::copy(&tally, tally_.get(), sizeof tally);
    runtime::zero(tally_.get(), sizeof tally);
    live_bytes_ += tally.added_bytes;
    peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes_);
    return {tally, 0, 1e3 * static_cast<double>(tally.longest_call_ticks) / ticks_per_second_};
  }

  template <class Work>
  AgingOutcome run(const Work& work) {
    Event before;
    Event after;
    before.record();
    start(work, nullptr);
    after.record();
    AgingOutcome outcome = collect();
    outcome.kernel_ms = after.microseconds_since(before) / 1e3;
    return outcome;
  }

 private:
  AgingHeapOf(std::size_t initial, std::size_t limit) : owner_(sizing_for<Owner>(initial, limit)) {
    // A launch with no members loads a kernel, so that no time includes that.
    run(Turnover{});
    if constexpr (kIsRocalloc<Owner>) {
      run(Resizing{});
      run(Stacks{});
    }
    run(Scratch{});
  }

  template <class Kernel, class Work, class... More>
  void start_kernel(Kernel kernel, hipStream_t stream, const Work& work, More... more) {
    const u32 threads = std::max(work.crowd.threads(), 1U);
    const dim3 block(std::min(threads, kBlockThreads));
    const dim3 grid((threads + kBlockThreads - 1) / kBlockThreads);
    hipLaunchKernelGGL(kernel, grid, block, 0, stream, owner_.heap(), work, more..., tally_.get());
  }

  Owner owner_;
  runtime::DevicePtr<AgingTally> tally_ = zeroed_array<AgingTally>(1);
  runtime::DevicePtr<ScratchSignals> signals_ = zeroed_array<ScratchSignals>(1);
  double ticks_per_second_ =
      static_cast<double>(runtime::device_info(runtime::current_device()).clock_ticks_per_second);
  u64 live_bytes_ = 0;
  u64 peak_live_bytes_ = 0;
};

using AgingHeap = AgingHeapOf<HostHeap>;

// Phases that each allocate one range of sizes, and leave survivors among the later ones' blocks.
class Phases {
 public:
  explicit Phases(const AgingScale& scale)
      : most_bytes_(scale.bytes(512 * kMiB)),
        most_blocks_(kEmulated ? 256 : scale.count(1U << 20)),
        holdings_(zeroed_array<Holding>(holding_count())) {}

  // Replaces nine in ten of a random stretch of the holdings.
  Turnover replace(Sizes sizes, u32 seed) const {
    const auto blocks =
        static_cast<u32>(std::clamp<u64>(most_bytes_ / sizes.largest, 1, most_blocks_));
    const u64 first = splitmix::Generator(seed).below(holding_count() - blocks);
    return {{blocks}, holdings_.get() + first, sizes, 90, 90, 2 * seed};
  }

  // Frees one in ten of all blocks.
  Turnover decay(u32 seed) const {
    return {{holding_count()}, holdings_.get(), {}, 10, 0, 2 * seed + 1};
  }

 private:
  u32 holding_count() const { return 4 * most_blocks_; }

  u64 most_bytes_;
  u32 most_blocks_;
  runtime::DevicePtr<Holding> holdings_;
};

}  // namespace rocalloc::detail::bench
