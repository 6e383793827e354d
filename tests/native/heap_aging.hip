// What a heap must still do after long use: stay small, serve large blocks beside small ones, give
// back the empty pages of slabs, and resize runs in place.
#include <programs/stress/bustle.h>

#include <set>

#include "heap_driver.h"
#ifdef ROCALLOC_CPU
#include <emulator/control.h>
#endif

using namespace driver;

namespace {

constexpr u32 kComputeUnits = 132;

// What a heap holds in reserve grows with the compute units, so emulate as many as a large GPU has.
class LargeDevice {
#ifdef ROCALLOC_CPU
  static rocalloc::detail::emulator::Settings settings() {
    auto chosen = rocalloc::detail::emulator::settings();
    chosen.compute_units = kComputeUnits;
    chosen.resident_threads = 64 * kComputeUnits;
    return chosen;
  }

  rocalloc::detail::emulator::ScopedSettings scoped_{settings()};
#endif
};

u32 scaled32(u32 emulated, u32 on_gpu) { return static_cast<u32>(scaled(emulated, on_gpu)); }

void expect_at_most(u64 actual, u64 most, const char* what) {
  if (actual <= most) return;
  throw check::Failed{std::string(what) + ": " + std::to_string(actual) + ", over " +
                      std::to_string(most)};
}

void expect_footprint_bound(const HostHeap& owner, u64 peak_live_bytes) {
  expect_at_most(owner.stats().committed_bytes, peak_live_bytes * 3 / 2 + 256 * MiB, "committed");
}

HostHeap heap_of(u64 limit, bool is_fixed) { return growing_heap(limit, is_fixed ? limit : 0); }

// Small blocks of 16 bytes to 4 KiB, beside one request for `large` bytes.
Bustle bustle_beside(u64 large) {
  Bustle bustle{1, scaled32(8, 1024), scaled32(4, 64)};
  bustle.askers = 1;
  bustle.large = large;
  bustle.least_rounds = 64;
  bustle.most_rounds = scaled32(2000, 100000);
  return bustle;
}

// Frees a random share of the blocks.
void thin_out(const HostHeap& owner, Blocks& blocks, u32 one_survivor_in) {
  Random random(one_survivor_in);
  free_if(owner, blocks, [&](u64) { return !random.one_in(one_survivor_in); });
}

// Full slabs of many pages, made while the heap was roomy, and runs in all the other pages.
struct FullHeap {
  FullHeap(u64 size, u64 bytes)
      : owner(fixed_heap(scaled(64 * MiB, 4 * GiB))), blocks(allocate(owner, bytes / size, size)) {
    for (const u64 run_bytes : {16 * kPage, kPage}) runs = joined(runs, fill(owner, run_bytes));
  }

  HostHeap owner;
  Blocks blocks;
  Blocks runs;
};

// `new_size` divides a page, or is one.
void expect_empty_pages_to_serve(u64 old_size, u64 new_size) {
  FullHeap full(old_size, scaled(std::min(old_size * 2048, 32 * MiB), 256 * MiB));
  // About one survivor in six pages, or in twelve blocks where those are large.
  thin_out(full.owner, full.blocks, static_cast<u32>(std::max<u64>(6 * kPage / old_size, 12)));
  const u64 pages = pages_sure_to_be_free(full.owner, full.blocks);
  CHECK(!full.blocks.empty() && pages > full.blocks.size());
  const Blocks added = allocate(full.owner, pages * kPage / new_size, new_size);
  expect_live(full.owner, joined(joined(full.blocks, full.runs), added));
}

// Checks that the contents are kept. True if the block stayed where it was.
bool resizes_in_place(const HostHeap& owner, Blocks& block, u64 bytes) {
  const u64 before = address(block.at(0));
  CHECK_EQ(run(owner, block, every(Op::realloc, bytes)), 0u);
  return address(block[0]) == before;
}

std::vector<u64> reserved_by_class(const HostHeap& owner) {
  std::vector<u64> figures;
  for (const rocalloc::ClassStats& each : owner.stats().classes) {
    figures.insert(figures.end(), {each.block_size, each.reserved_bytes});
  }
  return figures;
}

}  // namespace

TEST_CASE(scratch_blocks_stay_within_the_footprint_bound) {
  [[maybe_unused]] const LargeDevice device;
  const struct {
    u32 lanes, smallest, octaves;
    bool in_step;
  } shapes[] = {{scaled32(4, 256), 16, 8, false},
                {scaled32(4, 32), 16, 8, true},
                {1, 16, 12, false},
                {scaled32(1, 512), 16, 1, false},
                {scaled32(2, 64), 4096, 4, false},
                {scaled32(1, 64), 8192, 3, false},
                {scaled32(1, 16), 128 * KiB, 1, false}};
  for (const auto& shape : shapes) {
    const HostHeap owner = growing_heap(rocalloc::Options::kDeviceMemory);
    Bustle bustle{1, scaled32(kComputeUnits, 512), shape.lanes, shape.smallest, shape.octaves};
    bustle.in_step = shape.in_step;
    bustle.least_rounds = scaled32(shape.lanes == 1 ? 32 : 8, 1000);
    Blocks blocks;
    CHECK_EQ(run(owner, blocks, bustle).small_nulls, 0u);
    expect_footprint_bound(owner, audit(owner, blocks).live_bytes);
  }
}

TEST_CASE(a_step_of_growth_leaves_room_under_the_footprint_bound) {
  const struct {
    u64 initial, most;
  } rows[] = {{180 * MiB, 200 * MiB}, {GiB, GiB + GiB / 12}, {4 * GiB, 4 * GiB + GiB / 6}};
  for (const auto& row : rows) {
    const HostHeap owner = growing_heap(8 * GiB, row.initial);
    const u64 before = capacity(owner);
    for (const u64 bytes : {before, kPage}) allocate(owner, 1, bytes);
    CHECK(capacity(owner) > before);
    expect_at_most(capacity(owner), row.most, "after one step");
  }
}

TEST_CASE(blocks_that_lengthen_stay_within_the_footprint_bound) {
  [[maybe_unused]] const LargeDevice device;
  const HostHeap owner = growing_heap(rocalloc::Options::kDeviceMemory);
  Blocks blocks(scaled(u64{2} * kComputeUnits, 65536));
  for (u64 size = 256; size <= 16 * KiB; size += size / 8) {
    CHECK_EQ(run(owner, blocks, every(Op::realloc, size), scaled32(2, 256)), 0u);
  }
  expect_footprint_bound(owner, audit(owner, blocks).live_bytes);
}

TEST_CASE(many_small_launches_commit_little) {
  [[maybe_unused]] const LargeDevice device;
  const HostHeap owner = growing_heap(rocalloc::Options::kDeviceMemory);
  const u64 when_empty = owner.stats().committed_bytes;
  Random random(1);
  const auto draw = [&](u64) { return Call{Op::malloc, log_uniform(random, 4, 13)}; };
  Blocks all;
  for (u64 launch = 0; launch < scaled(30, 1000); ++launch) {
    Blocks blocks(scaled(kComputeUnits, 12));
    CHECK_EQ(run<kPlainCalls>(owner, blocks, draw, 1), 0u);
    all.insert(all.end(), blocks.begin(), blocks.end());
  }
  const rocalloc::Stats stats = audit(owner, all);
  CHECK(stats.live_bytes <= 20 * MiB);
  expect_at_most(stats.committed_bytes - when_empty, 128 * MiB, "committed");
}

TEST_CASE(a_large_request_is_served_while_small_blocks_come_and_go) {
  const u64 limit = scaled(32 * MiB, GiB);
  for (const bool is_fixed : {false, true}) {
    for (const u32 askers : {1u, 4u}) {
      const HostHeap owner = heap_of(limit, is_fixed);
      Bustle bustle = bustle_beside(limit / 4 / askers);
      bustle.askers = askers;
      // With so few threads, only larger blocks use slabs up as a GPU's crowd does.
      if (!check::on_gpu()) bustle.smallest = 8192, bustle.octaves = 2;
      Blocks small;
      const BustleResult result = run(owner, small, bustle);
      CHECK_EQ(result.large.size(), askers);
      CHECK_EQ(result.out_of_rounds, 0u);
      CHECK_EQ(result.small_nulls, 0u);
      expect_live(owner, joined(small, result.large));
    }
  }
}

TEST_CASE(a_large_request_keeps_the_memory_that_was_grown_for_it) {
  // The younger the heap, the more the small blocks want new pages too.
  for (const u32 rounds_before : {1u, 16u, 64u}) {
    const HostHeap owner = growing_heap(rocalloc::Options::kDeviceMemory);
    Bustle bustle = bustle_beside(GiB);
    bustle.least_rounds = rounds_before;
    Blocks small;
    const BustleResult result = run(owner, small, bustle);
    CHECK_EQ(result.large.size(), 1u);
    CHECK_EQ(result.out_of_rounds, 0u);
    expect_footprint_bound(owner, audit(owner, joined(small, result.large)).live_bytes);
  }
}

TEST_CASE(a_hopeless_request_gives_null_and_does_not_burden_the_others) {
  const HostHeap owner = fixed_heap(scaled(64 * MiB, 4 * GiB));
  Blocks runs = by_address(fill(owner, MiB));
  free_if(owner, runs, [](u64 i) { return i % 4 != 0; });
  // No hole reaches 4 MiB, and less than 4/5 of the heap is free.
  for (const u64 large : {8 * MiB, capacity(owner) / 5 * 4}) {
    Blocks small;
    Bustle bustle = bustle_beside(large);
    // Null takes some patience, which is measured by the clock.
    bustle.round_nanoseconds = scaled32(20000, 0);
    const BustleResult result = run(owner, small, bustle);
    CHECK_EQ(result.large_nulls, 1u);
    CHECK_EQ(result.out_of_rounds, 0u);
    CHECK_EQ(result.small_nulls, 0u);
#ifdef ROCALLOC_CPU
    // Threads whose slabs were taken away again and again would need many times the atomics.
    const auto atomics = [] {
      return rocalloc::detail::emulator::launch_counters().read_modify_writes;
    };
    bustle.round_nanoseconds = 0;
    bustle.most_rounds = 256;
    const u32 rounds = run(owner, small, bustle).rounds;
    const u64 disturbed = atomics();
    bustle.askers = 0;
    bustle.least_rounds = rounds / (bustle.waves * bustle.lanes);
    run(owner, small, bustle);
    expect_at_most(disturbed, 2 * atomics(), "atomics");
#endif
    expect_live(owner, joined(runs, small));
    free_all(owner, small);
  }
}

TEST_CASE(a_request_for_more_than_is_free_leaves_the_slabs_alone) {
  const HostHeap owner = fixed_heap(scaled(64 * MiB, 4 * GiB));
  const Blocks run_of_half = allocate(owner, 1, capacity(owner) / 2);
  Blocks small;
  Bustle bustle = bustle_beside(0);
  bustle.askers = 0;
  run(owner, small, bustle);
  // Slabs with no live block are the first that a search for room would take.
  free_if(owner, small, [](u64 i) { return i % 8 != 0; });
  const std::vector<u64> before = reserved_by_class(owner);
  CHECK(try_allocate(owner, 1, capacity(owner) / 4 * 3).empty());
  CHECK(reserved_by_class(owner) == before);
  expect_live(owner, joined(run_of_half, small));
}

TEST_CASE(empty_pages_among_survivors_serve_another_class) {
  expect_empty_pages_to_serve(4 * KiB, 2 * KiB);
  expect_empty_pages_to_serve(KiB, 16 * KiB);
}

TEST_CASE(empty_pages_among_survivors_serve_runs) { expect_empty_pages_to_serve(4 * KiB, kPage); }

TEST_CASE(empty_pages_among_survivors_that_straddle_pages_serve_other_sizes) {
  expect_empty_pages_to_serve(5 * KiB, 8 * KiB);
  expect_empty_pages_to_serve(44 * KiB, kPage);
}

TEST_CASE(empty_pages_among_survivors_larger_than_a_page_serve_other_sizes) {
  expect_empty_pages_to_serve(72 * KiB, 32 * KiB);
  expect_empty_pages_to_serve(208 * KiB, kPage);
}

TEST_CASE(a_stretch_of_empty_pages_in_a_slab_serves_one_long_run) {
  FullHeap full(16 * KiB, scaled(24 * MiB, 256 * MiB));
  full.blocks = by_address(full.blocks);
  free_if(full.owner, full.blocks, [](u64 i) { return i % 256 != 0; });
  // A stretch of 63 pages follows each survivor, which the first pages of other slabs may cut up.
  const Blocks added = allocate(full.owner, 2 * full.blocks.size(), 5 * kPage);
  expect_live(full.owner, joined(joined(full.blocks, full.runs), added));
}

TEST_CASE(one_empty_page_in_eight_is_found) {
  FullHeap full(8 * KiB, scaled(16 * MiB, 256 * MiB));
  // At random, since slabs may start at every eighth page.
  std::set<u64> emptied;
  std::vector<bool> goes;
  const u64 base = full.owner.regions()[0].address;
  for (const Block& block : full.blocks) {
    const u64 page = (address(block) - base) / kPage;
    goes.push_back(mix(page) % 8 == 0);
    if (goes.back()) emptied.insert(page);
  }
  free_if(full.owner, full.blocks, [&](u64 i) { return goes[i]; });
  // Some of them are the first of their slab, which it keeps.
  const Blocks added = try_allocate(full.owner, emptied.size(), kPage);
  CHECK(3 * added.size() >= emptied.size());
  expect_live(full.owner, joined(joined(full.blocks, full.runs), added));
}

TEST_CASE(a_slab_that_lost_pages_hands_out_only_its_own_and_closes_in_the_end) {
  for (const u64 size : {4 * KiB, 20 * KiB, 96 * KiB}) {
    FullHeap full(size, scaled(6 * MiB, 128 * MiB));
    const HostHeap& owner = full.owner;
    thin_out(owner, full.blocks, static_cast<u32>(std::max<u64>(6 * kPage / size, 12)));
    Blocks taken = allocate(owner, pages_sure_to_be_free(owner, full.blocks) / 2, kPage);
    CHECK(!taken.empty());
    Blocks refilled = fill(owner, size);
    expect_live(owner, joined(joined(full.blocks, full.runs), joined(taken, refilled)));
    free_all(owner, refilled);
    free_all(owner, full.blocks);
    taken = joined(taken, full.runs);
    expect_live(owner, joined(taken, allocate(owner, pages_sure_to_be_free(owner, {}), kPage)));
  }
}

TEST_CASE(trim_returns_the_empty_mappings_of_a_slab_with_a_survivor) {
  // So small a heap has mappings of 2 or 4 MiB, and one slab may span several.
  for (const u64 size : {16 * KiB, 44 * KiB, 104 * KiB, 208 * KiB}) {
    HostHeap owner = growing_heap(rocalloc::Options::kDeviceMemory, 16 * MiB);
    Blocks blocks = by_address(allocate(owner, 13 * MiB / size, size));
    free_if(owner, blocks, [](u64 i) { return i != 1; });
    owner.trim();
    expect_at_most(capacity(owner), 4 * MiB, "kept by trim()");
    expect_live(owner, blocks);
    // A chunk in a page that has gone back to the driver would fault here.
    expect_live(owner, joined(blocks, allocate(owner, 13 * MiB / size, size)));
  }
}

// The emulator's few blocks leave fewer holes to choose from, and their sum strays further.
TEST_CASE(a_nearly_full_heap_gives_no_null_under_steady_turnover) {
  const struct {
    u32 smallest_power, largest_power;
    u64 threads, percent_full;
  } rows[] = {{scaled32(12, 4), 16, scaled(4096, 1 << 18), 80},
              {scaled32(14, 4), 20, scaled(1024, 1 << 15), scaled(64, 70)}};
  for (const auto& row : rows) {
    // log_uniform draws an octave, whose mean is 1.5 times its start.
    const u64 mean = 3 * ((u64{1} << row.largest_power) - (u64{1} << row.smallest_power)) / 2 /
                     (row.largest_power - row.smallest_power);
    const HostHeap owner = fixed_heap(row.threads * mean * 100 / row.percent_full);
    Random random(row.largest_power);
    Blocks blocks(row.threads);
    const auto free_half = [&](u64) { return Call{random.one_in(2) ? Op::free : Op::inspect}; };
    const auto refill = [&](u64 i) {
      if (blocks[i].pointer) return Call{Op::inspect};
      return Call{Op::malloc, log_uniform(random, row.smallest_power, row.largest_power)};
    };
    for (u64 round = 0; round < scaled(6, 32); ++round) {
      CHECK_EQ(run<kPlainCalls>(owner, blocks, refill), 0u);
      run<kPlainCalls>(owner, blocks, free_half);
    }
    expect_live(owner, blocks);
  }
}

TEST_CASE(a_run_grows_in_place_into_free_pages) {
  const HostHeap owner = fixed_heap(64 * MiB);
  // Wherever runs are placed, this one has free pages after it: they were its neighbours'.
  Blocks block = by_address(fill(owner, MiB));
  free_if(owner, block, [](u64 i) { return i != 0; });
  for (const u64 bytes : {MiB + 1, 2 * MiB, 9 * MiB + 100, 40 * MiB, 41 * MiB}) {
    CHECK(resizes_in_place(owner, block, bytes));
    CHECK(block[0].size < bytes + kPage);
    expect_live(owner, block);
  }
  expect_live(owner, joined(block, fill(owner, MiB)));
}

TEST_CASE(a_run_grows_in_place_into_pages_that_must_be_committed) {
  const u64 unit = scaled(MiB, 128 * MiB);
  const HostHeap owner = growing_heap(64 * unit);
  Blocks block = allocate(owner, 1, 33 * unit);
  const u64 at_first = owner.stats().committed_bytes;
  for (const u64 bytes : {33 * unit + MiB, 45 * unit, 60 * unit}) {
    CHECK(resizes_in_place(owner, block, bytes));
    expect_live(owner, block);
  }
  CHECK(owner.stats().committed_bytes > at_first);
  const Block before = block[0];
  CHECK_EQ(run(owner, block, every(Op::realloc, 64 * unit)), 1u);
  CHECK_EQ(block[0].size, before.size);
  expect_live(owner, block);
}

TEST_CASE(a_run_grows_in_place_across_a_hole_that_trim_left) {
  HostHeap owner = growing_heap(128 * MiB);
  Blocks blocks;
  for (int i = 0; i < 24; ++i) blocks = joined(blocks, allocate(owner, 1, 4 * MiB));
  blocks = by_address(blocks);
  // The first and a middle one stay, and each is followed by a hole: the earlier must not be the
  // only one that growth will fill.
  free_if(owner, blocks, [](u64 i) { return i != 0 && i != 6 && i != 23; });
  CHECK(owner.trim() > 0);
  CHECK(owner.regions().size() >= 3);
  Blocks middle{blocks[1]};
  CHECK(resizes_in_place(owner, middle, address(blocks[2]) - address(blocks[1])));
  expect_live(owner, {blocks[0], middle[0], blocks[2]});
}

TEST_CASE(a_run_moves_when_a_page_that_it_needs_is_taken) {
  for (const u64 gap : {0u, 1u}) {
    const HostHeap owner = fixed_heap(16 * MiB);
    Blocks blocks = by_address(fill(owner, MiB));
    free_if(owner, blocks, [&](u64 i) { return i != 0 && i != 1 + gap; });
    Blocks first{blocks[0]};
    CHECK(!resizes_in_place(owner, first, address(blocks[1]) - address(blocks[0]) + 1));
    blocks[0] = first[0];
    // An attempt to grow in place must have left no page behind.
    expect_live(owner, joined(blocks, allocate(owner, pages_sure_to_be_free(owner, {}), kPage)));
  }
}

TEST_CASE(neighbouring_runs_grow_at_once_and_never_overlap) {
  const HostHeap owner = fixed_heap(scaled(32 * MiB, GiB));
  Blocks blocks = by_address(fill(owner, 5 * kPage));
  // Each has a gap after it, into which another that has to move may go first.
  const u64 end = blocks.size() / 4;
  free_if(owner, blocks, [&](u64 i) { return i % 3 != 0 || i >= end; });
  Random random(3);
  const auto resize = [&](u64) { return Call{Op::realloc, (5 + random.below(14)) * kPage}; };
  for (const u32 block_size : {256u, 1u, 3u}) {
    CHECK_EQ(run(owner, blocks, resize, block_size), 0u);
    expect_live(owner, blocks);
  }
}

TEST_CASE(a_run_that_shrinks_stays_and_gives_back_its_tail) {
  const HostHeap owner = fixed_heap(16 * MiB);
  Blocks block = allocate(owner, 1, capacity(owner));
  Blocks tails;
  // To over a half; to under a half, but over 256 KiB; to a half again, under that.
  for (const u64 pages : {160u, 159u, 5u, 3u}) {
    const u64 freed_pages = block[0].size / kPage - pages;
    CHECK(resizes_in_place(owner, block, pages * kPage - 8));
    CHECK_EQ(block[0].size, pages * kPage);
    tails = joined(tails, allocate(owner, 1, freed_pages * kPage));
    expect_live(owner, joined(block, tails));
  }
}

TEST_CASE(a_run_that_grows_moves_in_a_checked_heap) {
  rocalloc::Options options;
  options.initial = options.limit = 32 * MiB;
  options.checked = true;
  const HostHeap owner(options);
  Blocks block = allocate(owner, 1, MiB);
  for (const u64 bytes : {MiB + 16, 2 * MiB}) CHECK(!resizes_in_place(owner, block, bytes));
  CHECK(resizes_in_place(owner, block, MiB + 64));
  CHECK_EQ(block[0].size, MiB + 64);
  free_all(owner, block);
  owner.verify();
}

TEST_CASE(equal_large_blocks_fill_the_heap) {
  const u64 limit = scaled(GiB, 8 * GiB);
  for (const u64 size : {scaled(62'500'000, 500'000'000), scaled(19'000'000, 50'000'000)}) {
    for (const bool is_fixed : {false, true}) {
      const HostHeap one_by_one = heap_of(limit, is_fixed);
      while (!try_allocate(one_by_one, 1, size).empty()) {
      }
      expect_at_most(limit * 93 / 100, one_by_one.stats().live_blocks * size, "93% of the heap");
      const u64 served = try_allocate(heap_of(limit, is_fixed), scaled(128, 65536), size, 4).size();
      expect_at_most(limit * 93 / 100, served * size, "93% of the heap");
    }
  }
}

TEST_CASE(reusable_bytes_is_what_any_class_can_get) {
  FullHeap full(4 * KiB, scaled(8 * MiB, 256 * MiB));
  const HostHeap& owner = full.owner;
  CHECK_EQ(owner.stats().reusable_bytes, 0u);
  thin_out(owner, full.blocks, 100);
  const rocalloc::Stats stats = owner.stats();
  CHECK(stats.reusable_bytes >= pages_sure_to_be_free(owner, full.blocks) * kPage);
  CHECK(stats.reusable_bytes <= capacity(owner) - stats.occupied_bytes);
  CHECK_EQ(fill(owner, 32 * KiB).size() * 32 * KiB, stats.reusable_bytes);
  CHECK_EQ(owner.stats().reusable_bytes, 0u);
  full.owner.reset();
  CHECK_EQ(owner.stats().reusable_bytes, capacity(owner));
}

TEST_CASE(reusable_bytes_counts_idle_slabs_and_no_page_that_is_not_committed) {
  HostHeap owner = growing_heap(GiB);
  CHECK_EQ(owner.stats().reusable_bytes, capacity(owner));
  Blocks blocks = joined(allocate(owner, 100, 48), allocate(owner, 100, 20 * KiB));
  free_all(owner, blocks);
  CHECK(capacity(owner) > 0);
  CHECK_EQ(owner.stats().reusable_bytes, capacity(owner));
  owner.trim();
  CHECK_EQ(owner.stats().reusable_bytes, capacity(owner));
}

TEST_CASE(peak_committed_bytes_outlasts_trim) {
  const rocalloc::Stats fixed = fixed_heap(16 * MiB).stats();
  CHECK_EQ(fixed.peak_committed_bytes, fixed.committed_bytes);

  HostHeap owner = growing_heap(GiB);
  Blocks blocks = allocate(owner, 1, 100 * MiB);
  free_all(owner, blocks);
  // No stats() before this, so the peak cannot be a mere sample.
  const u64 returned = owner.trim();
  const u64 peak = owner.stats().committed_bytes + returned;
  CHECK(returned >= 100 * MiB);
  CHECK_EQ(owner.stats().peak_committed_bytes, peak);
  allocate(owner, 1, MiB);
  CHECK_EQ(owner.stats().peak_committed_bytes, peak);
  allocate(owner, 1, 200 * MiB);
  CHECK(owner.stats().committed_bytes > peak);
  CHECK_EQ(owner.stats().peak_committed_bytes, owner.stats().committed_bytes);
}
