"""rocalloc.Server and its Python handlers."""

import ctypes
import enum
import functools
import io
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import rocalloc
from rocalloc import native
from rocalloc.build import Builder

pytestmark = pytest.mark.one_mode

Kernel = enum.IntEnum("Kernel", "INT PARTICLE FOR_EVER SEND_THEN_ASK STREAM PRINT", start=0)
Status = enum.IntEnum(
    "Status", "OK UNKNOWN WRONG_SIZE TOO_LONG HANDLER_FAILED STOPPED INTERRUPTED TIMED_OUT", start=0
)
PARTICLE = np.dtype([("tag", "i1"), ("mass", "f8"), ("position", "f4", 3)], align=True)
NUMBERS = np.arange(1024, dtype=np.int32)


@functools.cache
def kernels(backend):
    source = Path(__file__).parent / "modules" / "rpc.hip"
    return Builder(backend).module("test-rpc", [source])


def run(server, kernel, inputs=NUMBERS, number=7, loader=ctypes.CDLL):
    """The outputs, and each thread's status."""
    library, device = native.library(server.backend), server.device
    arrays = [inputs, np.zeros_like(inputs), np.zeros(len(inputs), np.uint32)]
    addresses = [library.allocate(device, array.nbytes) for array in arrays]
    library.copy(device, addresses[0], inputs.ctypes.data, inputs.nbytes)
    launch = loader(str(kernels(server.backend))).launch
    launch.restype = ctypes.c_char_p
    pointers = map(ctypes.c_void_p, [server.client, *addresses])
    assert launch(int(kernel), len(inputs), *pointers, number) is None
    for array, address in zip(arrays[1:], addresses[1:], strict=True):
        library.copy(device, array.ctypes.data, address, array.nbytes)
    for address in addresses:
        library.release(device, address)
    return arrays[1], set(arrays[2].tolist())


@pytest.fixture
def server(backend):
    with rocalloc.Server(backend) as opened:
        yield opened


def assert_works(server):
    server.handler(7, np.int32, np.int32)(lambda x: x + 1)
    replies, statuses = run(server, Kernel.INT)
    server.wait()
    assert statuses == {Status.OK}
    assert np.array_equal(replies, NUMBERS + 1)


def test_a_handler_gets_batches_that_it_may_keep(server):
    batches = []

    @server.handler(7, request=np.int32, reply=np.int32)
    def add_one(x):
        batches.append(x)
        time.sleep(0.002)
        return x + 1

    numbers = np.arange(4096, dtype=np.int32)
    replies, _ = run(server, Kernel.INT, numbers)
    assert np.array_equal(replies, numbers + 1)
    assert np.array_equal(np.sort(np.concatenate(batches)), numbers)
    assert max(map(len, batches)) > 64


def test_several_threads_run_handlers(backend):
    with rocalloc.Server(backend, threads=3, ports=8) as server:
        assert_works(server)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_structured_dtypes_match_c_structs(server, form):
    particles = np.zeros(256, PARTICLE)
    particles["tag"], particles["mass"] = 5, np.arange(256)
    particles["position"] = np.arange(768).reshape(-1, 3)

    def move(batch):
        batch["position"] += batch["mass"][:, None]
        return batch

    server.handler(7, PARTICLE, PARTICLE)(lambda batch: form(move(batch)))
    replies, _ = run(server, Kernel.PARTICLE, particles)
    assert np.array_equal(replies, move(particles))


def test_a_request_or_reply_may_be_absent(server):
    received = []
    server.handler(7, request=np.int32)(received.extend)
    server.handler(8, reply=np.int32)(lambda count: [42] * count)
    replies, _ = run(server, Kernel.SEND_THEN_ASK)
    assert sorted(received) == NUMBERS.tolist()
    assert set(replies) == {42}


def test_a_stream_handler_gets_each_lanes_bytes(server):
    server.stream_handler(7)(lambda text: text.upper() or None)
    replies, statuses = run(server, Kernel.STREAM, np.full(128, b"ab" * 32))
    assert statuses == {Status.OK}
    assert replies.tolist() == [(b"AB" * 32)[: i % 64] for i in range(128)]


def test_a_kernel_prints_to_a_shared_file_after_what_python_wrote(server, tmp_path):
    with (tmp_path / "log").open("w") as log:
        log.write("first\n")
        file = server.share(log)
    run(server, Kernel.PRINT, number=file)
    server.unshare(file)
    first, *lines = (tmp_path / "log").read_text().splitlines()
    assert (first, sorted(map(int, lines))) == ("first", NUMBERS.tolist())


@pytest.mark.parametrize(
    ("handler", "cause", "text"),
    [
        (lambda x: {}["key"], KeyError, "KeyError: 'key'"),
        (lambda x: sys.exit(3), SystemExit, "SystemExit: 3"),
        (lambda x: None, TypeError, "returned None"),
        (lambda x: np.append(x, 1), ValueError, "returned shape"),
        (lambda x: x / 2, TypeError, "float64"),
    ],
)
def test_a_failing_handler_is_the_cause_of_the_error(server, handler, cause, text):
    server.handler(7, np.int32, np.int32)(handler)
    assert run(server, Kernel.INT)[1] == {Status.HANDLER_FAILED}
    with pytest.raises(rocalloc.Error, match=f"handler of opcode 7 failed: .*{text}") as raised:
        server.wait()
    assert isinstance(raised.value.__cause__, cause)
    assert_works(server)


def test_a_handler_may_not_wait(server):
    server.handler(7, np.int32, np.int32)(lambda x: server.wait())
    run(server, Kernel.INT)
    with pytest.raises(rocalloc.Error, match="must not wait for the device"):
        server.check()


def test_leaving_the_block_raises_a_fault_and_closes(backend):
    with pytest.raises(rocalloc.Error, match="has no handler"), rocalloc.Server(backend) as server:
        run(server, Kernel.INT)
    with pytest.raises(rocalloc.Error, match="closed"):
        _ = server.client
    server.close()


def test_an_exception_in_the_block_is_not_hidden_by_a_fault(backend):
    def fail():
        with rocalloc.Server(backend) as server:
            run(server, Kernel.INT)
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        fail()


def test_stop_ends_a_kernel_that_calls_for_ever(server):
    @server.handler(7, np.int32, np.int32)
    def stop(x):
        server.stop()
        return x

    assert run(server, Kernel.FOR_EVER)[1] == {Status.STOPPED}
    with pytest.raises(rocalloc.Error, match="the server was stopped"):
        server.wait()


def test_a_wait_that_keeps_pythons_lock_times_out_and_does_not_hang(backend):
    with rocalloc.Server(backend, timeout=0.3) as server:
        server.handler(7, np.int32, np.int32)(lambda x: x)
        assert run(server, Kernel.INT, loader=ctypes.PyDLL)[1] == {Status.TIMED_OUT}
        with pytest.raises(rocalloc.Error, match="timed out"):
            server.wait()


def test_printf_needs_no_python_lock(server, capfd):
    run(server, Kernel.PRINT, number=1, loader=ctypes.PyDLL)
    assert sorted(map(int, capfd.readouterr().out.split())) == NUMBERS.tolist()


def be_interrupted(backend, waiter):
    """In a process of its own: a kernel calls for ever, until Ctrl-C."""
    # With a handler of the program's own, only wait() can pass the signal on to the server.
    handlers = {"wait": lambda *frame: signal.default_int_handler(*frame)}
    signal.signal(signal.SIGINT, handlers.get(waiter, signal.default_int_handler))
    with rocalloc.Server(backend) as server:
        called = threading.Event()
        announce = functools.cache(lambda: (called.set(), print("calling", flush=True)))
        server.handler(7, np.int32, np.int32)(lambda x: announce() and x)
        launcher = threading.Thread(target=run, args=(server, Kernel.FOR_EVER))
        try:
            if waiter == "wait":
                launcher.start()
                called.wait()
                server.wait()
            else:
                launcher.run()
        except KeyboardInterrupt:
            print("interrupted")
        if waiter == "wait":
            launcher.join()
        else:
            with pytest.raises(rocalloc.Error, match="was interrupted"):
                server.wait()
        assert_works(server)


@pytest.mark.parametrize("waiter", ["wait", "native"])
def test_ctrl_c_ends_the_kernel_and_the_server_works_afterwards(backend, waiter):
    kernels(backend)
    command = [sys.executable, __file__, backend, waiter]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "calling\n"
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=20)[0] == "interrupted\n"
            assert child.returncode == 0
        finally:
            child.kill()


def test_a_server_left_open_ends_with_the_interpreter(backend):
    code = f"import rocalloc; rocalloc.Server({backend!r}).handler(1)(print)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("misuse", "text"),
    [
        (lambda server: server.handler(65536), "opcode must be a whole number from 0 to 65535"),
        (lambda server: server.handler(-1), "opcode"),
        (lambda server: server.stream_handler("7"), "opcode"),
        (lambda server: server.handler(1, request=object), "request must be plain data"),
        (lambda server: server.handler(1, reply=str), "reply must be plain data"),
        (lambda server: server.handler(1, reply="int33"), "reply must be a numpy dtype"),
        (lambda server: server.share("log.txt"), "takes an open file"),
        (lambda server: server.share(io.BytesIO()), "takes an open file"),
        (lambda server: rocalloc.Server(server.backend, threads=0), "threads"),
        (lambda server: rocalloc.Server(server.backend, ports=5000), "ports"),
        (lambda server: rocalloc.Server(server.backend, timeout=float("nan")), "timeout"),
        (lambda server: rocalloc.Server(server.backend, device=99), "no device 99"),
    ],
)
def test_bad_arguments_are_named(server, misuse, text):
    with pytest.raises(rocalloc.InputError, match=text):
        misuse(server)


if __name__ == "__main__":
    be_interrupted(*sys.argv[1:])
