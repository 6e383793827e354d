// The parts of the self-test that ask what a growing heap's memory is to the vendor's runtime.
#pragma once

#include <cmath>
#include <cstdio>
#include <numeric>
#include <string>

#include "driver.h"

namespace rocalloc::detail::stress {

// Ends a part that the device is known not to support. That is no failure.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require_growth() {
  const std::string why_not = runtime::why_growth_is_unavailable();
  if (!why_not.empty()) throw Unsupported(why_not);
}

inline void check_growth() {
  require_growth();
  HostHeap owner = growing_heap(GiB);
  Stats grown;
  for (int round = 0; round < 2; ++round) {
    Blocks blocks = allocate(owner, 2048, 32 * KiB);
    grown = audit(owner, blocks);
    u32 word = 0;
    runtime::copy(&word, blocks.back().pointer, sizeof word);
    require_equal(word, pattern(blocks.back().tag, 0),
                  "a block's first word, as the host reads it");
    free_all(owner, blocks);
    owner.trim();
  }
  std::printf("grew to %llu MiB inside a kernel, twice, in %llu host calls\n",
              u64{grown.committed_bytes} / MiB, u64{grown.host_calls});
}

// Says which of the calls that programs and frameworks make on a block fail. `block` is long enough
// to lie in several mappings.
inline std::string refused_calls(void* block, usize bytes) {
  std::string refused;
  const auto expect = [&](const char* call, bool worked) {
    static_cast<void>(hipGetLastError());
    if (!worked) refused += (refused.empty() ? "" : ", ") + std::string(call);
  };
  std::vector<u32> sent(bytes / sizeof(u32)), seen(sent.size());
  const auto holds_what_was_sent = [&](const void* memory) {
    runtime::synchronize();
    runtime::copy(seen.data(), memory, bytes);
    return seen == sent;
  };
  const auto copies = [&](void* to, const void* from, hipMemcpyKind kind) {
    return hipMemcpy(to, from, bytes, kind) == hipSuccess;
  };
  const DeviceArray<u32> other(sent);

  expect("the query of a pointer", runtime::is_device_memory(block, bytes));
  std::fill(sent.begin(), sent.end(), 0x5A5A5A5Au);
  expect("hipMemset", hipMemset(block, 0x5A, bytes) == hipSuccess && holds_what_was_sent(block));
  std::iota(sent.begin(), sent.end(), 0u);
  expect("a copy from the host",
         copies(block, sent.data(), hipMemcpyHostToDevice) && holds_what_was_sent(block));

  runtime::copy(block, sent.data(), bytes);
  std::fill(seen.begin(), seen.end(), 0u);
  expect("a copy to the host", copies(seen.data(), block, hipMemcpyDeviceToHost) && seen == sent);
  expect("a copy on the device",
         copies(other.data(), block, hipMemcpyDeviceToDevice) && holds_what_was_sent(other.data()));
  return refused;
}

inline void check_copies() {
  require_growth();
  constexpr u64 kBytes = 24 * MiB;
  const HostHeap owner = growing_heap(256 * MiB);
  const std::string refused = refused_calls(allocate(owner, 1, kBytes)[0].pointer, kBytes);
  if (refused.empty()) {
    std::puts("a grown block is ordinary memory to copies, hipMemset and the query of a pointer");
    return;
  }
  const std::string complaint = "on a grown block, these fail: " + refused;
  const std::string caveat = runtime::growth_caveat();
  require(!caveat.empty(), complaint.c_str());
  throw Unsupported(complaint + ". " + caveat);
}

// By the driver's count, since an unmapping can succeed and free nothing. Other programs move that
// count too, so a round that disagrees is tried again.
inline void check_trim(usize (*free_bytes)()) {
  constexpr int kRounds = 8;
  require_growth();
  HostHeap owner = growing_heap(GiB);
  char figures[96];
  bool agrees = false;
  for (int round = 0; round < kRounds && !agrees; ++round) {
    Blocks blocks = allocate(owner, 128, MiB);
    free_all(owner, blocks);
    const auto before = static_cast<double>(free_bytes());
    const auto claimed = static_cast<double>(owner.trim());
    const double regained = static_cast<double>(free_bytes()) - before;
    std::snprintf(figures, sizeof figures,
                  "trim() gave back %.0f MiB, and the driver regained %.0f", claimed / MiB,
                  regained / MiB);
    agrees = claimed >= 64 * MiB && std::abs(regained - claimed) <= claimed / 2;
  }
  require(agrees, figures);
  std::puts(figures);
}

}  // namespace rocalloc::detail::stress
