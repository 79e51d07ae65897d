"""Turns the search's likelihood ratios into calibrated odds, and odds into decisions."""

from dataclasses import dataclass

import numpy as np

from k2mdd.graphs.units import Array


@dataclass(frozen=True)
class Curve:
    """The calibrated log-likelihood ratio is `slope * ratio / frames**exponent + bias`."""

    slope: float = 1.0
    exponent: float = 0.5  # neighbouring frames are far from independent
    bias: float = 0.0
    threshold: float = 0.5  # on p_error

    def log_ratio(self, ratio: Array, frames: Array) -> Array:
        return np.asarray(self.slope * ratio / np.maximum(frames, 1) ** self.exponent + self.bias)


@dataclass(frozen=True)
class Calibration:
    phones: Curve = Curve()
    tones: Curve = Curve()

    def log_ratio(self, ratio: Array, frames: Array, is_tone: Array) -> Array:
        tones, phones = self.tones.log_ratio(ratio, frames), self.phones.log_ratio(ratio, frames)
        return np.where(is_tone, tones, phones)
