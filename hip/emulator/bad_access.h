// Turns a lane's segmentation fault into a failed launch, as on a GPU.
#pragma once

#include <csignal>

namespace rocalloc::detail::emulator {

// Installed for one launch. Under a sanitizer it does nothing: the sanitizer's report says more.
class BadAccessHandler {
 public:
  BadAccessHandler();
  ~BadAccessHandler();
  BadAccessHandler(const BadAccessHandler&) = delete;
  BadAccessHandler& operator=(const BadAccessHandler&) = delete;

 private:
  stack_t previous_stack_{};
};

}  // namespace rocalloc::detail::emulator
