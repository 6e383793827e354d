// Lets a relaxed load miss recent writes, as it may on a GPU and never does on the host.
//
// The happens-before check finds a missing fence only round ordinary memory. Where a fence orders
// atomics with each other, as in "clear the flag, then look again", the harm is a stale value.
//
// A load must see a write once the write's witness, the lane that made it or has read it, is known
// to the loader: see OrderChecker::must_see. Read-modify-writes always act on the latest value.
#pragma once

#include <algorithm>
#include <vector>

#include "random.h"

namespace rocalloc::detail::emulator {

struct Witness {
  u32 actor;
  int epoch;
};

// The last few writes to one word.
class RecentWrites {
 public:
  // Nobody may miss any write so far.
  void settle() { writes_.clear(); }

  // An access that acted on the latest value, `before`, and left `after`.
  void record(Witness witness, u64 before, u64 after) {
    if (before != latest_) settle();  // ordinary stores change a word unseen
    latest_ = after;
    if (before != after) {
      if (writes_.size() == kMostWrites) writes_.erase(writes_.begin());
      writes_.push_back({before, {}});
    }
    if (!writes_.empty()) writes_.back().add(witness);
  }

  // What a relaxed load gives: `latest` one time in `fresh_one_in`, or else any value that it may.
  template <class MustSee>
  u64 load(Witness loader, u64 latest, Random& random, u32 fresh_one_in, MustSee must_see) {
    if (latest != latest_) settle();
    usize seen = writes_.size();
    if (seen != 0 && !random.one_in(fresh_one_in)) {
      usize least = seen;
      while (least != 0 && std::none_of(writes_[least - 1].witnesses.begin(),
                                        writes_[least - 1].witnesses.end(), must_see)) {
        --least;
      }
      seen = least + random.below(u32(seen - least));
    }
    if (seen != 0) writes_[seen - 1].add(loader);
    return seen == writes_.size() ? latest : writes_[seen].replaced;
  }

 private:
  static constexpr usize kMostWrites = 4;

  struct Write {
    u64 replaced;
    std::vector<Witness> witnesses;

    void add(Witness witness) {
      const auto is_same = [&](Witness other) { return other.actor == witness.actor; };
      if (std::none_of(witnesses.begin(), witnesses.end(), is_same)) witnesses.push_back(witness);
    }
  };

  u64 latest_ = 0;
  std::vector<Write> writes_;
};

}  // namespace rocalloc::detail::emulator
