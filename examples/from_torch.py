"""Each thread asks Python for a length, and builds a list in a heap that lives in a tensor."""

import numpy as np
import torch

import rocalloc
from rocalloc.adapters.torch import argument, compile_kernel

CODE = """
#include <rocalloc.h>

extern "C" __global__ void make_lists(rocalloc::Heap heap, rocalloc::Client host, int** lists) {
  const int length = host.call<int>(1, int(threadIdx.x));
  int* list = static_cast<int*>(heap.malloc(length * sizeof(int)));
  for (int i = 0; list && i < length; ++i) list[i] = i * i;
  lists[threadIdx.x] = list;
}
"""

memory = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
with rocalloc.HostHeap(buffer=memory) as heap, rocalloc.Server() as server:

    @server.handler(1, request=np.int32, reply=np.int32)
    def length_of(threads: np.ndarray) -> np.ndarray:
        return threads + 1

    lists = torch.zeros(64, dtype=torch.int64, device="cuda")
    make_lists = compile_kernel(CODE, "make_lists")
    make_lists((1, 1, 1), (64, 1, 1), [argument(heap.handle), argument(server.client), lists])
    server.wait()

    fifth = torch.from_dlpack(heap.view(int(lists[4]), 5 * 4, np.int32))  # no copy
    print(heap.stats().live_blocks, "lists; the fifth is", fifth.tolist())
