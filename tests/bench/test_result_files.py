"""Reading, judging, comparing and drawing saved results."""

import json
from pathlib import Path

import pytest

from rocalloc import InputError
from rocalloc.bench.compare import compare
from rocalloc.bench.findings import faults, findings, floor_ratios
from rocalloc.bench.results import LARGEST_FILE, Measurement, Results, load
from rocalloc.bench.rows import select_rows

KEPT = Path(__file__).resolve().parents[2] / "results" / "h100.json"


def measurement(median, **fields):
    defaults = {"row": "churn", "metric": "time", "allocator": "rocalloc", "unit": "us"}
    return Measurement(median=median, **defaults | fields)


def results(*measurements):
    return Results(version=1, measurements=list(measurements))


def curve(row, points, **fields):
    return results(*(measurement(value, row=row, x=x, **fields) for x, value in points))


def save(path, contents):
    path.write_text(contents.model_dump_json())
    return path


@pytest.mark.parametrize(
    ("fields", "ratio"),
    [({}, 1.5), ({"nulls": 1}, None), ({"corrupt": 1}, None), ({"threads": 32}, None)],
)
def test_only_the_same_work_done_right_has_a_ratio(fields, ratio):
    both = results(measurement(10, allocator="floor"), measurement(15, **fields))
    assert floor_ratios(both) == [None, ratio]


def test_nulls_fail_a_run_only_when_they_are_rocallocs():
    assert faults(results(measurement(1, nulls=3))) == ["rocalloc gave null on churn"]
    assert faults(results(measurement(1, nulls=3, allocator="peer"))) == []


def test_jumps_above_twofold_are_flagged_in_both_directions():
    found = findings(curve("sweep-size", [(16, 10), (32, 20), (48, 41), (64, 40), (80, 10)]))
    assert [each.text for each in found] == [
        "rises 2.0 x from 32 to 48 bytes",
        "falls 4.0 x from 64 to 80 bytes",
    ]


@pytest.mark.parametrize(("last", "warning"), [(1.2, False), (1.3, True)])
def test_the_time_a_block_may_fall_with_more_threads_but_hardly_grow(last, warning):
    (found,) = findings(curve("sweep-threads", [(32, 200), (2**20, 1), (2**24, last)]))
    assert (found.kind, found.warning) == ("scaling", warning)


@pytest.mark.parametrize(
    ("values", "levels_at"),
    [
        ([5] * 20, 50),
        ([1, 2, 3] + [4, 4.1] * 8 + [4], 200),
        ([1 + i / 10 for i in range(20)], None),
        ([1] * 19 + [2], None),
    ],
)
def test_creep_reports_where_it_levels_off(values, levels_at):
    (found,) = findings(curve("creep", zip(range(50, 1001, 50), values, strict=True)))
    assert (found.x, found.warning) == (levels_at, levels_at is None)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (measurement(100), measurement(104), "same"),
        (measurement(100), measurement(110), "worse"),
        (measurement(100, noise=0.08), measurement(109, noise=0.08), "same"),
        (measurement(100, noise=0.08), measurement(110, noise=0.08), "maybe worse"),
        (measurement(100, noise=0.08), measurement(90, noise=0.08), "same"),
        (measurement(0), measurement(0), "same"),
        (measurement(100), measurement(80), "better"),
        (measurement(98, unit="%"), measurement(96, unit="%"), "worse"),
        (measurement(1, unit="GB/s"), measurement(2, unit="GB/s"), "better"),
        (measurement(0, unit="B"), measurement(8, unit="B"), "worse"),
        (measurement(100), measurement(1, nulls=5), "faulty"),
        (measurement(100, threads=64), measurement(1, threads=32), "not comparable"),
    ],
)
def test_a_change_is_judged_against_the_noise(old, new, verdict):
    (change,) = compare(results(old), results(new))
    assert change.verdict == verdict


def test_the_kept_results_have_every_row_that_a_gpu_runs():
    kept = load(KEPT)
    on_a_gpu = {row for row in select_rows(["all"]) if not row.startswith("operations-")}
    assert {each.row for each in kept.measurements if each.allocator == "rocalloc"} == on_a_gpu
    assert faults(kept) == []


def test_every_kept_figure_is_flagged_once_it_is_a_tenth_worse():
    kept, worse = load(KEPT), load(KEPT)
    worse.measurements = [each for each in worse.measurements if each.median]
    for each in worse.measurements:
        each.median *= 0.899 if each.more_is_better else 1.101
    verdicts = {change.verdict for change in compare(kept, worse) if change.new is not None}
    assert verdicts == {"worse", "maybe worse"}


def test_two_files_are_compared_row_by_row(cli, tmp_path):
    old = save(tmp_path / "old.json", results(measurement(100), measurement(5, row="pair")))
    new = save(tmp_path / "new.json", results(measurement(150), measurement(5, row="[/mine]")))
    result = cli("bench", "--compare", old, new)
    assert result.returncode == 0, result.stderr
    lines = {line.split()[0]: line.split() for line in result.stdout.splitlines() if line.strip()}
    assert lines["churn"][-4:] == ["100", "150", "+50.0%", "worse"]
    assert (lines["pair"][-1], lines["[/mine]"][-1]) == ("missing", "added")


def test_a_saved_file_shows_as_it_was_written(cli, tmp_path):
    lines = tmp_path / "native.jsonl"
    lines.write_text('{"start": "churn"}\nchatter\n' + measurement(7, noise=0.5).model_dump_json())
    saved = tmp_path / "saved.json"
    first = cli("bench", "--show", lines, "-o", saved)
    assert "7 ±50%" in first.stdout
    assert cli("bench", "--show", saved).stdout == first.stdout


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    path = tmp_path / "edited.json"
    clean = results(measurement(7))
    path.write_text(clean.model_dump_json(indent=1), encoding="utf-8-sig", newline="\r\n")
    assert load(path) == clean


GOOD = results(measurement(7)).model_dump_json().encode()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        pytest.param(b"", "Invalid JSON", id="empty"),
        pytest.param(GOOD[:60], "Invalid JSON", id="cut short"),
        pytest.param(b"[" * 100_000, "recursion limit", id="nested"),
        pytest.param(b" " * (LARGEST_FILE + 1), "larger than 16 MiB", id="huge"),
        pytest.param(
            GOOD[:-1] + b',"x":[' + b"{}," * 10**6 + b"{}]}", "250,000 records", id="many"
        ),
        pytest.param(GOOD.decode().encode("utf-16"), "not UTF-8", id="utf-16"),
        pytest.param(GOOD.replace(b'"version":1', b'"version":2'), "version: ", id="newer"),
        pytest.param(GOOD.replace(b"7.0", b'"7"'), "measurements.0.median", id="text"),
        pytest.param(GOOD.replace(b"7.0", b"NaN"), "measurements.0.median", id="nan"),
        pytest.param(b'{"version": 1, "phases": []}', "measurements: Field required", id="run"),
        pytest.param(b'{"version": 1, "measurements": []}', "holds no measurements", id="none"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, contents, cause):
    path = tmp_path / "bad.json"
    path.write_bytes(contents)
    with pytest.raises(InputError, match=f"bad.json.*{cause}"):
        load(path)


def test_only_the_first_bad_record_is_looked_at(tmp_path):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps({"version": 1, "measurements": [0] * 1000, "failures": [0] * 1000}))
    with pytest.raises(InputError) as raised:
        load(path)
    assert raised.value.__cause__.error_count() == 2


def test_too_many_lines_are_refused(tmp_path):
    path = tmp_path / "bad.jsonl"
    path.write_text("0\n" * 250_001)
    with pytest.raises(InputError, match="more than 250,000 records"):
        load(path)


@pytest.mark.parametrize(
    ("last", "is_cut"), [('{"row": "pa', True), ("chatter", False), ("", False)]
)
def test_a_last_line_that_is_cut_short_is_reported(cli, tmp_path, last, is_cut):
    path = tmp_path / "native.jsonl"
    path.write_text(f"{measurement(7).model_dump_json()}\n{last}")
    result = cli("bench", "--json", "--show", path)
    assert (result.returncode, len(json.loads(result.stdout)["measurements"])) == (0, 1)
    assert ("is cut short" in result.stderr) == is_cut


def test_a_missing_file_is_bad_input(cli, tmp_path):
    good = save(tmp_path / "good.json", results(measurement(7)))
    result = cli("bench", "--json", "--compare", good, tmp_path / "absent.json")
    assert result.returncode == 2
    assert "absent.json: No such file" in json.loads(result.stdout)["error"]


def test_a_plot_keeps_an_allocators_name_as_text(tmp_path):
    from rocalloc.bench.plots import plot

    picture = tmp_path / "sweep.svg"
    plot(curve("sweep-size", [(16, 10), (32, 500)], allocator=r"$\nonsense$"), picture)
    assert r"$\nonsense$" in picture.read_text()
