// The schedule's bias toward rare orders: one wave, or on NVIDIA perhaps one lane, is held just
// before one atomic while the others run far ahead.
#pragma once

#include "wave.h"

namespace rocalloc::detail::emulator {

class Hold {
 public:
  void begin_launch(Random& random, u32 resident_threads) {
    random_ = &random;
    wave_ = nullptr;
    holds_ = 0;
    longest_power_ = hw::highest_bit(resident_threads) + 9;
    mean_gap_ = random.log_uniform(3, 12);
    draw_gap();
  }

  // Whether to hold the lane that is about to make this access. Rare kinds of access weigh more:
  // the narrow windows of a protocol end in a compare-and-swap or a store.
  bool is_due(Access access) {
    constexpr int kWeights[] = {/*load*/ 1, /*store*/ 4, /*update*/ 2, /*compare_exchange*/ 16};
    return !wave_ && (gap_ -= kWeights[int(access)]) <= 0;
  }

  void begin(Lane& lane, u64 steps) {
    wave_ = lane.wave;
    wave_->hold(lane);
    until_step_ = steps + random_->log_uniform(6, longest_power_);
    rounds_left_ = random_->log_uniform(0, random_->one_in(8) ? 13 : 5);
    // Others may spin all through a hold, so a long launch gets them ever more rarely.
    if (++holds_ % 8 == 0 && mean_gap_ < 1u << 28) mean_gap_ *= 2;
    draw_gap();
  }

  bool active() const { return wave_ != nullptr; }

  void end_if_due(u64 steps) {
    if (wave_ && steps >= until_step_) end();
  }

  // Every other wave has waited once more.
  void end_round() {
    if (--rounds_left_ == 0) end();
  }

  void end() {
    wave_->release_hold();
    wave_ = nullptr;
  }

 private:
  void draw_gap() { gap_ = 1 + int(random_->below(2 * mean_gap_)); }

  Random* random_ = nullptr;
  Wave* wave_ = nullptr;
  u64 until_step_ = 0;
  u32 rounds_left_ = 0;
  u32 holds_ = 0;
  u32 longest_power_ = 0;
  u32 mean_gap_ = 0;
  int gap_ = 0;
};

}  // namespace rocalloc::detail::emulator
