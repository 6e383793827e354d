// Heaps that grow while a kernel runs, and give memory back between kernels.
#include <programs/stress/selftest_memory.h>

#include <cstdlib>
#include <filesystem>

#include "idle.h"
#include "other_user.h"

using namespace driver;

namespace {

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

// Where modules load lazily, its first launch loads it.
__global__ void mark(u32* flag) { *flag = 1; }

HostHeap heap_that_grows(u64 limit, u64 initial = 0) {
  check::require_growth();
  return growing_heap(limit, initial);
}

void expect_growth_from_nothing(u64 bytes, u64 size) {
  const HostHeap owner = heap_that_grows(2 * bytes);
  const Blocks blocks = allocate(owner, bytes / size, size);
  const rocalloc::Stats stats = audit(owner, blocks);
  CHECK(stats.committed_bytes >= bytes);
  CHECK(stats.host_calls >= 1 && stats.host_calls <= 40);
  CHECK_EQ(stats.failed_allocations, 0u);
}

}  // namespace

TEST_CASE(one_kernel_grows_an_empty_heap) {
  expect_growth_from_nothing(scaled(32 * MiB, GiB), scaled(16 * KiB, 2 * KiB));
}

TEST_CASE(many_blocks_of_the_largest_class_give_no_null) {
  const HostHeap owner = heap_that_grows(scaled(256 * MiB, 8 * GiB));
  expect_live(owner, allocate(owner, scaled(500, 27000), 256000));
}

TEST_CASE(one_block_may_need_many_steps_of_growth) {
  const HostHeap owner = heap_that_grows(GiB);
  Blocks blocks = allocate(owner, 3, 16);
  blocks = joined(blocks, allocate(owner, 1, 300 * MiB));
  expect_live(owner, joined(blocks, allocate(owner, 5, 33 * MiB)));
}

TEST_CASE(growth_moves_no_block) {
  const HostHeap owner = heap_that_grows(GiB);
  CHECK(owner.stats().committed_bytes <= 8 * MiB);
  Blocks blocks;
  for (u64 size = 64; size <= MiB; size *= 4) {
    blocks = joined(blocks, allocate(owner, 100, size));
    expect_live(owner, blocks);
  }
}

TEST_CASE(initial_bytes_are_committed_and_need_no_host_call) {
  const HostHeap owner = heap_that_grows(GiB, 64 * MiB);
  CHECK(owner.stats().committed_bytes >= 64 * MiB);
  allocate(owner, 100, 32 * KiB);
  CHECK_EQ(owner.stats().host_calls, 0u);
}

TEST_CASE(the_limit_is_reached_and_never_exceeded) {
  for (const u64 limit : {kSmallestHeap, 7 * MiB + 12345, scaled(24 * MiB, GiB + 2 * MiB)}) {
    const HostHeap owner = heap_that_grows(limit);
    const u64 requests = limit / (32 * KiB) + 100;
    const Blocks blocks = try_allocate(owner, requests, 32 * KiB);
    const rocalloc::Stats stats = audit(owner, blocks);
    CHECK(stats.committed_bytes <= limit);
    CHECK(stats.committed_bytes + runtime::kMappingGranule > limit);
    CHECK_EQ(stats.live_bytes, capacity(owner));
    CHECK_EQ(stats.failed_allocations, requests - blocks.size());
    CHECK(try_allocate(owner, 100, 48).empty());
    CHECK_EQ(owner.stats().host_calls, stats.host_calls);
  }
}

TEST_CASE(trim_returns_free_memory_and_growth_refills_the_holes) {
  const u64 limit = scaled(128 * MiB, 2 * GiB);
  HostHeap owner = heap_that_grows(limit);
  const u64 requests = limit / (128 * KiB);
  Blocks blocks = by_address(try_allocate(owner, requests, 128 * KiB));
  const u64 count = blocks.size();
  CHECK_EQ(owner.trim(), 0u);
  free_if(owner, blocks, [&](u64 i) { return i != count / 3 && i != count - 1; });
  const u64 before = owner.stats().committed_bytes;
  const u64 returned = owner.trim();
  CHECK(returned >= before / 2);
  CHECK_EQ(owner.stats().committed_bytes, before - returned);
  CHECK_EQ(owner.trim(), 0u);
  expect_live(owner, blocks);
  blocks = joined(blocks, try_allocate(owner, requests, 128 * KiB));
  CHECK(blocks.size() >= count - 4);
  expect_live(owner, blocks);
}

TEST_CASE(trim_takes_back_the_slabs_that_idle_slots_hold) {
  HostHeap owner = heap_that_grows(GiB);
  const u64 at_first = owner.stats().committed_bytes;
  Blocks blocks(scaled(400, 1 << 16));
  Random random(5);
  CHECK_EQ(run<kPlainCalls>(owner, blocks,
                            [&](u64) { return Call{Op::malloc, log_uniform(random, 4, 15)}; }),
           0u);
  free_all(owner, blocks);
  owner.trim();
  CHECK(owner.stats().committed_bytes <= at_first + 4 * MiB);
  CHECK(owner.stats().classes.empty());
  expect_live(owner, allocate(owner, 100, 64));
}

TEST_CASE(reset_frees_every_block_of_a_grown_heap) {
  HostHeap owner = heap_that_grows(16 * MiB);
  const u64 count = try_allocate(owner, 600, 32 * KiB).size();
  owner.reset();
  expect_empty(owner);
  expect_live(owner, allocate(owner, count, 32 * KiB));
}

TEST_CASE(rounds_of_growth_and_trim_leave_nothing_with_the_heap) {
  if (device_is_shared()) SKIP("needs the GPU to itself: run without pytest -n");
  const u64 bytes = scaled(GiB, 8 * GiB);
  const u64 size = scaled(8 * MiB, 256 * KiB);
  HostHeap owner = heap_that_grows(bytes + bytes / 4);
  Blocks blocks = allocate(owner, 1, 16);  // loads the kernel, which takes memory too
  free_all(owner, blocks);
  owner.trim();
  const u64 free_at_first = runtime::free_bytes() + owner.stats().committed_bytes;
  for (u64 round = 0; round < scaled(3, 10); ++round) {
    blocks = allocate(owner, bytes / size, size);
    CHECK(runtime::free_bytes() + bytes <= free_at_first);
    free_all(owner, blocks);
    owner.trim();
    CHECK(owner.stats().committed_bytes <= bytes / 100);
    CHECK(runtime::free_bytes() + bytes / 100 >= free_at_first);
  }
}

TEST_CASE(growth_gives_null_while_another_user_has_the_memory_then_works_again) {
  if (device_is_shared()) SKIP("needs the GPU to itself: run without pytest -n");
  const HostHeap owner = heap_that_grows(GiB);
  Blocks blocks = allocate(owner, 10, 100);
  Blocks late(200);
  Launch starved(late, [](u64 i) { return Call{Op::malloc, i % 2 ? 200 * KiB : 400 * KiB}; });
  u64 nulls = 0;
  {
    const OtherUser other;
    starved.start(owner.heap());
    nulls = starved.finish();
  }
  CHECK(nulls > 0);
  blocks = joined(blocks, late);
  CHECK_EQ(audit(owner, blocks).failed_allocations, nulls);
  // A refusal is believed for a few milliseconds.
  Blocks first;
  for (int attempt = 0; attempt < 10000 && first.empty(); ++attempt) {
    first = try_allocate(owner, 1, 8 * MiB);
  }
  CHECK_EQ(first.size(), 1u);
  blocks = joined(blocks, first);
  expect_live(owner, joined(blocks, allocate(owner, 200, 400 * KiB)));
}

TEST_CASE(growth_goes_on_while_the_main_thread_loads_a_kernel_and_frees_memory) {
  const HostHeap owner = heap_that_grows(4 * GiB);
  runtime::DevicePtr<void> spare(runtime::allocate_device(64 * MiB));
  check::Buffer<u32> flag(1);
  Blocks blocks(scaled(256, 1 << 15));
  Launch launch(blocks, every(Op::malloc, kPage));
  launch.start(owner.heap());
  hipLaunchKernelGGL(mark, dim3(1), dim3(1), 0, nullptr, flag.data());
  spare.reset();
  CHECK_EQ(launch.finish(), 0u);
  CHECK_EQ(flag.to_host()[0], 1u);
  audit(owner, blocks);
}

TEST_CASE(growth_works_when_launches_block) {
  // The drivers read these when they start, which is after this point in a process of one case.
  setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  setenv("HIP_LAUNCH_BLOCKING", "1", 1);
  setenv("AMD_SERIALIZE_KERNEL", "3", 1);
  expect_growth_from_nothing(scaled(8 * MiB, 256 * MiB), 16 * KiB);
}

TEST_CASE(a_fixed_heap_starts_no_thread) {
  allocate(fixed_heap(kSmallestHeap), 1, 16);  // the driver starts its own
  const auto before = thread_count();
  const HostHeap owner = fixed_heap(64 * MiB);
  fill(owner, MiB);
  CHECK_EQ(thread_count(), before);
  CHECK_EQ(owner.stats().host_calls, 0u);
}

// What a wake-up costs depends on the machine and its load, so runtime.hip counts them instead.
TEST_CASE(an_idle_growing_heap_does_not_spin_and_still_answers) {
  const HostHeap owner = heap_that_grows(GiB);
  allocate(owner, 1, 8 * MiB);
  expect_no_thread_spins();
  allocate(owner, 1, 200 * MiB);
}

TEST_CASE(the_selftest_tells_another_programs_allocation_from_a_trim_that_frees_nothing) {
  if (check::on_gpu()) SKIP("needs a driver whose count nothing else moves");
  check::require_growth();
  static int readings = 0;
  check_trim([] { return runtime::free_bytes() + (++readings == 1 ? std::size_t{GiB} : 0); });
  CHECK_EQ(readings, 4);
  CHECK_THROWS(check_trim([] { return std::size_t{GiB}; }), "the driver regained 0");
}
