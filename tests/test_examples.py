"""Runs the examples as a user would, and keeps the manual's copies of them in step."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
EXAMPLES = REPOSITORY / "examples"
LISTS = "64 lists; the fifth is [0, 1, 4, 9, 16]\n"


def output_of(name, folder):
    command = [sys.executable, EXAMPLES / name]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("name", "framework"),
    [
        pytest.param("from_cupy.py", "cupy", marks=pytest.mark.gpu("cuda")),
        pytest.param("from_torch.py", "torch", marks=pytest.mark.gpu("cuda")),
        pytest.param("from_hip_python.py", "hip.hiprtc", marks=pytest.mark.gpu("hip")),
    ],
)
def test_a_framework_takes_a_heap_and_a_client(name, framework, tmp_path):
    pytest.importorskip(framework)
    assert output_of(name, tmp_path) == LISTS


@pytest.mark.gpu("cuda")
def test_string_functions_equal_pythons(tmp_path):
    pytest.importorskip("cupy")
    printed = output_of("strings.py", tmp_path)
    assert printed.count("100000 strings equal Python's") == 2
    assert printed.endswith("leaked blocks: 0\n")


@pytest.mark.gpu
def test_the_override_keeps_a_programs_result(tmp_path):
    printed = output_of("override.py", tmp_path)
    total = 512 * 256 // 16 * 4 * sum(sum(range(count)) for count in range(1, 17))
    assert re.fullmatch(rf"before: sum {total} .*\nafter: sum {total} .*\nspeed-up: .*\n", printed)


def kernel_code(name):
    statements = ast.parse((EXAMPLES / name).read_text()).body
    assignments = (each for each in statements if isinstance(each, ast.Assign))
    return next(each.value.value for each in assignments if each.targets[0].id == "CODE")


def test_the_frameworks_share_one_kernel():
    """The manual says so, and shows it once."""
    assert len({kernel_code(f"from_{name}.py") for name in ("cupy", "torch", "hip_python")}) == 1


@pytest.mark.parametrize("page", ["device-api.md", "integration.md", "rpc.md"])
def test_every_snippet_is_a_part_of_a_tested_file(page):
    text = (REPOSITORY / "docs" / page).read_text()
    pattern = r"(?:<!-- from (\S+) -->\n)?```(?:cpp|python|cmake)\n(.*?)```"
    snippets = re.findall(pattern, text, re.DOTALL)
    assert snippets
    for source, snippet in snippets:
        assert source, f"this snippet names no file:\n{snippet}"
        assert snippet in (REPOSITORY / source).read_text()
