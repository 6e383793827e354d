"""Each thread asks Python for a length, and builds a list of that length on the heap."""

import numpy as np
from numba import cuda

import rocalloc
from rocalloc.adapters.numba import as_array, declare_call, malloc

call = declare_call(request=np.int32, reply=np.int32)


@cuda.jit
def make_lists(heap: int, host: int, lists: np.ndarray) -> None:
    length = call(host, 1, cuda.threadIdx.x)
    block = malloc(heap, 4 * length)
    if block:
        items = as_array(block, length, np.int32)
        for i in range(length):
            items[i] = i * i
    lists[cuda.threadIdx.x] = block


with rocalloc.HostHeap("1 GiB") as heap, rocalloc.Server() as server:

    @server.handler(1, request=np.int32, reply=np.int32)
    def length_of(threads: np.ndarray) -> np.ndarray:
        return threads + 1

    lists = cuda.device_array(64, np.int64)
    make_lists[1, 64](heap.handle, server.client, lists)
    server.wait()

    fifth = cuda.as_cuda_array(heap.view(int(lists[4]), 5 * 4, np.int32))  # no copy
    print(heap.stats().live_blocks, "lists; the fifth is", fifth.copy_to_host().tolist())
