"""The ways into a checked heap, and what it prints. native/checked.hip tests what it finds."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rocalloc
from rocalloc import native

MODULES = Path(__file__).parent / "modules"
GUILTY = MODULES / "guilty.hip"
ADDRESS = "0x[0-9a-f]+"

pytestmark = pytest.mark.one_mode


def spoil(heap, address):
    zero = np.zeros(1, np.uint8)
    native.library(heap.backend).copy(heap.device, int(address), zero.ctypes.data, 1)


def test_verify_raises_and_closing_prints_what_it_never_raised(backend, build_lists, capfd):
    with rocalloc.HostHeap("64 MiB", backend=backend, checked=True) as heap:
        build_lists(heap, 3)
        starts = {size: address for address, size in heap.blocks().tolist()}
        assert sorted(starts) == [4, 8, 12]
        spoil(heap, starts[4] + 4)
        with pytest.raises(rocalloc.Error, match=f"overflow at {starts[4] + 4:#x}: .* of 4 bytes"):
            heap.verify()
        spoil(heap, starts[8] + 9)
        heap.reset()
    assert capfd.readouterr().err == (
        "rocalloc: the checked heap found 1 fault:\n"
        f"  overflow at {starts[8] + 9:#x}: byte 9 of a block of 8 bytes at {starts[8]:#x}\n"
    )


@pytest.mark.parametrize("checked", ["0", "1"])
def test_the_environment_makes_closing_list_the_largest_leaks(
    backend, build_lists, capfd, monkeypatch, checked
):
    monkeypatch.setenv("ROCALLOC_CHECKED", checked)
    with rocalloc.HostHeap("64 MiB", backend=backend) as heap:
        build_lists(heap, 30)
    expected = [
        "rocalloc: the checked heap was closed with 30 leaked blocks, 1860 bytes in all:",
        *(f"  1 block of {size} bytes at A" for size in range(120, 40, -4)),
        "  and 10 more sizes",
    ]
    printed = re.sub(ADDRESS, "A", capfd.readouterr().err).splitlines()
    assert printed == (expected if checked == "1" else [])


def test_run_checked_has_the_sizes_asked_for(backend, cli, tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text(
        "threads: 300\nphases:\n"
        "- alloc: {size: {min: 1, max: 999}, zero: true}\n"
        "- realloc: {size: {min: 1, max: 999}}\n"
        "- churn: {size: [3, 100], rounds: 3}\n"
        "- free: {by: other}\n"
        "- trim\n"
    )
    result = cli("run", job, "--checked", "--json", "--backend", backend)
    assert result.returncode == 0, result.stdout + result.stderr
    phases = json.loads(result.stdout)["phases"]
    assert phases[0]["live_bytes"] > 0
    assert [each["live_bytes"] for each in phases] == [each["requested_bytes"] for each in phases]


@pytest.fixture(scope="module")
def sanitized(cli, tmp_path_factory):
    program = tmp_path_factory.mktemp("sanitize") / "guilty"
    built = cli("build", GUILTY, "-o", program, "--backend", "cpu", "--sanitize")
    assert built.returncode == 0, built.stderr
    environment = {**os.environ, "ROCALLOC_CHECKED": ""}
    return lambda mistake: subprocess.run(
        [program, mistake], env=environment, capture_output=True, text=True, timeout=120
    )


def test_a_right_program_is_clean_under_the_sanitizer(sanitized):
    result = sanitized("none")
    assert result.returncode == 0, result.stderr
    assert "Sanitizer" not in result.stderr
    assert "rocalloc" not in result.stderr


@pytest.mark.parametrize("mistake", ["past_end", "after_free", "after_shrink", "twice", "interior"])
def test_the_sanitizer_points_at_the_guilty_line(sanitized, mistake):
    lines = enumerate(GUILTY.read_text().splitlines(), 1)
    (guilty,) = [number for number, line in lines if line.endswith(f"// {mistake}")]
    result = sanitized(mistake)
    assert result.returncode != 0
    assert "AddressSanitizer: use-after-poison" in result.stderr
    assert int(re.search(r"guilty\.hip:(\d+)", result.stderr)[1]) == guilty


def test_leaks_are_counted_by_size(sanitized):
    assert re.sub(ADDRESS, "A", sanitized("leak").stderr).endswith(
        "5 leaked blocks, 223 bytes in all:\n"
        "  2 blocks of 101 bytes, the first at A\n"
        "  3 blocks of 7 bytes, the first at A\n"
    )
