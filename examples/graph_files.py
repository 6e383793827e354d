"""Reads a Matrix Market file or an edge list, plain or compressed, as a simple undirected graph."""

import fileinput
import io
import itertools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rocalloc import InputError, UnavailableError

MAX_EDGES = 2**30  # so that arcs and list capacities fit 32 bits

_SEPARATOR = re.compile(r"\s*([,;])|\s")
_UNIT = "\x1f"  # stands for every separator, since no field can hold it
# These would pass as a comment, and as two numbers.
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])[\t,;]")
_GROUPED = r"\d{1,3}([^\S\t]\d{3})+"
_GROUPED_BESIDE_TAB = re.compile(rf"{_GROUPED}\t|[^\t]*\t{_GROUPED}(?!\S)")
_END_NAMES = (("source", "src", "from"), ("target", "dst", "dest", "destination", "to"))


@dataclass(frozen=True)
class Graph:
    vertices: int  # isolated ones too
    edges: NDArray[np.uint32]  # one row for each; the ends are numbered densely from 0


def read_graph(path: Path) -> Graph:
    try:
        # Only comments and weights can hold text that is not ASCII, so a bad byte may pass.
        with fileinput.hook_compressed(path, "r", encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
        if path.suffix.lower() == ".mtx" or re.match(r"\s*%+\s*MatrixMarket", text, re.IGNORECASE):
            return _simplify(*_read_matrix(text))
        return _simplify(_EdgeList(text).read())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (ValueError, EOFError, OverflowError, MemoryError) as error:
        raise InputError(f"{path}: {error}") from error


def distinct(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    # Asked for counts, numpy sorts. Otherwise it hashes, which takes many times as long.
    return np.unique(keys, return_counts=True)[0]


def _simplify(pairs: NDArray[np.int64], vertices: int | None = None) -> Graph:
    ids, ends = np.unique(pairs, return_inverse=True)
    first, second = ends.reshape(-1, 2).T
    low, high = np.minimum(first, second), np.maximum(first, second)
    keys = distinct((low * len(ids) + high)[low != high])
    if len(keys) > MAX_EDGES:
        raise ValueError(f"{len(keys):,} edges are more than the limit of {MAX_EDGES:,}")
    edges = np.column_stack(np.divmod(keys, len(ids))).astype(np.uint32)
    return Graph(len(ids) if vertices is None else vertices, edges)


def _read_matrix(text: str) -> tuple[NDArray[np.int64], int]:
    try:
        import scipy.io
        import scipy.sparse
    except ImportError as error:
        raise UnavailableError("reading Matrix Market files needs scipy") from error

    # Some collections publish the banner with one percent sign.
    text = re.sub(r"\A\s*%+\s*MatrixMarket", "%%MatrixMarket", text, flags=re.IGNORECASE)
    matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(text.rstrip().encode() + b"\n")))
    rows, columns = matrix.shape
    if rows != columns:
        raise ValueError(f"the matrix is {rows} by {columns}, but a graph's is square")
    return np.column_stack([matrix.row, matrix.col]).astype(np.int64), rows


class _LineError(ValueError):
    pass


class _EdgeList:
    """Two vertex numbers a line, after any headings. Further columns are ignored."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._line = (0, "")  # the last one read, for messages

    def read(self) -> NDArray[np.int64]:
        rows = self._rows()
        columns = (0, 1)
        headings = 0
        for row in rows:
            names = [name.strip('" ').lower() for name in row.split(_UNIT)]
            if any(re.match(r"[-+.]?\d", name) for name in names[:2]):
                break
            columns = self._columns(names)
            headings += 1
        else:
            raise ValueError("no edges found: each line needs two whole numbers, its vertices")
        if headings > 1:
            print(f"note: took {headings} lines with no numbers as headings", file=sys.stderr)
        try:
            # A long double holds any 64-bit id exactly, and also reads `1.0` and `1e3`.
            ids = np.loadtxt(
                itertools.chain([row], rows),
                np.longdouble,
                delimiter=_UNIT,
                quotechar='"',
                comments=None,
                usecols=columns,
                ndmin=2,
            )
        except _LineError:
            raise
        except ValueError as error:
            raise self._bad_line() from error
        whole = (ids == np.trunc(ids)) & (np.abs(ids) < 2**63)
        if not whole.all():
            next(itertools.islice(self._rows(), headings + int(whole.all(axis=1).argmin()), None))
            raise self._bad_line()
        return ids.astype(np.int64)

    def _rows(self) -> Iterator[str]:
        """The lines that hold something, with _UNIT in place of their own separator."""
        for number, line in enumerate(io.StringIO(self._text), 1):
            self._line = number, line
            if _SPREADSHEET_ERROR.match(line):
                raise self._bad_line()
            row = line.partition("#")[0].partition("%")[0].strip()
            if _GROUPED_BESIDE_TAB.match(row):
                raise self._bad_line("with tabs alone between them, and no space within")
            if row.strip(',;" \t'):
                first = _SEPARATOR.search(row)
                yield _UNIT.join(row.split(first[1] if first else None))

    def _columns(self, names: list[str]) -> tuple[int, int]:
        source, target = (
            next((names.index(name) for name in known if name in names), None)
            for known in _END_NAMES
        )
        if source is not None and target is not None:
            return source, target
        if {"", "weight"} & set(names[:2]) and any(names[2:]):
            number, _ = self._line
            raise ValueError(f"line {number}: name the vertices' columns `source` and `target`")
        return 0, 1

    def _bad_line(self, form: str = "whole numbers below 2^63 in UTF-8 text") -> _LineError:
        number, line = self._line
        return _LineError(
            f"line {number}: expected two vertices, {form}, but found {line.strip()[:80]!r}"
        )
