"""Verdicts on observed words under another calibration or other priors, with no new search."""

from typing import NamedTuple

import numpy as np
import scipy.optimize

from k2mdd.arrays import Array, maxima
from k2mdd.evaluation.metrics import Metrics, measure
from k2mdd.evaluation.reference import CORRECT, UNKNOWN, Reference
from k2mdd.scoring.calibration import Curve
from k2mdd.scoring.context import Context
from k2mdd.scoring.judge import odds_of
from k2mdd.workbench.observations import Observations

KINDS = "phones", "tones"  # the curves of a calibration, and the columns of labels
_LABEL_NOISE = 0.002  # so that a few misread words cannot flatten the curve


class Change(NamedTuple):
    """The same words, judged before and after."""

    before: Metrics
    after: Metrics


def labels_of(seen: Observations, reference: Reference) -> Array:
    """(words, KINDS): 1 for an error, 0 for a correct word, and NaN where that is not known."""
    labels = np.full((len(seen.words), len(KINDS)), np.nan)
    for row, word in zip(labels, seen.words, strict=True):
        if word.number < len(truths := reference.get(word.utterance, [])):
            kinds = truths[word.number].segment_kind, truths[word.number].tone_kind
            row[:] = [{CORRECT: 0, UNKNOWN: np.nan}.get(kind, 1) for kind in kinds]
    return labels


def halves_of(seen: Observations) -> Array:
    """For each word, whether it is in every second utterance."""
    return np.unique([word.utterance for word in seen.words], return_inverse=True)[1] % 2 == 1


def measured(labels: Array, p_error: Array, flagged: Array) -> Metrics:
    """Of the words whose label is known."""
    table = np.column_stack([labels, p_error, flagged, np.full(len(labels), np.nan)])
    return measure(table[~np.isnan(labels)])  # type: ignore[arg-type]


class Weigher:
    """The alternatives of the `wanted` words, for phones or for tones."""

    def __init__(self, seen: Observations, kind: str, wanted: Array) -> None:
        rows = np.flatnonzero((seen.is_tone == (kind == "tones")) & wanted[seen.word])
        self.found, self._size = seen.found.select(rows), len(seen.words)
        self._context = seen.context[rows]
        _, first, self._site = np.unique(seen.site[rows], return_index=True, return_inverse=True)
        self._word = seen.word[rows][first]  # of each site

    def p_error(self, curve: Curve, rule_shifts: Array | None = None) -> Array:
        """Of each word: that of its worst site. `rule_shifts` adds to each rule's log prior."""
        shifts = self._context * bool(curve.context)
        if rule_shifts is not None:
            shifts = shifts + rule_shifts[self.found.rule]
        worst = self._odds(self.found.log_prior + shifts + curve.log_ratio(self.found))[2]
        return np.asarray(worst / (1 + worst))

    def fit(
        self, labels: Array, wrong_weight: float = 1.0, context: Context | None = None
    ) -> Curve:
        """By maximum likelihood. Each word's label is its chance of being wrong, or NaN.

        The curve keeps `context`, which must be the one that the words were observed with.
        """
        offset = self.found.log_prior + self._context * bool(context)
        wrong, correct = np.nan_to_num(labels) * wrong_weight, np.nan_to_num(1 - labels)
        found, log_frames = self.found, np.log(self.found.frames.astype(float))

        def loss(values: Array) -> tuple[float, Array]:
            slope, exponent, bias = values
            evidence = found.ratio * np.exp(-exponent * log_frames)
            odds, site_odds, worst = self._odds(offset + slope * evidence + bias)
            p = _LABEL_NOISE + (1 - 2 * _LABEL_NOISE) * worst / (1 + worst)
            by_word = (correct / (1 - p) - wrong / p) * (1 - 2 * _LABEL_NOISE) / (1 + worst) ** 2
            pull = odds * (by_word[self._word] * (site_odds == worst[self._word]))[self._site]
            gradient = pull @ evidence, -slope * (pull * evidence) @ log_frames, pull.sum()
            return float(-correct @ np.log(1 - p) - wrong @ np.log(p)), np.array(gradient)

        bounds = [(0.01, 20), (0, 2), (-8, 8)]
        best = scipy.optimize.minimize(
            loss, [1, 0.5, 0], jac=True, method="L-BFGS-B", bounds=bounds
        )
        slope, exponent, bias = best.x.round(4).tolist()
        return Curve(slope, exponent, bias, context=context)

    def _odds(self, log_odds: Array) -> tuple[Array, Array, Array]:
        """Of each alternative, each site and each word."""
        odds = odds_of(log_odds)
        site_odds = np.bincount(self._site, odds)
        return odds, site_odds, maxima(self._word, site_odds, self._size, 0.0)
