// Ends a wave's wait when the server is stopped, interrupted or silent.
//
// The deadline is for silence, not for the call: a wave may queue for any time behind others that
// are being answered. The first wave to give up leaves a mark in device memory, so that later calls
// fail at once. The mark lapses when the server shows life again.
#pragma once

#include "protocol.h"

namespace rocalloc::detail::rpc {

// The vitals in one word, which is never 0 and changes with every answer. They publish no data, so
// every access to them is relaxed.
struct Pulse {
  u64 word;

  static constexpr u64 kStopped = 1;
  static constexpr u64 kInterrupted = 2;
  static constexpr u64 kBeat = 4;

  ROCALLOC_DEVICE bool halted() const { return (word & (kStopped | kInterrupted)) != 0; }

  ROCALLOC_DEVICE CallStatus reason_to_give_up() const {
    if (word & kStopped) return CallStatus::stopped;
    return word & kInterrupted ? CallStatus::interrupted : CallStatus::timed_out;
  }
};

ROCALLOC_DEVICE Pulse take_pulse(const Channel* channel) {
  const Vitals* vitals = channel->vitals;
  const u64 stopped = hw::load<relaxed, system_scope>(&vitals->stopped.value);
  const u64 interrupted = hw::load<relaxed, system_scope>(&vitals->interrupted.value);
  u64 beats = 1 + hw::load<relaxed, system_scope>(&vitals->reports.value);
  ROCALLOC_NO_UNROLL
  for (u32 thread = 0; thread < channel->server_threads; ++thread) {
    beats += hw::load<relaxed, system_scope>(&vitals->answers[thread].value);
  }
  return {beats * Pulse::kBeat + interrupted * Pulse::kInterrupted + stopped * Pulse::kStopped};
}

ROCALLOC_DEVICE CallStatus give_up(Channel* channel, Pulse pulse) {
  const CallStatus reason = pulse.reason_to_give_up();
  hw::store<relaxed, device_scope>(&channel->gave_up_at, pulse.word);
  hw::store<relaxed, system_scope>(&channel->vitals->gave_up.value, static_cast<u64>(reason));
  return reason;
}

// The wait of a mask's lanes, which all make each call and get the same verdict. Its first rounds
// cost nothing; later ones sleep, and now and then look at the host.
class Watchdog {
 public:
  ROCALLOC_DEVICE Watchdog(Channel* channel, u64 lanes) : channel_(channel), lanes_(lanes) {}

  // Whether a call is worth starting.
  ROCALLOC_DEVICE CallStatus admit() const {
    const u64 mark = hw::load<relaxed, device_scope>(&channel_->gave_up_at);
    if (!any(mark != 0)) return CallStatus::ok;
    const Pulse pulse = agreed_pulse();
    if (pulse.halted() || any(pulse.word == mark)) return give_up(channel_, pulse);
    hw::store<relaxed, device_scope>(&channel_->gave_up_at, 0);
    return CallStatus::ok;
  }

  // Pauses between two tries, and says whether to go on.
  ROCALLOC_DEVICE CallStatus pause() {
    if (++rounds_ <= kEagerRounds) return CallStatus::ok;
    const u32 doublings = rounds_ - kEagerRounds;
    hw::sleep(kShortestSleep << (doublings < kDoublings ? doublings : kDoublings));

    const u64 now = hw::clock_ticks();
    if (!next_look_) next_look_ = now + channel_->look_ticks;
    if (!any(now >= next_look_)) return CallStatus::ok;
    next_look_ = now + channel_->look_ticks;

    const Pulse pulse = agreed_pulse();
    if (pulse.word != last_pulse_) {
      last_pulse_ = pulse.word;
      deadline_ = now + channel_->timeout_ticks;
    }
    const bool marked = pulse.word == hw::load<relaxed, device_scope>(&channel_->gave_up_at);
    const bool hopeless = any(pulse.halted() || marked || now >= deadline_);
    return hopeless ? give_up(channel_, pulse) : CallStatus::ok;
  }

 private:
  // A server with nothing else to do answers within these.
  static constexpr u32 kEagerRounds = 4;
  static constexpr u32 kShortestSleep = 128;  // ns
  static constexpr u32 kDoublings = 6;

  ROCALLOC_DEVICE bool any(bool holds) const { return gpu::ballot(lanes_, holds) != 0; }

  ROCALLOC_DEVICE Pulse agreed_pulse() const {
    return {gpu::broadcast(lanes_, take_pulse(channel_).word)};
  }

  Channel* channel_;
  u64 lanes_;
  u32 rounds_ = 0;
  u64 next_look_ = 0;
  u64 last_pulse_ = 0;
  u64 deadline_ = 0;
};

}  // namespace rocalloc::detail::rpc
