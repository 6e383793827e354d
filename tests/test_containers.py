"""HostRows and pack from Python, and the containers beside Python's lists."""

import ctypes
import gc
from contextlib import ExitStack
from itertools import accumulate, pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from toolchains import quick_flags

import rocalloc
from rocalloc import dlpack, native
from rocalloc.build import Builder
from rocalloc.streams import stream_handle

ITEMS = [np.uint8, np.int32, "i4, u1", (np.float64, 3)]
PUSH, POP, CLEAR, RESIZE, RESERVE, APPEND_OWN, HAND_OVER = range(7)
quick = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


class Kernels:
    def __init__(self, backend, exits):
        self.backend, self.exits, self.library = backend, exits, native.library(backend)
        source = Path(__file__).parent / "modules" / "containers.hip"
        path = Builder(backend).module("containers", [source], flags=quick_flags(backend))
        self.module = native.Module(path)

    def upload(self, values, dtype=None):
        """A device array, as a framework would offer it."""
        array = np.ascontiguousarray(values, dtype)
        address = self.library.allocate(0, array.nbytes + 1)
        self.exits.callback(self.library.release, 0, address)
        self.library.copy(0, address, array.ctypes.data, array.nbytes)
        view = dlpack.View(address, array.size, array.dtype, self.backend, 0, None)
        view._as_parameter_ = ctypes.c_void_p(address)
        return view

    def offsets_of(self, lists):
        return self.upload([0, *accumulate(map(len, lists))], np.int64)

    def write(self, rows, lists):
        """`lists` has an array for each row that is to be written."""
        values = np.concatenate(list(lists.values()))
        item_bytes = values.itemsize * int(np.prod(values.shape[1:]))
        arguments = self.upload(list(lists), np.int64), len(lists), self.offsets_of(lists.values())
        handle = ctypes.c_void_p(rows.handle)
        self.module.call("write_rows", handle, item_bytes, *arguments, self.upload(values))

    def build_lists(self, heap, programs):
        steps = self.upload([step for program in programs for step in program], np.int32)
        results = [self.upload(np.zeros(len(programs), kind)) for kind in (np.uint64, np.uint32)]
        arguments = len(programs), self.offsets_of(programs), steps, *results
        self.module.call("build_lists", ctypes.c_void_p(heap.handle), *arguments)
        return results


@pytest.fixture
def kernels(backend, monkeypatch):
    monkeypatch.setenv("ROCALLOC_CHECK_ORDER", "1")
    with ExitStack() as exits:
        yield Kernels(backend, exits)


@pytest.fixture
def heap(kernels):
    with rocalloc.HostHeap("4 MiB", backend=kernels.backend) as heap:
        yield heap


def split(offsets, values):
    assert (offsets.dtype, offsets[0], offsets[-1]) == (np.int64, 0, len(values))
    return [values[start:end] for start, end in pairwise(offsets)]


def as_lists(packed):
    return [row.tolist() for row in split(*packed)]


def ints(*values):
    return np.array(values, np.int32)


@quick
@given(
    lengths=st.dictionaries(
        st.integers(0, 99), st.integers(0, 20) | st.integers(0, 700), min_size=1
    ),
    dtype=st.sampled_from(ITEMS).map(np.dtype),
    checked=st.booleans(),
)
def test_rows_equal_pythons_lists(kernels, lengths, dtype, checked):
    random = np.random.default_rng(1)
    lists = {row: random.bytes(length * dtype.itemsize) for row, length in lengths.items()}
    with rocalloc.HostHeap("16 MiB", backend=kernels.backend, checked=checked) as heap:
        rows = heap.rows(100, dtype)
        kernels.write(rows, {row: np.frombuffer(data, dtype) for row, data in lists.items()})
        offsets, values = rows.pack(np)
        assert (values.dtype, values.shape[1:]) == (dtype.base, dtype.shape)
        assert [row.tobytes() for row in split(offsets, values)] == [
            lists.get(row, b"") for row in range(100)
        ]
        heap.verify()
        assert heap.stats().live_blocks == 0


def run_on_a_python_list(program):
    items = []
    for operation, operand in program:
        if operation == PUSH:
            items.append(operand)
        elif operation == POP:
            del items[-1:]
        elif operation == CLEAR:
            items.clear()
        elif operation == RESIZE:
            items = (items + [0] * operand)[:operand]
        elif operation == APPEND_OWN:
            items += items[: operand % (len(items) + 1)]
    return items


steps = st.tuples(
    st.just(PUSH) | st.integers(PUSH, HAND_OVER), st.integers(0, 40) | st.integers(0, 3000)
)


@quick
@given(
    programs=st.lists(st.lists(steps, max_size=40), min_size=1, max_size=12), checked=st.booleans()
)
def test_vectors_equal_pythons_lists(kernels, programs, checked):
    with rocalloc.HostHeap("64 MiB", backend=kernels.backend, checked=checked) as heap:
        packed = heap.pack(*kernels.build_lists(heap, programs), np.int32, np, free=True)
        assert as_lists(packed) == list(map(run_on_a_python_list, programs))
        heap.verify()
        assert heap.stats().live_blocks == 0


@pytest.mark.one_mode
def test_running_out_of_memory_raises_and_leaves_the_rows_usable(kernels, heap):
    rows = heap.rows(2, (np.float64, 3))
    kernels.write(rows, {0: np.ones((200_000, 3))})
    with pytest.raises(rocalloc.OutOfMemoryError, match=r"^the heap ran out of memory"):
        rows.pack(np)
    kernels.write(rows, {1: np.ones((1, 3))})
    assert as_lists(rows.pack(np, stream=0)) == [[], [[1, 1, 1]]]


@pytest.mark.one_mode
def test_a_kernel_with_another_item_type_is_an_error(kernels, heap):
    rows = heap.rows(1, np.int64)
    kernels.write(rows, {0: ints(1, 2)})
    with pytest.raises(
        rocalloc.Error, match="items of 4 bytes to rows whose items have 8"
    ) as error:
        rows.pack(np)
    assert error.type is rocalloc.Error


@pytest.mark.one_mode
def test_bad_arguments_are_refused_and_nothing_is_lost(kernels, heap):
    for count, dtype, cause in [
        (-1, np.int32, "-1"),
        (2**32, np.int32, "more than the most"),
        (1, object, "cannot hold items of type object"),
        (1, "nonsense", "not understood"),
    ]:
        with pytest.raises(rocalloc.InputError, match=cause):
            heap.rows(count, dtype)

    rows = heap.rows(2, np.int32)
    kernels.write(rows, {1: ints(5, 6)})
    foreign = SimpleNamespace(__name__="numba.cuda" if heap.backend == "hip" else "hip.hip")
    for module, stream, cause in [
        ("numpy", None, "must be one of numpy, torch"),
        (foreign, None, f"no arrays for the {heap.backend} back end"),
        (np, "fast", "neither a framework's stream"),
        (np, -1, "neither a framework's stream"),
    ]:
        with pytest.raises(rocalloc.InputError, match=cause):
            rows.pack(module, stream=stream)
    assert as_lists(rows.pack(np)) == [[], [5, 6]]


@pytest.mark.one_mode
def test_pack_checks_its_arrays_and_frees_only_when_told(kernels, heap):
    blocks, sizes = kernels.build_lists(heap, [[(PUSH, 7)], [], [(RESIZE, 2)]])
    for arguments, cause in [
        ((blocks, kernels.upload([1.0, 0, 2])), "lengths must be a one-dimensional array of int"),
        ((blocks, kernels.upload([1, 0])), "there are 3 blocks, but 2 lengths"),
        ((sizes, sizes), "64-bit addresses"),
        (([1, 2, 3], sizes), "needs __dlpack__"),
        ((blocks, kernels.upload([1, 0, -2], np.int8)), "row 2 is negative"),
        ((kernels.upload([0, 0, 0]), sizes), "row 0 has 1 items, but its block is null"),
    ]:
        with pytest.raises(rocalloc.Error, match=cause):
            heap.pack(*arguments, np.int32, np, free=True)
    assert as_lists(heap.pack(blocks, sizes, np.int32, np)) == [[7], [], [0, 0]]
    assert heap.stats().live_blocks == 3


@pytest.mark.one_mode
def test_rows_keep_their_heap_alive_and_give_their_memory_back(kernels, heap):
    orphan = rocalloc.HostHeap("4 MiB", backend=kernels.backend).rows(1, np.int32)
    gc.collect()
    kernels.write(orphan, {0: ints(3)})
    assert as_lists(orphan.pack(np)) == [[3]]

    with heap.rows(1, np.int32) as closed:
        kernels.write(closed, {0: ints(1)})
        kernels.write(heap.rows(1, np.int32), {0: ints(2)})  # dropped at once
        assert heap.stats().live_blocks > 0
    assert heap.stats().live_blocks == 0
    with pytest.raises(rocalloc.Error, match="the rows are closed"):
        closed.pack(np)

    rows = heap.rows(1, np.int32)
    kernels.write(rows, {0: ints(4)})
    heap.reset()
    assert as_lists(rows.pack(np)) == [[]]
    heap.close()
    for call in (lambda: rows.handle, lambda: rows.pack(np), lambda: heap.rows(1, np.int32)):
        with pytest.raises(rocalloc.Error, match="the heap is closed"):
            call()


def test_each_frameworks_stream_gives_its_handle():
    streams = [
        np.uint64(64),
        SimpleNamespace(ptr=64),
        SimpleNamespace(cuda_stream=64),
        SimpleNamespace(__cuda_stream__=lambda: (0, 64)),
    ]
    assert list(map(stream_handle, [None, 0, *streams])) == [None, 0, 64, 64, 64, 64]
