#include "pollers.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace rocalloc::detail::emulator {
namespace {

using namespace std::chrono_literals;
using Outcome = SteppedPollers::Outcome;

constexpr auto kQuickCall = 50ms;
constexpr auto kIdlePause = 5ms;

class Stepped : public runtime::Poller {
 public:
  virtual Outcome step() = 0;
  virtual void settle() {}
};

struct Registry {
  std::mutex mutex;
  std::vector<Stepped*> pollers;
  std::atomic<bool> stepping{false};
  bool any_running = false;

  void add(Stepped* poller) {
    const std::lock_guard lock(mutex);
    pollers.push_back(poller);
  }
  void remove(Stepped* poller) {
    const std::lock_guard lock(mutex);
    pollers.erase(std::find(pollers.begin(), pollers.end(), poller));
  }
};

Registry& registry() {
  static Registry& never_destroyed = *new Registry;
  return never_destroyed;
}

class InlinePoller final : public Stepped {
 public:
  explicit InlinePoller(std::function<bool()> poll) : poll_(std::move(poll)) {
    registry().add(this);
  }
  ~InlinePoller() override { registry().remove(this); }

  Outcome step() override { return {poll_(), false}; }

 private:
  std::function<bool()> poll_;
};

class BlockingPoller final : public Stepped {
 public:
  explicit BlockingPoller(std::function<bool()> poll)
      : poll_(std::move(poll)), thread_([this] { serve(); }) {
    registry().add(this);
  }

  ~BlockingPoller() override {
    registry().remove(this);
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  Outcome step() override {
    std::unique_lock lock(mutex_);
    if (calling_) return {false, true};
    // A call that was left running may have found work, and missed some that came since.
    const bool earlier_work = found_work_;
    asked_ = true;
    changed_.notify_all();
    changed_.wait(lock, [&] { return !asked_; });  // a busy machine is not a slow call
    if (!wait_for_call(lock)) return {earlier_work, true};
    return {std::exchange(found_work_, false) || earlier_work, false};
  }

  void settle() override {
    std::unique_lock lock(mutex_);
    if (wait_for_call(lock)) found_work_ = false;
  }

 private:
  bool wait_for_call(std::unique_lock<std::mutex>& lock) {
    return changed_.wait_for(lock, kQuickCall, [&] { return !calling_; });
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      const bool hot = found_work_ && !registry().stepping;
      if (!hot) changed_.wait_for(lock, kIdlePause, [&] { return asked_ || stopping_; });
      if (stopping_) return;
      if (!asked_ && registry().stepping) continue;
      asked_ = false;
      calling_ = true;
      lock.unlock();
      changed_.notify_all();
      const bool found_work = poll_();
      lock.lock();
      found_work_ = found_work;
      calling_ = false;
      changed_.notify_all();
    }
  }

  std::function<bool()> poll_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool asked_ = false;
  bool calling_ = false;
  bool found_work_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<runtime::Poller> start_inline_poller(std::function<bool()> poll) {
  return std::make_unique<InlinePoller>(std::move(poll));
}

std::unique_ptr<runtime::Poller> start_blocking_poller(std::function<bool()> poll) {
  return std::make_unique<BlockingPoller>(std::move(poll));
}

SteppedPollers::SteppedPollers() {
  const std::lock_guard lock(registry().mutex);
  registry().stepping = true;
  registry().any_running = false;
  for (Stepped* poller : registry().pollers) poller->settle();
}

SteppedPollers::~SteppedPollers() { registry().stepping = false; }

Outcome SteppedPollers::step() {
  const std::lock_guard lock(registry().mutex);
  Outcome all;
  for (Stepped* poller : registry().pollers) {
    const Outcome one = poller->step();
    all.found_work |= one.found_work;
    all.unfinished |= one.unfinished;
  }
  registry().any_running = all.unfinished;
  return all;
}

bool SteppedPollers::any_running() { return registry().any_running; }

}  // namespace rocalloc::detail::emulator
