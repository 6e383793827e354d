"""Streams a graph's edges into lists on the device, deletes a share, puts them back, and counts
triangles. The kernels are in graph_kernels.h."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from graph_files import read_graph
from numpy.typing import NDArray

import rocalloc
from rocalloc.build import Builder


def build_program(builder: Builder) -> Path:
    return builder.program("dynamic_graph", [Path(__file__).with_suffix(".hip")])


def stream(
    program: Path,
    allocator: str,
    edges: NDArray[np.uint32],
    share: float,
    batches: int,
    seconds: float = float("inf"),
) -> Any:
    vertices = int(edges.max(initial=0)) + 1
    batch = max(-(-len(edges) // batches), 1)
    arguments = [program, allocator, vertices, len(edges), int(share * len(edges)), batch, seconds]
    run = subprocess.run(list(map(str, arguments)), input=edges.tobytes(), capture_output=True)
    messages = run.stderr.decode(errors="replace")
    if run.returncode:
        kind = rocalloc.OutOfMemoryError if run.returncode == 4 else rocalloc.Error
        raise kind(messages.strip() or f"{program} ended with status {run.returncode}")
    sys.stderr.write(messages)
    return json.loads(run.stdout)


def compare(ours: Any, theirs: Any) -> dict[str, object]:
    """Over the batches that the vendor's malloc finished."""
    if "triangles" in theirs and theirs["triangles"] != ours["triangles"]:
        raise rocalloc.Error(f"the vendor's malloc gave {theirs['triangles']} triangles")
    updates, seconds = theirs["progress"][-1]
    return {
        "vendor_updates": updates,
        "vendor_updates_per_second": round(updates / seconds),
        "speedup": round(seconds / dict(ours["progress"])[updates], 1),
    }


def run_job(
    file: Path, backend: str | None, share: float, batches: int, vendor_seconds: float
) -> dict[str, object]:
    if not 0 <= share <= 1:
        raise rocalloc.InputError(f"--delete is a share from 0 to 1, not {share}")
    graph = read_graph(file)
    order = np.random.default_rng(1).permutation(len(graph.edges))  # as if they came over time
    edges = graph.edges.take(order, axis=0)
    builder = Builder(backend)
    program = build_program(builder)
    ours = stream(program, "rocalloc", edges, share, batches)
    updates, seconds = ours["progress"][-1] if len(edges) else (0, 1)
    result = {
        "ok": ours["edges"] == len(edges) and ours["leaked_blocks"] == 0,
        "backend": builder.backend,
        "vertices": graph.vertices,
        **{key: ours[key] for key in ("edges", "triangles", "max_degree", "leaked_blocks")},
        "updates": updates,
        "updates_per_second": round(updates / seconds),
    }
    if not result["ok"]:
        result["error"] = "edges were lost or blocks leaked"
    if vendor_seconds and updates:
        result |= compare(ours, stream(program, "vendor", edges, share, batches, vendor_seconds))
    return result


def main(
    file: Annotated[Path, typer.Argument(help="A Matrix Market file or an edge list.")],
    backend: Annotated[str | None, typer.Option(metavar="hip|cuda|cpu")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON alone.")] = False,
    delete: Annotated[float, typer.Option(help="The share of edges to delete and restore.")] = 0.5,
    batches: Annotated[int, typer.Option(min=1, help="How many the edges arrive in.")] = 10,
    vendor_seconds: Annotated[
        float, typer.Option(min=0, help="Also run on the vendor's malloc, for about this long.")
    ] = 0,
) -> None:
    """Stream a graph into lists on the device that grow and shrink, and count its triangles."""
    try:
        result = run_job(file, backend, delete, batches, vendor_seconds)
    except rocalloc.Error as error:
        print(f"error: {error}", file=sys.stderr)
        if as_json:
            print(json.dumps({"ok": False, "error": str(error)}))
        raise typer.Exit(error.exit_status) from error
    lines = (f"{key}: {value}" for key, value in result.items() if key != "ok")
    print(json.dumps(result) if as_json else "\n".join(lines))
    raise typer.Exit(0 if result["ok"] else 1)


if __name__ == "__main__":
    typer.run(main)
