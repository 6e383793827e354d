// Small integer helpers.
#pragma once

#include "../../gpu_utils.h"

namespace rocalloc::detail {

constexpr u32 kWordBits = 64;

template <class T>
ROCALLOC_HOST_DEVICE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
ROCALLOC_HOST_DEVICE T larger(T a, T b) {
  return a < b ? b : a;
}

// For the difference of two counters, which can be below zero for a moment.
ROCALLOC_HOST_DEVICE u32 at_least_zero(u32 difference) {
  return static_cast<u32>(larger(static_cast<int>(difference), 0));
}

ROCALLOC_HOST_DEVICE u32 words_for(u32 bits) { return (bits + kWordBits - 1) / kWordBits; }

// The mask of bit `index` of a bitfield, within its word.
ROCALLOC_HOST_DEVICE u64 bit_in_word(u32 index) { return u64{1} << (index % kWordBits); }

// The part of the `count` bits from `first` that lies in the word of `first`. count > 0.
ROCALLOC_HOST_DEVICE u64 bits_in_word(u32 first, u32 count) {
  return (~u64{0} >> (kWordBits - smaller(count, kWordBits))) << (first % kWordBits);
}

ROCALLOC_HOST_DEVICE u32 next_word_start(u32 index) { return (index | (kWordBits - 1)) + 1; }

ROCALLOC_HOST_DEVICE u32 trailing_ones(u64 word) {
  return ~word != 0 ? hw::lowest_bit(~word) : kWordBits;
}

// `word` must have a clear bit.
ROCALLOC_HOST_DEVICE u32 leading_ones(u64 word) { return kWordBits - 1 - hw::highest_bit(~word); }

// The bits of `word` from which `count` bits in a row are set. count <= 64.
ROCALLOC_DEVICE u64 row_starts(u64 word, u32 count) {
  ROCALLOC_NO_UNROLL
  for (u32 length = 1; length < count; length *= 2) word &= word >> smaller(length, count - length);
  return word;
}

ROCALLOC_HOST_DEVICE u64 rotate_right(u64 word, u32 by) {
  return word >> (by % kWordBits) | word << ((kWordBits - by) % kWordBits);
}

// The first set bit from bit `seed` on, going round. `word` must have one.
ROCALLOC_HOST_DEVICE u32 set_bit_from(u64 word, u32 seed) {
  return (hw::lowest_bit(rotate_right(word, seed)) + seed) % kWordBits;
}

// The lowest `count` set bits of `word`, or all of them.
ROCALLOC_HOST_DEVICE u64 lowest_set_bits(u64 word, u32 count) {
  u32 width = 0;
  for (u32 step = kWordBits / 2; step != 0; step /= 2) {
    if (static_cast<u32>(hw::popcount(word << (kWordBits - width - step))) < count) width += step;
  }
  return word & (~u64{0} >> (kWordBits - 1 - width));
}

// Wave calls on a mask that is known when compiling need no checks, so fast paths have a copy for
// it.
ROCALLOC_DEVICE u64 whole_wave() { return ~u64{0} >> (kWordBits - gpu::wave_size()); }

// On NVIDIA, a wave call with any other mask first checks that its lanes run together. For a lane
// that calls alone, that and the grouping of lanes take longer than its trips to memory.
ROCALLOC_DEVICE bool takes_lone_path(u64 mask) {
  return hw::has_costly_masks() && hw::lanes_in(mask) == 1;
}

// Fibonacci hashing: the high bits are the good ones.
ROCALLOC_HOST_DEVICE u32 scatter(u32 value) { return value * 0x9E3779B1u; }

// A number below `bound`, by the high bits of `fraction`.
ROCALLOC_HOST_DEVICE u32 scale_to(u32 fraction, u32 bound) {
  return static_cast<u32>(u64{fraction} * bound >> 32);
}

}  // namespace rocalloc::detail
