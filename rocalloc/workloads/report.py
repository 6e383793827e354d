"""A run's result as one HTML page, with no script and no outside file."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from ..errors import InputError
from ..sizes import format_size
from . import table
from .page_map import PAGE_BYTES, PageMap
from .runner import PhaseResult, Result

MIN_COLUMNS = 32
MIN_ASPECT = 1.5  # of width to height
MAX_CELLS = 8192
MAPPED_PHASES = 64
# A cell's shade is the first of these that is at least the share of it that live blocks cover.
SHADES = (0, 0.25, 0.5, 0.75, 1)


def _power_of_two_above(least: float) -> int:
    return 1 << (math.ceil(least) - 1).bit_length()


@dataclass(frozen=True)
class Grid:
    """Lays pages out in cells, the same way in every phase."""

    first_page: int
    pages_per_cell: int
    columns: int

    @classmethod
    def covering(cls, maps: Sequence[PageMap]) -> "Grid":
        ends = [int(each.numbers[at]) for each in maps if each.numbers.size for at in (0, -1)]
        first, last = min(ends, default=0), max(ends, default=0)
        pages = last - first + 1
        pages_per_cell = _power_of_two_above(pages / MAX_CELLS)
        columns = _power_of_two_above(math.sqrt(MIN_ASPECT * pages / pages_per_cell))
        return cls(first, pages_per_cell, max(columns, MIN_COLUMNS))

    def shades(self, pages: PageMap) -> list[int]:
        """For each cell an index into SHADES, or -1 where nothing is committed."""
        cells = (pages.numbers - self.first_page) // self.pages_per_cell
        committed = np.bincount(cells) * PAGE_BYTES
        share = np.bincount(cells, pages.live_bytes) / np.maximum(committed, 1)
        return list(np.where(committed, np.searchsorted(SHADES, np.minimum(share, 1)), -1).tolist())

    def draw(self, pages: PageMap) -> tuple[int, list[str]]:
        """The number of rows, and an SVG path for each shade."""
        shades = self.shades(pages)
        paths = [""] * len(SHADES)
        columns = self.columns
        runs = itertools.groupby(enumerate(shades), lambda cell: (cell[0] // columns, cell[1]))
        for (row, shade), run in runs:
            cells = [cell for cell, _ in run]
            if shade >= 0:
                paths[shade] += f"M{cells[0] % columns} {row}h{len(cells)}v1h-{len(cells)}z"
        return math.ceil(len(shades) / columns), paths


def _block_sizes(phases: Sequence[PhaseResult]) -> list[int]:
    """Every class that has pages in some phase, so that all charts share an axis. Runs are last."""
    sizes = {each.block_size for phase in phases for each in phase.stats.classes}
    return sorted(sizes, key=lambda size: size or math.inf)


def render(result: Result) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"size": format_size, "seconds": table.format_seconds}
    detailed = [phase for phase in result.phases if phase.pages]
    grid = Grid.covering([phase.pages for phase in detailed if phase.pages])
    return environment.get_template("report.html").render(
        result=result,
        table=table,
        detailed=detailed,
        grid=grid,
        block_sizes=_block_sizes(detailed),
        page_bytes=PAGE_BYTES,
    )


def write_report(result: Result, path: Path) -> None:
    try:
        path.write_text(render(result), encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
