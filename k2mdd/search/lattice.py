"""The one place where graphs meet frames."""

from typing import NamedTuple

import _k2
import k2
import numpy as np
import torch

from k2mdd.emissions import Stream
from k2mdd.errors import InputError
from k2mdd.graphs.frames import K2_LIMIT, expand
from k2mdd.graphs.units import Array, UnitGraphs, spread

# Past its own limits k2 narrows the beam, and then scores would depend on the batch.
_NO_LIMIT = 2**31 - 1


class Path(NamedTuple):
    """The arcs on the best paths, graph by graph and in order. An empty arc has no frames."""

    arc: Array
    start: Array  # rows of the score matrix
    end: Array


class Lattices:
    """Each of `units` intersected with its own rows of `scores`, in one k2 call.

    `scores` is float32, (frames, labels). The search runs on its device.
    """

    def __init__(
        self,
        units: UnitGraphs,
        scores: torch.Tensor,
        starts: Array,
        ends: Array,
        beam: float,
        stream: Stream | None = None,
        contexts: Array | None = None,
    ) -> None:
        lengths = ends - starts
        if lengths.max() > K2_LIMIT:
            raise InputError(f"k2 takes at most {K2_LIMIT} frames in one search")
        self._units = units
        self.order = np.argsort(-lengths, kind="stable")
        self.graphs = expand(units, self.order, stream, contexts)
        self._starts = starts[self.order]
        fsas = self.graphs.fsas.to(scores.device)
        fsas.graph_arc = torch.arange(fsas.num_arcs, dtype=torch.int32, device=scores.device)
        dense = _dense(scores, self._starts, lengths[self.order])
        with torch.no_grad():
            self.fsas = k2.intersect_dense(fsas, dense, beam, _NO_LIMIT, _NO_LIMIT)

    def totals(self) -> Array:
        """The log of each graph's summed path scores; minus infinity where no path fits."""
        totals = self.fsas.get_tot_scores(use_double_scores=True, log_semiring=True)
        return np.asarray(totals.cpu().numpy()[np.argsort(self.order)])

    def posteriors(self) -> Array:
        """How often each arc of the unit graphs is expected to be taken."""
        graphs, size = self.graphs, len(self._units.label)
        if not self.fsas.num_arcs:
            return np.zeros(size)
        lattice = self.fsas.get_arc_post(use_double_scores=True, log_semiring=True).exp()
        summed = lattice.new_zeros(len(graphs.unit)).index_add_(0, self.fsas.graph_arc, lattice)
        entering = graphs.crossing >= 0
        mass = summed.cpu().numpy()[entering]
        crossed = np.bincount(graphs.crossing[entering], mass, len(graphs.crossings))
        row, column = np.nonzero(graphs.crossings >= 0)
        empty = np.bincount(graphs.crossings[row, column], crossed[row], size)
        return np.bincount(graphs.unit[entering], mass, size) + empty

    def best_path(self) -> Path:
        """A graph through which no path fits has no entries."""
        if not self.fsas.num_arcs:
            return Path(*np.zeros((3, 0), dtype=np.int64))
        graphs = self.graphs
        best = k2.shortest_path(self.fsas, use_double_scores=True)
        arcs = best.graph_arc.cpu().numpy()
        rank = np.argsort(self.order)[self._units.graph[graphs.unit[arcs]]]
        frame = spread(self._starts, np.bincount(rank, minlength=len(self.order)))
        entering = graphs.crossing[arcs] >= 0
        arcs, start = arcs[entering], frame[entering]
        unit = graphs.unit[arcs]
        end = np.where(self._units.label[unit] < 0, start, np.roll(start, -1))
        steps = np.column_stack([graphs.crossings[graphs.crossing[arcs]], unit])
        row, column = np.nonzero(steps >= 0)
        is_sound = column == steps.shape[1] - 1
        arc = steps[row, column]
        by_graph = np.argsort(self._units.graph[arc], kind="stable")
        row, is_sound = row[by_graph], is_sound[by_graph]
        return Path(arc[by_graph], start[row], np.where(is_sound, end[row], start[row]))


def _dense(scores: torch.Tensor, starts: Array, lengths: Array) -> k2.DenseFsaVec:
    """As `k2.DenseFsaVec`, whose constructor loops over the segments in Python."""
    table = scores.new_full((len(scores) + 1, scores.shape[1] + 1), -torch.inf)
    table[:-1, 1:] = scores
    table[-1, 0] = 0  # the extra frame that only arcs to the final state can take
    rows = spread(starts, lengths + 1)
    splits = np.concatenate([[0], np.cumsum(lengths + 1)], dtype=np.int32)
    rows[splits[1:] - 1] = len(scores)
    table = table.index_select(0, torch.from_numpy(rows).to(scores.device))
    dense = _k2.DenseFsaVec(table, torch.from_numpy(splits).to(scores.device))
    return k2.DenseFsaVec._from_dense_fsa_vec(dense, table)
