#include "fiber.h"

#include <sys/mman.h>

#include <algorithm>

#include "../rocalloc_error.h"
#include "sanitizers.h"

// swapcontext would make a system call at every switch. Lanes share the floating-point mode.
// clang-format off
asm(".pushsection .text\n"
    ".globl rocalloc_switch_stack\n"
    ".hidden rocalloc_switch_stack\n"
    ".type rocalloc_switch_stack, %function\n"
    ".p2align 4\n"
    "rocalloc_switch_stack:\n"
#if defined(__x86_64__)
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi)\n"
    "mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "ret\n"
#elif defined(__aarch64__)
    "sub sp, sp, #160\n"
    "stp x19, x20, [sp, #0];   stp x21, x22, [sp, #16];  stp x23, x24, [sp, #32]\n"
    "stp x25, x26, [sp, #48];  stp x27, x28, [sp, #64];  stp x29, x30, [sp, #80]\n"
    "stp d8, d9, [sp, #96];    stp d10, d11, [sp, #112]\n"
    "stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]\n"
    "mov x9, sp\n"
    "str x9, [x0]\n"
    "mov sp, x1\n"
    "ldp x19, x20, [sp, #0];   ldp x21, x22, [sp, #16];  ldp x23, x24, [sp, #32]\n"
    "ldp x25, x26, [sp, #48];  ldp x27, x28, [sp, #64];  ldp x29, x9, [sp, #80]\n"
    "ldp d8, d9, [sp, #96];    ldp d10, d11, [sp, #112]\n"
    "ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]\n"
    "add sp, sp, #160\n"
    "mov x30, xzr\n"  // a new fiber's backtrace ends here
    "ret x9\n"
#else
#error "the cpu back end needs x86-64 or AArch64"
#endif
    ".size rocalloc_switch_stack, . - rocalloc_switch_stack\n"
    ".popsection\n");
// clang-format on

namespace rocalloc::detail::emulator {
namespace {

// The words that the switch pops from a new stack, and which of them it jumps to. On x86-64 a null
// return address follows, which also aligns the stack as a call would.
#if defined(__x86_64__)
constexpr usize kFrameWords = 8;
constexpr usize kEntryWord = 6;
#else
constexpr usize kFrameWords = 20;
constexpr usize kEntryWord = 11;
#endif

constexpr usize kGuardBytes = usize{64} << 10;  // a whole page, whatever the page size

Fiber* switching_from = nullptr;

void* map_stack() {
  void* guard = mmap(nullptr, kGuardBytes + Fiber::kStackBytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (guard != MAP_FAILED) {
    char* bottom = static_cast<char*>(guard) + kGuardBytes;
    if (mprotect(bottom, Fiber::kStackBytes, PROT_READ | PROT_WRITE) == 0) return bottom;
    munmap(guard, kGuardBytes + Fiber::kStackBytes);
  }
  throw Error("the host has no memory for an emulated thread's stack");
}

// Stacks that all began at the same offset in a page would fight over a few cache sets.
usize next_stagger() {
  static usize stacks = 0;
  return stacks++ * 7 % 48 * 64;
}

}  // namespace

void Fiber::adopt_thread() {
  annotated_ = has_sanitizer();
  if (has_thread_sanitizer()) thread_sanitizer_fiber_ = __tsan_get_current_fiber();
}

void Fiber::start(void (*entry)()) {
  annotated_ = has_sanitizer();
  if (!bottom_) {
    bottom_ = map_stack();
    bytes_ = kStackBytes;
  } else if (has_address_sanitizer()) {
    __asan_unpoison_memory_region(bottom_, bytes_);
  }
  if (has_thread_sanitizer()) {
    if (thread_sanitizer_fiber_) __tsan_destroy_fiber(thread_sanitizer_fiber_);
    thread_sanitizer_fiber_ = __tsan_create_fiber(0);
  }
  char* top = static_cast<char*>(const_cast<void*>(bottom_)) + bytes_ - next_stagger();
  uptr* frame = reinterpret_cast<uptr*>(top) - kFrameWords;
  std::fill_n(frame, kFrameWords, 0);
  frame[kEntryWord] = reinterpret_cast<uptr>(entry);
  stack_pointer_ = frame;
}

void Fiber::entered() {
  if (!has_address_sanitizer()) return;
  // This is also how the bounds of an adopted thread's stack are learnt.
  __sanitizer_finish_switch_fiber(fake_stack_, &switching_from->bottom_, &switching_from->bytes_);
}

void Fiber::switch_with_annotations(Fiber& next) {
  switching_from = this;
  void* resume = next.stack_pointer_;
  if (has_address_sanitizer()) {
    __sanitizer_start_switch_fiber(&fake_stack_, next.bottom_, next.bytes_);
  }
  if (has_thread_sanitizer()) __tsan_switch_to_fiber(next.thread_sanitizer_fiber_, 0);
  rocalloc_switch_stack(&stack_pointer_, resume);
  entered();
}

bool Fiber::overflowed_at(const void* address) const {
  return reinterpret_cast<uptr>(bottom_) - 1 - reinterpret_cast<uptr>(address) < kGuardBytes;
}

}  // namespace rocalloc::detail::emulator
