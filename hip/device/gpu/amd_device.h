// Atomics, time and position on AMD, from compiler builtins alone.
#pragma once

#include "base.h"

namespace rocalloc::detail::amd {

template <Scope scope>
constexpr int kBuiltinScope =
    scope == Scope::device ? __HIP_MEMORY_SCOPE_AGENT : __HIP_MEMORY_SCOPE_SYSTEM;

// Naming the address space gives global_* instructions; flat_* ones also wait on the LDS counter.
template <class W>
using Global = __attribute__((address_space(1))) W*;

template <class W>
ROCALLOC_DEVICE Global<W> global(W* address) {
  return (Global<W>)address;
}

template <Order order, Scope scope>
ROCALLOC_DEVICE void builtin_fence() {
  if constexpr (scope == Scope::device) {
    __builtin_amdgcn_fence(kBuiltinOrder<order>, "agent");
  } else {
    __builtin_amdgcn_fence(kBuiltinOrder<order>, "");
  }
}

// On gfx9, a release writes the L2 cache back, and must wait for that. LLVM drops the wait if no
// other access is pending (mended by its pull request 178316, in 2026). On an MI300, a freed
// block's old contents could then land on those of its next owner. So there each release is a fence
// and a wait of our own, and the operation itself does only what is left of its order.
template <Order order>
constexpr bool kReleasesByHand = kWaveSize == 64 && (order == release || order == acq_rel);
template <Order order>
constexpr Order kOrderLeft = !kReleasesByHand<order> ? order
                             : order == acq_rel      ? acquire
                                                     : relaxed;

template <Order order, Scope scope>
ROCALLOC_DEVICE void release_by_hand() {
  if constexpr (kReleasesByHand<order>) {
    constexpr int kVectorMemoryOnly = 0x0f70;  // vmcnt(0)
    builtin_fence<release, scope>();
    __builtin_amdgcn_s_waitcnt(kVectorMemoryOnly);
  }
}

template <Order order, Scope scope>
ROCALLOC_DEVICE void fence() {
  release_by_hand<order, scope>();
  if constexpr (kOrderLeft<order> != relaxed) builtin_fence<kOrderLeft<order>, scope>();
}

template <Order order, Scope scope, class W>
ROCALLOC_DEVICE W load(const W* address) {
  return __hip_atomic_load(global(address), kBuiltinOrder<order>, kBuiltinScope<scope>);
}

template <Order order, Scope scope, class W>
ROCALLOC_DEVICE void store(W* address, W value) {
  release_by_hand<order, scope>();
  __hip_atomic_store(global(address), value, kBuiltinOrder<kOrderLeft<order>>,
                     kBuiltinScope<scope>);
}

// LLVM turns a read-modify-write that changes nothing into a load, which may be stale (until its
// pull request 218377). So it must not see that the operand is such a constant.
template <Update kind, class W>
ROCALLOC_DEVICE W hide_identity(W value) {
  constexpr W kIdentity = kind == Update::bit_and ? ~W{0} : 0;
  if (__builtin_constant_p(value) && value == kIdentity) asm volatile("" : "+v"(value));
  return value;
}

template <Update kind, Order order, Scope scope, class W>
ROCALLOC_DEVICE W update(W* address, W value) {
  constexpr int kOrder = kBuiltinOrder<kOrderLeft<order>>;
  constexpr int kScope = kBuiltinScope<scope>;
  if constexpr (kind != Update::exchange) value = hide_identity<kind>(value);
  release_by_hand<order, scope>();
  if constexpr (kind == Update::add) {
    return __hip_atomic_fetch_add(global(address), value, kOrder, kScope);
  } else if constexpr (kind == Update::bit_or) {
    return __hip_atomic_fetch_or(global(address), value, kOrder, kScope);
  } else if constexpr (kind == Update::bit_and) {
    return __hip_atomic_fetch_and(global(address), value, kOrder, kScope);
  } else if constexpr (kind == Update::max) {
    return __hip_atomic_fetch_max(global(address), value, kOrder, kScope);
  } else {
    return __hip_atomic_exchange(global(address), value, kOrder, kScope);
  }
}

template <Update kind, Scope scope, class W>
ROCALLOC_DEVICE void post(W* address, W value) {
  update<kind, Order::relaxed, scope>(address, value);
}

template <Order order, Scope scope, class W>
ROCALLOC_DEVICE W compare_exchange(W* address, W expected, W desired) {
  release_by_hand<order, scope>();
  __hip_atomic_compare_exchange_strong(global(address), &expected, desired,
                                       kBuiltinOrder<kOrderLeft<order>>,
                                       kBuiltinFailureOrder<order>, kBuiltinScope<scope>);
  return expected;
}

// s_sleep takes a constant, in units of 64 clocks: 4 units are about 128 ns at 2 GHz.
ROCALLOC_DEVICE void sleep(u32 nanoseconds) {
  ROCALLOC_NO_UNROLL
  for (u32 naps = nanoseconds / 128 + 1; naps; --naps) __builtin_amdgcn_s_sleep(4);
}

ROCALLOC_DEVICE u64 clock_ticks() {
#if __has_builtin(__builtin_readsteadycounter)
  return __builtin_readsteadycounter();
#elif defined(__GFX11__) || defined(__GFX12__)
  constexpr int kGetRealTime = 0x83;
  return __builtin_amdgcn_s_sendmsg_rtnl(kGetRealTime);
#else
  return __builtin_amdgcn_s_memrealtime();
#endif
}

// s_getreg takes a register's number and a bit field of it, packed into one constant.
template <int id, int first_bit, int bits>
ROCALLOC_DEVICE u32 hardware_register() {
  return __builtin_amdgcn_s_getreg(id | first_bit << 6 | (bits - 1) << 11);
}

// A hash of the compute unit's place on the chip. The raw numbers have gaps, and would spread badly
// over a table.
ROCALLOC_DEVICE u32 compute_unit() {
  u32 id;
  if constexpr (wave_size() == 64) {
    id = hardware_register<4, 8, 8>();  // HW_ID: compute unit, shader array and engine
#if defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
    id |= hardware_register<20, 0, 4>() << 8;  // XCC_ID: the chiplet
#endif
  } else {
    id = hardware_register<23, 10, 11>();  // HW_ID1: work-group processor, array and engine
  }
  return id * 0x9e3779b1u >> 16;
}

ROCALLOC_DEVICE hw::ThreadId thread_id() {
  return {{__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y(),
           __builtin_amdgcn_workgroup_id_z()},
          {__builtin_amdgcn_workitem_id_x(), __builtin_amdgcn_workitem_id_y(),
           __builtin_amdgcn_workitem_id_z()}};
}

ROCALLOC_DEVICE hw::LaunchShape launch_shape() {
  const hw::Index3 block{u32(__builtin_amdgcn_workgroup_size_x()),
                         u32(__builtin_amdgcn_workgroup_size_y()),
                         u32(__builtin_amdgcn_workgroup_size_z())};
  // The dispatch packet counts threads, not blocks.
  return {{__builtin_amdgcn_grid_size_x() / block.x, __builtin_amdgcn_grid_size_y() / block.y,
           __builtin_amdgcn_grid_size_z() / block.z},
          block};
}

ROCALLOC_DEVICE void trap() { __builtin_trap(); }

// Only HIP's own header has a way to print.
ROCALLOC_DEVICE void stop([[maybe_unused]] const char* reason) {
#if defined(HIP_INCLUDE_HIP_HIP_RUNTIME_H) || defined(__HIPCC_RTC__)
  __assert_fail(reason, "rocalloc", 0, "");
#endif
  trap();
}

}  // namespace rocalloc::detail::amd
