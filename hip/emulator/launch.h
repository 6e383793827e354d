// The emulated device as host threads see it: one launch at a time, and the errors it leaves.
#pragma once

#include <string>

namespace rocalloc::detail::emulator {

// Returns when no other thread's launch is running.
void wait_for_device();

// Each gives its report once, or nothing. Until a fault has been taken, launches do nothing.
std::string take_fault();           // waits for the device
std::string take_refused_launch();  // the calling thread's

}  // namespace rocalloc::detail::emulator
