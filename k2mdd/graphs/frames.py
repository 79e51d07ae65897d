"""Turns graphs of sounds into k2 graphs in which every arc takes one frame.

A state means "inside this sound", so each sequence of sounds and boundaries has one path.
Empty arcs are folded into the transitions across them, with their weights summed exactly.
"""

from dataclasses import dataclass

import k2
import numpy as np
import torch

from k2mdd.emissions import CTC, Stream
from k2mdd.errors import InputError
from k2mdd.graphs.topology import Moves, States, context_states, ctc_states, plain_states, staying
from k2mdd.graphs.units import EMPTY, FINAL, MOST_SKIPS, Array, UnitGraphs, join, starts_of

K2_LIMIT = 2**16 - 2  # k2 narrows states, frames and graphs to 16 bits without a check


@dataclass(frozen=True)
class FrameGraphs:
    fsas: k2.Fsa  # an arc-sorted FsaVec on the CPU
    unit: Array  # for each arc, the sound whose frame it takes
    crossing: Array  # for each arc, its row of `crossings`; -1 within a sound
    crossings: Array  # the empty arcs that are passed on the way into a sound, padded with -1


def expand(
    units: UnitGraphs, order: Array, stream: Stream | None = None, contexts: Array | None = None
) -> FrameGraphs:
    """The graphs of `units`, in `order`, in the topology of `stream`.

    With `contexts`, [left, centre, right], each sound takes the label listed there.
    """
    sounds = np.flatnonzero(units.label != EMPTY)
    leavable = sounds[units.label[sounds] != FINAL]
    enterable = sounds[units.label[sounds] >= FINAL]
    origin, end, weight, crossings = _crossings(units, units.target[leavable])
    crossing, entered = join(end, units.source[enterable])
    left, entry = join(units.target[leavable], origin[crossing])
    crossing, entered = crossing[entry], enterable[entered[entry]]
    moves = Moves(leavable[left], entered, weight[crossing] + units.weight[entered], crossing)
    if contexts is not None:
        states = context_states(units, moves, contexts)
    elif stream and stream.topology == CTC:
        states = ctc_states(units, moves, crossings, stream.any_consonant)
    else:
        states = plain_states(units, moves)
    return FrameGraphs(*_to_k2(states, units.graph[states.unit], order), crossings)


def _to_k2(states: States, graph: Array, order: Array) -> tuple[k2.Fsa, Array, Array]:
    sizes = np.bincount(graph, minlength=len(order))
    if max(sizes.max(), len(order), states.label.max()) > K2_LIMIT:
        raise InputError(f"k2 takes at most {K2_LIMIT} states, labels, and graphs in a batch")
    number, rank = np.arange(len(graph)) - starts_of(sizes)[graph], np.argsort(order)[graph]
    loops = np.flatnonzero(states.label >= 0)
    columns = zip(*states.moves, staying(loops, loops), strict=True)
    source, target, score, crossing = map(np.concatenate, columns)
    # k2 sorts labels as unsigned numbers, so -1 comes last.
    key = (rank << 48 | number << 32)[source] | ((states.label & 0xFFFF) << 16 | number)[target]
    by_arc = np.argsort(key.view(np.uint64), kind="stable")
    source, target = source[by_arc], target[by_arc]
    arcs = np.empty((len(source), 4), dtype=np.int32)
    arcs[:, 0], arcs[:, 1], arcs[:, 2] = number[source], number[target], states.label[target]
    arcs[:, 3] = score[by_arc].astype(np.float32).view(np.int32)
    arc_counts = np.bincount(rank[source], minlength=len(order))
    header = [len(order), 0, 0], np.cumsum(sizes[order]), [0], np.cumsum(arc_counts)
    # The layout of k2.to_tensor, which builds a whole batch in one call.
    tensor = torch.from_numpy(np.concatenate([*header, arcs.ravel()], dtype=np.int32))
    return k2.Fsa(tensor), states.unit[target], crossing[by_arc]


def _crossings(units: UnitGraphs, nodes: Array) -> tuple[Array, Array, Array, Array]:
    """Every path of empty arcs from `nodes`, the path of no arcs included."""
    empty = np.flatnonzero(units.label == EMPTY)
    origin = np.flatnonzero(np.bincount(nodes))
    end, skips, weight = origin, np.zeros_like(origin), np.zeros(len(origin))
    passed = np.zeros((len(origin), 0), dtype=np.int64)
    levels = []
    while len(origin):
        levels.append((origin, end, weight, passed))
        path, index = join(end, units.source[empty])
        allowed = skips[path] + units.skips[empty[index]] <= MOST_SKIPS
        path, arc = path[allowed], empty[index[allowed]]
        origin, end, skips = origin[path], units.target[arc], skips[path] + units.skips[arc]
        weight, passed = weight[path] + units.weight[arc], np.column_stack([passed[path], arc])
    origins, ends, weights, paths = zip(*levels, strict=True)
    table = np.full((sum(map(len, paths)), len(levels)), -1)
    for first, level in zip(starts_of(np.array(list(map(len, paths)))), paths, strict=True):
        table[first : first + len(level), : level.shape[1]] = level
    return np.concatenate(origins), np.concatenate(ends), np.concatenate(weights), table
