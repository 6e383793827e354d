// The wave primitives and atomics, each against a plain loop.
#include <gpu_utils.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "check.h"

namespace {

using namespace rocalloc;
using namespace rocalloc::detail;

constexpr u32 kAbsent = ~0u;

// Lanes of one wave with the same group form a mask, and all groups make their calls together.
struct Input {
  u32 group;
  u32 source;
  u64 value;
};

struct Output {
  u64 mask, ballot, match, broadcast, shuffle, reduce, scan;
  u32 lane, rank, count, first;
};

__global__ void read_wave_size(u32* size) { *size = gpu::wave_size(); }

u32 wave_size() {
  const check::Buffer<u32> size(1);
  hipLaunchKernelGGL(read_wave_size, 1, 1, 0, 0, size.data());
  return size.to_host()[0];
}

template <class T>
__global__ void call_each(const Input* inputs, const u64* masks, Output* outputs) {
  const u64 i = hw::thread_index();
  if (inputs[i].group == kAbsent) return;
  const u64 mask = masks[i];
  const T x = T(inputs[i].value);
  Output& out = outputs[i];
  out.mask = mask;
  out.ballot = gpu::ballot(mask, x & 1);
  out.match = gpu::match_any(mask, x);
  out.broadcast = gpu::broadcast(mask, x);
  out.shuffle = gpu::shuffle(mask, inputs[i].source, x);
  gpu::sync_lanes(mask);
  out.reduce = gpu::reduce(mask, x);
  out.scan = gpu::scan(mask, x);
  out.lane = gpu::lane_id();
  out.rank = hw::rank_in(mask);
  out.count = hw::lanes_in(mask);
  out.first = hw::first_lane(mask);
}

template <class T>
Output by_plain_loop(const Input* wave, u32 size, u32 lane) {
  using Word = hw::Word<T>;
  Output out{};
  Word sum = 0;
  for (u32 other = 0; other < size; ++other) {
    if (wave[other].group != wave[lane].group) continue;
    const T x = T(wave[other].value);
    if (!out.mask) {
      out.broadcast = x;
      out.first = other;
    }
    out.mask |= u64{1} << other;
    out.ballot |= u64(x & 1) << other;
    out.match |= u64{x == T(wave[lane].value)} << other;
    if (other == wave[lane].source) out.shuffle = x;
    sum += Word(x);
    if (other == lane) {
      out.scan = T(sum);
      out.rank = out.count;
    }
    ++out.count;
  }
  out.reduce = T(sum);
  out.lane = lane;
  return out;
}

template <class T>
void compare(const std::vector<Input>& inputs, u32 size) {
  std::vector<Output> expected;
  std::vector<u64> masks;
  for (u32 i = 0; i < inputs.size(); ++i) {
    expected.push_back(by_plain_loop<T>(&inputs[i - i % size], size, i % size));
    masks.push_back(expected.back().mask);
  }
  const check::Buffer<Input> device_inputs(inputs);
  const check::Buffer<u64> device_masks(masks);
  const check::Buffer<Output> outputs(inputs.size());
  hipLaunchKernelGGL(call_each<T>, u32(inputs.size() / 128), 128, 0, 0, device_inputs.data(),
                     device_masks.data(), outputs.data());
  const std::vector<Output> got = outputs.to_host();
  for (u32 i = 0; i < inputs.size(); ++i) {
    if (inputs[i].group == kAbsent) continue;
    for (const auto field : {&Output::mask, &Output::ballot, &Output::match, &Output::broadcast,
                             &Output::shuffle, &Output::reduce, &Output::scan}) {
      CHECK_EQ(got[i].*field, expected[i].*field);
    }
    for (const auto field : {&Output::lane, &Output::rank, &Output::count, &Output::first}) {
      CHECK_EQ(got[i].*field, expected[i].*field);
    }
  }
}

// `group_of(wave, lane, random)` deals the lanes into masks.
template <class GroupOf>
void compare_on_masks(GroupOf group_of) {
  constexpr u32 kWaves = 128;
  const u32 size = wave_size();
  std::mt19937_64 random(1);
  std::vector<Input> inputs;
  for (u32 wave = 0; wave < kWaves; ++wave) {
    // One value, a few, some that differ only in their high half, or all different.
    const u64 varying[] = {0, 3, u64{3} << 40, ~u64{0}};
    const u64 base = random();
    for (u32 lane = 0; lane < size; ++lane) {
      const u32 group = group_of(wave, lane, random);
      const u32 source = random() % 16 ? u32(random() % (size + 4)) : u32(random());
      inputs.push_back({group, source, base ^ (random() & varying[wave / 2 % 4])});
    }
  }
  compare<u32>(inputs, size);
  compare<int>(inputs, size);
  compare<u64>(inputs, size);
  compare<long>(inputs, size);
}

__global__ void record_lane_masks(u64* masks) {
  const u64 i = hw::thread_index();
  if (i % 3 == 0) return;
  const u64 mask = gpu::lane_mask();
  masks[i] = gpu::ballot(mask, true);
}

__global__ void pass_round_the_wave(u32* slots, u32* received) {
  const u64 i = hw::thread_index();
  const u64 mask = gpu::lane_mask();
  hw::note_write(&slots[i], 4);
  slots[i] = u32(i) + 1;
  gpu::sync_lanes(mask);
  const u64 leader = i - gpu::lane_id() + hw::first_lane(mask);
  hw::note_read(&slots[leader], 4);
  received[i] = slots[leader] == leader + 1;
}

struct Place {
  hw::ThreadId id;
  u32 lane, waves, visits;
};

__global__ void record_places(Place* places) {
  Place& place = places[hw::thread_index()];
  place.id = {{blockIdx.x, blockIdx.y, blockIdx.z}, hw::thread_id().thread};
  place.lane = gpu::lane_id();
  place.waves = hw::waves_in_launch();
  atomicAdd(&place.visits, 1u);
}

template <class W>
struct Words {
  W added, subtracted, ored, anded, greatest, exchanged, swapped, stored;
};

template <class W>
__global__ void update_words(Words<W>* words, W* tickets, W* displaced) {
  const u64 i = hw::thread_index();
  const W bit = W{1} << i % (8 * sizeof(W) - 1);
  const W high = W{1} << (8 * sizeof(W) - 1);
  tickets[i] = hw::fetch_add<relaxed, device_scope>(&words->added, 1);
  hw::fetch_sub<release, device_scope>(&words->subtracted, 3);
  hw::fetch_or<acquire, device_scope>(&words->ored, bit);
  hw::fetch_and<acq_rel, device_scope>(&words->anded, ~bit);
  hw::fetch_max<relaxed, system_scope>(&words->greatest, i % 2 ? W(i) : high + W(i));
  displaced[i] = hw::exchange<acq_rel, system_scope>(&words->exchanged, W(i) + 1);
  for (W seen = hw::load<acquire, device_scope>(&words->swapped);;) {
    const W expected = seen;
    seen = hw::compare_exchange<acq_rel, device_scope>(&words->swapped, expected, expected + 2);
    if (seen == expected) break;
  }
  hw::store<release, system_scope>(&words->stored, high + 5);
}

template <class W>
__global__ void post_updates(Words<W>* words) {
  const W i = threadIdx.x;
  hw::post_add<device_scope>(&words->added, i);
  hw::post_sub<device_scope>(&words->subtracted, 3);
  hw::post_or<device_scope>(&words->ored, i);
  hw::post_and<system_scope>(&words->anded, ~i);
  hw::post_max<device_scope>(&words->greatest, i % 2 ? i : ~i);
}

template <class W>
void compare_posted_updates() {
  const check::Buffer<Words<W>> words(std::vector<Words<W>>{{0, 0, 0, ~W{0}, 0, 0, 0, 0}});
  hipLaunchKernelGGL(post_updates<W>, 2, 100, 0, 0, words.data());
  const Words<W> got = words.to_host()[0];
  CHECK_EQ(got.added, 9900);
  CHECK_EQ(got.subtracted, W{0} - 600);
  CHECK_EQ(got.ored, 127);
  CHECK_EQ(got.anded, ~W{127});
  CHECK_EQ(got.greatest, ~W{0});
}

template <class W>
void compare_atomics() {
  constexpr u32 kThreads = 300;
  const W high = W{1} << (8 * sizeof(W) - 1);
  const check::Buffer<Words<W>> words(std::vector<Words<W>>{{0, 0, 0, ~W{0}, 0, 0, 0, 0}});
  const check::Buffer<W> tickets(kThreads);
  const check::Buffer<W> displaced(kThreads);
  hipLaunchKernelGGL(update_words<W>, 3, 100, 0, 0, words.data(), tickets.data(), displaced.data());
  const Words<W> got = words.to_host()[0];
  CHECK_EQ(got.added, kThreads);
  CHECK_EQ(got.subtracted, W{0} - 3 * kThreads);
  CHECK_EQ(got.ored, ~high);
  CHECK_EQ(got.anded, high);
  CHECK_EQ(got.greatest, high + kThreads - 2);
  CHECK_EQ(got.swapped, 2 * kThreads);
  CHECK_EQ(got.stored, high + 5);

  const auto counts_from_zero = [](std::vector<W> values) {
    std::vector<W> expected(values.size());
    std::iota(expected.begin(), expected.end(), 0);
    return std::is_permutation(values.begin(), values.end(), expected.begin());
  };
  CHECK(counts_from_zero(tickets.to_host()));
  std::vector<W> chain = displaced.to_host();
  chain.push_back(got.exchanged);
  CHECK(counts_from_zero(chain));
}

__global__ void use_short_atomics(u16* shorts, u32* wrong) {
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (int round = 0; round < 8; ++round) {
    hw::store_short<device_scope>(shorts + thread, u16(0xF000 + thread));
    const u32 before = hw::fetch_and_short<device_scope>(shorts + thread, 0x7FFF);
    const u32 after = hw::load_short<device_scope>(shorts + thread);
    if (before != 0xF000 + thread || after != 0x7000 + thread) atomicAdd(wrong, 1u);
  }
}

__global__ void scan_bits(const u64* values, u32* found) {
  const u64 x = values[threadIdx.x];
  u32* out = found + 6 * threadIdx.x;
  out[0] = hw::popcount(x);
  out[1] = hw::lowest_bit(x);
  out[2] = hw::highest_bit(x);
  const u32 folded = u32(x | x >> 32);
  out[3] = hw::popcount(folded);
  out[4] = hw::lowest_bit(folded);
  out[5] = hw::highest_bit(folded);
}

__global__ void sleep_until_the_clock_moves(u64* ticks) {
  ticks[0] = hw::clock_ticks();
  for (u32 naps = 0; naps < 1000; ++naps) hw::sleep(1000);
  ticks[1] = hw::clock_ticks();
}

struct Totals {
  int sum, least, most;
  float halves;
  u64 wide;
};

__global__ void use_hip_atomics(Totals* totals) {
  const int i = int(threadIdx.x) - 50;
  atomicAdd(&totals->sum, i);
  atomicMin(&totals->least, i);
  atomicMax(&totals->most, i);
  atomicAdd(&totals->halves, 0.5f);
  atomicAdd(&totals->wide, 1ull << 32);
  __threadfence();
}

}  // namespace

TEST_CASE(wave_calls_on_full_masks) {
  compare_on_masks([](u32, u32, auto&) { return 0u; });
}

TEST_CASE(wave_calls_on_alternating_masks) {
  compare_on_masks([](u32 wave, u32 lane, auto&) { return (wave + lane) % 2 ? 0 : kAbsent; });
}

TEST_CASE(wave_calls_on_single_lanes) {
  const u32 size = wave_size();
  compare_on_masks([=](u32 wave, u32 lane, auto&) { return lane == wave % size ? 0 : kAbsent; });
}

TEST_CASE(wave_calls_on_random_masks) {
  compare_on_masks(
      [](u32 wave, u32, auto& random) { return random() % 8 > wave % 8 ? kAbsent : 0; });
}

TEST_CASE(wave_calls_by_several_groups_at_once) {
  compare_on_masks([](u32 wave, u32, auto& random) { return u32(random() % (2 + wave % 9)); });
  compare_on_masks([](u32, u32 lane, auto&) { return lane; });
}

TEST_CASE(lane_mask_holds_the_caller_and_only_lanes_that_agree) {
  const u32 size = wave_size();
  const check::Buffer<u64> buffer(1024);
  hipLaunchKernelGGL(record_lane_masks, 4, 256, 0, 0, buffer.data());
  const std::vector<u64> masks = buffer.to_host();
  for (u32 i = 0; i < masks.size(); ++i) {
    CHECK_EQ(masks[i] >> i % size & 1, i % 3 != 0);
    for (u32 lane = 0; lane < 64; ++lane) {
      if (masks[i] >> lane & 1) CHECK(lane < size && masks[i - i % size + lane] == masks[i]);
    }
  }
}

TEST_CASE(sync_lanes_shows_each_lane_the_others_writes) {
  const check::Buffer<u32> slots(1000);
  const check::Buffer<u32> received(1000);
  hipLaunchKernelGGL(pass_round_the_wave, 10, 100, 0, 0, slots.data(), received.data());
  CHECK(received.to_host() == std::vector<u32>(1000, 1));
}

TEST_CASE(three_dimensional_blocks_fill_waves_in_order) {
  const u32 size = wave_size();
  const check::Buffer<Place> buffer(24 * 105);
  hipLaunchKernelGGL(record_places, dim3(2, 3, 4), dim3(3, 5, 7), 0, 0, buffer.data());
  const std::vector<Place> places = buffer.to_host();
  for (u32 i = 0; i < places.size(); ++i) {
    const auto& [block, thread] = places[i].id;
    CHECK_EQ(places[i].visits, 1);
    CHECK_EQ(block.x + 2 * block.y + 6 * block.z, i / 105);
    CHECK(thread.x == i % 3 && thread.y == i / 3 % 5 && thread.z == i / 15 % 7);
    CHECK_EQ(places[i].lane, i % 105 % size);
    CHECK_EQ(places[i].waves, 24 * ((105 + size - 1) / size));
  }
}

TEST_CASE(atomics_lose_no_update) {
  compare_atomics<u32>();
  compare_atomics<u64>();
  compare_posted_updates<u32>();
  compare_posted_updates<u64>();
}

TEST_CASE(short_atomics_leave_the_other_half_of_a_word_alone) {
  constexpr u32 kThreads = 200;
  const check::Buffer<u16> shorts(kThreads);
  const check::Buffer<u32> wrong(1);
  hipLaunchKernelGGL(use_short_atomics, kThreads / 5, 5, 0, 0, shorts.data(), wrong.data());
  CHECK_EQ(wrong.to_host()[0], 0);
  const std::vector<u16> left = shorts.to_host();
  for (u32 i = 0; i < kThreads; ++i) CHECK_EQ(left[i], 0x7000 + i);
}

TEST_CASE(bit_scans_match_a_plain_loop) {
  std::mt19937_64 random(2);
  std::vector<u64> values;
  std::vector<u32> expected;
  for (u32 i = 0; i < 256; ++i) {
    const u64 x = (i < 64 ? 1 : random() >> i % 63 | 1) << i % 64;
    values.push_back(x);
    for (const u64 word : {x, u64{u32(x | x >> 32)}}) {
      std::set<u32> bits;
      for (u32 bit = 0; bit < 64; ++bit) {
        if (word >> bit & 1) bits.insert(bit);
      }
      expected.insert(expected.end(), {u32(bits.size()), *bits.begin(), *bits.rbegin()});
    }
  }
  const check::Buffer<u64> device_values(values);
  const check::Buffer<u32> found(expected.size());
  hipLaunchKernelGGL(scan_bits, 1, 256, 0, 0, device_values.data(), found.data());
  CHECK(found.to_host() == expected);
}

TEST_CASE(the_clock_advances_while_a_lane_sleeps) {
  const check::Buffer<u64> buffer(2);
  hipLaunchKernelGGL(sleep_until_the_clock_moves, 1, 1, 0, 0, buffer.data());
  const std::vector<u64> ticks = buffer.to_host();
  CHECK(ticks[1] > ticks[0]);
}

TEST_CASE(hip_atomics_work_on_signed_floating_and_wide_values) {
  const check::Buffer<Totals> buffer(1);
  hipLaunchKernelGGL(use_hip_atomics, 1, 100, 0, 0, buffer.data());
  const Totals totals = buffer.to_host()[0];
  CHECK_EQ(totals.sum, -50);
  CHECK_EQ(totals.least, -50);
  CHECK_EQ(totals.most, 49);
  CHECK_EQ(totals.halves, 50.0f);
  CHECK_EQ(totals.wide, 100ull << 32);
}
