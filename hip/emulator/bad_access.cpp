#include "bad_access.h"

#include <array>

#include "sanitizers.h"
#include "scheduler.h"

namespace rocalloc::detail::emulator {
namespace {

struct sigaction previous_action;
// The lane's own stack may be the thing that ran out.
alignas(16) std::array<char, usize{128} << 10> handler_stack;

void on_fault(int, siginfo_t* info, void*) {
  if (!in_kernel) {
    // The instruction faults again, and meets the program's own handler.
    sigaction(SIGSEGV, &previous_action, nullptr);
    return;
  }
  if (scheduler.lane().fiber.overflowed_at(info->si_addr)) {
    scheduler.fault("stack overflow: an emulated thread has %zu KiB", Fiber::kStackBytes >> 10);
  }
  scheduler.fault("illegal memory access at %p", info->si_addr);
}

}  // namespace

BadAccessHandler::BadAccessHandler() {
  if (has_sanitizer()) return;
  stack_t stack{};
  stack.ss_sp = handler_stack.data();
  stack.ss_size = handler_stack.size();
  sigaltstack(&stack, &previous_stack_);
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;  // the handler may never return
  sigaction(SIGSEGV, &action, &previous_action);
}

BadAccessHandler::~BadAccessHandler() {
  if (has_sanitizer()) return;
  sigaction(SIGSEGV, &previous_action, nullptr);
  sigaltstack(&previous_stack_, nullptr);
}

}  // namespace rocalloc::detail::emulator
