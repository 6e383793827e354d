"""Runs the benchmark for real, and checks all but the times."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from rocalloc.bench.rows import GROUPS, select_rows
from rocalloc.build import Builder

FAULTY_ADAPTER = Path(__file__).with_name("faulty_adapter.h")
PLAIN_ADAPTER = Path(__file__).with_name("plain_adapter.h")


def measure(cli, backend, *arguments):
    result = cli("bench", "--backend", backend, "--json", "--runs", 1, *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def pick(document, **wanted):
    return [m for m in document["measurements"] if wanted.items() <= m.items()]


def figure(document, row, metric, allocator="rocalloc"):
    (measurement,) = pick(document, row=row, metric=metric, allocator=allocator)
    return measurement["median"]


@pytest.mark.one_mode
def test_every_main_row_is_measured_beside_its_baselines(cli, backend):
    document = measure(cli, backend)
    emulated = backend == "cpu"
    elsewhere = {"registers"} if emulated else {"operations-wave", "operations-mixed"}
    assert document["machine"]["emulated"] == emulated
    assert {m["row"] for m in pick(document, allocator="rocalloc")} == {*GROUPS["main"]} - elsewhere
    assert [m for m in document["measurements"] if m["corrupt"]] == []
    # Nulls are no fault of the other baselines. Bump gives each compute unit a fixed region, which
    # one that a busy GPU gives twice its share of the blocks overruns.
    judged = [*pick(document, allocator="rocalloc"), *pick(document, allocator="floor")]
    assert [m for m in judged if m["nulls"]] == []

    mixed = pick(document, row="mixed", metric="free, no write")
    baselines = {"floor", "bump"} if emulated else {"floor", "bump", "vendor"}
    assert {m["allocator"] for m in mixed} == {"rocalloc", *baselines}
    (own,) = (m for m in mixed if m["allocator"] == "rocalloc")
    floor = figure(document, "mixed", "free, no write", "floor")
    assert own["floor_ratio"] == pytest.approx(own["median"] / floor)

    # 1050 bytes are rounded up to 1152.
    assert 50 < figure(document, "fill-1050", "share") < 100 * 1050 / 1152
    assert figure(document, "refill", "regained") == pytest.approx(100, abs=0.1)
    assert figure(document, "growth", "host calls") >= 1


@pytest.mark.cpu
def test_a_converged_wave_needs_few_atomics_on_a_fresh_slab(cli, backend):
    document = measure(cli, backend, "operations-wave")
    most = 4 if document["machine"]["wave_size"] == 64 else 3
    assert 1 <= figure(document, "operations-wave", "allocate: read-modify-writes") <= most


@pytest.mark.one_mode
@pytest.mark.slow
def test_sweeps_and_long_rows_cover_their_ranges(cli, backend, tmp_path):
    picture = tmp_path / "sweeps.png"
    arguments = ["--allocator", "rocalloc", "--shrink", 8, "--plot", picture]
    document = measure(cli, backend, "sweeps", "long", *arguments)
    assert {m["row"] for m in document["measurements"]} == {*GROUPS["sweeps"], *GROUPS["long"]}

    sizes = [m["x"] for m in pick(document, row="sweep-size", metric="allocate")]
    assert sizes[:10] == [16, 32, 48, 64, 80, 96, 112, 128, 144, 160]
    assert sizes[sizes.index(256 << 10) + 1] == 320 << 10
    assert sizes[-1] == 16 << 20
    heaps = [m["x"] for m in pick(document, row="sweep-heap", metric="free")]
    assert heaps[-1] == 10 * heaps[0]
    assert figure(document, "all-fail", "refused") == 100
    occupancy = [m["median"] for m in pick(document, row="creep", metric="occupied / live")]
    assert len(occupancy) == 20
    assert min(occupancy) >= 1
    kept = [m["median"] for m in pick(document, row="trim", metric="kept")]
    assert len(kept) == 10
    assert max(kept) < 10
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.one_mode
def test_every_aging_row_is_measured(cli, backend):
    document = measure(cli, backend, "aging", "--shrink", 8)
    assert {m["row"] for m in document["measurements"]} == {*GROUPS["aging"]}
    keys = [(m["row"], m["metric"]) for m in document["measurements"]]
    assert len(set(keys)) == len(keys)

    live, committed, ratio = (
        figure(document, "lengthen", f"to 16 KiB: {metric}")
        for metric in ("peak live", "committed", "committed / bound")
    )
    assert 0 < live < committed
    assert ratio == pytest.approx(committed / (1.5 * live + 256))
    assert figure(document, "large-beside-small", "1 GiB, no limit: served") == 100
    assert figure(document, "hopeless", "more than is free: refused") == 100
    assert figure(document, "nearly-full", "to 64 KiB at 80%: longest call") > 0

    fresh, afterwards, slowdown = (
        figure(document, "phases", f"to 1 MiB: 64 B, {metric}")
        for metric in ("fresh", "afterwards", "afterwards / fresh")
    )
    assert slowdown == pytest.approx(afterwards / fresh)


def test_an_adapter_runs_the_aging_rows_of_a_fixed_heap_under_the_same_names(cli):
    document = measure(cli, "cpu", "aging", "--adapter", PLAIN_ADAPTER, "--flag=-Og")
    own, other = (pick(document, allocator=name) for name in ("rocalloc", "plain_adapter"))
    rows = {"scratch", "large-beside-small", "hopeless", "nearly-full", "survivors", "equal-blocks"}
    assert {m["row"] for m in other} == rows
    own_keys, other_keys = (
        {(m["row"], m["metric"], m["unit"], m["threads"]) for m in each} for each in (own, other)
    )
    assert other_keys < own_keys
    assert {m["row"] for m in other if m["note"]} == {"scratch", "survivors"}
    assert not any(m["note"] for m in own)

    # It refuses over a 32nd of its heap, aborts if it is given null, and never frees.
    served = {m["metric"]: m["median"] for m in other if m["metric"].endswith("served")}
    assert served == {"256 MiB of 1 GiB, fixed: served": 0, "16 MiB of 1 GiB, fixed: served": 100}
    assert figure(document, "hopeless", "more than is free: refused", "plain_adapter") == 100
    assert figure(document, "nearly-full", "to 64 KiB at 80%: nulls", "plain_adapter") > 0
    assert figure(document, "survivors", "4 KiB, then 1 KiB: share", "plain_adapter") == 0


@pytest.mark.one_mode
def test_the_soak_has_a_point_for_each_window_and_runs_only_by_name(cli, backend):
    assert "soak" not in select_rows(["all"])
    document = measure(cli, backend, "soak", "--shrink", 64)
    live, committed = (pick(document, metric=metric) for metric in ("peak live", "committed"))
    assert [m["x"] for m in committed[:18]] == list(range(1, 19))
    assert all(0 < a["median"] < b["median"] for a, b in zip(live, committed, strict=True))


def test_an_adapters_faults_are_reported_and_cost_no_other_result(cli, tmp_path):
    saved = tmp_path / "results.json"
    rows = ["fixed-16", "fixed-64", "fixed-256", "fixed-4096", "large-64k"]
    options = ["--allocator", "floor", "--runs", 1, "--timeout", 5, "-o", saved]
    result = cli("bench", "--backend", "cpu", *rows, "--adapter", FAULTY_ADAPTER, *options)
    assert result.returncode == 1, result.stderr
    assert "the times are the emulator's" in result.stdout
    assert "nulls" in result.stdout

    document = json.loads(saved.read_text())
    assert not document["ok"]
    errors = {failure["row"]: failure["error"] for failure in document["failures"]}
    assert errors.keys() == {"fixed-64", "fixed-256"}
    assert "Killed" in errors["fixed-64"]
    assert "5 s" in errors["fixed-256"]
    assert {m["row"] for m in pick(document, allocator="floor")} == set(rows)

    by_row = {m["row"]: m for m in pick(document, allocator="faulty_adapter", metric="allocate")}
    assert by_row["fixed-16"]["nulls"] >= by_row["fixed-16"]["threads"]
    assert by_row["fixed-4096"]["corrupt"] == by_row["fixed-4096"]["threads"] - 1
    assert [row for row, m in by_row.items() if m["floor_ratio"]] == ["large-64k"]


def test_an_adapter_that_does_not_compile_shows_the_compilers_message(cli, tmp_path):
    header = tmp_path / "my adapter.h"
    header.write_text("#include <absent_header.h>\n")
    result = cli("bench", "--backend", "cpu", "pair", "--adapter", header)
    assert result.returncode == 2
    assert "my adapter.h:1" in result.stderr
    assert "absent_header.h" in result.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("floor.h", "named floor already"), ('a"b.h', "#include cannot name")]
)
def test_an_adapter_with_an_unusable_name_is_refused(cli, tmp_path, name, cause):
    header = shutil.copy(FAULTY_ADAPTER, tmp_path / name)
    result = cli("bench", "--backend", "cpu", "--adapter", header)
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fixed-46"], "did you mean fixed-"),
        (["--allocator", "vendor"], "on the cpu back end"),
        (["--shrink", 3], "power of two"),
        (["registers"], "none of these rows applies"),
        (["--plot", "speed.png"], "--plot draws sweeps"),
        (["sweeps", "--plot", "speed.doc"], "must end in .png"),
        (["-o", "absent/results.json"], "no folder"),
    ],
)
def test_bad_arguments_name_their_cause(cli, tmp_path, arguments, cause):
    result = cli("bench", "--backend", "cpu", "--json", *arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert cause in json.loads(result.stdout)["error"]


def test_the_command_and_the_program_agree_on_the_rows():
    builder = Builder("cpu")
    program = builder.program("bench", [builder.root / "programs" / "bench" / "bench.hip"])
    listing = subprocess.run([program, "--list"], capture_output=True, text=True, check=True)
    native = {tuple(line.split()) for line in listing.stdout.splitlines()}
    groups = GROUPS.keys() - {"rpc", "jobs", "tenfold"}  # these have programs of their own
    assert native == {(group, row) for group in groups for row in GROUPS[group]}


@pytest.mark.one_mode
def test_every_way_to_run_a_job_gives_the_same_items(cli, backend):
    document = measure(cli, backend, "jobs", "tenfold", "--shrink", 16)
    assert {m["row"] for m in document["measurements"]} == {*GROUPS["jobs"], *GROUPS["tenfold"]}
    assert not any(m["corrupt"] for m in document["measurements"])
    for way in ("Rows", "Vector", "realloc", "right guess", "wrong guess"):
        assert len(pick(document, metric=f"{way} / two passes", row="job-strings")) == 1
    assert (
        figure(document, "job-join", "Rows, staging") > figure(document, "job-join", "result") > 0
    )


@pytest.mark.one_mode
def test_every_rpc_row_is_measured(cli, backend):
    # The vendor's printf alone would hold a GPU for seconds.
    document = measure(cli, backend, "rpc", "--allocator", "floor", "--allocator", "rocalloc")
    assert document["machine"]["backend"] == backend
    assert {m["row"] for m in pick(document, allocator="rocalloc")} == {*GROUPS["rpc"]}
    assert pick(document, row="rpc-round-trip", allocator="rocalloc")[0]["floor_ratio"] > 0
    assert figure(document, "rpc-printf", "delivered") == 100
    assert {(m["samples"], m["nulls"]) for m in document["measurements"]} == {(1, 0)}


def test_rpc_rows_are_measured_only_for_the_allocators_named(cli):
    document = measure(cli, "cpu", "rpc", "--allocator", "floor")
    measured = [(m["row"], m["allocator"]) for m in document["measurements"]]
    assert measured == [("rpc-round-trip", "floor"), ("rpc-rate", "floor")]
