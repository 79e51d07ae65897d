"""What the searches find out about a batch, before any calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np
import torch

from k2mdd.graphs.units import EMPTY, Array, Kind, starts_of
from k2mdd.search.batch import Batch


class Sites:
    """Every place that can be wrong, numbered across the batch.

    A word of n phones has 2n + 2 sites: the slots of its gaps and phones, then its tone.
    """

    def __init__(self, batch: Batch) -> None:
        self.plans = [plan for plans in batch.plans for plan in plans]
        word_counts = np.array([len(plans) for plans in batch.plans])
        self.first_word = starts_of(word_counts)  # of each utterance
        sizes = np.array([2 * len(plan.phones) + 2 for plan in self.plans])
        self.first = starts_of(sizes)  # of each word
        self.tone = self.first + sizes - 1
        self.word = np.repeat(np.arange(len(sizes)), sizes)
        self.utterance = np.repeat(np.arange(len(word_counts)), word_counts)[self.word]
        self.is_tone = np.arange(len(self.word)) == self.tone[self.word]
        self.is_phone = (np.arange(len(self.word)) % 2 == 1) & ~self.is_tone
        self.expected = np.full(len(self.word), EMPTY)
        labels = batch.stream.language.phone_labels
        self.expected[self.is_phone] = [labels[p] for plan in self.plans for p in plan.phones]
        # The searches fill in the rest.
        self.start = np.zeros_like(self.word)  # rows of the batch's frames
        self.end = np.zeros_like(self.word)
        self.spoken = np.zeros(len(sizes), dtype=bool)  # of each word
        self.omission = np.zeros(len(sizes))  # each word's posterior of being passed over
        self.allowed = self.expected.copy()  # the correct sound that fits best
        self.variant = np.full(len(self.word), -1)  # the accepted branch that gives it
        self.variant_rule = np.zeros_like(self.word)
        self.gop = np.full(len(self.word), np.nan)
        self.nearest = np.zeros_like(self.word)  # the phone that frame scores favour

    def __len__(self) -> int:
        return len(self.word)


@dataclass(frozen=True)
class Alternatives:
    """The errors that were weighed, as parallel arrays."""

    site: Array
    rule: Array  # index into the matcher's `rule_names`
    label: Array  # of a phone or tone; EMPTY for a deletion, DISTORTED for a distortion
    branch: Array  # index into the word's branches or distortions; -1 if it is neither
    log_odds: Array  # prior, against the correct sounds
    ratio: Array  # log-likelihood ratio, against the correct sounds
    support: Array  # from the stream of finals; NaN where the word would have no such parts

    @classmethod
    def create(cls, *columns: Array) -> "Alternatives":
        """From every column but `support`."""
        return cls(*columns, np.zeros(len(columns[0])))  # type: ignore[call-arg]

    def select(self, rows: Array) -> "Alternatives":
        return Alternatives(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def join(cls, parts: Sequence["Alternatives"]) -> "Alternatives":
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


NO_ALTERNATIVES = Alternatives(*np.zeros((7, 0), dtype=np.int64))


class Miscue(NamedTuple):
    kind: Kind
    word: int  # in its utterance; the one that it precedes, for extra speech
    span: int  # words omitted
    label: int
    start: int
    end: int
    posterior: float


@dataclass
class Evidence:
    batch: Batch
    streams: dict[str, torch.Tensor]  # log-probabilities, with the rows of `batch.scores`
    sites: Sites
    alternatives: Alternatives = NO_ALTERNATIVES
    miscues: dict[int, list[Miscue]] = field(default_factory=dict)  # by utterance
    # Of each frame: the label and kind of the arc on the best path. The kind is -1 if none fits.
    frame_label: Array = field(default_factory=lambda: np.zeros(0))
    frame_kind: Array = field(default_factory=lambda: np.zeros(0))
    frame_run: Array = field(default_factory=lambda: np.zeros(0))  # (frames, 2): that arc's span

    @property
    def frames(self) -> Array:
        """How long the site of each alternative lasts."""
        return np.asarray((self.sites.end - self.sites.start)[self.alternatives.site])


def sum_over(values: torch.Tensor, starts: Array, ends: Array) -> Array:
    """The sum of the rows of `values` in each span."""
    running = torch.nn.functional.pad(values.double().cumsum(0), (0, 0, 1, 0))
    first, last = (torch.from_numpy(rows).to(values.device) for rows in (starts, ends))
    return np.asarray((running[last] - running[first]).cpu().numpy())
