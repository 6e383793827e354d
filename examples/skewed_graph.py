"""Writes a random graph whose degrees follow a power law of exponent 2.5 (the Chung-Lu model)."""

from pathlib import Path
from typing import Annotated

import numpy as np
import scipy.io
import scipy.sparse
import typer
from graph_files import distinct

EDGES_PER_VERTEX = 10


def main(
    output: Annotated[Path, typer.Argument(dir_okay=False, help="The .mtx file to write.")],
    edges: Annotated[int, typer.Option(min=1000, max=10**9)] = 10_000_000,
    seed: Annotated[int, typer.Option(min=0)] = 1,
) -> None:
    """Write a skewed simple graph in Matrix Market format."""
    random = np.random.default_rng(seed)
    vertices = edges // EDGES_PER_VERTEX
    keys = np.empty(0, np.int64)
    while missing := edges - len(keys):
        # Cubing a uniform number draws vertex i in proportion to i^(-2/3).
        ends = (random.random((2, missing)) ** 3 * vertices).astype(np.int64)
        low, high = ends.min(axis=0), ends.max(axis=0)
        drawn = distinct((high * vertices + low)[low != high])
        if len(keys):
            drawn = drawn[keys[np.searchsorted(keys, drawn) % len(keys)] != drawn]
        keys = np.insert(keys, np.searchsorted(keys, drawn), drawn)
    matrix = scipy.sparse.coo_array((np.ones(edges), np.divmod(keys, vertices)), (vertices,) * 2)
    try:
        with output.open("wb") as file:
            scipy.io.mmwrite(file, matrix, field="pattern", symmetry="symmetric")
    except OSError as error:
        raise typer.BadParameter(f"cannot write {output}: {error.strerror}") from error


if __name__ == "__main__":
    typer.run(main)
