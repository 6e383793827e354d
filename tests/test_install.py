"""A wheel, and an install from a git URL, work away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def wheel(checkout):
    subprocess.run([*PIP, "wheel", *OFFLINE, "-w", checkout / "dist", checkout], check=True)
    return next(checkout.glob("dist/*.whl"))


def git_url(checkout):
    git = ["git", "-C", checkout, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        subprocess.run([*git, *command], check=True)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.needs("git"))])
def test_an_install_runs_a_shipped_workload_from_any_folder(source, tmp_path):
    pytest.importorskip("hatchling")
    checkout, site, elsewhere = tmp_path / "checkout", tmp_path / "site", tmp_path / "elsewhere"
    skipped = shutil.ignore_patterns(".*", "build", "dist", "*venv", "__pycache__")
    shutil.copytree(REPOSITORY, checkout, ignore=skipped)
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, source(checkout)], check=True)
    elsewhere.mkdir()
    # The dependencies may be found through PYTHONPATH, but the checkout must not be.
    folders = os.environ["PYTHONPATH"].split(os.pathsep)
    inherited = [folder for folder in folders if not Path(folder, "rocalloc").exists()]

    def rocalloc(*arguments):
        command = [site / "bin" / "rocalloc", *arguments]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), *inherited])}
        return subprocess.check_output(command, env=environment, cwd=elsewhere, text=True)

    options = "--threads", "100", "--backend", "cpu", "--report", "page.html", "--json"
    assert json.loads(rocalloc("run", "mixed", *options))["ok"]
    assert f"-I{site}/rocalloc/hip" in rocalloc("config", "--cflags")
    assert Path(rocalloc("config", "--cmake-dir").strip()) == site / "rocalloc" / "cmake"
    assert (site / "rocalloc" / "py.typed").exists()
    assert sorted(path.name for path in site.iterdir() if "." not in path.name) == [
        "bin",
        "rocalloc",
    ]
