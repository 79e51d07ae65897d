"""Turns the search's likelihood ratios into calibrated odds, and odds into decisions."""

from dataclasses import dataclass

import numpy as np

from k2mdd.graphs.units import Array
from k2mdd.search.evidence import Alternatives
from k2mdd.search.method import GRAPHS, Scorer


@dataclass(frozen=True)
class Curve:
    """Calibrates a log-likelihood ratio: `slope * ratio / frames**exponent + bias`, and support."""

    slope: float = 1.0
    exponent: float = 0.5  # neighbouring frames are far from independent
    bias: float = 0.0
    support: float = 0.0  # the weight of the second opinion from whole finals
    no_such_final: float = 0.0  # added in its place, where the error would make an unknown final
    threshold: float = 0.5  # on p_error

    def log_ratio(self, found: Alternatives, frames: Array) -> Array:
        first = self.slope * found.ratio / np.maximum(frames, 1) ** self.exponent + self.bias
        second = np.where(np.isnan(found.support), self.no_such_final, self.support * found.support)
        return np.asarray(first + second)


@dataclass(frozen=True)
class Calibration:
    phones: Curve = Curve()
    tones: Curve = Curve()
    least_fit: float = 0.0  # speech that fits its prompt worse is off-script

    @classmethod
    def unfitted(cls, scorer: Scorer) -> "Calibration":
        """The papers' methods keep their own scale."""
        fused = Curve(slope=0.5, support=1.5, no_such_final=-3.0)
        return cls(fused if scorer.method == GRAPHS else Curve(exponent=0.0))

    def log_ratio(self, found: Alternatives, frames: Array, is_tone: Array) -> Array:
        tones, phones = self.tones.log_ratio(found, frames), self.phones.log_ratio(found, frames)
        return np.where(is_tone, tones, phones)
