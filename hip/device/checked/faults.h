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
  return reinterpret_cast<FaultLog*>(ledger_index(heap)) - 1;
}

ROCALLOC_DEVICE bool is_start(Handle heap, u64 offset) {
  return record_at(heap, offset).is_live() ||
         (Marks{peek(marks_of(heap, line_at(offset)))}.starts() & cell_bit(offset)) != 0;
}

// Loads both sizes, since a branch here costs every kernel four registers.
ROCALLOC_DEVICE u64 size_at(Handle heap, u64 offset) {
  const u64 long_size = peek(long_size_of(heap, offset));
  const Record record = record_at(heap, offset);
  return record.is_long() ? long_size : record.short_size();
}

// The start of the block, live or freed, that holds `offset`; or 0. All its pages are open.
ROCALLOC_DEVICE u64 find_block(Handle heap, u64 offset) {
  ROCALLOC_NO_UNROLL
  for (u64 at = offset / kCellBytes * kCellBytes; has_ledger(heap, at);) {
    if (is_start(heap, at)) return offset - at < padded(size_at(heap, at)) ? at : 0;
    // A longer block is a run of pages.
    at = offset - at < kMaxChunkBytes ? at - kCellBytes : (at - 1) / kPageBytes * kPageBytes;
  }
  return 0;
}

// A double free is reported as invalid if the pointer now lies inside another block.
ROCALLOC_DEVICE void report(Handle heap, Kind kind, Finder finder, const void* address) {
  const u64 index = hw::fetch_add<relaxed, device_scope>(&fault_log(heap)->count, 1);
  if (index >= FaultLog::kCapacity) return;
  // These go first: holding them through the search would cost every kernel that frees 4 registers.
  Fault& fault = fault_log(heap)->faults[index];
  fault.address = reinterpret_cast<uptr>(address);
  fault.thread = hw::thread_id();
  fault.finder = finder;
  fault.kind = kind;

  const u64 offset = offset_of(heap, address);
  u64 start = find_block(heap, offset);
  // The first free may not have marked the start yet.
  if (kind == Kind::double_free && start == 0) start = offset;
  fault.block = start != 0 ? reinterpret_cast<uptr>(address_at(heap, start)) : 0;
  fault.size = start != 0 ? size_at(heap, start) : 0;
  if (kind == Kind::double_free && start != offset) fault.kind = Kind::invalid_free;
}

// AddressSanitizer sees accesses, not calls. This one makes it stop with the caller's stack.
ROCALLOC_DEVICE void stop_sanitizer_at_bad_free(Handle heap) {
  u64* const tripwire = &fault_log(heap)->tripwire;
  hw::poison(tripwire, sizeof(u64));
  static_cast<void>(*static_cast<volatile u64*>(tripwire) + 0);
  hw::unpoison(tripwire, sizeof(u64));
}

}  // namespace rocalloc::detail::checked
