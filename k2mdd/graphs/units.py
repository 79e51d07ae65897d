"""Graphs whose arcs are whole sounds. k2 sees them only after `frames.expand`."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

# Labels that are no symbol. Each graph's first arc is START and its last is FINAL.
FINAL, EMPTY, START = -1, -2, -3
DISTORTED = -4  # in place of a phone's label: the expected phone with one attribute changed

# Between two sounds a path may pass empty arcs with this many skips in all. Without a limit,
# the number of arcs could grow with the square of the prompt.
MOST_SKIPS = 3


class Kind(IntEnum):
    LINK = 0  # pauses, and arcs that only join others
    CORRECT = 1  # the dictionary's sound, or an accepted one
    ERROR = 2
    EXTRA = 3  # a further sound of a branch
    UNNAMED = 4  # any sound in place of the expected one; the second pass names it
    WILDCARD = 5
    OMIT = 6
    STOP = 7
    REPEAT = 8
    INSERT = 9


@dataclass(frozen=True)
class UnitGraphs:
    """A batch of acceptors, as parallel arrays over arcs, grouped by graph."""

    graph: Array
    source: Array  # nodes are numbered across the batch
    target: Array
    label: Array
    weight: Array  # log prior
    skips: Array

    @property
    def size(self) -> int:
        return int(self.graph[-1]) + 1


def starts_of(sizes: Array) -> Array:
    """Where each of a row of blocks begins."""
    return np.cumsum(sizes) - sizes


def spread(starts: Array, sizes: Array) -> Array:
    """The ranges from each of `starts`, `sizes` long, joined."""
    return np.arange(sizes.sum()) + np.repeat(starts - starts_of(sizes), sizes)


def join(left: Array, right: Array) -> tuple[Array, Array]:
    """All pairs of indexes at which `left` and `right` hold the same number."""
    counts = np.bincount(right, minlength=left.max(initial=0) + 1)
    matches, in_order = counts[left], np.argsort(right, kind="stable")
    partners = in_order[spread(starts_of(counts)[left], matches)]
    return np.repeat(np.arange(len(left)), matches), partners
