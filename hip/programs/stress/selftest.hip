// The checks behind `rocalloc doctor --selftest`. The argument names one of them.
//
// Each prints one line on what it did, or says on standard error what went wrong.
#include <cstdio>
#include <map>
#include <string>

#include "driver.h"
#include "selftest_memory.h"

namespace {

using namespace rocalloc::detail;
using namespace rocalloc::detail::stress;
namespace gpu = rocalloc::gpu;

constexpr u32 kMasks = 64;
constexpr u32 kPrimitives = 6;
constexpr const char* kPrimitiveNames[kPrimitives] = {"ballot",  "match_any", "broadcast",
                                                      "shuffle", "reduce",    "scan"};

ROCALLOC_HOST_DEVICE u64 mask_for(u32 index, u32 wave_size) {
  const u64 whole = ~u64{0} >> (64 - wave_size);
  if (index == 0) return whole;
  if (index == 1) return whole & 0x5555555555555555ull;
  return (index == 2 ? 0 : mix(index) & whole) | u64{1} << (wave_size - 1);
}

ROCALLOC_HOST_DEVICE u64 lane_value(u32 lane) { return mix(lane % 5 + 1); }

struct Answers {
  u64 values[kPrimitives];
};

__global__ void call_primitives(Answers* answers) {
  const u32 lane = gpu::lane_id();
  const u64 mask = mask_for(blockIdx.x, gpu::wave_size());
  if ((mask >> lane & 1) == 0) return;
  const u64 x = lane_value(lane);
  u64* const values = answers[blockIdx.x * blockDim.x + lane].values;
  values[0] = gpu::ballot(mask, x % 2 == 1);
  values[1] = gpu::match_any(mask, x);
  values[2] = gpu::broadcast(mask, x);
  values[3] = gpu::shuffle(mask, (lane + 7) % gpu::wave_size(), x);
  values[4] = gpu::reduce(mask, x);
  values[5] = gpu::scan(mask, x);
}

Answers plain_loop(u64 mask, u32 lane, u32 wave_size) {
  Answers answers{};
  for (u32 other = wave_size; other-- != 0;) {
    if ((mask >> other & 1) == 0) continue;
    const u64 x = lane_value(other);
    answers.values[0] |= x % 2 << other;
    answers.values[1] |= u64{x == lane_value(lane)} << other;
    answers.values[2] = x;
    answers.values[3] += other == (lane + 7) % wave_size ? x : 0;
    answers.values[4] += x;
    answers.values[5] += other <= lane ? x : 0;
  }
  return answers;
}

void check_primitives() {
  const runtime::DeviceInfo device = runtime::device_info(runtime::current_device());
  const u32 lanes = device.wave_size;
  const DeviceArray<Answers> results(std::vector<Answers>(usize{kMasks} * lanes));
  hipLaunchKernelGGL(call_primitives, dim3(kMasks), dim3(lanes), 0, nullptr, results.data());
  runtime::synchronize();
  const std::vector<Answers> answers = results.to_host();
  for (u32 thread = 0; thread < answers.size(); ++thread) {
    const u64 mask = mask_for(thread / lanes, lanes);
    const u32 lane = thread % lanes;
    if ((mask >> lane & 1) == 0) continue;
    const Answers expected = plain_loop(mask, lane, lanes);
    for (u32 i = 0; i < kPrimitives; ++i) {
      const std::string what = std::string(kPrimitiveNames[i]) + " in lane " +
                               std::to_string(lane) + " of mask " + std::to_string(mask);
      require_equal(answers[thread].values[i], expected.values[i], what.c_str());
    }
  }
  std::printf("%u masks of %u lanes on %s (%s)\n", kMasks, lanes, device.name.c_str(),
              device.arch.c_str());
}

__global__ void call_host(rocalloc::Client host, u64* replies) {
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (u32 turn = 0; turn <= thread % 3; ++turn) {
    replies[thread] = host.call<u64>(1 + thread % 2, replies[thread] + thread);
  }
}

void check_rpc() {
  constexpr u32 kBlocks = 16;
  constexpr u32 kThreads = 100;
  rocalloc::Server server;
  server.handle<u64, u64>(1, [](u64 x) { return mix(x); });
  server.handle<u64, u64>(2, [](u64 x) { return ~mix(x); });
  const DeviceArray<u64> results(std::vector<u64>(usize{kBlocks} * kThreads));
  hipLaunchKernelGGL(call_host, dim3(kBlocks), dim3(kThreads), 0, nullptr, server.client(),
                     results.data());
  runtime::synchronize();
  const std::vector<u64> replies = results.to_host();
  u32 calls = 0;
  for (u32 thread = 0; thread < replies.size(); ++thread) {
    u64 expected = 0;
    for (u32 turn = 0; turn <= thread % 3; ++turn, ++calls) {
      expected = thread % 2 == 0 ? mix(expected + thread) : ~mix(expected + thread);
    }
    require_equal(replies[thread], expected,
                  ("thread " + std::to_string(thread) + "'s reply").c_str());
  }
  std::printf("%u divergent calls answered\n", calls);
}

// Row r has r items: r, r + 1 and so on.
__global__ void write_rows(rocalloc::Rows<u32> rows) {
  const u32 row = blockIdx.x * blockDim.x + threadIdx.x;
  auto out = rows.writer(row);
  for (u32 item = row; item < 2 * row; ++item) out.push(item);
}

__global__ void write_vectors(rocalloc::Heap heap, u32** lists, u32* lengths) {
  const u32 row = blockIdx.x * blockDim.x + threadIdx.x;
  rocalloc::Vector<u32> list(heap);
  for (u32 item = row; item < 2 * row; ++item) list.push_back(item);
  lengths[row] = static_cast<u32>(list.size());
  lists[row] = list.release();
}

void check_containers() {
  constexpr u32 kBlocks = 4;
  constexpr u32 kThreads = 64;
  constexpr u32 kRows = kBlocks * kThreads;
  std::vector<u32> expected;
  for (u32 row = 0; row < kRows; ++row) {
    for (u32 item = row; item < 2 * row; ++item) expected.push_back(item);
  }
  rocalloc::HostHeap owner = fixed_heap(32 * MiB);
  const DeviceArray<long long> offsets{std::vector<long long>(kRows + 1)};
  const DeviceArray<u32> from_rows{std::vector<u32>(expected.size())};
  rocalloc::HostRows<u32> staged(owner, kRows);
  hipLaunchKernelGGL(write_rows, dim3(kBlocks), dim3(kThreads), 0, nullptr, staged.rows());
  require_equal(staged.write_offsets(offsets.data()), expected.size(), "the items of the rows");
  staged.write_values(from_rows.data());
  require(from_rows.to_host() == expected, "the rows hold wrong items");

  const DeviceArray<u32*> lists{std::vector<u32*>(kRows)};
  const DeviceArray<u32> lengths{std::vector<u32>(kRows)};
  const DeviceArray<u32> from_vectors{std::vector<u32>(expected.size())};
  hipLaunchKernelGGL(write_vectors, dim3(kBlocks), dim3(kThreads), 0, nullptr, owner.heap(),
                     lists.data(), lengths.data());
  require_equal(owner.write_offsets(lengths.data(), kRows, offsets.data()), expected.size(),
                "the items of the vectors");
  owner.pack(lists.data(), offsets.data(), kRows, from_vectors.data(), true);
  require(from_vectors.to_host() == expected, "the vectors hold wrong items");
  owner.verify();
  std::printf("%zu items through Rows, and through Vector and pack\n", expected.size());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> parts{{"primitives", check_primitives},
                                                {"rpc", check_rpc},
                                                {"growth", check_growth},
                                                {"copies", check_copies},
                                                {"trim", [] { check_trim(runtime::free_bytes); }},
                                                {"containers", check_containers}};
  const auto part = parts.find(argc == 2 ? argv[1] : "");
  require(part != parts.end(), "name one part of the self-test");
  part->second();
  return 0;
} catch (const Unsupported& reason) {
  constexpr int kSkipStatus = 77;
  std::puts(reason.what());
  return kSkipStatus;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
