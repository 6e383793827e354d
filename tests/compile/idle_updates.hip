// Read-modify-writes that change nothing. The heap uses them to read the latest value of a word.
#include <gpu_utils.h>

using namespace rocalloc::detail;

#define KERNEL(operation, operand)                                 \
  extern "C" __global__ void operation(u64* word, u64* result) {   \
    *result = hw::operation<relaxed, device_scope>(word, operand); \
  }

KERNEL(fetch_add, 0)
KERNEL(fetch_or, 0)
KERNEL(fetch_and, ~u64{0})
KERNEL(fetch_max, 0)
