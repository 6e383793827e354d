"""The command line: its output, exit statuses, and the names that users depend on."""

import dataclasses
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import rocalloc

REPOSITORY = Path(__file__).parent.parent
PROGRAM = """
#include <rocalloc_compat.h>
#include <rocalloc_host.h>
__global__ void leak(rocalloc::Heap heap) { static_cast<char*>(heap.malloc(16))[0] = 1; }
int main() {
  rocalloc::Options options;
  options.limit = 16 << 20;
  rocalloc::HostHeap owner(options);
  hipLaunchKernelGGL(leak, 1, 42, 0, 0, owner.heap());
  return static_cast<int>(owner.stats().live_blocks);
}
"""


@pytest.fixture
def program(tmp_path):
    source = tmp_path / "my program.hip"
    source.write_text(PROGRAM)
    return source


def test_public_names():
    assert set(rocalloc.__all__) >= {
        *("BuildError", "Error", "InputError", "OutOfMemoryError", "UnavailableError"),
        *("ClassStats", "HostHeap", "Server", "Stats"),
        *("__version__", "compile_options", "include_dir"),
    }
    assert all(getattr(rocalloc, name) for name in rocalloc.__all__)
    assert [field.name for field in dataclasses.fields(rocalloc.Stats)] == [
        *("live_blocks", "live_bytes", "occupied_bytes", "committed_bytes"),
        *("failed_allocations", "host_calls", "classes"),
    ]


def test_importing_the_package_loads_no_heavy_library():
    script = "import rocalloc, sys; print({'numpy', 'pydantic', 'typer', 'yaml'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_version_and_completion(cli):
    assert cli("--version").stdout == f"rocalloc {rocalloc.__version__}\n"
    asked = {
        "_ROCALLOC_COMPLETE": "complete_bash",
        "COMP_WORDS": "rocalloc run mi",
        "COMP_CWORD": 2,
    }
    assert cli(env=asked).stdout.split() == ["mixed"]


@pytest.mark.one_mode
def test_json_has_the_keys_of_version_1(cli, backend):
    result = cli("run", "mixed", "--backend", backend, "--threads", "1e2", "--json")
    document = json.loads(result.stdout)
    assert result.returncode == 0
    assert list(document) == [
        *("version", "workload", "backend", "device", "wave_size", "rocalloc_version"),
        *("seed", "threads", "ok", "phases"),
    ]
    assert (document["backend"], document["threads"], document["ok"]) == (backend, 100, True)
    assert list(document["phases"][0]) == [
        *("op", "calls", "failed", "corrupt", "seconds", "requested_bytes", "live_blocks"),
        *("live_bytes", "occupied_bytes", "committed_bytes", "host_calls"),
    ]


def test_the_table_names_the_setting_and_keeps_its_digits_when_narrow(cli, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("name: '[/b] :x: é'\nthreads: 1234\nphases: [alloc: {size: 1}]", "utf-8")
    options = "--backend", "cpu", "--emulate", "amd-wave32", "--schedule-seed", 5
    result = cli("run", path, *options, env={"COLUMNS": 30, "PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(r"[/b] :x: \xe9: 1,234 threads, seed 1, cpu back end")
    assert "32 lanes a wave" in result.stdout
    assert result.stdout.splitlines()[2].split()[:4] == ["alloc", "1,234", "0", "0"]


def test_running_out_of_memory_is_status_4_with_the_phases(cli, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("threads: 9\nheap: {limit: 4 MiB}\nphases: [alloc: {size: 1 GiB}]")
    result = cli("run", path, "--backend", "cpu", "--json")
    document = json.loads(result.stdout)
    assert (result.returncode, document["ok"], document["phases"][0]["failed"]) == (4, False, 9)
    assert "limit of 4 MiB" in document["error"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mixd"], "The shipped workloads are"),
        ([REPOSITORY], "Is a directory"),
        ([REPOSITORY / "pyproject.toml"], "pyproject.toml:2:"),
        (["mixed", "--threads", "0"], "--threads: 0 is too small"),
        (["mixed", "--threads", "2e9", "--backend", "cpu"], "mixed.yaml:8: alloc: too large"),
        (["mixed", "--backend", "metal"], "unknown back end"),
        (["mixed", "--backend", "cpu", "--emulate", "intel"], "cannot emulate"),
        (["mixed", "--report", "no/such/page.html"], "no folder"),
        (["mixed", "--colour"], "No such option"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_status_2_with_json_that_says_why(cli, arguments, cause):
    result = cli("run", *arguments, "--json")
    document = json.loads(result.stdout)
    assert (result.returncode, document["ok"]) == (2, False)
    assert cause in document["error"]
    assert result.stderr == f"error: {document['error']}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["build", "--backend", "cuda", "--arch", "gfx90a"], "for the hip back end"),
        (["build", "-o", "out"], "go together"),
        (["build", __file__, "-o", __file__], "overwrite"),
        (["config"], "give --cflags"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_that_do_not_fit_are_status_2(cli, arguments, cause):
    result = cli(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.one_mode
def test_build_makes_the_library_and_a_program(cli, backend, program):
    assert Path(cli("build", "--backend", backend).stdout.splitlines()[-1]).is_file()
    result = cli("build", program.name, "-o", "out", "--backend", backend, cwd=program.parent)
    assert result.returncode == 0, result.stderr
    assert subprocess.run([program.parent / "out"]).returncode == 42


def test_a_failed_build_shows_the_compilers_message(cli, program):
    program.write_text("int main() { return undeclared_name; }")
    result = cli("build", program, "-o", program.parent / "out", "--backend", "cpu")
    assert result.returncode == 2
    assert "my program.hip:1:" in result.stderr and "undeclared_name" in result.stderr


def test_config_gives_the_flags_that_build_a_program(cli, program):
    flags = shlex.split(cli("config", "--cflags", "--libs", "--backend", "cpu").stdout)
    subprocess.run(["c++", "-x", "c++", program, *flags, "-o", program.parent / "out"], check=True)
    assert subprocess.run([program.parent / "out"]).returncode == 42
