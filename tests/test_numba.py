"""The Numba adapter's device functions, on an NVIDIA GPU."""

import runpy
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from packaging.version import Version

import rocalloc

pytest.importorskip("numba_cuda")
cuda = pytest.importorskip("numba.cuda")
adapter = pytest.importorskip("rocalloc.adapters.numba")

if Version(version("numba-cuda")) <= Version("0.30.4") and not hasattr(np, "row_stack"):
    pytest.skip("this numba-cuda needs a numpy older than 2.5", allow_module_level=True)

on_nvidia = pytest.mark.gpu("cuda")
scale = adapter.declare_call(np.float64, np.int64)
new_ints = cuda.declare_device(
    "new_ints",
    "int64(int64)",
    link=cuda.CUSource(
        'extern "C" __device__ long long new_ints(long long n) { return (long long)new int[n]; }'
    ),
    abi="c",
)


def use_every_call(heap, host, results):
    row = results[cuda.threadIdx.x]
    zeroed = adapter.calloc(heap, 6, 8)
    matrix = adapter.as_array(zeroed, (2, 3), np.float64)
    matrix[1, 2] += cuda.threadIdx.x
    grown = adapter.realloc(heap, zeroed, 4096)
    aligned = adapter.aligned_alloc(heap, 8192, 1)
    items = adapter.as_array(grown, 6, np.float64)
    row[0] = scale(host, 3, items[0] + items[5] + 0.5)
    row[1] = adapter.usable_size(heap, grown)
    row[2] = aligned % 8192
    row[3] = adapter.malloc(heap, 1 << 40)
    adapter.free(heap, grown)


def use_plain_new(blocks):
    blocks[cuda.threadIdx.x] = new_ints(cuda.threadIdx.x)


@on_nvidia
def test_the_example(capsys):
    runpy.run_path(Path(__file__).parent.parent / "examples" / "from_numba.py")
    assert capsys.readouterr().out == "64 lists; the fifth is [0, 1, 4, 9, 16]\n"


@on_nvidia
def test_every_call_works_in_a_heap_inside_a_numba_array():
    results = cuda.device_array((64, 4), np.int64)
    memory = cuda.device_array(32 << 20, np.uint8)
    with rocalloc.HostHeap(buffer=memory) as heap, rocalloc.Server() as server:

        @server.handler(3, request=np.float64, reply=np.int64)
        def widen(x):
            return (x * 2**40).astype(np.int64)

        cuda.jit(use_every_call)[1, 64](heap.handle, server.client, results)
        server.wait()
        assert results.copy_to_host().tolist() == [
            [(2 * i + 1) << 39, 4096, 0, 0] for i in range(64)
        ]
        stats = heap.stats()
        assert (stats.live_blocks, stats.failed_allocations) == (64, 64)


@on_nvidia
@pytest.mark.parametrize("lto", [False, True])
def test_the_override_serves_linked_code(lto):
    blocks = cuda.device_array(64, np.int64)
    with rocalloc.HostHeap("64 MiB") as heap:
        cuda.jit(use_plain_new, link=[adapter.override(heap)], lto=lto)[1, 64](blocks)
        assert heap.blocks()["address"].tolist() == sorted(blocks.copy_to_host().tolist())


def test_a_type_that_cannot_be_sent_is_refused():
    with pytest.raises(rocalloc.InputError, match="cannot call with complex64"):
        adapter.declare_call(np.complex64, np.int32)
