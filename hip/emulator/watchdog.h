// The virtual clock, and the judgement that a launch will never end.
//
// Time passes by a nanosecond at each atomic, and when every wave sleeps. A round ends each time
// that every resident wave has waited. When rounds go by and nothing changes, time speeds up, so
// that a deadline of many seconds expires in a hundred rounds or so.
#pragma once

#include <algorithm>

#include "wave.h"

namespace rocalloc::detail::emulator {

class Watchdog {
 public:
  u64 now() const { return now_; }
  // Work done by all lanes together: atomics, sleeps and arrivals at wave calls.
  u64 steps() const { return steps_; }

  void advance_to(u64 time) { now_ = std::max(now_, time); }
  void restart_clock() { now_ = 0; }

  void begin_launch() {
    now_ += kBetweenLaunches;
    work_was_finished();
  }

  void tick() { ++now_; }
  void step() { ++steps_; }

  void memory_changed() { changed_ = {now_, steps_, rounds_}; }
  // A thread returned, or the host answered.
  void work_was_finished() { finished_ = changed_ = {now_, steps_, rounds_}; }

  // Charges a turn's steps to its wave. True each time that the wave has gone so long without a
  // change anywhere that it is taken to be waiting, though it does not sleep.
  bool spins(Wave& wave, u64 turn_began) const {
    if (wave.idle_since != changed_.steps) wave.idle_steps = 0;
    wave.idle_since = changed_.steps;
    wave.idle_steps += steps_ - std::max(turn_began, changed_.steps);
    if (wave.idle_steps < kStepsPerWait) return false;
    wave.idle_steps = 0;
    return true;
  }

  void end_round() {
    ++rounds_;
    const u64 quiet = now_ - changed_.time;
    if (rounds_ - changed_.rounds > kQuietRounds && quiet < kLongestDeadline) {
      now_ += quiet / 8 + 1;
    } else if (rounds_ - finished_.rounds > kBusyRounds) {
      now_ += kBusyRoundTime;  // such as waves that take and drop a lock while they wait
    }
  }

  bool deadlocked(u64 patience) const {
    return now_ - changed_.time >= kLongestDeadline && steps_ - changed_.steps >= patience;
  }

  bool livelocked(u64 patience) const {
    return rounds_ - finished_.rounds > kBusyRounds && steps_ - finished_.steps >= 4 * patience &&
           now_ - finished_.time >= kLongestDeadline;
  }

 private:
  struct Moment {
    u64 time, steps, rounds;
  };

  static constexpr u64 kBetweenLaunches = 10'000'000;
  static constexpr u64 kLongestDeadline = 1000'000'000'000;
  static constexpr u64 kStepsPerWait = 2048;
  static constexpr u64 kQuietRounds = 16;
  static constexpr u64 kBusyRounds = 20'000;
  static constexpr u64 kBusyRoundTime = 10'000'000;

  u64 now_ = 0;
  u64 steps_ = 0;
  u64 rounds_ = 0;
  Moment changed_{};
  Moment finished_{};
};

}  // namespace rocalloc::detail::emulator
