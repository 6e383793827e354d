"""The examples that docs/rpc.md quotes."""

import runpy
import subprocess
from pathlib import Path

import pytest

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
