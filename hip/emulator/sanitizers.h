// The sanitizers' own entry points. They are weak, and so null unless a sanitizer is linked in:
// one build of the emulator then serves programs with and without one.
#pragma once

#include <cstddef>

#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __asan_poison_memory_region(const volatile void* address, std::size_t bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* address, std::size_t bytes);
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom,
                                                  std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom,
                                                   std::size_t* old_bytes);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
[[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
[[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
#pragma GCC visibility pop

namespace rocalloc::detail::emulator {

inline bool has_address_sanitizer() { return __asan_poison_memory_region != nullptr; }
inline bool has_thread_sanitizer() { return __tsan_switch_to_fiber != nullptr; }
inline bool has_sanitizer() { return has_address_sanitizer() || has_thread_sanitizer(); }

}  // namespace rocalloc::detail::emulator
