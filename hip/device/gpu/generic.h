// The back end for an ordinary C++ compiler: a wave of one lane, and the host's atomics.
#pragma once

#include "base.h"

namespace rocalloc::detail::generic {

inline bool is_nvidia() { return false; }
inline u32 wave_size() { return 1; }
inline u32 lane_id() { return 0; }
inline u32 rank_in(u64) { return 0; }
inline u64 lane_mask(Site) { return 1; }
inline void sync_lanes(u64, Site) {}
inline u64 ballot(u64 mask, bool predicate, Site) { return predicate ? mask : 0; }

template <class W>
u64 match_any(u64 mask, W, Site) {
  return mask;
}
template <class W>
W read_lane(u64, u32, W x, Site) {
  return x;
}
template <class W>
W broadcast(u64, W x, Site) {
  return x;
}

template <Order order, Scope, class W>
W load(const W* address) {
  return __atomic_load_n(address, kBuiltinOrder<order>);
}

template <Order order, Scope, class W>
void store(W* address, W value) {
  __atomic_store_n(address, value, kBuiltinOrder<order>);
}

template <Order order, Scope, class W>
W compare_exchange(W* address, W expected, W desired) {
  __atomic_compare_exchange_n(address, &expected, desired, false, kBuiltinOrder<order>,
                              kBuiltinFailureOrder<order>);
  return expected;
}

template <Update kind, Order order, Scope, class W>
W update(W* address, W value) {
  constexpr int kOrder = kBuiltinOrder<order>;
  if constexpr (kind == Update::add) return __atomic_fetch_add(address, value, kOrder);
  if constexpr (kind == Update::bit_or) return __atomic_fetch_or(address, value, kOrder);
  if constexpr (kind == Update::bit_and) return __atomic_fetch_and(address, value, kOrder);
  if constexpr (kind == Update::exchange) return __atomic_exchange_n(address, value, kOrder);
  W old = __atomic_load_n(address, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(address, &old, old < value ? value : old, true, kOrder,
                                      __ATOMIC_RELAXED)) {
  }
  return old;
}

template <Update kind, Scope scope, class W>
void post(W* address, W value) {
  update<kind, Order::relaxed, scope>(address, value);
}

template <Order order, Scope>
void fence() {
  __atomic_thread_fence(kBuiltinOrder<order>);
}

// With no system header there is no clock to read: time is the nanoseconds that a thread has
// asked to sleep, so that a wait with a deadline still ends.
inline u64& nanoseconds_slept() {
  static thread_local u64 total = 0;
  return total;
}
inline void sleep(u32 nanoseconds) { nanoseconds_slept() += nanoseconds; }
inline u64 clock_ticks() { return nanoseconds_slept(); }

inline u32 compute_unit() { return 0; }
inline hw::ThreadId thread_id() { return {}; }
inline hw::LaunchShape launch_shape() { return {{1, 1, 1}, {1, 1, 1}}; }
inline void stop(const char*) { __builtin_trap(); }
inline void trap() { __builtin_trap(); }

}  // namespace rocalloc::detail::generic
