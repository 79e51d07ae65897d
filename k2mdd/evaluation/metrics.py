"""Detection metrics. An error is the positive class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_RELIABILITY_EDGES = (0, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


class Case(NamedTuple):
    """The verdict on one syllable's phones, or on its tone, beside the truth."""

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
    diagnosis: float | None  # Chen's DA, at the default decision: rightly named over found
    diagnostic_error: float | None
    brier_skill: float | None
    reliability: list[Bin]


def percent(part: float, whole: float = 1) -> float | None:
    return round(100 * float(part) / whole, 2) if whole else None


def measure(cases: Sequence[Case]) -> Metrics:
    wrong = np.array([case.wrong for case in cases], dtype=bool)
    flagged = np.array([case.flagged for case in cases], dtype=bool)
    p = np.array([case.p_error for case in cases], dtype=float)
    positives, negatives = int(wrong.sum()), int((~wrong).sum())
    hits, alarms = int((wrong & flagged).sum()), int((~wrong & flagged).sum())
    named = [c.diagnosed for c in cases if c.wrong and c.flagged and c.diagnosed is not None]
    eer = auc = skill = None
    if positives and negatives:
        value = np.unique(p, return_inverse=True)[1]
        misses = np.append(0, np.bincount(value, wrong).cumsum()) / positives
        false = 1 - np.append(0, np.bincount(value, ~wrong).cumsum()) / negatives
        eer = percent(np.interp(0, misses - false, misses))
        auc = percent(float(-np.diff(false) @ (1 - (misses[1:] + misses[:-1]) / 2)))
        skill = percent(1 - np.mean((p - wrong) ** 2) / wrong.var())
    in_bin = np.digitize(p, _RELIABILITY_EDGES[1:-1])
    return Metrics(
        correct=negatives,
        wrong=positives,
        eer=eer,
        auc=auc,
        false_alarms=percent(alarms, negatives),
        false_acceptance=percent(positives - hits, positives),
        precision=percent(hits, hits + alarms),
        recall=percent(hits, positives),
        f1=percent(2 * hits, hits + alarms + positives),
        detection_accuracy=percent(hits + negatives - alarms, len(cases)),
        diagnosis=percent(sum(named), len(named)),
        diagnostic_error=percent(len(named) - sum(named), len(named)),
        brier_skill=skill,
        reliability=[
            Bin(int(own.sum()), round(float(p[own].mean()), 4), round(float(wrong[own].mean()), 4))
            for own in (in_bin == number for number in np.unique(in_bin))
        ],
    )
