"""Weighs a phone's errors by what the lattices say of its word and its utterance.

A sound that fits badly is likelier to be wrong where the sounds around it fit badly too, and a
slight misfit means more in some phones than in others.
"""

from dataclasses import dataclass, field

import numpy as np

from k2mdd.arrays import Bools, Floats, Ints, maxima, totals
from k2mdd.errors import InputError
from k2mdd.grammar.names import NOTHING
from k2mdd.graphs.sites import Sites
from k2mdd.search.findings import Alternatives

FEATURES = 18
_FLOOR = -6.0  # on the evidence for an error, and what a site has where none was weighed
_USUAL_LOG_FRAMES = 1.2
_WORD_PULL, _UTTERANCE_PULL = 1, 3  # imaginary well-spoken phones in each mean


@dataclass(frozen=True)
class Context:
    """A small network whose output is added to the log odds of every error at a phone.

    Attributes:
        hidden: for each hidden unit, FEATURES weights and a bias.
        output: a weight for each feature, and then one for each hidden unit.
        phones: a bias for each expected phone.
        slope: a weight for each error's own `strength`. It is below 0 where the context takes over
            part of the curve's work.
    """

    hidden: tuple[tuple[float, ...], ...]
    output: tuple[float, ...]
    phones: dict[str, float] = field(hash=False)
    slope: float = 0.0

    def __post_init__(self) -> None:
        fits = all(len(unit) == FEATURES + 1 for unit in self.hidden)
        if not (self.hidden and fits and len(self.output) == FEATURES + len(self.hidden)):
            raise InputError("the calibration's context has the wrong number of weights")
        weights = [*np.ravel(self.hidden), *self.output, *self.phones.values(), self.slope]
        if not np.isfinite(weights).all():
            raise InputError("the calibration's context has a weight that is not a number")

    def shift(self, found: Alternatives, sites: Sites) -> Floats:
        """Of each alternative; 0 for those of tones and of added sounds."""
        features, hidden = context_features(found, sites), np.array(self.hidden)
        units = np.tanh(features @ hidden[:, :-1].T + hidden[:, -1])
        biases = np.array([self.phones.get(sound, 0.0) for sound in sites.names.sounds])
        shifts = np.zeros(len(sites))
        shifts[sites.is_phone] = np.hstack([features, units]) @ self.output
        shift = (shifts + biases[sites.expected])[found.site] + self.slope * strength(found)
        return np.asarray(shift * sites.is_phone[found.site])


def strength(found: Alternatives) -> Floats:
    """The evidence for each alternative, which grows with the root of its duration."""
    return np.asarray(found.ratio / np.sqrt(found.frames))


def context_features(found: Alternatives, sites: Sites) -> Floats:
    """(phones, FEATURES), from likelihood ratios and durations alone.

    No prior enters, so a grammar's priors still scale the odds as they would without a context.
    """
    site, evidence = np.flatnonzero(sites.is_phone), strength(found)

    def most(values: Floats | Ints, rows: Bools, floor: float) -> Floats:
        return maxima(found.site[rows], values[rows], len(sites), floor)

    every = np.ones(len(found), dtype=bool)
    best, unnamed, deleted = (
        np.arcsinh(most(evidence, rows, _FLOOR))
        for rows in (every, found.branch < 0, found.sound == NOTHING)
    )
    log_frames = np.log(most(found.frames, every, 1.0))
    rivals = np.log1p(totals(found.site, (1 + np.tanh(evidence / 2)) / 2, len(sites)))
    is_weighed = np.bincount(found.site, minlength=len(sites))[site] > 0
    # Named errors are mostly accent, which says little about the sounds nearby.
    signs = (unnamed + 1).clip(0), (deleted + 1).clip(0), log_frames - _USUAL_LOG_FRAMES, rivals
    shown = [sign[site] * is_weighed for sign in signs]
    word, utterance = sites.word[site], sites.utterance[site]
    continues = np.diff(utterance, prepend=-1) == 0
    columns = [
        *(column[site] for column in (best, unnamed, deleted, log_frames, rivals)),
        *(_mean_of_others(sign, word, is_weighed, _WORD_PULL) for sign in shown),
        *(_mean_of_others(sign, utterance, is_weighed, _UTTERANCE_PULL) for sign in shown),
        np.roll(shown[0], 1) * continues,
        np.roll(shown[0] * continues, -1),
        best[site - 1],  # sounds added on either side
        best[site + 1],
        np.log(np.bincount(word)[word]),
    ]
    return np.column_stack(columns)


def _mean_of_others(values: Floats, group: Ints, counted: Bools, pull: int) -> Floats:
    others = totals(group, counted)[group] - counted
    return np.asarray((totals(group, values)[group] - values) / (others + pull))
