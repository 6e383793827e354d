"""The manual's examples of the host API and of workloads work as they are written."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rocalloc import InputError
from rocalloc.workloads import loader

DOCS = Path(__file__).parent.parent / "docs"


def example(page, language):
    return re.search(rf"\n\n```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_workload_gives_the_json_that_is_shown(cli, tmp_path):
    (tmp_path / "job.yaml").write_text(example("workloads.md", "yaml"))
    result = json.loads(cli("run", tmp_path / "job.yaml", "--threads", 64, "--json").stdout)
    shown = json.loads(example("workloads.md", "json"))
    assert (list(result), list(result["phases"][0])) == (list(shown), list(shown["phases"][0]))
    assert (result["workload"], result["ok"]) == (shown["workload"], True)


def test_the_mistake_gives_the_message_that_is_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.yaml").write_text("threads: 1\nphases:\n- trim\n- alloc: {size: 1, per_thred: 2}")
    with pytest.raises(InputError) as raised:
        loader.load(Path("job.yaml"))
    assert f"error: {raised.value}\n" == example("workloads.md", "text")


def test_the_python_example_runs():
    command = [sys.executable, "-c", example("host-api.md", "python")]
    assert "Stats(live_blocks=0" in subprocess.check_output(command, text=True)
