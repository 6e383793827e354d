"""Running workloads: what each phase does, and what a run notices."""

import math
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocalloc import OutOfMemoryError
from rocalloc.build import Builder
from rocalloc.paths import shipped_workloads
from rocalloc.workloads import kernels, loader
from rocalloc.workloads.phases import other_threads
from rocalloc.workloads.runner import run_workload

HERE = Path(__file__).parent
THREADS = 1000
MIB = 2**20


@pytest.fixture
def run(backend, tmp_path):
    def run(*phases, threads=THREADS, limit="64 MiB", seed=1, **options):
        path = tmp_path / "job.yaml"
        keys = f"threads: {threads}\nseed: {seed}\nheap: {{limit: {limit}}}\nphases:\n"
        path.write_text(keys + "".join(f"- {phase}\n" for phase in phases))
        return run_workload(*loader.load(path), Builder(backend), **options)

    return run


def column(result, key):
    return [phase.to_json()[key] for phase in result.phases]


def test_a_version_1_file_asks_for_the_same_blocks_on_every_back_end(backend):
    result = run_workload(*loader.load(HERE / "workloads" / "version1.yaml"), Builder(backend))
    assert result.error is None
    assert column(result, "calls")[:8] == [600, 153, 69, 399, 576, 97, 306, 423]
    assert column(result, "requested_bytes")[:8] == [
        406878,
        433806,
        469687,
        241162,
        241162,
        212689,
        212689,
        0,
    ]
    assert column(result, "failed") == [0] * 8 + [300, 0, 0]


@pytest.mark.one_mode
@pytest.mark.parametrize("name", shipped_workloads())
def test_a_shipped_workload_leaves_nothing_behind(backend, name):
    workload, source = loader.load(loader.find(name))
    if backend == "cpu":
        workload = workload.model_copy(update={"threads": THREADS})
    result = run_workload(workload, source, Builder(backend))
    assert result.error is None
    assert column(result, "live_blocks")[-1] == 0 < column(result, "calls")[0]


@pytest.mark.gpu
def test_a_million_threads_run_mixed_from_an_empty_heap(backend):
    workload, source = loader.load(loader.find("mixed"))
    result = run_workload(workload.model_copy(update={"threads": 2**20}), source, Builder(backend))
    assert (result.error, workload.heap.initial) == (None, 0)
    assert column(result, "live_blocks")[0] == 2**20
    assert column(result, "live_blocks")[-1] == sum(column(result, "failed")) == 0


def test_phases_add_resize_and_free_blocks(run):
    result = run(
        "alloc: {size: 7, per_thread: 3}",
        "alloc: {size: 100}",
        "realloc: {size: 33}",
        "churn: {size: 5, rounds: 2}",
        "rpc: {rounds: 3}",
        "free: {by: other}",
        "trim",
    )
    assert result.error is None
    assert column(result, "calls") == [3000, 1000, 4000, 2000, 3000, 4000, 0]
    assert column(result, "live_blocks") == [3000, 4000, 4000, 4000, 4000, 0, 0]
    assert column(result, "requested_bytes") == [21000, 121000, 132000, 132000, 132000, 0, 0]
    *_, before_trim, after_trim = column(result, "committed_bytes")
    assert after_trim < before_trim


@pytest.mark.one_mode
class TestOneMode:
    def test_a_checked_heap_gives_just_the_sizes_asked_for(self, run):
        phases = "alloc: {size: {min: 1, max: 999}, align: 64}", "realloc: {size: [3, 2000]}"
        result = run(*phases, "churn: {size: 5, rounds: 2}", "free: {by: other}", checked=True)
        assert result.error is None
        assert column(result, "live_bytes") == column(result, "requested_bytes") != [0] * 4

    def test_a_size_of_zero_is_no_failure(self, run):
        result = run("alloc: {size: 0}", "alloc: {size: 9}", "realloc: {size: 0}")
        assert (result.error, column(result, "live_blocks")) == (None, [0, THREADS, 0])

    def test_a_few_large_blocks_are_checked_by_many_threads(self, run):
        result = run("alloc: {size: 3000001, zero: true}", "realloc: {size: 5000003}", threads=2)
        assert (result.error, column(result, "requested_bytes")) == (None, [6000002, 10000006])

    def test_shares_are_met_on_average_and_follow_the_seed(self, run):
        phases = "alloc: {size: 16, active: 0.5}", "free: {fraction: 0.25}"
        calls = [column(run(*phases, threads=8000, seed=seed), "calls") for seed in (1, 1, 2)]
        assert calls[0] == calls[1] != calls[2]
        assert calls[0] == pytest.approx([4000, 1000], rel=0.1)

    @pytest.mark.parametrize(
        ("size", "mean"),
        [
            ("[10, 10, 40]", 20),
            ("{min: 1, max: 2}", 1.5),
            ("{min: 16, max: 1024, distribution: log_uniform}", 1008 / math.log(64)),
            ("{weights: {10: 90, 100: 10, 1 GiB: 0}}", 19),
        ],
    )
    def test_sizes_have_their_distributions_mean(self, run, size, mean):
        result = run(f"alloc: {{size: {size}, per_thread: 16}}")
        assert column(result, "requested_bytes") == [pytest.approx(16000 * mean, rel=0.04)]

    def test_until_full_gives_each_thread_one_null_and_no_fault(self, run):
        result = run("alloc: {size: 1 KiB, until_full: true}", threads=100, limit="16 MiB")
        assert (result.error, column(result, "failed")) == (None, [100])
        assert column(result, "requested_bytes")[0] > 13 * MIB

    def test_other_nulls_are_out_of_memory_and_the_run_goes_on(self, run):
        result = run("alloc: {size: 16}", "realloc: {size: 64 KiB}", "free", limit="8 MiB")
        assert isinstance(result.error, OutOfMemoryError)
        assert "phase 2 (realloc)" in str(result.error)
        assert column(result, "live_blocks") == [THREADS, THREADS, 0]

    @pytest.mark.parametrize(
        ("phases", "message"),
        [
            (["alloc: {size: 101}"], "1,000 blocks were misaligned"),
            (["alloc: {size: 48, align: 256}"], "blocks were misaligned"),
            (["alloc: {size: 113}"], "changed by another owner"),
            (["alloc: {size: 103}"], "changed by another owner"),
            (["churn: {size: 103, rounds: 2}"], "changed by another owner"),
            (["alloc: {size: 104, zero: true}"], "1,000 blocks"),
            (["alloc: {size: 16}", "realloc: {size: 105}"], "phase 2 (realloc): 1,000 blocks"),
            (["alloc: {size: 106}"], "counts 2,000 live blocks, but the threads hold 1,000"),
            (["rpc"], "0 calls failed, 100 got a wrong reply"),
        ],
        ids=str,
    )
    def test_a_faulty_allocator_or_server_is_caught(self, run, monkeypatch, phases, message):
        def build_faulty(builder, name):
            return builder.module(name, [HERE / "modules" / f"faulty_{name}.hip"])

        monkeypatch.setattr(kernels, "build_module", build_faulty)
        result = run(*phases, "free")
        assert message in str(result.error)
        assert (result.error.exit_status, len(result.phases)) == (1, len(phases))


@given(st.integers(2, 5000))
def test_free_by_other_gives_every_threads_blocks_to_one_other_thread(threads):
    stride, shift = other_threads(threads)
    owners = [(thread * stride + shift) % threads for thread in range(threads)]
    assert sorted(owners) == list(range(threads))
    assert not any(owner == thread for thread, owner in enumerate(owners))


@pytest.mark.gpu("cuda")
@pytest.mark.needs("compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "synccheck"])
def test_a_heap_that_grows_is_clean_under_compute_sanitizer(backend, tool):
    command = [sys.executable, "-m", "rocalloc", "run", "mixed", "--backend", backend]
    # On a busy machine, version 2025.3 often crashes if it follows child processes too.
    sanitizer = ["compute-sanitizer", "--tool", tool, "--target-processes", "application-only"]
    result = subprocess.run([*sanitizer, *command], capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stdout[:4000] + result.stderr
    assert "ERROR SUMMARY: 0 errors" in result.stdout
