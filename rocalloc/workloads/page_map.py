"""How full each page of a heap is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..sizes import KIB

PAGE_BYTES = 64 * KIB


@dataclass(frozen=True)
class PageMap:
    """The committed pages, in order of address."""

    numbers: NDArray[np.int64]  # address / PAGE_BYTES
    live_bytes: NDArray[np.int64]


def page_map(regions: NDArray[np.void], blocks: NDArray[np.void]) -> PageMap:
    """From HostHeap.regions() and blocks()."""
    spans = [np.arange(at // PAGE_BYTES, -(-(at + n) // PAGE_BYTES)) for at, n in regions.tolist()]
    numbers = np.concatenate([np.empty(0, np.int64), *spans])
    # An empty block at address 0 gives every address a block that starts below it.
    starts, sizes = (np.append(0, blocks[key].astype(np.int64)) for key in ("address", "size"))
    before = np.cumsum(sizes) - sizes

    def live_below(addresses: NDArray[np.int64]) -> NDArray[np.int64]:
        last = np.searchsorted(starts, addresses, side="right") - 1
        return np.asarray(before[last] + np.minimum(addresses - starts[last], sizes[last]))

    edges = numbers * PAGE_BYTES
    return PageMap(numbers, live_below(edges + PAGE_BYTES) - live_below(edges))
