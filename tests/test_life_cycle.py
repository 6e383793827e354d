"""A program may end, fork or reset its device in any order, with heaps and servers alive."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from toolchains import quick_flags

from rocalloc import native
from rocalloc.build import Builder

FOLDER = Path(__file__).parent / "life_cycle"

pytestmark = pytest.mark.one_mode


def expect_clean_end(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "done\n", "")


def endings(backend):
    return Builder(backend).program("endings", [FOLDER / "endings.hip"], flags=quick_flags(backend))


@pytest.mark.parametrize("way", ["global", "exit", "fork"])
def test_a_program_ends_cleanly(backend, way):
    expect_clean_end(endings(backend), way)


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["reset", "reset-and-go-on"])
def test_a_program_resets_its_device(backend, way):
    expect_clean_end(endings(backend), way)


@pytest.mark.gpu
def test_a_kernel_waits_for_growth_while_its_process_is_suspended(backend):
    with subprocess.Popen([endings(backend), "suspend"], stdout=subprocess.PIPE) as process:
        try:
            stopped = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            assert stopped.si_code == os.CLD_STOPPED
            time.sleep(7)
            process.send_signal(signal.SIGCONT)
            assert (process.communicate(timeout=60)[0], process.returncode) == (b"done\n", 0)
        finally:
            process.kill()


def test_a_plug_in_is_closed_while_its_threads_run(backend):
    builder = Builder(backend)
    # The loader never unloads a library with unique symbols, and C++ has a few.
    hidden = builder.compiler.linker_option(f"--version-script={FOLDER / 'plug_in.map'}")
    plug_in = builder.program("plug_in", [FOLDER / "plug_in.hip"], link_flags=["-shared", hidden])
    expect_clean_end(endings(backend), "plug-in", plug_in)


def run_python(backend, script):
    native.library(backend)  # or the script would build it, and say so
    prologue = f"import os, sys, rocalloc\nBACKEND = {backend!r}\n"
    expect_clean_end(sys.executable, "-W", "ignore", "-c", prologue + script)


@pytest.mark.parametrize("leave", ["sys.exit()", "raise KeyError"])
def test_a_forked_child_leaves_a_with_block_and_the_parent_goes_on(backend, leave):
    script = f"""
try:
    with rocalloc.HostHeap("64 MiB", backend=BACKEND) as heap, rocalloc.Server(BACKEND) as server:
        if not (child := os.fork()):
            for call in [server.wait, server.stop, heap.stats, lambda: heap.handle]:
                try:
                    call()
                    os._exit(1)
                except rocalloc.Error as error:
                    assert "forked from" in str(error), error
            {leave}
        assert os.waitpid(child, 0)[1] == 0
        server.wait()
        heap.verify()
    print("done")
except KeyError:
    pass
"""
    run_python(backend, script)


def test_ctrl_c_in_a_forked_child_reaches_python(backend):
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with rocalloc.Server(BACKEND) as server:
    if not (child := os.fork()):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            os._exit(0)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
print("done")
"""
    run_python(backend, script)


@pytest.mark.gpu("cuda")
def test_numba_closes_the_context_under_a_heap_and_a_server(backend):
    pytest.importorskip("numba.cuda")
    script = """
import time
from numba import cuda
cuda.to_device([1])
heap, server = rocalloc.HostHeap("64 MiB", backend=BACKEND), rocalloc.Server(BACKEND)
heap.malloc(100)
cuda.close()
time.sleep(0.2)
try:
    heap.stats()  # some versions only release the context, and the heap then lives on
except rocalloc.Error as error:
    assert "was reset" in str(error), error
with rocalloc.HostHeap("64 MiB", backend=BACKEND) as newer:
    block = newer.malloc(100)
    heap.close()
    newer.free(block)
    newer.verify()
print("done")
"""
    run_python(backend, script)
