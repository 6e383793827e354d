"""Runs one suite on every target: the emulator in its three modes, and a GPU if there is one.

Each TEST_CASE in native/*.hip becomes a test for each target. Python tests ask for `backend`.
"""

import contextlib
import ctypes
import functools
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from toolchains import quick_flags

from rocalloc import BuildError, UnavailableError, backends, native
from rocalloc.build import Builder
from rocalloc.toolchain import find_compiler

REPOSITORY = Path(__file__).resolve().parent.parent
NATIVE_SKIP_STATUS = 77
NATIVE_TIMEOUT_SECONDS = 300

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@dataclass(frozen=True)
class Target:
    backend: str
    emulate: str | None = None

    @property
    def name(self):
        return f"cpu-{self.emulate}" if self.emulate else self.backend

    @property
    def environment(self):
        return {"ROCALLOC_EMULATE": self.emulate} if self.emulate else {}


@functools.cache
def why_unusable(backend):
    try:
        find_compiler(backends.choose_backend(backend))
    except UnavailableError as error:
        return str(error)
    return None


def why_skipped(config, backend):
    chosen = config.getoption("backend")
    return "left out by --backend" if chosen and backend not in chosen else why_unusable(backend)


def untested_gpus(config):
    """Why each GPU that is present cannot be tested, unless --backend leaves it out."""
    for backend in () if config.getoption("backend") else backends.GPU_BACKENDS:
        with contextlib.suppress(UnavailableError):  # raised for one that cannot be reached
            if not backends.gpus(backend):
                continue
        if reason := why_unusable(backend):
            yield reason


def gpu_backends(config):
    return [name for name in backends.GPU_BACKENDS if not why_skipped(config, name)]


def targets(config):
    modes = () if why_skipped(config, "cpu") else backends.EMULATIONS
    return [*(Target("cpu", mode) for mode in modes), *map(Target, gpu_backends(config))]


def pytest_addoption(parser):
    parser.addoption(
        "--backend", action="append", choices=backends.BACKENDS, help="test only this back end"
    )
    parser.addoption(
        "--require-tools", action="store_true", help="fail, not skip, when a tool is missing"
    )
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu(backend=any): needs a GPU; `backend` is then the GPU's")
    config.addinivalue_line("markers", "cpu: `backend` is the emulator alone, in its three modes")
    config.addinivalue_line("markers", "one_mode: `backend` has one emulation mode, not three")
    config.addinivalue_line("markers", "needs(*programs): needs these programs on PATH")
    config.addinivalue_line("markers", "slow: runs only with --slow, which keeps CI short")
    for backend in config.getoption("backend") or ["cpu"]:
        if reason := why_unusable(backend):
            raise pytest.UsageError(reason)
    # Programs that the tests start import this checkout too.
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join([str(REPOSITORY), *inherited])


def pytest_sessionfinish(session):
    if session.exitstatus == pytest.ExitCode.OK and any(untested_gpus(session.config)):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("back ends")
    terminalreporter.line("tested: " + ", ".join(target.name for target in targets(config)))
    for backend in backends.BACKENDS:
        if reason := why_skipped(config, backend):
            terminalreporter.line(f"skipped {backend}: {reason}")
    if any(untested_gpus(config)):
        advice = "FAILED: a GPU is present and was not tested. `--backend cpu` leaves it out"
        terminalreporter.line(advice, red=True, bold=True)


def pytest_generate_tests(metafunc):
    if "target" not in metafunc.fixturenames:
        return
    marked = metafunc.definition.get_closest_marker
    chosen = targets(metafunc.config)
    if gpu := marked("gpu"):
        chosen = [each for each in chosen if each.backend in (gpu.args or backends.GPU_BACKENDS)]
    if marked("cpu"):
        chosen = [each for each in chosen if each.backend == "cpu"]
    if marked("one_mode"):
        chosen = [each for each in chosen if each.emulate in (None, backends.EMULATIONS[0])]
    metafunc.parametrize("target", [pytest.param(each, id=each.name) for each in chosen])


def report_missing_tool(config, name):
    (pytest.fail if config.getoption("require_tools") else pytest.skip)(f"{name} is not installed")


def is_installed(program):
    """To the tests, hipcc is the compiler for AMD. An install for NVIDIA alone has no clang."""
    if not shutil.which(program):
        return False
    try:
        return program != "hipcc" or bool(find_compiler("hip").version)
    except UnavailableError:
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("slow"):
        pytest.skip("needs --slow")
    gpu = item.get_closest_marker("gpu")
    if gpu and not set(gpu.args or backends.GPU_BACKENDS) & set(gpu_backends(item.config)):
        pytest.skip("needs a GPU")
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not is_installed(program):
                report_missing_tool(item.config, program)


@pytest.fixture
def missing_tool(pytestconfig):
    """Call it with a tool's name to skip the test, or to fail it under --require-tools."""
    return functools.partial(report_missing_tool, pytestconfig)


@pytest.fixture
def backend(target, monkeypatch):
    """The name of each target's back end in turn, with its emulation mode in the environment."""
    for name, value in target.environment.items():
        monkeypatch.setenv(name, value)
    return target.backend


@pytest.fixture
def build_lists(backend):
    """Runs a kernel whose thread t leaves a block of t + 1 ints, each equal to t."""
    native.library(backend)
    source = REPOSITORY / "tests" / "modules" / "lists.hip"
    module = native.Module(Builder(backend).module("lists", [source]))
    return lambda heap, count: module.call("build_lists", ctypes.c_void_p(heap.handle), count)


@pytest.fixture(scope="session")
def cli():
    """Runs the command line in a process of its own."""

    def run(*arguments, env=None, cwd=None):
        command = [sys.executable, "-m", "rocalloc", *map(str, arguments)]
        environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
        return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)

    return run


@functools.cache
def build_native(source, backend):
    """The program, or the compiler's complaint, so that a broken source is compiled only once."""
    try:
        return Builder(backend).program(source.stem, [source], flags=quick_flags(backend))
    except BuildError as error:
        return error


class NativeCase(pytest.Item):
    def __init__(self, *, case, target, **arguments):
        super().__init__(**arguments)
        self.case = case
        self.target = target

    def runtest(self):
        program = build_native(self.path, self.target.backend)
        if isinstance(program, BuildError):
            pytest.fail(str(program), pytrace=False)
        result = subprocess.run(
            [program, self.case],
            env={**os.environ, **self.target.environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=NATIVE_TIMEOUT_SECONDS,
        )
        if result.returncode == NATIVE_SKIP_STATUS:
            pytest.skip(result.stdout.strip())
        if result.returncode:
            variables = [f"{name}={value}" for name, value in self.target.environment.items()]
            command = " ".join([*variables, str(program), self.case])
            pytest.fail(f"{command}\nexit status {result.returncode}\n{result.stdout}", False)

    def repr_failure(self, excinfo, style=None):
        return str(excinfo.value)

    def reportinfo(self):
        return self.path, 0, self.name


class NativeFile(pytest.File):
    def collect(self):
        for case in re.findall(r"^TEST_CASE\((\w+)\)", self.path.read_text(), re.MULTILINE):
            for target in targets(self.config):
                name = f"{case}[{target.name}]"
                yield NativeCase.from_parent(self, name=name, case=case, target=target)


def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".hip" and file_path.parent.name == "native":
        return NativeFile.from_parent(parent, path=file_path)
    return None
