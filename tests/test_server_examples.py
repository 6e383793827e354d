"""The examples that docs/rpc.md quotes, and what it says of other libraries."""

import runpy
import subprocess
from pathlib import Path

import pytest

import rocalloc
from rocalloc.build import Builder

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.one_mode
def test_the_native_example(backend):
    program = Builder(backend).program("rpc_calls", [EXAMPLES / "rpc_calls.hip"])
    result = subprocess.run([program], capture_output=True, text=True, timeout=60, check=True)
    assert result.stdout.splitlines() == [
        "lane 41 got 42 from the host",
        "hello, GPU (10 bytes)",
        "the total is 55",
        "the call failed with status 1",
        "a kernel called opcode 10, which has no handler",
    ]


@pytest.mark.gpu("cuda")
def test_the_python_example(capsys):
    pytest.importorskip("cupy")
    runpy.run_path(EXAMPLES / "rpc_handlers.py")
    assert capsys.readouterr().out == "4096 lines, among them 10: 50\n"


@pytest.mark.gpu("cuda")
@pytest.mark.parametrize(
    ("framework", "wait"),
    [
        ("cupy", lambda cupy: cupy.cuda.Device().synchronize()),
        ("cupy", lambda cupy: cupy.cuda.Stream.null.synchronize()),
        ("torch", lambda torch: torch.cuda.synchronize()),
    ],
)
def test_the_waits_that_the_manual_lists_release_pythons_lock(framework, wait):
    module = pytest.importorskip(framework)
    pytest.importorskip("cupy")
    from rocalloc.adapters.cupy import raw_kernel

    code = """
    #include <rocalloc.h>
    extern "C" __global__ void ask(rocalloc::Client host) {
      for (int i = 0; i < 100; ++i) host.call(1);
    }
    """
    wait(module)  # its first call may set the framework up
    calls = []
    with rocalloc.Server("cuda", timeout=2) as server:
        server.handler(1)(calls.append)
        raw_kernel(code, "ask")((1,), (1,), (server.client,))
        wait(module)
        assert sum(calls) == 100
