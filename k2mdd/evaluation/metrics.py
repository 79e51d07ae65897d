"""Detection metrics. An error is the positive class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[np.float64]

_RELIABILITY_EDGES = (0, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


class Case(NamedTuple):
    """The verdict on one word's phones, or on its tone, beside the truth."""

    wrong: bool
    p_error: float
    flagged: bool
    diagnosed: bool | None = None  # whether what was heard is what was spoken, if that is known


class Bin(NamedTuple):
    cases: int
    predicted: float  # mean p_error
    observed: float  # share that were wrong


@dataclass(frozen=True)
class Metrics:
    """Rates are percentages, and None where there is nothing to count."""

    correct: int
    wrong: int
    eer: float | None
    auc: float | None
    false_alarms: float | None  # false rejection
    false_acceptance: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    detection_accuracy: float | None  # Duan's DA: right decisions over all
    diagnosis: float | None  # of the errors found, those rightly named
    diagnostic_error: float | None
    diagnostic_accuracy: float | None  # Chen's DA: the same, at the threshold of the EER
    brier_skill: float | None
    reliability: list[Bin]


def percent(part: float | Array, whole: float | Array = 1) -> float | None:
    return round(100 * float(part) / float(whole), 2) if whole else None


def best_threshold(p_error: Array, wrong: npt.NDArray[Any]) -> float:
    """That of the highest F1, midway between two cases."""
    values, rank = np.unique(-p_error, return_inverse=True)
    hits, flagged = np.bincount(rank, wrong).cumsum(), np.bincount(rank).cumsum()
    return float(-np.append(values, 0)[np.argmax(hits / (flagged + hits[-1])) :][:2].mean())


class Cases:
    """Cases as arrays, so that a bootstrap can weigh them again and again."""

    def __init__(self, cases: Sequence[Case]) -> None:
        table = np.array(cases, dtype=float).reshape(-1, 4)  # None becomes NaN
        self.wrong, self.p, self.flagged = table[:, 0] > 0, table[:, 1], table[:, 2] > 0
        self._is_named, self._is_known = table[:, 3] == 1, self.wrong & ~np.isnan(table[:, 3])
        self._rank = np.unique(self.p, return_inverse=True)[1]

    def curve(self, weight: Array) -> tuple[Array, Array]:
        """The shares of false alarms and of misses, as the threshold passes each value."""
        correct, wrong = (
            np.append(0, np.bincount(self._rank, weight * members).cumsum())
            for members in (~self.wrong, self.wrong)
        )
        return 1 - correct / correct[-1], wrong / wrong[-1]

    def rates(self, weight: Array) -> dict[str, float | None]:
        """Each case counts `weight` times."""
        wrong, flagged = self.wrong, self.flagged
        positives, negatives = weight @ wrong, weight @ ~wrong
        hits, alarms = weight @ (wrong & flagged), weight @ (~wrong & flagged)
        named, known = (
            weight @ (self._is_known & self._is_named & flagged),
            weight @ (self._is_known & flagged),
        )
        eer = auc = at_eer = None
        if positives and negatives:
            false, misses = self.curve(weight)
            eer = percent(np.interp(0, misses - false, misses))
            auc = percent(float(-np.diff(false) @ (1 - (misses[1:] + misses[:-1]) / 2)))
            found = self._is_known & (self._rank >= np.searchsorted(misses - false, 0, "right") - 1)
            at_eer = percent(weight @ (found & self._is_named), weight @ found)
        return {
            "eer": eer,
            "auc": auc,
            "false_alarms": percent(alarms, negatives),
            "false_acceptance": percent(positives - hits, positives),
            "precision": percent(hits, hits + alarms),
            "recall": percent(hits, positives),
            "f1": percent(2 * hits, hits + alarms + positives),
            "detection_accuracy": percent(hits + negatives - alarms, positives + negatives),
            "diagnosis": percent(named, known),
            "diagnostic_error": percent(known - named, known),
            "diagnostic_accuracy": at_eer,
        }


def measure(cases: Sequence[Case]) -> Metrics:
    table = Cases(cases)
    p, wrong = table.p, table.wrong
    in_bin = np.digitize(p, _RELIABILITY_EDGES[1:-1])
    is_mixed = wrong.any() and not wrong.all()
    return Metrics(
        correct=int((~wrong).sum()),
        wrong=int(wrong.sum()),
        brier_skill=percent(1 - np.mean((p - wrong) ** 2) / wrong.var()) if is_mixed else None,
        reliability=[
            Bin(int(held.sum()), *(round(float(v[held].mean()), 4) for v in (p, wrong)))
            for held in (in_bin == number for number in np.unique(in_bin))
        ],
        **table.rates(np.ones(len(p))),
    )
