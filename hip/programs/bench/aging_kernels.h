// The kernels of the `aging` rows and of `soak`: what long-lived programs do to a heap.
#pragma once

#include <type_traits>

#include "../../rocalloc.h"
#include "kernels.h"

namespace rocalloc::detail::bench {

// Which threads of a launch use the heap. They are its members, numbered from 0.
struct Crowd {
  u32 members = 0;
  u32 spacing = 1;  // threads to a member; the others sit out
  u32 alike = 1;    // so many members in a row draw the same sizes

  u32 threads() const { return members * spacing; }
  ROCALLOC_DEVICE u32 member() const { return thread_number() / spacing; }
  ROCALLOC_DEVICE bool takes_part() const {
    return thread_number() % spacing == 0 && member() < members;
  }
  ROCALLOC_DEVICE u32 draw(Sizes sizes, u32 round) const {
    return sizes.draw(member() / alike, round);
  }
};

struct AgingTally {
  u64 nulls;
  u64 added_bytes;  // allocated less freed, as asked for; it wraps
  u64 longest_call_ticks;
  u64 large_blocks;  // large requests that were served
  u64 moves;         // reallocs that changed the address
};

// One atomic a wave: one a thread would take longer than the calls that are being timed.
ROCALLOC_DEVICE void add_by_wave(u64& counter, u64 amount) {
  const u64 mask = gpu::lane_mask();
  const u64 sum = gpu::reduce(mask, amount);
  if (gpu::lane_id() == hw::first_lane(mask)) add_to(counter, sum);
}

ROCALLOC_DEVICE void raise_to(u64& counter, u64 value) {
  if (value != 0) hw::fetch_max<relaxed, device_scope>(&counter, value);
}

// An adapter is never given null. rocalloc's free makes that test itself.
template <class DeviceHeap>
ROCALLOC_DEVICE void free_unless_null(DeviceHeap& heap, void* block) {
  if (std::is_same_v<DeviceHeap, Heap> || block != nullptr) heap.free(block);
}

// What a member keeps between kernels: a block, or a list of them.
struct Holding {
  void* block;
  u64 bytes;
};

// In each round a member may free its block, and then, if it has none, may allocate one.
struct Turnover {
  Crowd crowd;
  Holding* holdings;
  Sizes sizes;
  u32 free_percent;
  u32 allocate_percent;
  u32 seed = 0;
  u32 rounds = 1;
  bool times_calls = false;
  // Else, on NVIDIA, lanes that skip a slow call run ahead, and the wave's parts take turns.
  bool rejoins_lanes = false;
};

template <class DeviceHeap>
__global__ void turn_over(DeviceHeap heap, Turnover work, AgingTally* tally) {
  if (!work.crowd.takes_part()) return;
  const u32 member = work.crowd.member();
  Holding held = work.holdings[member];
  const u64 bytes_before = held.bytes;
  const auto now = [&] { return work.times_calls ? hw::clock_ticks() : 0; };
  const u64 lanes = gpu::lane_mask();
  u64 longest = 0;
  ROCALLOC_NO_UNROLL
  for (u32 round = 0; round < work.rounds; ++round) {
    if (work.rejoins_lanes) gpu::sync_lanes(lanes);
    const u32 dice = scramble(work.seed) + 3 * round;
    const u64 start = now();
    if (held.block != nullptr && below(100, random_bits(member, dice)) < work.free_percent) {
      heap.free(held.block);
      held = {};
    }
    const u64 freed = now();
    longest = larger(longest, freed - start);
    if (held.block != nullptr) continue;
    if (below(100, random_bits(member, dice + 1)) >= work.allocate_percent) continue;
    const u32 size = work.crowd.draw(work.sizes, dice + 2);
    void* block = heap.malloc(size);
    longest = larger(longest, now() - freed);
    if (block == nullptr) {
      add_to(tally->nulls, 1);
    } else {
      *static_cast<u32*>(block) = member;
      held = {block, size};
    }
  }
  work.holdings[member] = held;
  raise_to(tally->longest_call_ticks, longest);
  add_by_wave(tally->added_bytes, held.bytes - bytes_before);
}

// Zero at the start of a kernel.
struct ScratchSignals {
  u32 busy_members;
  u32 answered;
};

// Members allocate and free in a loop. With `large_bytes`, the first of them waits until the loop
// is busy, and asks for one such block instead.
struct Scratch {
  static constexpr u32 kWidestWave = 64;

  Crowd crowd;
  Sizes sizes;
  u32 rounds;
  u64 large_bytes = 0;
  bool ends_with_answer = true;
};

ROCALLOC_DEVICE void wait_until_busy(const Scratch& work, ScratchSignals* signals) {
  const u32 enough = smaller(work.crowd.members / 2, 1024U);
  // Bounded, since nothing promises that the other waves run meanwhile.
  for (u32 polls = 0; polls < 100000; ++polls) {
    if (hw::load<relaxed, device_scope>(&signals->busy_members) >= enough) return;
    hw::sleep(1000);
  }
}

template <class DeviceHeap>
__global__ void use_scratch(DeviceHeap heap, Scratch work, ScratchSignals* signals,
                            AgingTally* tally) {
  if (!work.crowd.takes_part()) return;
  // The rest of its wave sits out, since lanes in lockstep would wait with it.
  if (work.large_bytes != 0 && thread_number() < Scratch::kWidestWave) {
    if (thread_number() != 0) return;
    wait_until_busy(work, signals);
    const u64 start = hw::clock_ticks();
    void* block = heap.malloc(work.large_bytes);
    raise_to(tally->longest_call_ticks, hw::clock_ticks() - start);
    add_to(tally->large_blocks, block != nullptr ? 1 : 0);
    hw::store<relaxed, device_scope>(&signals->answered, 1);
    free_unless_null(heap, block);
    return;
  }
  const bool watches = work.large_bytes != 0 && work.ends_with_answer;
  const u32 busy_round = smaller(work.rounds / 4, 16U);
  ROCALLOC_NO_UNROLL
  for (u32 round = 0; round < work.rounds; ++round) {
    void* block = heap.malloc(work.crowd.draw(work.sizes, round));
    if (block == nullptr) {
      add_to(tally->nulls, 1);
    } else {
      *static_cast<u32*>(block) = round;
    }
    free_unless_null(heap, block);
    if (round == busy_round) hw::fetch_add<relaxed, device_scope>(&signals->busy_members, 1);
    if (watches && round % 8 == 0 && hw::load<relaxed, device_scope>(&signals->answered)) return;
  }
}

// Each member takes a block from one size to another by realloc, in equal steps, and keeps it.
struct Resizing {
  Crowd crowd;
  u64 from;
  u64 to;
  u32 steps;
};

template <class DeviceHeap>
__global__ void resize_blocks(DeviceHeap heap, Resizing work, AgingTally* tally) {
  if (!work.crowd.takes_part()) return;
  const long long stride = static_cast<long long>(work.to - work.from) / work.steps;
  char* block = nullptr;
  u64 moves = 0;
  ROCALLOC_NO_UNROLL
  for (u32 step = 0; step <= work.steps; ++step) {
    const u64 bytes = work.from + static_cast<u64>(stride * step);
    char* resized = static_cast<char*>(heap.realloc(block, bytes));
    if (resized == nullptr) {
      add_to(tally->nulls, 1);
      break;
    }
    moves += block != nullptr && resized != block ? 1 : 0;
    block = resized;
    block[bytes - 1] = 1;
  }
  add_by_wave(tally->moves, moves);
}

// Each member keeps a stack of 2 to 12 frames, whose depth rises and falls from step to step.
struct Stacks {
  Crowd crowd;
  Holding* holdings;
  u32 frame_bytes;
  u32 step;
};

template <class DeviceHeap>
__global__ void push_and_pop(DeviceHeap heap, Stacks work, AgingTally* tally) {
  if (!work.crowd.takes_part()) return;
  const u32 member = work.crowd.member();
  const u32 phase = (member * 7 + work.step * 3) % 64;
  const u64 wanted = u64{2 + smaller(phase, 63 - phase) / 3} * work.frame_bytes;
  const Holding before = work.holdings[member];
  auto* top = static_cast<Link*>(before.block);
  u64 bytes = before.bytes;
  // The top frame is replaced even where the depth stays.
  for (; bytes >= wanted; bytes -= work.frame_bytes) {
    Link* next = top->next;
    heap.free(top);
    top = next;
  }
  for (; bytes < wanted; bytes += work.frame_bytes) {
    auto* frame = static_cast<Link*>(heap.malloc(work.frame_bytes));
    if (frame == nullptr) {
      add_to(tally->nulls, 1);
      break;
    }
    frame->next = top;
    top = frame;
  }
  work.holdings[member] = {top, bytes};
  add_by_wave(tally->added_bytes, bytes - before.bytes);
}

}  // namespace rocalloc::detail::bench
