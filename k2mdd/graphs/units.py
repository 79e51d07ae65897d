"""Graphs whose arcs, the units, are whole sounds. `frames.expand` turns them into k2's."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from k2mdd.arrays import Floats, Ints, Rows

PAUSE = 0
# Labels that are no symbol. Each graph's first unit is START and its last is FINAL.
FINAL, EMPTY, START = -1, -2, -3

# Between two sounds a path may pass empty units with this many skips in all. Without a limit,
# the number of arcs could grow with the square of the prompt.
MOST_SKIPS = 3


class Kind(IntEnum):
    LINK = 0  # pauses, and units that only join others
    CORRECT = 1  # the dictionary's sound, or an accepted one
    ERROR = 2
    EXTRA = 3  # a further sound of a branch
    UNNAMED = 4  # any sound in place of the expected one; the catch-all names it
    WILDCARD = 5
    OMIT = 6
    STOP = 7
    REPEAT = 8
    INSERT = 9


@dataclass(frozen=True)
class UnitGraphs(Rows):
    """A batch of acceptors, a row for each unit, grouped by graph."""

    graph: Ints
    source: Ints  # nodes are numbered across the batch
    target: Ints
    label: Ints
    weight: Floats  # log prior
    skips: Ints


@dataclass(frozen=True)
class Choices(Rows):
    """What taking each unit says about the prompt.

    A slot is a place in a word of n phones: 2i + 1 is its phone i, 2i the gap before that, and
    2n + 1 its tone.
    """

    graph: Ints
    label: Ints
    kind: Ints
    word: Ints  # in its utterance; what follows the last word counts as one more
    slot: Ints  # -1 outside words
    contest: Ints  # the slot whose correct units an error is weighed against, or -1
    sound: Ints  # as in `Names`
    rule: Ints
    branch: Ints  # index into the word's plan, or -1
    log_prior: Floats  # log odds of an error against the correct sounds
    edits: Ints  # how many errors and further sounds its branch has
    first_slot: Ints  # an error lasts as long as these slots do on the best path, if any,
    last_slot: Ints
    frames: Ints  # and this long at least
    span: Ints  # words passed over

    @classmethod
    def filled(cls, graph: Ints, **columns: Any) -> Self:
        """From arrays or numbers. A column that is not given says nothing."""
        absent = dict.fromkeys(("slot", "contest", "branch", "first_slot"), -1)
        given = absent | {"edits": 1, "frames": 1, "log_prior": 0.0} | columns | {"graph": graph}
        values: Any = (given.get(name, 0) for name in cls.__dataclass_fields__)
        values = [v if isinstance(v, np.ndarray) else np.full(len(graph), v) for v in values]
        return cls(*values)
