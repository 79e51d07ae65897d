"""Rows of scores as a `k2.DenseFsaVec`."""

import _k2
import k2
import numpy as np
import torch

from k2mdd.arrays import Ints, spread


def dense_rows(scores: torch.Tensor, starts: Ints, ends: Ints) -> k2.DenseFsaVec:
    """One segment for each span of rows. k2's own constructor loops over them in Python.

    Args:
        scores: float32, (rows, labels), on any device. Gradients pass through to it.
    """
    table = scores.new_empty(len(scores) + 1, scores.shape[1] + 1)
    table[:-1, 1:], table[:-1, 0], table[-1, 1:] = scores, -torch.inf, -torch.inf
    table[-1, 0] = 0  # the extra frame that only arcs to the final state can take
    sizes = ends - starts + 1
    rows = spread(starts, sizes)
    rows[sizes.cumsum() - 1] = len(scores)
    return _dense(table, rows, sizes)


def reordered(dense: k2.DenseFsaVec, order: Ints) -> k2.DenseFsaVec:
    sizes = dense.duration.numpy().astype(np.int64) + 1
    return _dense(dense.scores, spread((sizes.cumsum() - sizes)[order], sizes[order]), sizes[order])


def _dense(table: torch.Tensor, rows: Ints, sizes: Ints) -> k2.DenseFsaVec:
    scores = table.index_select(0, torch.from_numpy(rows).to(table.device))
    splits = torch.from_numpy(np.append(0, sizes.cumsum()).astype(np.int32)).to(table.device)
    return k2.DenseFsaVec._from_dense_fsa_vec(_k2.DenseFsaVec(scores, splits), scores)
