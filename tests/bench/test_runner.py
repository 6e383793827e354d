"""How long a program that hangs may hold up a run."""

from rocalloc.bench.programs import Job
from rocalloc.bench.results import Results
from rocalloc.bench.runner import run_job

# Measures the rows named quick-*, and hangs at the first other one.
PROGRAM = r"""
for row; do
  printf '{"start": "%s"}\n' $row
  case $row in quick-*) ;; *) exec sleep 60;; esac
  printf '{"row": "%s", "metric": "time", "allocator": "adapter", "median": 1, "unit": "us"}\n' $row
done
"""


def test_an_adapters_time_covers_all_its_rows_and_one_hang_does_not_use_it_up():
    hanging = [f"hang-{i}" for i in range(10)]
    rows = ("hang-first", "quick-1", *hanging, "quick-2")
    job = Job("peer", ("sh", "-c", PROGRAM, "sh"), rows, is_adapter=True, seconds=3)
    results = Results(version=1, measurements=[])
    run_job(job, results, timeout=60, starting=lambda row: None)

    assert [(m.allocator, m.row) for m in results.measurements] == [("peer", "quick-1")]
    errors = {failure.row: failure.error for failure in results.failures}
    assert list(errors) == ["hang-first", *hanging, "quick-2"]
    assert errors["hang-first"] == "stopped after 0.6 s with no result"
    assert "time was up" in errors["quick-2"]
