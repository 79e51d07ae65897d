"""Refits `p_error`, and sets the decision, for a model and a grammar."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from k2mdd.arrays import Array
from k2mdd.data.utterance import Utterance
from k2mdd.detector import Detector, Job
from k2mdd.errors import InputError
from k2mdd.evaluation.metrics import best_threshold
from k2mdd.evaluation.reference import Reference
from k2mdd.models.model import Model
from k2mdd.scoring.calibration import Curve
from k2mdd.workbench.observations import Observations, observe
from k2mdd.workbench.takes import read_takes, sample
from k2mdd.workbench.trials import Method, plant
from k2mdd.workbench.weighing import KINDS, Change, Weigher, halves_of, labels_of, measured

_FALSE_ALARMS = 2.0
_LEAST_ERRORS, _LEAST_UTTERANCES = 20, 100
_FIT_MARGIN = 0.82  # below the worst 1 % of the corpus, which leaves room for learners
_UNNAMED_TRIALS = 5  # times those of one rule, or the fit would learn to ignore the catch-all


class Outcome(NamedTuple):
    """Of calibrating the phones, or the tones."""

    correct: int  # syllables
    wrong: int
    is_refitted: bool  # or else the curve is the old one
    change: Change | None = None  # None if no syllable is labelled as correct
    reason: str = ""  # why it was not refitted


class Calibrated(NamedTuple):
    model: Model
    counts: dict[str, Outcome]  # for "phones" and "tones"


def calibrate(
    detector: Detector,
    utterances: Iterable[Utterance],
    reference: Reference | None = None,
    false_alarms: float | None = None,
    error_rate: float = 5.0,
    method: Method = "splice",
    trials: int = 100,
    limit: int = 1000,
    seed: int = 0,
) -> Calibrated:
    """The detector's model with a new calibration.

    With no `reference` the speech must be correct: errors are planted as in an audit, and
    weighted to make up `error_rate` percent of the syllables.

    Args:
        false_alarms: the percentage of correct syllables that the decision flags. The default is
            2 without a `reference`. With one it is the decision of the best F1, and the old
            calibration stays unless cross-validation shows that the new one is no worse.
    """
    detector = detector.of_own_network()
    if reference is None and false_alarms is None:
        false_alarms = _FALSE_ALARMS
    if not all(0 < rate < 100 for rate in (false_alarms, error_rate) if rate is not None):
        raise InputError("the false-alarm rate and the error rate are percentages above 0")
    if reference is None:
        seen, labels = _planted(detector, utterances, method, trials, limit, random.Random(seed))
    else:
        labelled = [utterance for utterance in utterances if utterance.id in reference]
        if not labelled:
            raise InputError("the labels and the corpus have no id in common")
        seen = observe(detector, detector.encode(labelled))
        labels = labels_of(seen, reference)
    old, curves, outcomes = detector.model.calibration, {}, {}
    for kind, column in zip(KINDS, labels.T, strict=True):
        rates = false_alarms, error_rate if reference is None else None
        curves[kind], outcomes[kind] = _recalibrated(seen, kind, column, getattr(old, kind), *rates)
    least_fit = old.least_fit
    if len(seen.fits) >= _LEAST_UTTERANCES:
        least_fit = _FIT_MARGIN * float(np.quantile([f.share for f in seen.fits.values()], 0.01))
    if reference is not None and old.least_fit:  # labels say nothing of other texts
        least_fit = min(least_fit, old.least_fit)
    calibration = replace(
        old, phones=curves["phones"], tones=curves["tones"], least_fit=round(least_fit, 4)
    )
    # A rater reads the calibrated odds, so it fits no other curves.
    rater = detector.model.rater if all(curves[k] == getattr(old, k) for k in KINDS) else None
    return Calibrated(replace(detector.model, calibration=calibration, rater=rater), outcomes)


def calibrate_like(detector: Detector, other: Detector, utterances: list[Utterance]) -> Model:
    """The detector's model, with the curves that best give the `p_error` of the `other` detector.

    This is for speech whose errors nobody knows. Taking it as correct would forgive them.
    """
    seen, theirs = (observe(each, each.encode(utterances)) for each in (detector, other))
    places = {(word.utterance, word.number): n for n, word in enumerate(theirs.words)}
    same_word = np.array([places.get((word.utterance, word.number), -1) for word in seen.words])
    calibration = other.model.calibration
    for kind in KINDS:
        curve = getattr(calibration, kind)
        p_error = Weigher(theirs, kind, np.ones(len(theirs.words), dtype=bool)).p_error(curve)
        labels = np.append(p_error, np.nan)[same_word]
        if np.nansum(labels) >= _LEAST_ERRORS:
            fitted = Weigher(seen, kind, same_word >= 0).fit(labels, context=curve.context)
            calibration = replace(calibration, **{kind: replace(fitted, threshold=curve.threshold)})  # type: ignore[arg-type]
    return replace(detector.model, calibration=calibration, rater=None)


def _recalibrated(
    seen: Observations,
    kind: str,
    labels: Array,
    old: Curve,
    false_alarms: float | None,
    error_rate: float | None,
) -> tuple[Curve, Outcome]:
    """`error_rate` is None where the labels are of real errors."""
    correct, wrong = int((labels == 0).sum()), int((labels == 1).sum())
    weigher = Weigher(seen, kind, ~np.isnan(labels))
    if not (correct and len(weigher.found)):
        return old, Outcome(correct, wrong, False, reason="nothing to fit")
    is_refitted = min(correct, wrong) >= _LEAST_ERRORS

    def fitted(labels: Array) -> Curve:
        curve = old
        if is_refitted:
            weight = correct / wrong * error_rate / (100 - error_rate) if error_rate else 1
            # A context expects real errors, which come together as planted ones do not.
            curve = weigher.fit(labels, weight, None if error_rate else old.context)
        p_error, threshold = weigher.p_error(curve), old.threshold
        if false_alarms:
            threshold = float(np.quantile(p_error[labels == 0], 1 - false_alarms / 100))
        elif is_refitted:
            threshold = best_threshold(p_error[labels >= 0], labels[labels >= 0])
        return replace(curve, threshold=threshold)

    def verdicts(curve: Curve) -> tuple[Array, Array]:
        p_error = weigher.p_error(curve)
        return p_error, p_error > curve.threshold

    new, half = fitted(labels), halves_of(seen)
    after = verdicts(new)
    if not error_rate and is_refitted and 0 < half[labels == 0].mean() < 1:
        # Each half is judged by a curve that has not seen it.
        first, second = (verdicts(fitted(np.where(h, np.nan, labels))) for h in (half, ~half))
        after = np.where(half, first[0], second[0]), np.where(half, first[1], second[1])
    change = Change(measured(labels, *verdicts(old)), measured(labels, *after))
    if not false_alarms and (change.after.f1 or 0) < (change.before.f1 or 0):
        reason = f"a refit gave an F1 of {change.after.f1}"
        return old, Outcome(correct, wrong, False, Change(change.before, change.before), reason)
    return new, Outcome(correct, wrong, is_refitted, change, "too few errors" * (not is_refitted))


def _planted(
    detector: Detector,
    utterances: Iterable[Utterance],
    method: Method,
    trials: int,
    limit: int,
    rng: random.Random,
) -> tuple[Observations, Array]:
    takes = read_takes(detector, sample(utterances, limit, rng))
    unnamed = _UNNAMED_TRIALS * trials * bool(detector.grammar.catch_all)
    planted: dict[str, tuple[int, bool]] = {}

    def batches() -> Iterator[list[Job]]:
        for first in range(0, len(takes), 32):
            yield [Job(t.result, t.prompt, t.emissions) for t in takes[first : first + 32]]
        for batch in plant(detector, takes, method, trials, rng, unnamed):
            planted.update({t.job.result.id: (t.word, t.on_tone) for t in batch if t.wrong})
            yield [trial.job for trial in batch if trial.wrong]

    seen = observe(detector, batches())
    labels = np.full((len(seen.words), len(KINDS)), np.nan)
    for row, word in zip(labels, seen.words, strict=True):
        if word.utterance not in planted:
            row[:] = 0
        elif planted[word.utterance][0] == word.number:
            row[int(planted[word.utterance][1])] = 1
    return replace(seen, fits={n: fit for n, fit in seen.fits.items() if n not in planted}), labels
