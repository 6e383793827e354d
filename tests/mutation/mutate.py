"""Tests the tests: applies one mistake at a time to a copy of hip/, and runs them on the emulator.

Exit status: 0 if each mutant was caught, else 1.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mutants import StaleMistake, find_mutants

from rocalloc import BuildError
from rocalloc.backends import EMULATIONS
from rocalloc.build import Builder
from rocalloc.stress import describe_failure

REPOSITORY = Path(__file__).resolve().parents[2]
STRESS = "hip/stress/stress.hip"
TIMEOUT_SECONDS = 240


def judges(tree, file):
    """The test programs that can tell on a mistake in `file`, the likeliest first."""

    def native(pattern):
        return sorted(tree.glob(f"tests/native/{pattern}.hip"))

    heap = [tree / STRESS, *native("heap_races"), *native("heap_*"), *native("check*")]
    if file.startswith("gpu/"):
        chosen = native("primitives*") + native("wave*")
    elif "check" in file:
        chosen = native("check*")
    elif file.startswith("rpc") and file != "rpc/mailbox.h":
        chosen = native("rpc*")
    else:
        chosen = heap
    return list(dict.fromkeys(chosen))


def build(tree, source, library):
    builder = Builder("cpu", root=tree / "hip")
    if not library:
        return builder.program(source.stem, [source])
    link = [str(library), f"-Wl,-rpath,{library.parent}"]
    return builder.program(source.stem, [source], groups=(), link_flags=link)


def complaint(tree, source, library, schedules):
    """How the program failed, in any mode; None if it passed."""
    program = build(tree, source, library)
    arguments = ["0", str(schedules), "inf"] if source == tree / STRESS else []
    for mode in reversed(EMULATIONS):
        try:
            done = subprocess.run(
                [program, *arguments],
                env={**os.environ, "ROCALLOC_EMULATE": mode, "ROCALLOC_CHECK_ORDER": "1"},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"{source.stem}, {mode}: it hung"
        if done.returncode not in (0, 77):
            failures = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
            why = describe_failure(done.returncode, "\n".join([*failures, done.stderr]))
            return f"{source.stem}, {mode}: {why.splitlines()[0][:160]}"
    return None


def try_mutant(mutant, original, library, schedules):
    with tempfile.TemporaryDirectory(dir=original.parent) as scratch:
        tree = Path(scratch)
        shutil.copytree(original, tree, dirs_exist_ok=True)
        (tree / "hip" / mutant.file).write_text(mutant.text)
        # A change to device code alone leaves the library as it was, and spares its rebuilding.
        is_device_code = mutant.file.endswith(".h") and mutant.file != "rpc/mailbox.h"
        try:
            for source in judges(tree, mutant.file):
                if why := complaint(tree, source, library if is_device_code else None, schedules):
                    return "caught", why
        except BuildError as error:
            return "BROKEN", str(error)
    return "SURVIVED", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only mutants with one of these in their names")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--schedules", type=int, default=500, help="of stress, in each mode")
    parser.add_argument("--list", action="store_true", help="name the mutants; run nothing")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        original = Path(scratch, "original")
        for folder in ("hip", "tests/native"):
            shutil.copytree(REPOSITORY / folder, original / folder)
        try:
            mutants = find_mutants(original / "hip")
        except StaleMistake as error:
            return f"a listed mistake no longer applies: {error}"
        mutants = [m for m in mutants if any(word in m.name for word in options.words or [""])]
        if not mutants:
            return "no mutant has such a name: see --list"
        if options.list:
            print(*(mutant.name for mutant in mutants), sep="\n")
            return 0

        os.environ["ROCALLOC_CACHE_DIR"] = str(Path(scratch, "cache"))
        library = Builder("cpu", root=original / "hip").library()
        sources = {source for mutant in mutants for source in judges(original, mutant.file)}
        # If the tests fail with no mistake applied, they would seem to catch every one.
        controls = [
            pool.submit(complaint, original, s, library, options.schedules) for s in sources
        ]
        trials = [pool.submit(try_mutant, m, original, library, options.schedules) for m in mutants]
        if failures := [why for control in controls if (why := control.result())]:
            pool.shutdown(cancel_futures=True)
            return "the tests fail as they are:\n" + "\n".join(failures)

        caught = 0
        for mutant, trial in zip(mutants, trials, strict=True):
            verdict, why = trial.result()
            caught += verdict == "caught"
            print(f"{verdict:<9}{mutant.name}  {why}", flush=True)
    print(f"{caught} of {len(mutants)} mutants were caught")
    return 0 if caught == len(mutants) else 1


if __name__ == "__main__":
    sys.exit(main())
