// What the RPC tests share.
#pragma once

#include <rocalloc_compat.h>
#include <rocalloc_server.h>

#include <chrono>
#include <thread>

#include "check.h"

namespace rpc_test {

using u64 = unsigned long long;

constexpr unsigned scaled(unsigned emulated, unsigned on_gpu) {
  return check::on_gpu() ? on_gpu : emulated;
}

__device__ inline unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__host__ __device__ inline unsigned mix(unsigned x) {
  x = (x ^ x >> 16) * 0x7feb352d;
  x = (x ^ x >> 15) * 0x846ca68b;
  return x ^ x >> 16;
}

// A sequence whose first byte is its seed's.
__host__ __device__ inline unsigned char byte_of(unsigned seed, unsigned index) {
  return index == 0 ? seed : mix(seed * 100003 + index);
}

// `threads` is below 128, or a multiple of it.
template <class Kernel, class... Arguments>
void launch(Kernel kernel, unsigned threads, Arguments... arguments) {
  const unsigned block = threads < 128 ? threads : 128;
  hipLaunchKernelGGL(kernel, threads / block, block, 0, nullptr, arguments...);
  check::ok(hipGetLastError());
}

inline rocalloc::ServerOptions options(unsigned ports, unsigned threads = 1) {
  rocalloc::ServerOptions chosen;
  chosen.ports = ports;
  chosen.threads = threads;
  return chosen;
}

// False if it has not come true in 20 seconds.
template <class Condition>
bool wait_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

// On the emulator, makes a missing fence a fault, and moves the schedule's seed on.
class OrderChecked {
#ifdef ROCALLOC_CPU
 public:
  explicit OrderChecked(unsigned seed = 0) : scope_(settings(seed)) {}

 private:
  static rocalloc::detail::emulator::Settings settings(unsigned seed) {
    auto chosen = rocalloc::detail::emulator::settings();
    chosen.seed += seed;
    chosen.check_order = true;
    return chosen;
  }

  rocalloc::detail::emulator::ScopedSettings scope_;
#else
 public:
  explicit OrderChecked(unsigned = 0) {}
#endif
};

template <class Run>
void for_schedule_seeds(unsigned seeds, const Run& run) {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    const OrderChecked checked(seed);
    run(seed);
  }
}

}  // namespace rpc_test
