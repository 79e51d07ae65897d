"""Turns graphs of sounds into k2 graphs in which every arc takes one frame.

A state means "inside this sound", so each sequence of sounds and boundaries has one path.
Empty arcs are folded into the transitions across them, with their weights summed exactly.
"""

from dataclasses import dataclass

import k2
import numpy as np
import torch

from k2mdd.errors import InputError
from k2mdd.graphs.units import EMPTY, FINAL, MOST_SKIPS, Array, UnitGraphs, spread, starts_of

K2_LIMIT = 2**16 - 2  # k2 narrows states, frames and graphs to 16 bits without a check


@dataclass(frozen=True)
class FrameGraphs:
    fsas: k2.Fsa  # an arc-sorted FsaVec on the CPU
    unit: Array  # for each arc, the sound whose frame it takes
    crossing: Array  # for each arc, its row of `crossings`; -1 on self-loops
    crossings: Array  # the empty arcs that are passed on the way into a sound, padded with -1


def expand(units: UnitGraphs, order: Array) -> FrameGraphs:
    """The graphs of `units`, in `order`."""
    rank = np.argsort(order)[units.graph]
    sounds = np.flatnonzero(units.label != EMPTY)
    sizes = np.bincount(units.graph[sounds], minlength=units.size)
    if max(sizes.max(), units.size) > K2_LIMIT:
        raise InputError(f"k2 takes at most {K2_LIMIT} states in a graph, and graphs in a batch")
    state = np.zeros(len(rank), dtype=np.int64)
    state[sounds] = np.arange(len(sounds)) - np.repeat(starts_of(sizes), sizes)

    leavable = sounds[units.label[sounds] != FINAL]
    enterable = sounds[units.label[sounds] >= FINAL]
    origin, end, weight, crossings = _crossings(units, units.target[leavable])
    crossing, entered = _join(end, units.source[enterable])
    left, entry = _join(units.target[leavable], origin[crossing])
    crossing, entered = crossing[entry], enterable[entered[entry]]

    loops = sounds[units.label[sounds] >= 0]
    previous = np.concatenate([leavable[left], loops])
    unit = np.concatenate([entered, loops])
    score = np.concatenate([weight[crossing] + units.weight[entered], np.zeros(len(loops))])
    crossing = np.concatenate([crossing, np.full(len(loops), -1)])

    # k2 sorts labels as unsigned numbers, so -1 comes last.
    key = rank[unit] << 48 | state[previous] << 32 | (units.label[unit] & 0xFFFF) << 16
    by_arc = np.argsort((key | state[unit]).view(np.uint64), kind="stable")
    previous, unit, crossing = previous[by_arc], unit[by_arc], crossing[by_arc]
    arcs = np.empty((len(unit), 4), dtype=np.int32)
    arcs[:, 0], arcs[:, 1], arcs[:, 2] = state[previous], state[unit], units.label[unit]
    arcs[:, 3] = score[by_arc].astype(np.float32).view(np.int32)
    arc_counts = np.bincount(rank[unit], minlength=units.size)
    header = [units.size, 0, 0], np.cumsum(sizes[order]), [0], np.cumsum(arc_counts)
    # The layout of k2.to_tensor, which builds a whole batch in one call.
    tensor = torch.from_numpy(np.concatenate([*header, arcs.ravel()], dtype=np.int32))
    return FrameGraphs(k2.Fsa(tensor), unit, crossing, crossings)


def _join(left: Array, right: Array) -> tuple[Array, Array]:
    """All pairs of indexes at which `left` and `right` hold the same node."""
    counts = np.bincount(right, minlength=left.max(initial=0) + 1)
    matches = counts[left]
    in_order = np.argsort(right, kind="stable")
    return np.repeat(np.arange(len(left)), matches), in_order[
        spread(starts_of(counts)[left], matches)
    ]


def _crossings(units: UnitGraphs, nodes: Array) -> tuple[Array, Array, Array, Array]:
    """Every path of empty arcs from `nodes`, the path of no arcs included."""
    empty = np.flatnonzero(units.label == EMPTY)
    origin = np.flatnonzero(np.bincount(nodes))
    end, skips, weight = origin, np.zeros_like(origin), np.zeros(len(origin))
    passed = np.zeros((len(origin), 0), dtype=np.int64)
    levels = []
    while len(origin):
        levels.append((origin, end, weight, passed))
        path, index = _join(end, units.source[empty])
        allowed = skips[path] + units.skips[empty[index]] <= MOST_SKIPS
        path, arc = path[allowed], empty[index[allowed]]
        origin, end, skips = origin[path], units.target[arc], skips[path] + units.skips[arc]
        weight, passed = weight[path] + units.weight[arc], np.column_stack([passed[path], arc])
    origins, ends, weights, paths = zip(*levels, strict=True)
    table = np.full((sum(map(len, paths)), len(levels)), -1)
    for first, level in zip(starts_of(np.array(list(map(len, paths)))), paths, strict=True):
        table[first : first + len(level), : level.shape[1]] = level
    return np.concatenate(origins), np.concatenate(ends), np.concatenate(weights), table
