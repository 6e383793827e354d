// HIP does not know the memory of an AddressRange, and would take it for the host's.
#pragma once

#include <cstddef>

namespace rocalloc::detail::runtime::hsa {

// These do the work if it touches an AddressRange, and say whether they did.
bool copied(void* to, const void* from, std::size_t bytes);
bool zeroed(void* device_memory, std::size_t bytes);

}  // namespace rocalloc::detail::runtime::hsa
