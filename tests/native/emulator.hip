// The emulator catches what it claims to, and lets right programs through.
#include "emulator_driver.h"

#ifdef ROCALLOC_CPU
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <set>
#include <thread>

namespace {

using namespace rocalloc;
using namespace rocalloc::detail;
using emulator::ScopedSettings;

constexpr usize kGranule = runtime::kMappingGranule;
constexpr u64 kSecond = 1'000'000'000;

u32 peek(const u32* word) { return hw::load<acquire, system_scope>(word); }
void put(u32* word, u32 value) { hw::store<release, system_scope>(word, value); }
u32 add(u32* word) { return hw::fetch_add<relaxed, device_scope>(word, 1); }

void wait_for(const u32* word, u32 value) {
  while (peek(word) != value) hw::sleep(100);
}

bool wait_at_most(u64 nanoseconds, const u32* word) {
  const u64 deadline = hw::clock_ticks() + nanoseconds;
  while (!peek(word) && hw::clock_ticks() < deadline) hw::sleep(100);
  return peek(word);
}

struct Mailbox {
  u32 request, reply;

  bool answer() {
    const u32 asked = peek(&request);
    if (asked == peek(&reply)) return false;
    put(&reply, asked);
    return true;
  }
  void call(u32 number) {
    put(&request, number);
    wait_for(&reply, number);
  }
};

// The order in which threads, the host and the clock interleave.
template <class Start>
std::vector<u64> trace(u64 seed, Start start_poller) {
  emulator::Settings settings = emulator::settings();
  settings.seed = seed;
  const ScopedSettings scope(settings);
  run(1, 1, [](u32) {});
  const auto mailbox = make_mapped<Mailbox>();
  const auto poller = start_poller(0, [&] { return mailbox->answer(); });
  std::vector<u64> events;
  u32 counter = 0;
  run(4, 100, [&](u32 thread) {
    if (thread == 7) mailbox->call(1);
    add(&counter);
    events.push_back(thread);
    events.push_back(gpu::lane_mask() + hw::clock_ticks());
  });
  return events;
}

[[gnu::noinline]] u32 recurse(u32 depth) {  // NOLINT(misc-no-recursion)
  volatile char frame[1024] = {};
  return depth ? recurse(depth - 1) + frame[depth % 1024] : 0;
}

}  // namespace

TEST_CASE(a_seed_replays_and_another_differs) {
  for (const auto start : {runtime::Poller::start, runtime::Poller::start_blocking}) {
    CHECK(trace(5, start) == trace(5, start));
    CHECK(trace(5, start) != trace(6, start));
  }
}

TEST_CASE(waves_interleave_between_atomics) {
  std::set<u32> results;
  for_each_seed(50, emulator::settings(), [&] {
    u32 counter = 0;
    run(2, 1, [&](u32) { put(&counter, peek(&counter) + 1); });
    results.insert(counter);
  });
  CHECK(results == std::set<u32>{1, 2});
}

// With turns of at most 512 atomics, a fair draw would almost never give others 2,000 in a row.
TEST_CASE(some_seed_holds_a_wave_while_others_run_far_ahead) {
  u32 furthest = 0;
  for_each_seed(100, emulator::settings(), [&] {
    u32 counter = 0;
    run(9, 1, [&](u32 thread) {
      for (u32 i = 0; i < (thread ? 4000 : 20); ++i) {
        const u32 seen = add(&counter);
        if (thread) continue;
        furthest =
            std::max(furthest, hw::compare_exchange<relaxed, device_scope>(&counter, 0, 0) - seen);
      }
    });
  });
  CHECK(furthest > 25000);
}

TEST_CASE(lanes_move_in_lockstep_only_on_amd) {
  bool apart = false;
  bool split = false;
  for_each_seed(50, emulator::settings(), [&] {
    const u32 size = wave_size();
    u32 counter = 0;
    run(1, size, [&](u32) {
      split |= hw::lanes_in(gpu::lane_mask()) != size;
      add(&counter);
      apart |= peek(&counter) != size;
    });
  });
  CHECK_EQ(apart, !lockstep());
  CHECK_EQ(split, !lockstep());
}

TEST_CASE(lane_mask_groups_lanes_by_call_site) {
  emulator::Settings settings = emulator::settings();
  settings.split_waves = false;
  const ScopedSettings scope(settings);
  std::vector<u64> masks(8);
  run(1, 8, [&](u32 lane) {
    if (lane % 2) {  // NOLINT(bugprone-branch-clone)
      masks[lane] = gpu::lane_mask();
    } else {
      masks[lane] = gpu::lane_mask();
    }
  });
  for (u32 lane = 0; lane < 8; ++lane) CHECK_EQ(masks[lane], lane % 2 ? 0xaa : 0x55);
}

TEST_CASE(readfirstlane_sees_every_group_that_runs) {
  if (!lockstep()) SKIP("an AMD instruction");
  std::vector<int> read(4);
  run(1, 4, [&](u32 lane) {
    amd::announce(lane < 2 ? 0b0011 : 0b1100, ROCALLOC_CALLER);
    read[lane] = amd::__builtin_amdgcn_readfirstlane(int(10 + lane));
  });
  CHECK(read == std::vector<int>(4, 10));
}

TEST_CASE(a_mask_at_two_call_sites_is_an_error_on_amd) {
  const ScopedSettings scope(expecting_faults());
  const auto diverge = [](u32 lane) {
    if (lane) {  // NOLINT(bugprone-branch-clone)
      gpu::sync_lanes(3);
    } else {
      gpu::sync_lanes(3);
    }
  };
  if (lockstep()) {
    CHECK_THROWS(run(1, 2, diverge), "lanes 0x2 wait at " __FILE__);
  } else {
    run(1, 2, diverge);
  }
}

TEST_CASE(a_wrong_mask_is_an_error) {
  const ScopedSettings scope(expecting_faults());
  CHECK_THROWS(run(1, 2, [](u32 lane) { lane&& gpu::ballot(3, true); }), "have returned");
  CHECK_THROWS(run(1, 2, [](u32) { gpu::ballot(1, true); }), "lane 1 is not in the mask 0x1");
  CHECK_THROWS(run(1, 1, [](u32) { gpu::ballot(0, true); }), "not in the mask 0x0");
  CHECK_THROWS(run(1, 3, [](u32 lane) { gpu::ballot(lane ? 7 : 3, true); }), "for mask 0x3");
}

TEST_CASE(a_spinning_lane_starves_its_wave_only_on_amd) {
  const ScopedSettings scope(expecting_faults());
  u32 word = 0;
  const auto lock_in_each_lane = [&](u32) {
    while (hw::compare_exchange<acquire, device_scope>(&word, 0, 1)) {
    }
    put(&word, 0);
  };
  const auto wait_for_other_group = [&](u32 lane) {
    if (lane < 2) return wait_for(&word, 2);
    gpu::sync_lanes(0b1100);
    put(&word, 2);
  };
  if (lockstep()) {
    CHECK_THROWS(run(1, 4, lock_in_each_lane), "deadlock");
    CHECK_THROWS(run(1, 4, wait_for_other_group), "deadlock");
  } else {
    run(1, 4, lock_in_each_lane);
    run(1, 4, wait_for_other_group);
    CHECK_EQ(word, 2);
  }
}

TEST_CASE(a_deadlock_is_reported_with_its_seed_and_the_device_recovers) {
  emulator::Settings settings = expecting_faults();
  settings.seed = 77;
  const ScopedSettings scope(settings);
  u32 word = 0;
  CHECK_THROWS(run(3, 40, [&](u32) { wait_for(&word, 1); }), "ROCALLOC_SCHEDULE_SEED=77");
  CHECK_THROWS(run(2, 3,
                   [&](u32) {
                     while (!peek(&word)) {
                     }
                   }),
               "deadlock");
  CHECK_THROWS(run(2, 1,
                   [&](u32) {
                     for (;; hw::sleep(100)) add(&word);
                   }),
               "livelock");
  word = 0;
  run(3, 40, [&](u32) { add(&word); });
  CHECK_EQ(word, 120);
}

TEST_CASE(only_so_many_waves_are_resident) {
  emulator::Settings settings = expecting_faults();
  settings.resident_threads = 4 * wave_size();
  const ScopedSettings scope(settings);
  const auto meet = [](u32 waves) {
    u32 arrived = 0;
    run(waves, 1, [&](u32) {
      add(&arrived);
      wait_for(&arrived, waves);
    });
  };
  meet(4);
  CHECK_THROWS(meet(5), "all 4 resident waves wait");
}

TEST_CASE(a_long_deadline_expires_after_few_sleeps) {
  u32 never = 0;
  u32 expired = 0;
  run(4, 64, [&](u32) { expired += !wait_at_most(30 * kSecond, &never); });
  CHECK_EQ(expired, 256);
  CHECK(emulator::launch_counters().sleeps < 256 * 2000);
}

TEST_CASE(a_deadline_does_not_expire_while_another_wave_works) {
  for_each_seed(4, emulator::settings(), [] {
    u32 done = 0;
    bool in_time = false;
    run(2, 1, [&](u32 thread) {
      if (thread) {
        in_time = wait_at_most(kSecond / 50, &done);
        return;
      }
      for (u32 i = 0; i < 20000; ++i) peek(&done);
      put(&done, 1);
    });
    CHECK(in_time);
  });
}

TEST_CASE(the_clock_counts_sleeps_and_jumps_between_launches) {
  u64 times[3] = {};
  run(1, 1, [&](u32) {
    times[0] = hw::clock_ticks();
    hw::sleep(5000);
    times[1] = hw::clock_ticks();
  });
  run(1, 1, [&](u32) { times[2] = hw::clock_ticks(); });
  CHECK(times[1] - times[0] >= 5000 && times[1] - times[0] < 5100);
  CHECK(times[2] - times[1] >= kSecond / 100);
}

TEST_CASE(pollers_answer_a_running_kernel_and_a_last_request) {
  for (const auto start : {runtime::Poller::start, runtime::Poller::start_blocking}) {
    const auto mailbox = make_mapped<Mailbox>();
    const auto poller = start(0, [&] { return mailbox->answer(); });
    run(1, 1, [&](u32) {
      for (u32 number = 1; number < 20; ++number) mailbox->call(number);
      put(&mailbox->request, 20);
    });
    CHECK_EQ(peek(&mailbox->reply), 20);
  }
}

TEST_CASE(a_poller_is_called_though_the_kernel_wrote_nothing) {
  const auto word = make_mapped<u32>();
  const auto poller = runtime::Poller::start(0, [&] {
    put(word.get(), 1);
    return false;
  });
  bool seen = false;
  run(1, 1, [&](u32) { seen = wait_at_most(kSecond, word.get()); });
  CHECK(seen);
}

TEST_CASE(a_slow_poller_delays_no_other_and_is_waited_for_in_real_time) {
  const ScopedSettings scope(expecting_faults());
  const auto slow = make_mapped<Mailbox>();
  const auto quick = make_mapped<Mailbox>();
  std::atomic<bool> slow_began{false};
  const auto slow_poller = runtime::Poller::start_blocking(0, [&] {
    if (!peek(&slow->request) || slow_began.exchange(true)) return false;
    while (!peek(&quick->reply)) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return slow->answer();
  });
  const auto quick_poller =
      runtime::Poller::start(0, [&] { return slow_began && quick->answer(); });
  bool answered = false;
  run(1, 1, [&](u32) {
    put(&slow->request, 1);
    quick->call(1);
    answered = wait_at_most(60 * kSecond, &slow->reply);
  });
  CHECK(answered);
}

TEST_CASE(an_update_of_mapped_host_memory_is_an_error) {
  const ScopedSettings scope(expecting_faults());
  const auto word = make_mapped<u32>();
  CHECK_THROWS(run(1, 1, [&](u32) { add(word.get()); }), "PCIe atomics");
  CHECK_THROWS(run(1, 1, [&](u32) { atomicCAS(word.get(), 1, 2); }), "PCIe atomics");
}

TEST_CASE(fresh_device_memory_holds_garbage) {
  const auto count_zeros = [](const void* memory, usize bytes) {
    return std::count(static_cast<const u64*>(memory), static_cast<const u64*>(memory) + bytes / 8,
                      0);
  };
  for (const usize bytes : {usize{64}, usize{5} << 20}) {
    const runtime::DevicePtr<void> memory(runtime::allocate_device(bytes));
    CHECK_EQ(count_zeros(memory.get(), bytes), 0);
  }
  const auto range = runtime::AddressRange::reserve(kGranule);
  for (int round = 0; round < 2; ++round) {
    CHECK(range->map(0, kGranule));
    CHECK_EQ(count_zeros(range->base(), kGranule), 0);
    runtime::zero(range->base(), kGranule);
    range->unmap(0);
  }
}

TEST_CASE(uncommitted_memory_faults) {
  const ScopedSettings scope(expecting_faults());
  const auto range = runtime::AddressRange::reserve(usize{1} << 40);
  char* base = range->base();
  const auto touch = [=](usize at) { run(2, 70, [=](u32) { base[at] = 1; }); };
  CHECK(range->map(0, kGranule) && range->map(kGranule, kGranule));
  touch(2 * kGranule - 1);
  CHECK(runtime::is_device_memory(base + 5, 2 * kGranule - 5));
  CHECK(!runtime::is_device_memory(base + 5, 2 * kGranule - 4));
  CHECK_THROWS(touch(2 * kGranule), "illegal memory access");
  range->unmap(0);
  CHECK_THROWS(touch(0), "illegal memory access");
  CHECK_THROWS(runtime::zero(base, 8), "not all within allocated memory");
  CHECK_THROWS(range->unmap(0), "no mapping starts there");
  CHECK_THROWS(range->map(0, 2 * kGranule), "mapped already");
  CHECK_THROWS(range->map(4096, kGranule), "whole granules");
}

TEST_CASE(a_full_device_refuses_until_memory_is_returned) {
  emulator::Settings settings = emulator::settings();
  settings.device_bytes = 3 * kGranule;
  const ScopedSettings scope(settings);
  const auto range = runtime::AddressRange::reserve(8 * kGranule);
  runtime::DevicePtr<void> other(runtime::allocate_device(2 * kGranule));
  CHECK_EQ(runtime::free_bytes(), kGranule);
  CHECK(!range->map(0, 2 * kGranule));
  CHECK_THROWS(runtime::allocate_device(2 * kGranule), "out of memory");
  CHECK_THROWS(runtime::allocate_device(~usize{0}), "out of memory");
  other.reset();
  CHECK(range->map(0, 2 * kGranule));
  CHECK_EQ(runtime::free_bytes(), kGranule);
}

TEST_CASE(a_lane_that_fails_is_named) {
  const ScopedSettings scope(expecting_faults());
  u64 words[2] = {};
  CHECK_THROWS(run(3, 64,
                   [](u32 thread) {
                     if (thread == 133) hw::trap();
                   }),
               "trap, in thread (5, 0, 0) of block (2, 0, 0)");
  CHECK_THROWS(run(1, 1, [](u32) { throw 1; }), "threw an exception");
  CHECK_THROWS(run(1, 1, [&](u32) { words[0] = recurse(1000); }), "stack overflow");
  CHECK_THROWS(
      run(1, 1, [&](u32) { add(reinterpret_cast<u32*>(reinterpret_cast<char*>(words) + 2)); }),
      "misaligned atomic");
}

TEST_CASE(a_bad_launch_or_setting_names_its_cause) {
  CHECK_THROWS(run(0, 1, [](u32) {}), "is 0");
  CHECK_THROWS(run(1, 1025, [](u32) {}), "more than 1024 threads");
  const auto run_with = [](const char* variable, const char* value) {
    const char* found = std::getenv(variable);
    const std::string before = found ? found : "";
    setenv(variable, value, 1);
    hipLaunchKernelGGL([] {}, 1, 1, 0, 0);
    setenv(variable, before.c_str(), 1);
    check::sync();
  };
  CHECK_THROWS(run_with("ROCALLOC_EMULATE", "wave16"), "ROCALLOC_EMULATE: 'wave16' is not");
  CHECK_THROWS(run_with("ROCALLOC_SCHEDULE_SEED", "-1"), "'-1' is not a whole number");
  CHECK_THROWS(run_with("ROCALLOC_CHECK_ORDER", "maybe"), "'maybe' is not 0 or 1");
}

TEST_CASE(counters_count_each_lanes_atomics_and_each_masks_calls) {
  emulator::Settings settings = emulator::settings();
  settings.split_waves = false;
  const ScopedSettings scope(settings);
  u32 word = 0;
  u64 seen_in_kernel = 0;
  run(3, 8, [&](u32) {
    const u64 mask = gpu::lane_mask();
    peek(&word);
    if (gpu::lane_id() == 0) add(&word);
    if (gpu::lane_id() < 2) put(&word, 1);
    hw::fence<acquire, device_scope>();
    gpu::broadcast(mask, u64{1});
    seen_in_kernel = emulator::wave_counters().loads;
  });
  const emulator::Counters counters = emulator::launch_counters();
  CHECK_EQ(seen_in_kernel, 8);
  CHECK_EQ(counters.waves, 3);
  CHECK_EQ(counters.loads, 24);
  CHECK_EQ(counters.read_modify_writes, 3);
  CHECK_EQ(counters.stores, 6);
  CHECK_EQ(counters.fences, 24);
  CHECK_EQ(counters.wave_calls, 6);
}
#endif
