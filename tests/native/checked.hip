// A checked heap finds each memory bug, takes no harm from it, and is silent about a right program.
#include <cstdlib>
#include <numeric>

#include "heap_driver.h"

#ifdef ROCALLOC_CPU
#include <emulator/control.h>
#endif

namespace {

using namespace driver;
using rocalloc::detail::u8;

// Chunks that end at and round a granule, a cell and a line; the last size that a record holds, and
// the first that it does not; chunks of several pages; page runs.
const std::vector<u64> kSizes = {1,   15,   16,    17,    31,    32,    48,    100,    496,    512,
                                 513, 4096, 32766, 32767, 65520, 65535, 65536, 100000, 300001, MiB};

#ifdef ROCALLOC_CPU
namespace emulator = rocalloc::detail::emulator;

emulator::Settings with_order_checked() {
  emulator::Settings settings = emulator::settings();
  settings.check_order = true;
  return settings;
}

struct OrderChecked {
  emulator::ScopedSettings scope{with_order_checked()};
};
#else
struct OrderChecked {};
#endif

rocalloc::Options checked_options(u64 limit, u64 initial) {
  rocalloc::Options options;
  options.initial = initial;
  options.limit = limit;
  options.checked = true;
  return options;
}

HostHeap checked_heap(u64 bytes = 8 * MiB) { return HostHeap(checked_options(bytes, bytes)); }

// One call or one store, with no care for whether it is right.
enum class Act : u32 { nothing, malloc, free, realloc, measure, poke };

struct Step {
  Act act;
  u64 address;
  u64 size;
  u64 result;
};

__global__ void take_steps(Heap heap, Step* steps, u32 count) {
  const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= count) return;
  Step& step = steps[index];
  u8* const pointer = reinterpret_cast<u8*>(step.address);
  if (step.act == Act::malloc) step.result = reinterpret_cast<u64>(heap.malloc(step.size));
  if (step.act == Act::free) heap.free(pointer);
  if (step.act == Act::realloc)
    step.result = reinterpret_cast<u64>(heap.realloc(pointer, step.size));
  if (step.act == Act::measure) step.result = heap.usable_size(pointer);
  if (step.act == Act::poke) *pointer = 0;
}

// One thread leaves a new block in words[0], and another its size in words[1].
__global__ void pass_on_with_no_fence(Heap heap, u64 size, u64* words) {
  using namespace rocalloc::detail;
  if (blockIdx.x == 0) {
    hw::store<relaxed, device_scope>(words, reinterpret_cast<u64>(heap.malloc(size)));
    return;
  }
  u64 block = 0;
  while ((block = hw::load<relaxed, device_scope>(words)) == 0) hw::sleep(16);
  words[1] = heap.usable_size(reinterpret_cast<void*>(block));
}

// Step i is taken by thread i % 64 of block i / 64.
std::vector<u64> take(const HostHeap& owner, const std::vector<Step>& steps) {
  const check::Buffer<Step> buffer(steps);
  const u32 count = static_cast<u32>(steps.size());
  hipLaunchKernelGGL(take_steps, dim3((count + 63) / 64), dim3(std::min(count, 64u)), 0, 0,
                     owner.heap(), buffer.data(), count);
  std::vector<u64> results;
  for (const Step& step : buffer.to_host()) results.push_back(step.result);
  return results;
}

u64 take(const HostHeap& owner, Act act, u64 address, u64 size = 0) {
  return take(owner, {{act, address, size, 0}}).front();
}

std::vector<u64> take_each(const HostHeap& owner, Act act, const std::vector<u64>& addresses) {
  std::vector<Step> steps;
  steps.reserve(addresses.size());
  for (const u64 address : addresses) steps.push_back({act, address, 0, 0});
  return take(owner, steps);
}

u64 new_block(const HostHeap& owner, u64 size) { return take(owner, Act::malloc, 0, size); }

std::vector<u64> new_blocks(const HostHeap& owner, u64 count, u64 size) {
  return take(owner, std::vector<Step>(count, {Act::malloc, 0, size, 0}));
}

u64 freed_block(const HostHeap& owner, u64 size) {
  const u64 block = new_block(owner, size);
  take(owner, Act::free, block);
  return block;
}

std::string hex(u64 address) {
  std::ostringstream text;
  text << "0x" << std::hex << address;
  return text.str();
}

std::string block_of(u64 size) {
  return "a block of " + std::to_string(size) + (size == 1 ? " byte" : " bytes");
}

std::string at_byte(const char* kind, u64 block, u64 size, u64 byte) {
  return std::string(kind) + " at " + hex(block + byte) + ": byte " + std::to_string(byte) +
         " of " + block_of(size) + " at " + hex(block);
}

const std::string kFirstThread = "thread (0, 0, 0) of block (0, 0, 0)";

// What verify() throws. It must then be content.
std::string findings(const HostHeap& owner) {
  std::string text;
  try {
    owner.verify();
  } catch (const rocalloc::Error& error) {
    text = error.what();
  }
  owner.verify();
  return text;
}

std::string one_fault(const std::string& text) {
  return "the checked heap found 1 fault:\n  " + text;
}

bool contains(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

// Every call, from whole and partial waves. The driver's patterns need sizes of whole words.
void run_right_program(const HostHeap& owner) {
  Random random(1);
  const auto size = [&](u64 i) { return log_uniform(random, 2, i % 64 == 0 ? 18 : 10) / 4 * 4; };
  Blocks blocks(scaled(150, 2000));
  for (int round = 0; round < 2; ++round) {
    std::vector<u64> asked(blocks.size());
    const auto expect_sizes = [&] {
      for (u64 i = 0; i < blocks.size(); ++i) CHECK_EQ(blocks[i].size, asked[i]);
      CHECK_EQ(total_size(owner.blocks()), std::accumulate(asked.begin(), asked.end(), u64{0}));
      CHECK_EQ(findings(owner), "");
    };
    run(owner, blocks, [&](u64 i) {
      const Op op = round == 0 ? Op::malloc : i % 2 != 0 ? Op::calloc : Op::aligned_alloc;
      return Call{op, asked[i] = size(i), op == Op::calloc ? 1 : u64{1} << i % (i < 20 ? 19 : 11)};
    });
    expect_sizes();
    run(owner, blocks, [&](u64 i) { return Call{Op::realloc, asked[i] = size(i)}; });
    expect_sizes();
    run(owner, blocks, every(Op::free));
  }
  expect_empty(owner);
}

__global__ void churn(Heap heap, u32 rounds, u32* failures) {
  Random random(blockIdx.x, threadIdx.x);
  for (u32 round = 0; round < rounds; ++round) {
    const u32 size = 1 + random.below(random.one_in(64) ? 3000 : 200);
    u8* const block = static_cast<u8*>(heap.malloc(size));
    if (block == nullptr || heap.usable_size(block) != size) {
      atomicAdd(failures, 1u);
    } else {
      rocalloc::detail::hw::note_write(block, size);
      block[0] = block[size - 1] = 1;
    }
    heap.free(block);
  }
}

__global__ void resize_odd_blocks(Heap heap, u32* failures) {
  const u32 size = 1 + 13 * threadIdx.x;
  u8* block = static_cast<u8*>(heap.calloc(size, 1));
  u32 wrong = 0;
  for (u32 at = 0; at < size; ++at) wrong += block[at]++;
  for (const u32 next : {size + 5, size + 2, size / 3 + 1}) {
    block = static_cast<u8*>(heap.realloc(block, next));
    for (u32 at = 0; at < size && at < next; ++at) wrong += block[at] != 1;
  }
  heap.free(block);
  atomicAdd(failures, wrong);
}

}  // namespace

TEST_CASE(a_right_program_is_clean_in_every_kind_of_heap) {
  [[maybe_unused]] const OrderChecked order;
  const u64 bytes = scaled(16, 256) * MiB;
  run_right_program(checked_heap(bytes));
  run_right_program(HostHeap(checked_options(4 * GiB, 0)));

  const check::Buffer<u8> buffer(std::vector<u8>(bytes + 4001, 0xFF));
  run_right_program(HostHeap(buffer.data() + 1001, bytes + 2000, checked_options(0, 0)));
  const std::vector<u8> after = buffer.to_host();
  CHECK_EQ(std::count(after.begin(), after.begin() + 1001, 0xFF), 1001);
  CHECK_EQ(std::count(after.end() - 1000, after.end(), 0xFF), 1000);
}

TEST_CASE(memory_that_changes_hands_in_a_kernel_is_clean) {
  [[maybe_unused]] const OrderChecked order;
  const HostHeap owner = checked_heap(scaled(8, 512) * MiB);
  if (!check::on_gpu()) new_block(owner, capacity(owner) - 48 * kPage);
  const check::Buffer<u32> failures(1);
  hipLaunchKernelGGL(churn, dim3(scaled(2, 2048)), dim3(160), 0, 0, owner.heap(), scaled(12, 200),
                     failures.data());
  CHECK_EQ(failures.to_host()[0], 0);
  CHECK_EQ(findings(owner), "");
}

TEST_CASE(calloc_and_realloc_of_odd_sizes_leave_the_guard_whole) {
  const HostHeap owner = checked_heap();
  const check::Buffer<u32> failures(1);
  hipLaunchKernelGGL(resize_odd_blocks, dim3(1), dim3(64), 0, 0, owner.heap(), failures.data());
  CHECK_EQ(failures.to_host()[0], 0);
  CHECK_EQ(findings(owner), "");
}

TEST_CASE(sizes_are_those_asked_for) {
  HostHeap owner = checked_heap();
  std::map<u64, u64> sizes;
  for (const u64 size : kSizes) sizes[new_block(owner, size)] = size;
  CHECK_EQ(owner.blocks().size(), kSizes.size());
  for (const rocalloc::Span block : owner.blocks()) {
    CHECK_EQ(block.size, sizes.at(block.address));
    CHECK_EQ(take(owner, Act::measure, block.address), block.size);
  }
  const rocalloc::Stats stats = owner.stats();
  u64 in_classes = 0;
  for (const rocalloc::ClassStats& of_class : stats.classes) in_classes += of_class.live_bytes;
  CHECK_EQ(stats.live_bytes, std::accumulate(kSizes.begin(), kSizes.end(), u64{0}));
  CHECK_EQ(in_classes, stats.live_bytes);
  CHECK_EQ(take(owner, Act::measure, 0), 0);
  CHECK_EQ(take(owner, Act::measure, freed_block(owner, 64)), 0);
  owner.reset();
}

TEST_CASE(sizes_that_must_give_null_still_do) {
  const HostHeap owner = checked_heap(kSmallestHeap);
  CHECK_EQ(new_block(owner, 0), 0);
  for (const u64 size : {capacity(owner), 4 * GiB - 8, ~u64{0} - 15, ~u64{0}}) {
    CHECK_EQ(new_block(owner, size), 0);
  }
  CHECK_EQ(owner.stats().failed_allocations, 4);
  expect_empty(owner);
}

TEST_CASE(a_double_free_names_its_thread_and_frees_nothing) {
  const HostHeap owner = checked_heap();
  for (const u64 size : kSizes) {
    const std::vector<u64> pair = new_blocks(owner, 2, size);
    take(owner, Act::free, pair[0]);
    std::vector<Step> steps(70);
    steps[69] = {Act::free, pair[0], 0, 0};
    take(owner, steps);
    CHECK_EQ(findings(owner), one_fault("double free at " + hex(pair[0]) + ": " + block_of(size) +
                                        "; by thread (5, 0, 0) of block (1, 0, 0)"));
    CHECK_EQ(owner.stats().live_blocks, 1);
    take(owner, Act::free, pair[1]);
  }
  expect_empty(owner);
}

TEST_CASE(of_many_frees_at_once_one_succeeds) {
  const HostHeap owner = checked_heap();
  for (const u64 size : {u64{40}, u64{300000}}) {
    Blocks neighbours = allocate(owner, 2, size);
    take_each(owner, Act::free, std::vector<u64>(300, new_block(owner, size)));
    const std::string found = findings(owner);
    CHECK(contains(found, "found 299 faults:\n  double free") && contains(found, "and 295 more"));
    run(owner, neighbours, every(Op::inspect));
    CHECK_EQ(owner.stats().live_blocks, 2);
    free_all(owner, neighbours);
  }
}

TEST_CASE(an_interior_free_leaves_the_block_live) {
  const HostHeap owner = checked_heap();
  for (const u64 size : {u64{100}, u64{300000}}) {
    Blocks block = allocate(owner, 1, size);
    for (const u64 byte : {u64{1}, u64{16}, u64{32}, size > kPage ? kPage : 64, size - 1}) {
      take(owner, Act::free, address(block[0]) + byte);
      CHECK_EQ(findings(owner), one_fault(at_byte("invalid free", address(block[0]), size, byte) +
                                          "; by " + kFirstThread));
    }
    free_all(owner, block);
  }
  expect_empty(owner);
}

TEST_CASE(a_foreign_free_touches_neither_heap) {
  const HostHeap owner(checked_options(GiB, 0));
  const HostHeap other = checked_heap();
  const check::Buffer<u64> array(64);
  const u64 own = new_block(owner, 64);
  const u64 theirs = new_block(other, 64);
  const auto expect = [&](u64 pointer, const char* place) {
    take(owner, Act::free, pointer);
    CHECK_EQ(findings(owner),
             one_fault("invalid free at " + hex(pointer) + ": " + place + "; by " + kFirstThread));
  };
  const u64 metadata = reinterpret_cast<u64>(owner.heap().handle()) / 32 * 32;
  for (const u64 pointer : {theirs, reinterpret_cast<u64>(array.data()), metadata, u64{32},
                            own + (u64{1} << 48), u64{0xDBDBDBDBDBDBDBDB}}) {
    expect(pointer, "outside this heap");
  }
  expect(own + 96, "in no block of this heap");
  expect(own + 512 * MiB, "in no block of this heap");  // not mapped
  take(owner, Act::free, own);
  take(other, Act::free, theirs);
  expect_empty(owner);
  expect_empty(other);
}

TEST_CASE(a_realloc_of_a_bad_pointer_gives_null) {
  const HostHeap owner = checked_heap();
  const u64 freed = freed_block(owner, 100);
  CHECK_EQ(take(owner, Act::realloc, freed, 60), 0);
  CHECK(contains(findings(owner), "1 fault:\n  double free at " + hex(freed)));
  CHECK_EQ(take(owner, Act::realloc, freed + 32, 600), 0);
  CHECK(contains(findings(owner), "1 fault:\n  invalid free at " + hex(freed + 32)));
  CHECK_EQ(owner.stats().failed_allocations, 0);
  expect_empty(owner);
}

TEST_CASE(an_overflow_is_found_in_a_live_block_and_at_its_free) {
  const HostHeap owner = checked_heap();
  for (const u64 size : kSizes) {
    const u64 block = new_block(owner, size);
    take(owner, Act::poke, block + size - 1);
    CHECK_EQ(findings(owner), "");
    for (const u64 byte : {size, size + 15}) {
      take(owner, Act::poke, block + byte);
      CHECK_EQ(findings(owner), one_fault(at_byte("overflow", block, size, byte)));
    }
    take(owner, Act::poke, block + size);
    take(owner, Act::free, block);
    CHECK_EQ(findings(owner), one_fault(at_byte("overflow", block, size, size) +
                                        "; found in a free or realloc by " + kFirstThread));
  }
  expect_empty(owner);
}

TEST_CASE(every_call_gives_a_guard) {
  HostHeap owner = checked_heap();
  for (const Call call :
       {Call{Op::calloc, 12, 3}, Call{Op::realloc, 36}, Call{Op::aligned_alloc, 256, 256},
        Call{Op::aligned_alloc, 36, 2 * MiB}}) {
    Blocks block(1);
    run(owner, block, [&](u64) { return call; });
    const u64 size = call.op == Op::calloc ? 36 : call.size;
    take(owner, Act::poke, address(block[0]) + size);
    CHECK_EQ(findings(owner), one_fault(at_byte("overflow", address(block[0]), size, size)));
  }
  owner.reset();
}

TEST_CASE(realloc_checks_the_guard_and_moves_it) {
  const HostHeap owner = checked_heap();
  const u64 block = new_block(owner, 1000);
  take(owner, Act::poke, block + 1000);
  CHECK_EQ(take(owner, Act::realloc, block, 601), block);
  CHECK(contains(findings(owner), one_fault(at_byte("overflow", block, 1000, 1000))));
  take(owner, Act::poke, block + 601);
  const u64 moved = take(owner, Act::realloc, block, 602);
  CHECK(contains(findings(owner), one_fault(at_byte("overflow", block, 601, 601))));
  take(owner, Act::poke, block + 600);
  CHECK_EQ(findings(owner), one_fault(at_byte("use after free", block, 601, 600)));
  take(owner, Act::free, moved);
}

TEST_CASE(a_write_anywhere_in_a_freed_block_is_found) {
  const HostHeap owner = checked_heap();
  for (const u64 size : kSizes) {
    const u64 block = freed_block(owner, size);
    for (const u64 byte : {u64{0}, size / 2, size - 1}) {
      take(owner, Act::poke, block + byte);
      CHECK_EQ(findings(owner), one_fault(at_byte("use after free", block, size, byte)));
    }
  }
  const u64 block = freed_block(owner, 5000);
  take_each(owner, Act::poke, {block + 4999, block + 700, block + 2000});
  CHECK_EQ(findings(owner), one_fault(at_byte("use after free", block, 5000, 700)));
}

TEST_CASE(a_write_after_free_is_found_when_the_memory_is_used_again) {
  constexpr u64 kSize = 1000;
  for (const u64 lanes : {u64{64}, u64{1}}) {
    HostHeap owner = checked_heap(kSmallestHeap);
    new_block(owner, capacity(owner) - kPage - 100);
    const std::vector<u64> blocks = new_blocks(owner, 64, kSize);
    take_each(owner, Act::free, blocks);
    std::vector<u64> bytes = blocks;
    for (u64 i = 0; i < blocks.size(); ++i) bytes[i] += i * 16 % kSize + i % 8;
    take_each(owner, Act::poke, bytes);
    for (u64 taken = 0; taken < blocks.size(); taken += lanes) new_blocks(owner, lanes, kSize - 1);
    const std::string found = findings(owner);
    CHECK(contains(found, "found 64 faults:\n  use after free at 0x"));
    CHECK(contains(found, "of a block of 1000 bytes") && contains(found, "in an allocation by"));
    owner.reset();
  }
}

TEST_CASE(a_whole_wave_fills_every_part_of_its_blocks) {
  HostHeap owner = checked_heap(kSmallestHeap);
  new_block(owner, capacity(owner) - kPage - 100);
  std::vector<u64> blocks = new_blocks(owner, 64, 1000);
  for (u64 byte = 0; byte < 1000; byte += scaled(83, 1)) {
    take_each(owner, Act::free, blocks);
    const u64 block = blocks[byte % 64];
    take(owner, Act::poke, block + byte);
    blocks = new_blocks(owner, 64, 1000);
    CHECK(contains(findings(owner), one_fault(at_byte("use after free", block, 1000, byte))));
  }
  owner.reset();
}

TEST_CASE(a_large_launch_watches_every_head_and_a_share_of_whole_blocks) {
  constexpr u64 kBlocks = 200;
  const HostHeap owner = checked_heap();
  const auto faults_at = [&](u64 byte, u64 threads) {
    std::vector<u64> blocks = new_blocks(owner, kBlocks, 300);
    std::vector<Step> steps(threads);
    for (u64 i = 0; i < kBlocks; ++i) steps[i] = {Act::free, blocks[i], 0, 0};
    take(owner, steps);
    for (u64& block : blocks) block += byte;
    take_each(owner, Act::poke, blocks);
    return std::stoull(findings(owner).substr(sizeof "the checked heap found"));
  };
  CHECK_EQ(faults_at(299, 16384), kBlocks);
  CHECK_EQ(faults_at(63, 32768), kBlocks);
  const u64 half = faults_at(64, 32768);
  CHECK(half > kBlocks / 3 && half < 2 * kBlocks / 3);
}

TEST_CASE(long_blocks_that_share_a_page_keep_their_own_sizes) {
  using namespace rocalloc::detail;
  for (u32 size_class = class_of(checked::padded(checked::Record::kLong)); size_class < kClasses;
       ++size_class) {
    CHECK_EQ(class_size(size_class) % checked::kLongAlignment, 0);
  }
  const HostHeap owner = checked_heap();
  std::vector<Step> steps(32);
  for (u64 i = 0; i < steps.size(); ++i) steps[i] = {Act::malloc, 0, 33000 + i, 0};
  const std::vector<u64> blocks = take(owner, steps);
  const std::vector<u64> sizes = take_each(owner, Act::measure, blocks);
  for (u64 i = 0; i < steps.size(); ++i) CHECK_EQ(sizes[i], steps[i].size);
  take_each(owner, Act::free, blocks);
  expect_empty(owner);
}

TEST_CASE(a_block_passed_on_with_no_fence_never_has_an_older_blocks_size) {
  [[maybe_unused]] const OrderChecked order;
  const HostHeap owner = checked_heap(4 * MiB);  // small, so that addresses come round again
  for (u64 size = 270000; size < 270080; ++size) {
    const check::Buffer<u64> words(2);
    hipLaunchKernelGGL(pass_on_with_no_fence, 2, 1, 0, 0, owner.heap(), size, words.data());
    const std::vector<u64> seen = words.to_host();
    CHECK(seen[1] == 0 || seen[1] == size);
    take(owner, Act::free, seen[0]);
  }
  expect_empty(owner);
}

TEST_CASE(a_block_above_a_gibibyte_keeps_its_size) {
  constexpr u64 kSize = GiB + 5;
  HostHeap owner(checked_options(2 * GiB, 0));
  const u64 block = new_block(owner, kSize);
  CHECK_EQ(take(owner, Act::measure, block), kSize);
  CHECK_EQ(owner.stats().live_bytes, kSize);
  take(owner, Act::poke, block + kSize);
  CHECK_EQ(findings(owner), one_fault(at_byte("overflow", block, kSize, kSize)));
  owner.reset();
}

TEST_CASE(a_stale_pointer_into_a_newer_block_does_not_free_it) {
  HostHeap owner = checked_heap(kSmallestHeap);
  const u64 stale = freed_block(owner, 200);
  const u64 size = capacity(owner) - 100;
  const u64 block = new_block(owner, size);
  CHECK(stale > block);
  take(owner, Act::free, stale);
  CHECK(contains(findings(owner), one_fault(at_byte("invalid free", block, size, stale - block))));
  CHECK_EQ(take(owner, Act::measure, block), size);
  owner.reset();
}

TEST_CASE(a_write_after_free_outlives_its_slab) {
  HostHeap owner = checked_heap(kSmallestHeap);
  const u64 block = freed_block(owner, 200);
  take(owner, Act::poke, block + 199);
  CHECK(new_block(owner, capacity(owner) - 100) != 0);
  CHECK_EQ(findings(owner), one_fault(at_byte("use after free", block, 200, 199) +
                                      "; found in an allocation by " + kFirstThread));
  owner.reset();
}

TEST_CASE(trim_and_reset_lose_no_fault_and_make_none) {
  HostHeap owner(checked_options(4 * GiB, 0));
  for (int round = 0; round < 2; ++round) {
    // Enough pages that their ledgers have mappings of their own.
    const std::vector<u64> blocks = new_blocks(owner, 1, scaled(40, 400) * MiB);
    const u64 size = owner.blocks().front().size;
    take(owner, Act::poke, blocks[0] + size);
    const u64 small = freed_block(owner, 64);
    owner.reset();
    CHECK_EQ(findings(owner), one_fault(at_byte("overflow", blocks[0], size, size)));
    take(owner, Act::free, small);
    CHECK(contains(findings(owner), "1 fault:\n  invalid free at " + hex(small)));

    const u64 freed = freed_block(owner, 3 * MiB);
    take(owner, Act::poke, freed + 2 * MiB);
    CHECK(owner.trim() >= size);
    CHECK(owner.stats().committed_bytes <= 4 * MiB);
    CHECK_EQ(findings(owner), one_fault(at_byte("use after free", freed, 3 * MiB, 2 * MiB)));
    take(owner, Act::free, freed);
    CHECK(contains(findings(owner), "1 fault:\n  invalid free at " + hex(freed)));
    freed_block(owner, 3 * MiB);
    expect_empty(owner);
  }
}

TEST_CASE(the_environment_turns_checking_on_but_not_off) {
  const auto usable = [](const char* value, bool checked) {
    setenv("ROCALLOC_CHECKED", value, 1);
    rocalloc::Options options = checked_options(kSmallestHeap, kSmallestHeap);
    options.checked = checked;
    HostHeap owner(options);
    const u64 size = take(owner, Act::measure, new_block(owner, 5));
    owner.reset();
    return size;
  };
  CHECK_THROWS(usable("yes", false), "ROCALLOC_CHECKED is \"yes\", but must be 0 or 1");
  CHECK_EQ(usable("1", false), 5);
  CHECK_EQ(usable("0", true), 5);
  CHECK_EQ(usable("0", false), 16);
  CHECK_EQ(usable("", false), 16);
}
