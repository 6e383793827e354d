// What every back end of gpu_utils.h shares: function qualifiers, integers, memory orders and bit
// scans.
#pragma once

#if defined(ROCALLOC_CPU) || !(defined(__HIP__) || defined(__CUDACC__))
#define ROCALLOC_DEVICE inline
#define ROCALLOC_HOST_DEVICE inline
#define ROCALLOC_DEVICE_COLD inline
#define ROCALLOC_NO_UNROLL
#elif defined(__HIP__)
#define ROCALLOC_AMD 1
#ifdef __OPTIMIZE__
#define ROCALLOC_DEVICE __attribute__((device, always_inline)) inline
#define ROCALLOC_HOST_DEVICE __attribute__((host, device, always_inline)) inline
#else
// Unoptimised code shares no stack slots, so one inlined malloc would exceed the largest frame.
#define ROCALLOC_DEVICE __attribute__((device)) inline
#define ROCALLOC_HOST_DEVICE __attribute__((host, device)) inline
#endif
// Calls cost scratch memory, but so does the register pressure of inlining the whole heap.
#define ROCALLOC_DEVICE_COLD __attribute__((device, noinline)) inline
#define ROCALLOC_NO_UNROLL _Pragma("nounroll")
#else
#define ROCALLOC_NVIDIA 1
#ifndef __CUDACC_DEBUG__
#define ROCALLOC_DEVICE __device__ __forceinline__
#define ROCALLOC_HOST_DEVICE __host__ __device__ __forceinline__
#else
// Under -G, a copy of the heap at every call takes minutes to compile.
#define ROCALLOC_DEVICE __device__ inline
#define ROCALLOC_HOST_DEVICE __host__ __device__ inline
#endif
// A rare path, which all call sites share.
#if defined(__CUDACC_RDC__) && __CUDACC_VER_MAJOR__ >= 13
// The caller's kernel is not known, so it takes no more registers than any kernel may have. It is
// not static: nvcc may rewrite a static function's signature, and then drops that limit.
#define ROCALLOC_DEVICE_COLD __device__ __noinline__ __attribute__((local_maxnreg(32))) inline
#else
// Static, or the linker would keep one file's copy, which may take more registers than another's.
#define ROCALLOC_DEVICE_COLD static __device__ __noinline__ inline
#endif
#define ROCALLOC_NO_UNROLL _Pragma("unroll 1")
#endif

// A common path that is inline, except where that would give a relocatable function more registers
// than a kernel of 1,024 threads may have.
#if defined(ROCALLOC_NVIDIA) && defined(__CUDACC_RDC__) && __CUDACC_VER_MAJOR__ >= 13
#define ROCALLOC_DEVICE_BULKY ROCALLOC_DEVICE_COLD
#else
#define ROCALLOC_DEVICE_BULKY ROCALLOC_DEVICE
#endif

// A part of a rare path that is a call only where the whole would take too many registers.
#ifdef ROCALLOC_AMD
#define ROCALLOC_DEVICE_COLD_ON_AMD ROCALLOC_DEVICE_COLD
#else
#define ROCALLOC_DEVICE_COLD_ON_AMD ROCALLOC_DEVICE
#endif

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define ROCALLOC_DEVICE_PASS 1
#endif

namespace rocalloc::detail {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using usize = decltype(sizeof(int));
using uptr = usize;

// The most that one lane loads or stores at once.
struct alignas(16) Granule {
  u64 low;
  u64 high;
};

// Where a wave call was made. Only the emulator needs to know, to tell which lanes run together.
#ifdef ROCALLOC_CPU
struct Site {
  const char* file;
  int line;

  // In a default argument, GCC gives the caller's line only to a function's own default arguments.
  static constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};
#define ROCALLOC_CALLER ::rocalloc::detail::Site::here()
#else
struct Site {};
#define ROCALLOC_CALLER (::rocalloc::detail::Site{})
#endif

template <class T, class Unsigned>
struct IntegerOf {
  using Value = T;
  using Word = Unsigned;
};
template <class T>
struct Integer {
  static_assert(sizeof(T) == 0, "wave calls and atomics take 32- or 64-bit integers");
};
// clang-format off
template <> struct Integer<int> : IntegerOf<int, u32> {};
template <> struct Integer<unsigned> : IntegerOf<unsigned, u32> {};
template <> struct Integer<long> : IntegerOf<long, u64> {};
template <> struct Integer<unsigned long> : IntegerOf<unsigned long, u64> {};
template <> struct Integer<long long> : IntegerOf<long long, u64> {};
template <> struct Integer<u64> : IntegerOf<u64, u64> {};
// clang-format on

namespace hw {

// The same value, but the compiler cannot tell. So it derives addresses from it where they are
// used, and does not hoist them all out of a loop into registers.
template <class T>
ROCALLOC_HOST_DEVICE T opaque(T x) {
#if defined(__CUDA_ARCH__)
  if constexpr (sizeof(T) == 4) {
    asm volatile("" : "+r"(x));
  } else {
    asm volatile("" : "+l"(x));
  }
#endif
  return x;
}

// The same value, which must be equal in all running lanes. AMD passes every argument in vector
// registers; this moves it, and all that is derived from it, to scalar ones.
ROCALLOC_DEVICE u64 uniform(u64 x) {
#if defined(ROCALLOC_AMD) && defined(ROCALLOC_DEVICE_PASS)
  const u32 low = __builtin_amdgcn_readfirstlane(u32(x));
  const u32 high = __builtin_amdgcn_readfirstlane(u32(x >> 32));
  x = low | u64{high} << 32;
#endif
  return x;
}

// Called by a ROCALLOC_DEVICE_COLD function on itself, if it calls others. In a whole program,
// ptxas gives a function other registers than its callers hold, so a kernel would need the sum over
// the deepest chain of calls. But a function whose address is taken, and all that it calls, save
// their callers' registers on the stack, and the kernel then needs only the largest set.
template <class Function>
ROCALLOC_DEVICE void save_callers_registers([[maybe_unused]] Function* self) {
#if defined(__CUDA_ARCH__) && !defined(__CUDACC_RDC__)
  [[maybe_unused]] u64 address;
  asm volatile("mov.u64 %0, %1;" : "=l"(address) : "l"(self));
#endif
}

// With no system header, NVRTC knows only the one spelling and other compilers only the other.
ROCALLOC_HOST_DEVICE void copy_bytes(void* to, const void* from, usize bytes) {
#ifdef __CUDACC_RTC__
  memcpy(to, from, bytes);
#else
  __builtin_memcpy(to, from, bytes);
#endif
}

// The u32 or u64 as wide as T.
template <class T>
using Word = typename Integer<T>::Word;
// T itself, where it must not take part in deduction.
template <class T>
using Operand = typename Integer<T>::Value;

enum class Order : u8 { relaxed, acquire, release, acq_rel };
enum class Scope : u8 { device, system };
enum class Update : u8 { add, bit_or, bit_and, max, exchange };

constexpr u32 kMaxWaveSize = 64;
// A mask as an argument of a real call, where the compiler cannot see that its upper half is empty.
#ifdef ROCALLOC_NVIDIA
using NarrowMask = u32;
#else
using NarrowMask = u64;
#endif

struct Index3 {
  u32 x, y, z;
};
struct ThreadId {
  Index3 block, thread;
};
struct LaunchShape {
  Index3 grid, block;
};

#if defined(ROCALLOC_NVIDIA) && defined(ROCALLOC_DEVICE_PASS)
ROCALLOC_HOST_DEVICE u32 popcount(u32 x) { return __popc(x); }
ROCALLOC_HOST_DEVICE u32 popcount(u64 x) { return __popcll(x); }
// __clz and __ffs spend instructions on a zero, which these are never given.
ROCALLOC_HOST_DEVICE u32 lowest_bit(u32 x) {
  u32 bit;
  asm("bfind.shiftamt.u32 %0, %1;" : "=r"(bit) : "r"(__brev(x)));
  return bit;
}
ROCALLOC_HOST_DEVICE u32 lowest_bit(u64 x) {
  u32 bit;
  asm("bfind.shiftamt.u64 %0, %1;" : "=r"(bit) : "l"(__brevll(x)));
  return bit;
}
ROCALLOC_HOST_DEVICE u32 highest_bit(u32 x) {
  u32 bit;
  asm("bfind.u32 %0, %1;" : "=r"(bit) : "r"(x));
  return bit;
}
ROCALLOC_HOST_DEVICE u32 highest_bit(u64 x) {
  u32 bit;
  asm("bfind.u64 %0, %1;" : "=r"(bit) : "l"(x));
  return bit;
}
#else
ROCALLOC_HOST_DEVICE u32 popcount(u32 x) { return __builtin_popcount(x); }
ROCALLOC_HOST_DEVICE u32 popcount(u64 x) { return __builtin_popcountll(x); }
ROCALLOC_HOST_DEVICE u32 lowest_bit(u32 x) { return __builtin_ctz(x); }
ROCALLOC_HOST_DEVICE u32 lowest_bit(u64 x) { return __builtin_ctzll(x); }
ROCALLOC_HOST_DEVICE u32 highest_bit(u32 x) { return 31 - __builtin_clz(x); }
ROCALLOC_HOST_DEVICE u32 highest_bit(u64 x) { return 63 - __builtin_clzll(x); }
#endif
// usize is a third type.
ROCALLOC_HOST_DEVICE u32 popcount(unsigned long x) { return popcount(u64{x}); }
ROCALLOC_HOST_DEVICE u32 lowest_bit(unsigned long x) { return lowest_bit(u64{x}); }
ROCALLOC_HOST_DEVICE u32 highest_bit(unsigned long x) { return highest_bit(u64{x}); }

}  // namespace hw

using hw::Order;
using hw::Scope;
using hw::Update;

constexpr Order relaxed = Order::relaxed;
constexpr Order acquire = Order::acquire;
constexpr Order release = Order::release;
constexpr Order acq_rel = Order::acq_rel;
constexpr Scope device_scope = Scope::device;
constexpr Scope system_scope = Scope::system;

// The same orders as the compilers' atomic builtins number them.
template <Order order>
constexpr int kBuiltinOrder = order == relaxed   ? 0
                              : order == acquire ? 2
                              : order == release ? 3
                                                 : 4;
// A failed compare-and-swap only reads.
template <Order order>
constexpr int kBuiltinFailureOrder = order == acquire || order == acq_rel ? 2 : 0;

}  // namespace rocalloc::detail
