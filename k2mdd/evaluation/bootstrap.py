"""Paired bootstrap intervals for the differences between systems."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from k2mdd.evaluation.metrics import Array, Cases

Units = npt.NDArray[np.intp]  # for each case, the number of its speaker or recording

_LEAST_SPEAKERS = 10


class Interval(NamedTuple):
    estimate: float
    low: float  # the 2.5th percentile
    high: float


def resampling_units(speakers: Sequence[str], recordings: Sequence[str]) -> tuple[str, Units]:
    """Trials share audio, so whole speakers are drawn, or whole recordings if speakers are few."""
    by_speaker = all(speakers) and len(set(speakers)) >= _LEAST_SPEAKERS
    unit = np.unique(speakers if by_speaker else recordings, return_inverse=True)[1]
    return "speakers" if by_speaker else "recordings", unit


def differences(
    first: Sequence[Cases],
    second: Sequence[Cases],
    unit: Units,
    rounds: int = 1000,
    seed: int = 0,
    draws_runs: bool = False,
) -> dict[str, Interval]:
    """Each rate of `first` less that of `second`. Either is the mean of its runs.

    Args:
        draws_runs: whether the runs are seeds of one system, which are then resampled too.
    """
    rng, size = np.random.default_rng(seed), int(unit.max()) + 1

    def mean(runs: Sequence[Cases], weight: Array, is_drawn: bool) -> Array:
        rates = np.array([list(run.rates(weight).values()) for run in runs], dtype=float)
        return np.asarray((rng.choice(rates, len(runs)) if is_drawn else rates).mean(0))

    def gaps(weight: Array, is_drawn: bool = False) -> Array:
        return mean(first, weight, is_drawn) - mean(second, weight, is_drawn)

    draws = rng.multinomial(size, np.full(size, 1 / size), rounds).astype(float)
    drawn, whole = np.array([gaps(n[unit], draws_runs) for n in draws]), np.ones(len(unit))
    columns = zip(first[0].rates(whole), gaps(whole), drawn.T, strict=True)
    return {
        name: Interval(*np.round([gap, *np.nanpercentile(samples, [2.5, 97.5])], 2).tolist())
        for name, gap, samples in columns
        if not (np.isnan(gap) or np.isnan(samples).all())
    }
