// The table of rows, and the command line of a benchmark program:
//
//   PROGRAM [--list] [--allocator NAME]... [--runs N] [--shrink N] [ROW | GROUP]...
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <set>
#include <string>
#include <vector>

#include "aging_common_rows.h"
#include "options.h"
#include "sweeps.h"

namespace rocalloc::detail::bench {

// The rows that need only an adapter. Those with heaps of one size are together, since the vendor's
// heap is slow to resize.
inline std::vector<Row> common_rows() {
  constexpr unsigned kReal = kAdapter | kRocalloc;
  constexpr unsigned kAll = kReal | kFloor | kBump | kVendor;
  return {
      {"fixed-16", "main", kAll, fixed_row<16>},
      {"fixed-64", "main", kAll, fixed_row<64>},
      {"fixed-256", "main", kAll, fixed_row<256>},
      {"fixed-4096", "main", kAll, fixed_row<4096>},
      {"mixed", "main", kAll, mixed_row},
      {"churn", "main", kAll, churn_row},
      {"pair", "main", kAll, pair_row},
      {"divergent", "main", kAll, divergent_row},
      {"large-64k", "main", kReal | kFloor | kVendor, large_row<64 * kKiB, 8>},
      {"large-4m", "main", kReal | kFloor | kVendor, large_row<4 * kMiB, 4>},
      {"registers", "main", kEmulated ? 0 : kAll, registers_row},
      {"fill-48", "main", kReal | kVendor, fill_row<48>},
      {"fill-1050", "main", kReal | kVendor, fill_row<1050>},
      {"fill-mixed", "main", kReal | kVendor, fill_mixed_row},
      {"refill", "main", kReal, refill_row},
      {"sweep-size", "sweeps", kReal | kFloor, size_sweep},
      {"sweep-threads", "sweeps", kReal | kFloor, thread_sweep},
      {"sweep-lanes", "sweeps", kReal | kFloor, lane_sweep},
      {"sweep-packed", "sweeps", kReal, crowding_sweep<Room::packed>},
      {"sweep-holes", "sweeps", kReal, crowding_sweep<Room::scattered>},
      {"sweep-heap", "sweeps", kReal | kFloor, heap_sweep},
      {"all-fail", "sweeps", kReal, all_fail_row},
      {"producer-consumer", "long", kReal | kFloor, producer_consumer_row},
      {"creep", "long", kAdapter | kFloor, creep_row},
  };
}

struct Selection {
  std::set<std::string> rows;  // and groups
  std::set<std::string> allocators;
  Scale scale = kEmulated ? Scale::emulated() : Scale{};
  bool list = false;
};

inline void shrink(Scale& scale, u32 divisor) {
  if ((divisor & (divisor - 1)) != 0) throw Error("--shrink takes a power of two");
  if (kEmulated) return;  // as small as the rows can be already
  scale.heap /= divisor;
  scale.fill_heap /= divisor;
  scale.crowded_heap /= divisor;
  scale.batch_threads /= divisor;
  scale.loop_threads /= divisor;
}

inline Selection parse_arguments(int argc, char** argv, const std::vector<Row>& rows,
                                 const std::vector<Allocator>& allocators) {
  Selection selection;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const auto value = [&] {
      if (++i == argc) throw Error(word + " needs a value");
      return argv[i];
    };
    if (word == "--list") {
      selection.list = true;
    } else if (word == "--runs") {
      selection.scale.runs = parse_count(word, value(), kMostRuns);
    } else if (word == "--shrink") {
      shrink(selection.scale, parse_count(word, value(), 64));
    } else if (word == "--allocator") {
      const std::string name = value();
      const auto matches = [&](const Allocator& allocator) { return name == allocator.name; };
      if (std::none_of(allocators.begin(), allocators.end(), matches)) {
        throw Error("there is no allocator named " + name);
      }
      selection.allocators.insert(name);
    } else {
      const auto matches = [&](const Row& row) { return word == row.name || word == row.group; };
      if (std::none_of(rows.begin(), rows.end(), matches)) {
        throw Error("there is no row or group named " + word + "; --list shows them");
      }
      selection.rows.insert(word);
    }
  }
  if (selection.rows.empty()) selection.rows.insert("main");
  return selection;
}

inline void describe_device() {
  const runtime::DeviceInfo device = runtime::device_info(runtime::current_device());
  print_line("{\"backend\":" + json_string(runtime::backend_name()) +
             ",\"device\":" + json_string(device.name) + ",\"arch\":" + json_string(device.arch) +
             ",\"wave_size\":" + std::to_string(device.wave_size) +
             ",\"emulated\":" + (kEmulated ? "true}" : "false}"));
  if (kEmulated)
    std::fputs("The rows are scaled down, and the times are the emulator's.\n", stderr);
}

// Stops at the first error, since a failed kernel leaves the device unusable. The last "start" line
// tells the caller which row it was.
inline void run_rows(const Selection& selection, const std::vector<Row>& rows,
                     const std::vector<Allocator>& allocators) {
  describe_device();
  runtime::synchronize();  // starts the device, outside any row's allowance of time
  for (const Allocator& allocator : allocators) {
    if (!selection.allocators.empty() && selection.allocators.count(allocator.name) == 0) continue;
    for (const Row& row : rows) {
      if (selection.rows.count(row.name) + selection.rows.count(row.group) == 0) continue;
      if ((row.kinds & allocator.kind) == 0) continue;
      report_start(row.name);
      Trial trial(row.name, allocator, selection.scale);
      row.run(trial);
    }
  }
}

inline int run_program(int argc, char** argv, const std::vector<Row>& rows,
                       const std::vector<Allocator>& allocators) {
  setenv("ROCALLOC_QUIET", "1", 1);  // many rows fill a heap on purpose, and count their nulls
  int status_on_error = 2;
  try {
    const Selection selection = parse_arguments(argc, argv, rows, allocators);
    status_on_error = 1;
    if (selection.list) {
      for (const Row& row : rows) std::printf("%s %s\n", row.group, row.name);
    } else {
      run_rows(selection, rows, allocators);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return status_on_error;
  }
}

// The whole of the program for a user's allocator.
template <class Adapter>
int run_adapter(int argc, char** argv) {
  std::vector<Row> rows = common_rows();
  for (const Row& row : adapter_aging_rows<Adapter>()) rows.push_back(row);
  return run_program(argc, argv, rows, {{"adapter", kAdapter, open_arena<ArenaOf<Adapter>>}});
}

}  // namespace rocalloc::detail::bench
