"""Each thread asks Python for a length, and builds a list of that length on the heap."""

import cupy as cp
import numpy as np

import rocalloc
from rocalloc.adapters.cupy import raw_kernel

CODE = """
#include <rocalloc.h>

extern "C" __global__ void make_lists(rocalloc::Heap heap, rocalloc::Client host, int** lists) {
  const int length = host.call<int>(1, int(threadIdx.x));
  int* list = static_cast<int*>(heap.malloc(length * sizeof(int)));
  for (int i = 0; list && i < length; ++i) list[i] = i * i;
  lists[threadIdx.x] = list;
}
"""

with rocalloc.HostHeap("1 GiB") as heap, rocalloc.Server() as server:

    @server.handler(1, request=np.int32, reply=np.int32)
    def length_of(threads: np.ndarray) -> np.ndarray:
        return threads + 1

    lists = cp.zeros(64, cp.uint64)
    raw_kernel(CODE, "make_lists")((1,), (64,), (heap.handle, server.client, lists))
    server.wait()

    fifth = cp.from_dlpack(heap.view(int(lists[4]), 5 * 4, np.int32))  # no copy
    print(heap.stats().live_blocks, "lists; the fifth is", fifth.tolist())
