"""The Numba adapter's device functions. Those that are only compiled need no GPU."""

import runpy
import subprocess
import sys
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.version import Version

import rocalloc

pytest.importorskip("numba_cuda")
cuda = pytest.importorskip("numba.cuda")
if Version(version("numba-cuda")) <= Version("0.30.4") and not hasattr(np, "row_stack"):
    pytest.skip("this numba-cuda needs a numpy older than 2.5", allow_module_level=True)
adapter = pytest.importorskip("rocalloc.adapters.numba")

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


@pytest.fixture
def ptx_of(monkeypatch):
    """Compiles a function of two integers."""
    device = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    return lambda function: cuda.compile_ptx(function, "void(int64, int64)", cc=(9, 0))[0]


RECORD = np.dtype([("key", np.int32), ("value", np.int32)], align=True)


def store_in_an_array(heap, block):
    items = adapter.as_array(adapter.realloc(heap, block, 64), 16, np.int32)
    items[heap % 16] = 12345


def store_in_a_temporary(heap, block):
    adapter.as_array(block, 16, np.int32)[3] = 12345


def store_through_views(heap, block):
    adapter.as_array(block, (4, 4), np.int32)[1][2:][0] = 12345


def add_in_place(heap, block):
    adapter.as_array(block, 16, np.int32)[3] += 12345


def store_in_a_record(heap, block):
    adapter.as_array(block, 16, RECORD)[3]["value"] = 12345


def store_in_a_closure(heap, block):
    def put(items):
        items[3] = 12345

    put(adapter.as_array(block, 16, np.int32))


def store_in_a_list(heap, block):
    items = adapter.new_list(heap, np.int32, block, len(adapter.as_array(block, 4, np.int32)))
    items[3] = 12345


def store_in_a_lists_array(heap, block):
    size = len(adapter.as_array(block, 4, np.int32))
    adapter.new_list(heap, np.int32, block, size).array[3] = 12345


@pytest.mark.parametrize(
    "function",
    [
        *(store_in_an_array, store_in_a_temporary, store_through_views, add_in_place),
        *(store_in_a_record, store_in_a_closure, store_in_a_list, store_in_a_lists_array),
    ],
)
def test_a_store_to_a_block_is_kept_though_nothing_reads_it(ptx_of, function):
    assert "12345" in ptx_of(function)


@cuda.jit
def made_elsewhere(heap):
    return adapter.new_list(heap, np.int32)


def return_a_list(heap, block):
    made_elsewhere(heap).free()


def write_records(rows, row):
    adapter.row_writer(rows, row, RECORD).close()


def append_a_tuple(rows, row):
    adapter.row_writer(rows, row, np.int32).append((1, 2))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (return_a_list, "cannot be returned"),
        (write_records, "needs a dtype of numbers"),
        (append_a_tuple, "cannot append"),
    ],
)
def test_a_misused_container_does_not_compile(ptx_of, function, cause):
    with pytest.raises(Exception, match=cause):
        ptx_of(function)


@cuda.jit
def append_range(container, first, count):
    for i in range(count):
        container.append(first + i)


def write_two_kinds(small, large, count):
    for row in range(cuda.grid(1), count, cuda.gridsize(1)):
        narrow = adapter.row_writer(small, row, np.int16)
        wide = adapter.row_writer(large, row, np.complex128)
        append_range(narrow, row, row % 90)
        append_range(wide, row + 1j, row % 9)
        narrow.close()
        wide.close()


def as_lists(offsets, values):
    items = values.copy_to_host().tolist()
    return [items[start:end] for start, end in pairwise(offsets.copy_to_host())]


@on_nvidia
@pytest.mark.parametrize("lto", [False, True])
def test_writers_give_numbas_own_arrays(lto):
    with rocalloc.HostHeap("64 MiB") as heap:
        small, large = heap.rows(3000, np.int16), heap.rows(3000, np.complex128)
        cuda.jit(write_two_kinds, lto=lto)[1, 1024 if lto else 256](
            small.handle, large.handle, 3000
        )
        expected = [list(range(row, row + row % 90)) for row in range(3000)]
        assert as_lists(*small.pack(cuda)) == expected
        expected = [[row + i + 1j for i in range(row % 9)] for row in range(3000)]
        assert as_lists(*large.pack(cuda, stream=cuda.default_stream())) == expected


def forget_to_close(rows):
    adapter.row_writer(rows, 2, np.int16).append(1)


@on_nvidia
def test_a_writer_that_is_not_closed_is_an_error():
    with rocalloc.HostHeap("4 MiB") as heap:
        rows = heap.rows(3, np.int16)
        cuda.jit(forget_to_close)[1, 1](rows.handle)
        with pytest.raises(rocalloc.Error, match="row 2 was opened and never closed"):
            rows.pack(np)


def edit(items, scratch, row):
    """Runs on Python's lists too."""
    for i in range(row):
        scratch.append(i * i)
    for square in scratch:
        if square % 3:
            items.append(square)
    if items:
        items[0] = items.pop() + len(scratch) if len(items) > 1 else -1
        items[-1] += items[len(items) // 2]
    scratch.clear()
    items.append(len(scratch))


edit_on_device = cuda.jit(edit)


def edit_lists(heap, blocks, sizes):
    row = cuda.grid(1)
    items = adapter.new_list(heap, np.int32, blocks[row], sizes[row])
    scratch = adapter.new_list(heap, np.int32)
    edit_on_device(items, scratch, row)
    scratch.free()
    sizes[row] = len(items)
    blocks[row] = items.release()


@on_nvidia
def test_lists_behave_as_pythons_do_from_kernel_to_kernel():
    blocks, sizes = (cuda.to_device(np.zeros(256, np.int64)) for _ in range(2))
    expected, kernel = [[] for _ in range(256)], cuda.jit(edit_lists)
    with rocalloc.HostHeap("64 MiB", checked=True) as heap:
        for _ in range(2):
            kernel[2, 128](heap.handle, blocks, sizes)
            for row, items in enumerate(expected):
                edit(items, [], row)
        assert as_lists(*heap.pack(blocks, sizes, np.int32, cuda, free=True)) == expected
        heap.verify()
        assert heap.stats().live_blocks == 0


@on_nvidia
def test_the_string_example_agrees_with_two_passes():
    pytest.importorskip("cupy")
    example = Path(__file__).parent.parent / "examples" / "strings_numba.py"
    assert "ratio" in subprocess.check_output([sys.executable, example], text=True)
