"""String functions whose output length is not known in advance, on the GPU with CuPy."""

import html
import random
from urllib.parse import quote

import cupy as cp
import numpy as np

import rocalloc
from rocalloc.adapters.cupy import raw_module

CODE = r"""
#include <rocalloc.h>

struct Builder {  // a string that doubles its block as it grows
  rocalloc::Heap heap;
  char* data = nullptr;
  long long size = 0, capacity = 0;

  __device__ __noinline__ void grow() {
    capacity = capacity ? 2 * capacity : 16;
    data = static_cast<char*>(heap.realloc(data, capacity));
    assert(data);
  }
  __device__ void add(char c) {
    if (size == capacity) grow();
    data[size++] = c;
  }
  __device__ void add(const char* text) { while (*text) add(*text++); }
};

__device__ void escape_html(unsigned char c, Builder& out) {
  const char* name = c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : nullptr;
  name ? out.add(name) : out.add(c);
}

__device__ void quote_url(unsigned char c, Builder& out) {
  const bool letter = (c | 32) >= 'a' && (c | 32) <= 'z';
  if (letter || (c >= '-' && c <= '9') || c == '_' || c == '~') return out.add(c);
  const char* digits = "0123456789ABCDEF";
  const char escaped[] = {'%', digits[c / 16], digits[c % 16], 0};
  out.add(escaped);
}

template <void (*function)(unsigned char, Builder&)>
__global__ void apply(rocalloc::Heap heap, const char* text, const long long* offsets,
                      long long rows, char** results, long long* sizes) {
  const long long row = blockIdx.x * 256ll + threadIdx.x;
  if (row >= rows) return;
  Builder out{heap};
  for (long long i = offsets[row]; i < offsets[row + 1]; ++i) function(text[i], out);
  results[row] = out.data;
  sizes[row] = out.size;
}

__global__ void gather(rocalloc::Heap heap, char* text, const long long* offsets, long long rows,
                       char** results) {
  const long long row = blockIdx.x * 256ll + threadIdx.x;
  if (row >= rows) return;
  memcpy(text + offsets[row], results[row], offsets[row + 1] - offsets[row]);
  heap.free(results[row]);
}
"""
FUNCTIONS = {"apply<escape_html>": lambda text: html.escape(text, False), "apply<quote_url>": quote}
MODULE = raw_module(CODE, name_expressions=[*FUNCTIONS, "gather"])


def apply(heap: rocalloc.HostHeap, kernel: str, strings: list[str]) -> list[str]:
    rows, launch = len(strings), ((len(strings) // 256 + 1,), (256,))
    encoded = [string.encode() for string in strings]
    text = cp.asarray(np.frombuffer(b"".join(encoded), np.uint8))
    offsets = cp.asarray(np.cumsum([0, *map(len, encoded)]))
    results, sizes = cp.empty(rows, cp.uint64), cp.zeros(rows + 1, cp.int64)
    MODULE.get_function(kernel)(*launch, (heap.handle, text, offsets, rows, results, sizes[1:]))

    offsets = sizes.cumsum()
    text = cp.empty(int(offsets[-1]), cp.uint8)
    MODULE.get_function("gather")(*launch, (heap.handle, text, offsets, rows, results))
    packed, ends = text.get().tobytes(), offsets.tolist()
    return [packed[ends[row] : ends[row + 1]].decode() for row in range(rows)]


if __name__ == "__main__":
    random.seed(1)
    letters = [*map(chr, range(128)), *"éß日本😀"]
    lengths = (int(random.expovariate(1 / 30)) for _ in range(100_000))
    strings = ["".join(random.choices(letters, k=length)) for length in lengths]
    with rocalloc.HostHeap() as heap:
        for kernel, in_python in FUNCTIONS.items():
            assert apply(heap, kernel, strings) == list(map(in_python, strings))
            print(f"{kernel}: {len(strings)} strings equal Python's")
        print("leaked blocks:", heap.stats().live_blocks)
