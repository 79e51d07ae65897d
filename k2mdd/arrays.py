"""Tables of parallel numpy arrays, and the index arithmetic that keeps loops out of Python."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.signedinteger[Any]]
Floats = npt.NDArray[np.floating[Any]]
Bools = npt.NDArray[np.bool_]
Array = npt.NDArray[Any]  # where any of those will do


@dataclass(frozen=True)
class Rows:
    """A record whose fields are the columns of one table."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def select(self, rows: Ints | Bools) -> Self:
        return type(self)(*[column[rows] for column in vars(self).values()])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all `parts`, of which there may be none."""
        nothing = [np.zeros(0, dtype=np.int64)]
        columns = ([getattr(part, column.name) for part in parts] for column in fields(cls))
        return cls(*(np.concatenate(column or nothing) for column in columns))


def starts_of(sizes: Ints) -> Ints:
    """Where each of a row of blocks begins."""
    return sizes.cumsum() - sizes


def spread(starts: Ints, sizes: Ints) -> Ints:
    """The ranges from each of `starts`, `sizes` long, joined."""
    return np.asarray(np.arange(sizes.sum()) + (starts - starts_of(sizes)).repeat(sizes))


def matches(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """All pairs of indexes at which `left` and `right` hold the same number, in `left`'s order."""
    counts = np.bincount(right, minlength=left.max(initial=0) + 1)
    sizes, in_order = counts[left], np.argsort(right, kind="stable")
    partners = in_order[spread(starts_of(counts)[left], sizes)]
    return np.repeat(np.arange(len(left)), sizes), partners


def distinct(*columns: Ints) -> tuple[Ints, Ints]:
    """The first row of each distinct combination of values, and each row's combination."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        shifted = column - column.min(initial=0)
        key = key * (shifted.max(initial=0) + 1) + shifted
    _, first, group = np.unique(key, return_index=True, return_inverse=True)
    return first, group


def totals(group: Ints, values: Floats | Ints | Bools, size: int = 0) -> Floats:
    """The sum of the `values` in each group."""
    return np.bincount(group, values, size).astype(np.float64, copy=False)


def maxima(group: Ints, values: Floats | Ints, size: int, floor: float = -np.inf) -> Floats:
    """The largest of the `values` in each of `size` groups, and at least `floor`."""
    largest = np.full(size, floor)
    np.maximum.at(largest, group, values)
    return largest
