// Streams for the cases that show that a call waits for its own stream alone.
#pragma once

#include "check.h"

namespace driver {

class OwnStream {
 public:
  OwnStream() { check::ok(hipStreamCreateWithFlags(&stream_, hipStreamNonBlocking)); }
  ~OwnStream() { static_cast<void>(hipStreamDestroy(stream_)); }
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;

  hipStream_t get() const { return stream_; }

 private:
  hipStream_t stream_ = nullptr;
};

// Ends by itself, so that a call which waits for it fails the test and does not hang.
static __global__ void wait_for_word(rocalloc::Heap clock, unsigned* words) {
  using namespace rocalloc::detail;
  const u64 deadline = hw::clock_ticks() + Handle(clock.handle()).ticks(20'000'000);
  while (hw::load<relaxed, system_scope>(words) == 0 && hw::clock_ticks() < deadline)
    hw::sleep(1000);
  hw::store<relaxed, system_scope>(words + 1, 1);
}

// Runs `calls` while a kernel keeps another stream busy.
template <class Calls>
void expect_no_wait_for_other_streams(const Calls& calls) {
  using namespace rocalloc::detail;
  rocalloc::Options options;
  options.initial = options.limit = 4 << 20;
  const rocalloc::HostHeap clock(options);
  const runtime::Polled<unsigned> words(2);
  const OwnStream busy;
  const OwnStream own;
  hipLaunchKernelGGL(wait_for_word, dim3(1), dim3(1), 0, busy.get(), clock.heap(),
                     words.on_device());
  calls(own.get());
  const unsigned has_ended = hw::load<relaxed, system_scope>(words.on_host() + 1);
  hw::store<relaxed, system_scope>(words.on_host(), 1);
  check::sync();
  CHECK_EQ(has_ended, 0u);
}

}  // namespace driver
