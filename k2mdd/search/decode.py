"""The one place where graphs meet frames."""

import math
from collections.abc import Iterable

import k2
import numpy as np
import torch

from k2mdd.errors import InputError
from k2mdd.graphs.dense import reordered
from k2mdd.graphs.frames import K2_LIMIT

BEAM = 14.0
BEST_PATH_BEAM = 0.1  # it must outweigh float32 rounding
WHOLE_LATTICE_BEAM = 600.0  # a double can hold no smaller posterior
# Past its own limits k2 narrows the beam, and then scores would depend on the batch.
_NO_LIMIT = 2**31 - 1
# States times frames in one call. On the CPU more fall out of the cache, and k2 counts in 32 bits.
_MOST_CELLS = {"cpu": 500_000, "cuda": 2**29}


def decode(graphs: k2.Fsa, dense: k2.DenseFsaVec, beam: float = BEAM) -> k2.Fsa:
    """Each graph intersected with its segment of `dense`.

    Args:
        graphs: any FsaVec with a graph for each segment, or one graph for all. Every arc takes a
            frame, and its label is a column of the scores.
        dense: on the same device, with segments of any lengths in any order.
        beam: a path is kept if its score is within this of the best one's.

    Returns:
        An FsaVec on that device, in the order given, with the graphs' attributes and `beam`. Its
        scores are differentiable. A lattice is empty where no path fits the frames.
    """
    return intersect(_checked(graphs, dense, beam), dense, beam)


def intersect(graphs: k2.Fsa, dense: k2.DenseFsaVec, beam: float) -> k2.Fsa:
    """`decode`, for an FsaVec that is known to fit. If that is on the CPU, nothing is read back."""
    order = np.argsort(-dense.duration.numpy(), kind="stable")  # k2 wants the longest first
    is_sorted = bool((np.diff(order) > 0).all())
    calls, graphs = _calls(graphs, dense, order), graphs.to(dense.device)
    if len(calls) == 1 and is_sorted and graphs.shape[0] == len(order):
        inputs: Iterable[tuple[k2.Fsa, k2.DenseFsaVec]] = [(graphs, dense)]
    else:
        inputs = ((picked(graphs, c % graphs.shape[0]), reordered(dense, c)) for c in calls)
    parts = [k2.intersect_dense(*pair, beam, _NO_LIMIT, _NO_LIMIT) for pair in inputs]
    lattices = parts[0] if len(parts) == 1 else k2.cat(parts)
    lattices = lattices if is_sorted else picked(lattices, np.argsort(order))
    lattices.beam = beam
    return lattices


def _calls(graphs: k2.Fsa, dense: k2.DenseFsaVec, order: np.ndarray) -> list[np.ndarray]:
    """The segments of each call of k2, which allocates its longest one's frames for every state."""
    sizes = graphs.arcs.row_splits(1).diff()
    states = (sizes.cpu() if sizes.is_cuda else sizes).numpy().astype(np.int64)
    running = np.append(0, states[order % len(states)].cumsum())
    frames, most = dense.duration.numpy()[order], _MOST_CELLS[dense.device.type]
    ends = [0]
    while (first := ends[-1]) < len(order):
        fitting = np.searchsorted(running, running[first] + most // (frames[first] + 1), "right")
        ends.append(max(int(fitting) - 1, first + 1))
    return np.split(order, ends[1:-1])


def picked(fsas: k2.Fsa, indexes: np.ndarray) -> k2.Fsa:
    """The FsaVec of those `indexes`."""
    return k2.index_fsa(fsas, torch.from_numpy(indexes).to(fsas.device, torch.int32))


def _checked(graphs: k2.Fsa, dense: k2.DenseFsaVec, beam: float) -> k2.Fsa:
    """k2 checks none of this: it gives wrong numbers, or ends the process."""
    if not (isinstance(graphs, k2.Fsa) and isinstance(dense, k2.DenseFsaVec)):
        raise InputError("`decode` takes a k2.Fsa and a k2.DenseFsaVec")
    if not 0 < beam < math.inf:
        raise InputError(f"the beam must be a number above 0, not {beam}")
    graphs = graphs if len(graphs.shape) == 3 else k2.create_fsa_vec([graphs])
    if graphs.device != dense.device:
        raise InputError(f"the graphs are on {graphs.device}, and the scores on {dense.device}")
    if graphs.shape[0] not in (1, dense.dim0()):
        raise InputError(f"there are {graphs.shape[0]} graphs for {dense.dim0()} segments")
    if not graphs.num_arcs or not dense.duration.min():
        raise InputError(
            "the graphs have no arcs" if dense.duration.min() else "a segment is empty"
        )
    states = graphs.arcs.row_splits(1).diff()
    extremes = graphs.labels.min(), graphs.labels.max(), states.max(), graphs.scores.max()
    lowest, highest, most_states, best_weight, best_score = torch.stack(
        [value.detach().float() for value in (*extremes, dense.scores.max())]
    ).tolist()
    columns = dense.scores.shape[1] - 1
    if lowest < -1 or highest >= columns:
        label = int(highest if highest >= columns else lowest)
        raise InputError(
            f"a graph has the label {label}, but the scores have columns 0 to {columns - 1}; "
            "take both from one GraphCompiler"
        )
    for what, best in (("graphs' weights", best_weight), ("dense scores", best_score)):
        if not best < math.inf:
            raise InputError(f"the {what} hold NaN or infinity")
    if max(most_states, highest, dense.dim0(), int(dense.duration.max())) > K2_LIMIT:
        raise InputError(f"k2 takes at most {K2_LIMIT} states, labels, frames and graphs")
    return graphs if graphs.properties & k2.fsa_properties.ARC_SORTED else k2.arc_sort(graphs)
