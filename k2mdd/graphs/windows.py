"""Small graphs around one phone each, with its neighbours held."""

from dataclasses import dataclass

import numpy as np

from k2mdd.graphs.units import EMPTY, FINAL, START, Array, UnitGraphs

ABSENT = -9  # a choice that a window does not offer


@dataclass(frozen=True)
class WindowGraphs(UnitGraphs):
    choice_arcs: Array  # (windows, choices): the first arc of each choice, or -1


def window_graphs(left: Array, first: Array, second: Array, right: Array) -> WindowGraphs:
    """Each window reads `left`, then for one choice `first`, `second` and `right`.

    `left` is (windows,) and the others are (windows, choices). Any label may be EMPTY.
    All choices weigh the same.
    """
    windows, choices = first.shape
    offered = first != ABSENT
    has_second = offered & (second != EMPTY)
    own_right = offered & (right != right[:, :1])  # the other choices share the first one's
    middle = np.broadcast_to(6 + np.arange(choices), first.shape)
    before_right = np.where(own_right, middle + choices, 3)
    always = np.ones((windows, 1), dtype=bool)
    columns: list[tuple[Array, Array | int, Array | int, Array | int]]
    columns = [  # present, source, target, label
        (always, 0, 1, START),
        (always, 1, 2, left[:, None]),
        (offered, 2, np.where(has_second, middle, before_right), first),
        (has_second, middle, before_right, second),
        (own_right, before_right, 4, right),
        (always, 3, 4, right[:, :1]),
        (always, 4, 5, FINAL),
    ]
    present, source, target, label = (
        np.hstack(
            [np.broadcast_to(np.asarray(column[part]), column[0].shape) for column in columns]
        )
        for part in range(4)
    )
    graph = np.nonzero(present)[0]
    nodes = graph * (6 + 2 * choices)
    number = np.cumsum(present).reshape(present.shape) - 1
    return WindowGraphs(
        graph,
        source[present] + nodes,
        target[present] + nodes,
        label[present],
        weight=np.zeros(len(graph)),
        skips=np.zeros_like(graph),
        choice_arcs=np.where(offered, number[:, 2 : 2 + choices], -1),
    )
