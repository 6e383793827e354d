"""Runs the host code under the sanitizers, on a driver and a server that fail on demand."""

import functools
import re

import fake_drivers
import pytest
from fake_drivers import FAKE, NATIVE, ROCM_RELEASES, UNOPTIMISED, cases_in
from toolchains import SANITIZERS, rocm_runtime

from rocalloc.build import Builder

CASES = cases_in(FAKE / "faults.hip", FAKE / "endings.hip", NATIVE / "runtime.hip")
CUDA_ONLY = [
    "a_thread_with_no_context_is_left_with_none",
    "under_compute_sanitizer_a_heap_grows_into_memory_that_is_mapped_already",
]
# ThreadSanitizer takes seconds to start a thousand lanes.
MANY_LANES = [
    "a_long_queue_is_no_timeout_while_the_server_answers",
    "a_message_beyond_the_limit_is_refused_before_it_is_sent",
]
ROCM_SOURCES = (FAKE / "faults.hip", FAKE / "rocm_cases.hip")

pytestmark = [pytest.mark.cpu, pytest.mark.one_mode, pytest.mark.usefixtures("backend")]


def releases_for(case, sanitizer):
    """There are three paths: HSA alone on 6.4, HSA with HIP's copies on 7.2, and HIP on 7.14."""
    if case.startswith("the_trial_"):
        return ["7.14"]
    if sanitizer == "thread" or "hangs" in case:
        # These are slow, and the paths differ in their threads only where memory is mapped.
        return ["6.4", "7.14"] if re.search("grow|trim|trial", case) else ["7.2"]
    return ["6.4", "7.2", "7.14"] if case.startswith("each_failure_") else ROCM_RELEASES


def marks_for(sanitizer):
    return [pytest.mark.slow] if sanitizer == "thread" else []


def expect_clean(program, case, release=""):
    result = fake_drivers.run(program, case, release=release)
    assert result.returncode == 0, result.stdout + result.stderr[:8000]
    assert not ("silent" in case and result.stderr)


@pytest.mark.needs("nvcc")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("sanitizer", [pytest.param(s, marks=marks_for(s)) for s in SANITIZERS])
def test_on_a_fake_cuda(sanitizer, case):
    expect_clean(fake_drivers.build("cuda", (FAKE / "faults.hip",), None, sanitizer), case)


@pytest.fixture
def on_rocm(missing_tool):
    return functools.partial(fake_drivers.build, "rocm", ROCM_SOURCES, rocm_runtime(missing_tool))


@pytest.mark.needs("hipcc")
@pytest.mark.parametrize(
    ("sanitizer", "case", "release"),
    [
        pytest.param(sanitizer, case, release, marks=marks_for(sanitizer))
        for sanitizer in SANITIZERS
        for case in [*CASES, *cases_in(FAKE / "rocm_cases.hip")]
        for release in releases_for(case, sanitizer)
        if case not in CUDA_ONLY
    ],
)
def test_on_a_fake_rocm(on_rocm, sanitizer, case, release):
    expect_clean(on_rocm(sanitizer), case, release)


@pytest.mark.needs("hipcc")
def test_a_user_is_told_once_of_each_outcome_where_blocks_are_not_ordinary(on_rocm):
    case = "a_heap_grows_with_a_caveat_exactly_where_its_blocks_are_not_ordinary"

    def warnings(release):
        return fake_drivers.run(on_rocm("address"), case, release=release).stderr.splitlines()

    for release, cause in [("6.4", "for host memory"), ("7.2", "for device 0's")]:
        fixed, growing = warnings(release)
        assert fixed.startswith(f"rocalloc: warning: this heap commits all {64 << 20} bytes. ")
        assert growing.startswith("rocalloc: warning: this heap grows. ")
        assert cause in fixed
        assert cause in growing
    assert warnings("7.14") == []


@functools.cache
def build_server_faults(sanitizer):
    builder = Builder("cpu", flags=SANITIZERS[sanitizer])
    return builder.program("rpc_faults", [NATIVE / "rpc_faults.hip"], flags=UNOPTIMISED)


@pytest.mark.parametrize(
    ("sanitizer", "case"),
    [
        pytest.param(sanitizer, case, marks=marks_for(sanitizer) if case in MANY_LANES else [])
        for sanitizer in SANITIZERS
        for case in cases_in(NATIVE / "rpc_faults.hip")
    ],
)
def test_a_server_that_fails(sanitizer, case):
    expect_clean(build_server_faults(sanitizer), case)
