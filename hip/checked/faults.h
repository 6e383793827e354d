// The log in which kernels leave what they find, for the host to read.
#pragma once

#include "pattern.h"

namespace rocalloc::detail::checked {

enum class Kind : u8 { double_free, invalid_free, overflow, use_after_free };
// A sweep is the host's doing, so its thread means nothing to the user.
enum class Finder : u8 { call, sweep };

struct Fault {
  u64 address;  // the bad pointer, or the first byte that was changed
  u64 block;    // the block that holds it, live or freed; 0 if none is known
  u64 size;
  hw::ThreadId thread;
  Kind kind;
  Finder finder;
};

struct FaultLog {
  static constexpr u32 kCapacity = 256;

  u64 count;  // those that found no room too
  u64 tripwire;
  Fault faults[kCapacity];
};

ROCALLOC_HOST_DEVICE FaultLog* fault_log(Handle heap) {
  return reinterpret_cast<FaultLog*>(ledger_state(heap, 0)) - 1;
}

// The nearest start of a block at or below `offset`, or 0. All pages of a block are open.
ROCALLOC_DEVICE u64 find_start(Handle heap, u64 offset) {
  ROCALLOC_NO_UNROLL
  for (; has_ledger(heap, offset); offset = cell_offset(line_at(offset), 0) - 1) {
    const u32 line = line_at(offset);
    const u32 starts = Marks{peek(marks_of(heap, line))}.starts() & (2 * cell_bit(offset) - 1);
    if (starts != 0) return cell_offset(line, hw::highest_bit(starts));
  }
  return 0;
}

ROCALLOC_DEVICE void report(Handle heap, Kind kind, Finder finder, const void* address) {
  const u64 index = hw::fetch_add<relaxed, device_scope>(&fault_log(heap)->count, 1);
  if (index >= FaultLog::kCapacity) return;
  Fault& fault = fault_log(heap)->faults[index];
  fault.address = reinterpret_cast<uptr>(address);
  fault.thread = hw::thread_id();
  fault.kind = kind;
  fault.finder = finder;

  const u64 offset = offset_of(heap, address);
  const u64 start = find_start(heap, offset);
  fault.size = start != 0 ? size_at(heap, start) : 0;
  const bool is_inside = offset - start < padded(fault.size);
  fault.block = is_inside ? reinterpret_cast<uptr>(address_at(heap, start)) : 0;
}

// AddressSanitizer sees accesses, not calls. This one makes it stop with the caller's stack.
ROCALLOC_DEVICE void stop_sanitizer_at_bad_free(Handle heap) {
  u64* const tripwire = &fault_log(heap)->tripwire;
  hw::poison(tripwire, sizeof(u64));
  static_cast<void>(*static_cast<volatile u64*>(tripwire) + 0);
  hw::unpoison(tripwire, sizeof(u64));
}

}  // namespace rocalloc::detail::checked
