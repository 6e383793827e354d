// One kernel for each operation, order and scope, named so. An ordinary store comes before the
// operation and an ordinary load after it, so that the compiler has something to order.
#include <gpu_utils.h>

using namespace rocalloc::detail;

// The atomic word is at byte offset 1024, and the load after it at 2048.
#define KERNEL(name, order, scope, operation)                        \
  extern "C" __global__ void name##_##order##_##scope(u32* memory) { \
    [[maybe_unused]] constexpr Order kOrder = order;                 \
    constexpr Scope kScope = scope##_scope;                          \
    u32* const own = memory + hw::thread_id().thread.x * 1024;       \
    [[maybe_unused]] u32* const word = own + 256;                    \
    own[0] = 1;                                                      \
    const u32 result = operation;                                    \
    own[1] = result + own[512];                                      \
  }

#define LOAD (hw::load<kOrder, kScope>(word))
#define STORE (hw::store<kOrder, kScope>(word, 2), 0)
#define ADD (hw::fetch_add<kOrder, kScope>(word, 2))
#define SWAP (hw::compare_exchange<kOrder, kScope>(word, 2, 3))
#define FENCE (hw::fence<kOrder, kScope>(), 0)

#define BOTH_SCOPES(name, order, operation) \
  KERNEL(name, order, device, operation) KERNEL(name, order, system, operation)
#define ORDERED(name, operation)        \
  BOTH_SCOPES(name, acquire, operation) \
  BOTH_SCOPES(name, release, operation) BOTH_SCOPES(name, acq_rel, operation)

BOTH_SCOPES(load, relaxed, LOAD)
BOTH_SCOPES(load, acquire, LOAD)
BOTH_SCOPES(store, relaxed, STORE)
BOTH_SCOPES(store, release, STORE)
BOTH_SCOPES(add, relaxed, ADD)
ORDERED(add, ADD)
BOTH_SCOPES(swap, relaxed, SWAP)
ORDERED(swap, SWAP)
ORDERED(fence, FENCE)

KERNEL(load16, relaxed, device, hw::load_short<kScope>(reinterpret_cast<u16*>(word)))
KERNEL(store16, relaxed, device, (hw::store_short<kScope>(reinterpret_cast<u16*>(word), 2), 0))
