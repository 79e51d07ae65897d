"""Minimum Bayes risk decoding of lattices under edit distance, after Xu et al. (2011).

Everything is batched over lattices that share one shape. Symbol 0 is "nothing".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from k2mdd.graphs.units import Array

_MOST_ROUNDS = 10
# Among equal edits, a symbol keeps to its own place, and takes an empty one if it can.
_DISPLACEMENT, _UNPLACED = 1e-6, 1e-4
_MATCH, _SKIP_ARC, _SKIP_PLACE = range(3)


class SymbolLattices(NamedTuple):
    """Acyclic graphs from node 0 to the last, with the arcs sorted by their targets."""

    source: Array  # (arcs,)
    target: Array
    place: Array  # where in a hypothesis each arc would usually stand
    label: Array  # (lattices, arcs)
    weight: Array  # a path's probability is in proportion to the product of these


def decode(
    systems: Sequence[SymbolLattices], weights: Array, start: Array, symbols: int
) -> tuple[Array, Array]:
    """The hypothesis of least risk near `start`, and each symbol's posterior at its places.

    `weights` is (systems, lattices). `start` is (lattices, places), with a 0 wherever a symbol
    may be added.
    """
    hypothesis = start
    for _ in range(_MOST_ROUNDS):
        posterior = sum(
            weight[:, None, None] * align(lattices, hypothesis, symbols)[1]
            for lattices, weight in zip(systems, weights, strict=True)
        )
        best = np.argmax(posterior, axis=2)
        if (best == hypothesis).all():
            break
        hypothesis = best
    return hypothesis, np.asarray(posterior)


def align(lattices: SymbolLattices, hypothesis: Array, symbols: int) -> tuple[Array, Array]:
    """The expected edit distance, from above, and which symbols stand at each place.

    The bound is exact where paths that meet at a node agree on their best alignment.
    """
    (count, places), nodes = hypothesis.shape, int(lattices.target[-1]) + 1
    rows, positions = np.arange(count), np.arange(places)
    unmatched = np.pad((hypothesis != 0).cumsum(1), ((0, 0), (1, 0)))
    mass, distance = np.zeros((nodes, count)), np.zeros((nodes, count, places + 1))
    mass[0], distance[0] = 1, unmatched
    for arc, (source, target) in enumerate(zip(lattices.source, lattices.target, strict=True)):
        mass[target] += mass[source] * lattices.weight[:, arc]
    shares = lattices.weight * (mass[lattices.source] / (mass[lattices.target] + 1e-300)).T
    choices = []
    for arc, (source, target) in enumerate(zip(lattices.source, lattices.target, strict=True)):
        label = lattices.label[:, arc, None]
        cost = (label != hypothesis) + _DISPLACEMENT * abs(positions - lattices.place[arc])
        matched = np.pad(distance[source, :, :-1] + cost, ((0, 0), (1, 0)), constant_values=np.inf)
        skipped = distance[source] + (label != 0) + _UNPLACED
        own = np.minimum(matched, skipped) - unmatched
        best = np.minimum.accumulate(own, axis=1)
        choice = np.where(matched <= skipped, _MATCH, _SKIP_ARC)
        choices.append(np.where(best < own - 1e-12, _SKIP_PLACE, choice))
        distance[target] += shares[:, arc, None] * (best + unmatched)

    flow, posterior = np.zeros_like(distance), np.zeros((count, places, symbols))
    flow[-1, :, -1] = 1
    for arc in reversed(range(len(choices))):
        own, choice = shares[:, arc, None] * flow[lattices.target[arc]], choices[arc]
        for place in range(places, 0, -1):
            passed = own[:, place] * (choice[:, place] == _SKIP_PLACE)
            own[:, place - 1] += passed
            posterior[:, place - 1, 0] += passed
        matched = (own * (choice == _MATCH))[:, 1:]
        posterior[rows, :, lattices.label[:, arc]] += matched
        flow[lattices.source[arc], :, :-1] += matched
        flow[lattices.source[arc]] += own * (choice == _SKIP_ARC)
    posterior[:, :, 0] += flow[0, :, :0:-1].cumsum(1)[:, ::-1]
    return distance[-1, :, -1], posterior
