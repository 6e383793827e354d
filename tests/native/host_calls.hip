// What the host does between kernels: check, reset on a stream, malloc, free and reserve.
#include <string>

#include "other_user.h"
#include "streams.h"

using namespace driver;
using namespace rocalloc::detail;

namespace {

// The message of the OutOfMemoryError that `call` must throw.
template <class Call>
std::string out_of_memory(const Call& call) {
  try {
    call();
  } catch (const rocalloc::OutOfMemoryError& error) {
    return error.what();
  }
  check::fail(__FILE__, __LINE__, "no OutOfMemoryError was thrown");
}

void expect_failures(HostHeap& owner, u64 count, u64 largest, const std::string& cause) {
  const std::string message = out_of_memory([&] { owner.check(); });
  const std::string start = std::to_string(count) + (count == 1 ? " allocation" : " allocations") +
                            " gave null, the largest of " + std::to_string(largest) +
                            " bytes: " + cause;
  CHECK_EQ(message.substr(0, start.size()), start);
  owner.check();
}

Blocks allocate_every_kind(const HostHeap& owner) {
  Random random(7);
  Blocks blocks(300);
  run<kPlainCalls>(owner, blocks, [&](u64 i) {
    return Call{Op::malloc, i % 50 == 0 ? 300 * KiB : log_uniform(random, 4, 13) / 16 * 16};
  });
  CHECK_EQ(without_nulls(blocks).size(), blocks.size());
  return blocks;
}

__global__ void free_one_block(Heap heap, void* block) { heap.free(block); }

// Stands between a kernel and its host, and passes each request on after a pause.
__global__ void allocate_through_relay(Heap heap, GrowthPort* own, GrowthPort* hosts,
                                       u32 microseconds, void** block) {
  if (blockIdx.x == 0) {
    *block = heap.malloc(MiB);
    return;
  }
  if (microseconds == 0) return;
  while (own->mailbox.last_posted() == 0) hw::sleep(1000);
  const u64 posted = hw::clock_ticks();
  while (!has_passed(Handle(heap.handle()), posted, microseconds)) hw::sleep(100'000);
  hosts->first_page = own->first_page;
  hosts->pages_wanted = own->pages_wanted;
  hosts->mailbox.post(1);
  while (!hosts->mailbox.is_answered(1)) hw::sleep(1000);
  own->end_page = hosts->end_page;
  own->mailbox.answer(1);
}

// With 0, the host never answers.
void* allocate_with_host_silent_for(const HostHeap& owner, u32 microseconds) {
  GrowthPort** const port = &Handle(owner.heap().handle())->layout.port;
  GrowthPort* hosts = nullptr;
  runtime::copy(static_cast<void*>(&hosts), static_cast<void*>(port), sizeof(void*));
  const runtime::Polled<GrowthPort> relay;
  GrowthPort* own = relay.on_device();
  runtime::copy(static_cast<void*>(port), static_cast<void*>(&own), sizeof(void*));
  const check::Buffer<void*> block(1);
  hipLaunchKernelGGL(allocate_through_relay, dim3(2), dim3(1), 0, 0, owner.heap(), own, hosts,
                     microseconds, block.data());
  void* const given = block.to_host().front();
  runtime::copy(static_cast<void*>(port), static_cast<void*>(&hosts), sizeof(void*));
  return given;
}

// The first block of threads asks for two pages in a row, while the others keep changing the heap.
__global__ void ask_in_a_busy_heap(Heap heap, void** blocks, u32* is_done) {
  if (blockIdx.x == 0) {
    blocks[0] = heap.malloc(2 * kPage);
    hw::store<relaxed, device_scope>(is_done, 1);
    return;
  }
  while (hw::load<relaxed, device_scope>(is_done) == 0) {
    Handle handle(heap.handle());
    begin_visit(handle);
    end_visit(handle, true);
  }
}

}  // namespace

TEST_CASE(check_tells_the_count_and_the_largest_size_once) {
  HostHeap owner = fixed_heap(8 * MiB);
  owner.check();
  allocate(owner, 10, 100);
  CHECK(try_allocate(owner, 5, 0).empty());
  owner.check(nullptr);
  try_allocate(owner, 70, 9 * MiB);
  try_allocate(owner, 1, ~u64{0});
  expect_failures(owner, 71, ~u64{0}, "the heap's limit");
  try_allocate(owner, 1, 10 * MiB);
  expect_failures(owner, 1, 10 * MiB, "the heap's limit");
  CHECK_EQ(owner.stats().failed_allocations, 72u);
}

TEST_CASE(check_remembers_failures_through_either_reset) {
  HostHeap owner = growing_heap(8 * MiB);
  try_allocate(owner, 3, 9 * MiB);
  owner.reset();
  try_allocate(owner, 4, 8 * MiB);
  owner.reset(nullptr);
  CHECK_EQ(owner.stats().failed_allocations, 0u);
  expect_failures(owner, 7, 9 * MiB, "the heap's limit");
}

TEST_CASE(check_blames_the_limit_for_a_heap_full_of_small_blocks) {
  HostHeap owner = fixed_heap(kSmallestHeap);
  fill(owner, 4096);
  expect_failures(owner, owner.stats().failed_allocations, 4096, "the heap's limit");
}

TEST_CASE(check_blames_fragmentation) {
  HostHeap owner = fixed_heap(kSmallestHeap);
  Blocks blocks = by_address(allocate(owner, capacity(owner) / kPage, kPage));
  free_if(owner, blocks, [](u64 i) { return i % 2 == 0; });
  try_allocate(owner, 1, 2 * kPage);
  expect_failures(owner, 1, 2 * kPage, "fragmentation");
  CHECK(out_of_memory([&] { owner.malloc(2 * kPage); }).find("fragmentation") != std::string::npos);
}

TEST_CASE(check_blames_contention_when_the_heap_never_stands_still) {
  HostHeap owner = fixed_heap(kSmallestHeap);
  leave_pages(owner, 1);
  const check::Buffer<void*> blocks(1);
  const check::Buffer<u32> is_done(1);
  // A search may slip between two changes, and then finds the heap full.
  std::string message;
  for (int attempt = 0; attempt < 20 && message.find("contention") == std::string::npos;
       ++attempt) {
    runtime::zero(is_done.data(), sizeof(u32));
    hipLaunchKernelGGL(ask_in_a_busy_heap, dim3(8), dim3(1), 0, 0, owner.heap(), blocks.data(),
                       is_done.data());
    message = out_of_memory([&] { owner.check(); });
  }
  CHECK(message.find("contention") != std::string::npos);
}

TEST_CASE(check_and_reserve_blame_the_driver_and_reserve_mends_it) {
  if (device_is_shared()) SKIP("needs the GPU to itself: run without pytest -n");
  HostHeap owner = growing_heap(GiB);
  Blocks blocks = allocate(owner, 1, 16);
  Blocks late(1);
  Launch starved(late, every(Op::malloc, 100 * MiB));
  // Kernels take memory when they are loaded.
  try_allocate(owner, 1, 2 * GiB);
  expect_failures(owner, 1, 2 * GiB, "the heap's limit");
  owner.trim();
  {
    const OtherUser other;
    starved.start(owner.heap());
    CHECK_EQ(starved.finish(), 1u);
    expect_failures(owner, 1, 100 * MiB, "the driver");
    CHECK(out_of_memory([&] { owner.reserve(100 * MiB); }).find("the driver") != std::string::npos);
  }
  owner.reserve(0);
  expect_live(owner, joined(blocks, allocate(owner, 1, 100 * MiB)));
}

TEST_CASE(a_kernel_waits_for_a_host_that_is_silent_for_a_minute) {
  if (check::on_gpu()) SKIP("test_life_cycle.py suspends a real process");
  HostHeap owner = growing_heap(64 * MiB);
  CHECK(allocate_with_host_silent_for(owner, 60'000'000) != nullptr);
  owner.check();
  owner.verify();
}

TEST_CASE(a_dead_host_ends_the_wait_and_check_blames_it) {
  if (check::on_gpu()) SKIP("it takes ten minutes");
  HostHeap owner = growing_heap(64 * MiB);
  CHECK(allocate_with_host_silent_for(owner, 0) == nullptr);
  expect_failures(owner, 1, MiB, "the host did not answer");
  CHECK_EQ(owner.stats().failed_allocations, 1u);
}

TEST_CASE(a_reset_on_a_stream_leaves_a_heap_as_good_as_new) {
  const OwnStream stream;
  for (const u64 initial : {u64{0}, 32 * MiB}) {
    HostHeap owner = growing_heap(32 * MiB, initial);
    owner.reset(stream.get());
    expect_empty(owner);
    for (int step = 0; step < 2; ++step) {
      Blocks blocks = allocate_every_kind(owner);
      free_if(owner, blocks, [](u64 i) { return i % 3 == 0; });
      fill(owner, MiB);
      owner.reset(stream.get());
      expect_empty(owner);
      CHECK_EQ(owner.stats().reusable_bytes, capacity(owner));
    }
    expect_live(owner, allocate(owner, 1, capacity(owner)));
    out_of_memory([&] { owner.check(); });
  }
}

TEST_CASE(a_reset_on_a_stream_offers_no_page_that_was_trimmed) {
  HostHeap owner = growing_heap(GiB);
  Blocks low = allocate(owner, 1, 20 * MiB);
  allocate(owner, 1, 20 * MiB);
  Blocks high = allocate(owner, 1, 300 * MiB);
  high = joined(high, allocate(owner, 1000, 40 * KiB));
  free_all(owner, low);
  free_all(owner, high);
  CHECK(owner.trim() >= 300 * MiB);
  const u64 committed = capacity(owner);
  owner.reset(nullptr);
  expect_empty(owner);
  CHECK_EQ(owner.stats().reusable_bytes, committed);
  expect_live(owner, joined(allocate_every_kind(owner), allocate(owner, 20, 20 * MiB)));
}

TEST_CASE(a_checked_heap_looks_for_faults_at_a_reset_on_a_stream) {
  rocalloc::Options options;
  options.limit = 64 * MiB;
  options.checked = true;
  HostHeap owner(options);
  for (int step = 0; step < 2; ++step) {
    runtime::zero(static_cast<char*>(owner.malloc(100)) + 100, 1);
    owner.reset(nullptr);
    CHECK_THROWS(owner.verify(), "overflow");
    expect_live(owner, allocate_every_kind(owner));
    owner.reset(nullptr);
    expect_empty(owner);
  }
}

TEST_CASE(calls_on_a_stream_do_not_wait_for_another) {
  if (!check::on_gpu()) SKIP("an emulated launch has ended when it returns");
  HostHeap owner = growing_heap(64 * MiB);
  allocate(owner, 10, 100);
  try_allocate(owner, 1, GiB);
  expect_no_wait_for_other_streams([&](hipStream_t own) {
    out_of_memory([&] { owner.check(own); });
    CHECK(!owner.regions(own).empty());
    owner.reset(own);
    owner.check(own);
  });
  expect_empty(owner);
}

TEST_CASE(either_side_frees_the_others_blocks) {
  HostHeap owner = growing_heap(64 * MiB);
  Blocks blocks = allocate_every_kind(owner);
  for (int round = 0; round < 3; ++round) {
    owner.free(blocks.front().pointer);
    blocks.erase(blocks.begin());
  }
  expect_live(owner, blocks);

  for (const u64 size : {u64{1}, 4 * KiB, 9 * MiB}) {
    void* const block = owner.malloc(size);
    runtime::zero(block, size);
    CHECK_EQ(owner.stats().live_blocks, blocks.size() + 1);
    hipLaunchKernelGGL(free_one_block, dim3(1), dim3(1), 0, 0, owner.heap(), block);
  }
  CHECK(owner.malloc(0) == nullptr);
  owner.free(nullptr);
  for (const u64 size : {64 * MiB, ~u64{0}}) {
    CHECK(out_of_memory([&] { owner.malloc(size); }).find("limit") != std::string::npos);
  }
  owner.check();  // the host has been told already
  expect_live(owner, blocks);
}

TEST_CASE(the_host_frees_nothing_but_a_live_block) {
  HostHeap owner = fixed_heap(8 * MiB);
  auto* const first = static_cast<char*>(owner.malloc(kPage));
  auto* const second = static_cast<char*>(owner.malloc(kPage));
  owner.free(first);
  owner.free(second);
  CHECK_THROWS(owner.free(second), "no live block");
  // It covers a page on which a run once started.
  auto* const run = static_cast<char*>(owner.malloc(capacity(owner)));
  int on_host = 0;
  for (void* wrong : {static_cast<void*>(std::max(first, second)), static_cast<void*>(run + 16),
                      static_cast<void*>(&on_host), owner.heap().handle()}) {
    CHECK_THROWS(owner.free(wrong), "no live block");
  }
  owner.free(run);

  auto* const kept = static_cast<char*>(owner.malloc(48));
  auto* const freed = static_cast<char*>(owner.malloc(48));
  owner.free(freed);
  for (char* wrong : {freed, kept + 16, kept + 48, kept - 96})
    CHECK_THROWS(owner.free(wrong), "no live block");
  owner.verify();
  CHECK_EQ(owner.stats().live_blocks, 1u);
}

TEST_CASE(reserved_memory_is_used_with_no_call_to_the_host) {
  HostHeap owner = growing_heap(256 * MiB);
  const Blocks kept = allocate_every_kind(owner);
  owner.reserve(100 * MiB);
  const rocalloc::Stats before = audit(owner, kept);
  CHECK(before.reusable_bytes >= 100 * MiB);
  owner.reserve(100 * MiB);
  for (const u64 size : {250 * MiB, ~u64{0}}) {
    CHECK(out_of_memory([&] { owner.reserve(size); }).find("limit") != std::string::npos);
  }
  expect_live(owner, joined(kept, allocate(owner, 80 * MiB / kPage, kPage)));
  CHECK_EQ(owner.stats().host_calls, before.host_calls);
  CHECK_EQ(owner.stats().committed_bytes, before.committed_bytes);
}

TEST_CASE(a_fixed_heap_reserves_what_is_free_and_no_more) {
  HostHeap owner = fixed_heap(8 * MiB);
  Blocks blocks = allocate(owner, 10, 100);
  out_of_memory([&] { owner.reserve(capacity(owner)); });
  free_all(owner, blocks);
  owner.reserve(capacity(owner));
  expect_empty(owner);
}

TEST_CASE(a_buffer_may_be_freed_before_its_heap_is_closed) {
  runtime::DevicePtr<void> buffer(runtime::allocate_device(8 * MiB));
  const HostHeap owner(buffer.get(), 8 * MiB);
  allocate(owner, 1, 100);
  buffer.reset();
}
