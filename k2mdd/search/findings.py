"""What is read from lattices: their best paths, and how much they favour each error."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import k2
import numpy as np
import torch

from k2mdd.arrays import Bools, Floats, Ints, Rows, distinct, maxima, spread, totals
from k2mdd.errors import InputError
from k2mdd.graphs.legend import Legend, with_legend
from k2mdd.graphs.sites import Sites
from k2mdd.graphs.units import Kind
from k2mdd.search.decode import WHOLE_LATTICE_BEAM, intersect

_Reading = TypeVar("_Reading")


@dataclass(frozen=True)
class Path(Rows):
    """The units on best paths, in order within each utterance. Most columns are as in `Choices`."""

    utterance: Ints
    word: Ints
    site: Ints  # or -1
    kind: Ints
    label: Ints
    sound: Ints
    rule: Ints
    branch: Ints
    span: Ints
    start: Ints  # frames of the utterance; an empty unit has none
    end: Ints

    def frames(self, first_rows: Ints) -> tuple[Ints, Ints]:
        """The rows that it covers, given each utterance's first, and the unit that takes each."""
        lengths = self.end - self.start
        units = np.repeat(np.arange(len(self)), lengths)
        return spread(first_rows[self.utterance] + self.start, lengths), units


@dataclass(frozen=True)
class Alternatives(Rows):
    """The errors that were weighed."""

    site: Ints
    sound: Ints  # said in place of the expected one; NOTHING for a deletion
    rule: Ints
    branch: Ints  # index into the word's plan, or -1
    log_prior: Floats  # log odds against the correct sounds
    ratio: Floats  # log-likelihood ratio against the correct sounds
    frames: Ints  # how long the sounds in question last
    posterior: Floats  # in the lattice
    is_capped: Bools  # the correct sounds fell out of the beam, so `ratio` is a lower bound

    def averaged(self) -> Self:
        """An error that several lattices have weighed gets the mean of their findings.

        A wider search must not outdo a rule merely because its beam lets it. So a rule's lower
        bound rises to what another lattice found for that error or, if none weighed it, for any
        error at its site.
        """
        first, group = distinct(self.site, self.sound, self.branch)
        sizes, ratios = np.bincount(group), self.ratio
        if (is_bound := (self.is_capped > 0) & (self.branch >= 0)).any():
            rivals = (maxima(key, ratios, key.max() + 1)[key] for key in (group, self.site))
            ratios = np.where(is_bound, np.where(sizes[group] > 1, *rivals), ratios)
        ratio, frames, posterior = (
            totals(group, values) / sizes for values in (ratios, self.frames, self.posterior)
        )
        frames = frames.round().astype(np.int64)
        return replace(self.select(first), ratio=ratio, frames=frames, posterior=posterior)


@dataclass(frozen=True)
class Slips(Rows):
    """Each word's chance of being passed over, or of having extra speech before it."""

    utterance: Ints
    word: Ints
    rule: Ints
    is_omission: Bools
    posterior: Floats


def _once(read: Callable[["Pass"], _Reading]) -> Callable[["Pass"], _Reading]:
    """Keeps a reading for a pass, and for all that `only` makes of it."""

    @functools.wraps(read)
    def kept(search: "Pass") -> _Reading:
        if read not in search.readings:
            search.readings[read] = read(search)
        return search.readings[read]  # type: ignore[no-any-return]

    return kept


@dataclass(frozen=True, eq=False)
class Pass:
    """The lattices of one search, which are read on demand. Each reading is one transfer.

    Attributes:
        lattices: an FsaVec on any device.
        counts: for each utterance of the batch, whether these lattices speak for it.
    """

    name: str
    lattices: k2.Fsa
    legend: Legend
    counts: Bools
    readings: dict[object, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, lattices: k2.Fsa) -> Self:
        """Of lattices that may have been picked or reordered since the search."""
        return cls._of(name, *with_legend(lattices))

    @classmethod
    def search(cls, name: str, graphs: k2.Fsa, dense: k2.DenseFsaVec, beam: float) -> Self:
        """`graphs` are as they were compiled, on the CPU, and the scores are finite."""
        return cls._of(name, intersect(graphs, dense, beam), graphs.legend)

    @classmethod
    def _of(cls, name: str, lattices: k2.Fsa, legend: Legend) -> Self:
        counts = np.zeros(len(legend.sites.word_counts), dtype=bool)
        counts[legend.utterance] = True
        return cls(name, lattices, legend, counts)

    def only(self, utterances: Bools) -> Self:
        """The pass for fewer utterances."""
        return replace(self, counts=self.counts & utterances)

    @property
    def sites(self) -> Sites:
        return self.legend.sites

    @property
    @_once
    def step_posteriors(self) -> Floats:
        """How often each of the legend's steps is expected to be taken."""
        lattices, size = self.lattices, len(self.legend.steps) + 1
        if not lattices.num_arcs:
            return np.zeros(size - 1)
        with torch.no_grad():
            posteriors = lattices.get_arc_post(use_double_scores=True, log_semiring=True).exp()
            summed = torch.bincount(lattices.step, posteriors, size)
        return np.asarray(summed[1:].cpu().numpy())

    @property
    @_once
    def unit_posteriors(self) -> Floats:
        steps = self.legend.steps
        masses = self.step_posteriors.repeat(steps.sizes)
        return totals(steps.units, masses, len(self.legend.choices))

    @property
    def path(self) -> Path:
        """A graph through which no path fits has no rows."""
        return self._path.select(self.counts[self._path.utterance])

    @property
    def alternatives(self) -> Alternatives:
        found = self._alternatives
        return found.select(self.counts[self.sites.utterance[found.site]])

    @property
    def slips(self) -> Slips:
        legend, choices = self.legend, self.legend.choices
        opens_loop = (choices.kind == Kind.LINK) & (choices.rule > 0)
        counted = self.counts[legend.utterance[choices.graph]]
        units = np.flatnonzero((opens_loop | (choices.span > 0)) & counted)
        if not len(units):
            return Slips.join([])
        sizes = np.maximum(choices.span[units], 1)
        word, units = spread(choices.word[units], sizes), units.repeat(sizes)
        utterance, rule = legend.utterance[choices.graph[units]], choices.rule[units]
        first, group = distinct(utterance, word, rule)
        posterior = totals(group, self.unit_posteriors[units]).clip(max=1)
        return Slips(
            utterance[first], word[first], rule[first], choices.span[units[first]] > 0, posterior
        )

    @property
    @_once
    def _path(self) -> Path:
        legend, choices, steps = self.legend, self.legend.choices, self.legend.steps
        if not self.lattices.num_arcs:
            return Path.join([])
        with torch.no_grad():
            step = k2.shortest_path(self.lattices, use_double_scores=True).step.cpu().numpy()
        arcs = np.flatnonzero(step)
        step = step[arcs] - 1
        graph = legend.step_graph[step]
        start = arcs - arcs[np.searchsorted(graph, graph)]
        end = np.where(choices.label[steps.entered[step]] < 0, start, np.roll(start, -1))
        sizes, units = steps.sizes[step], steps.units_of(step)
        starts, ends = start.repeat(sizes), start.repeat(sizes)
        ends[sizes.cumsum() - 1] = end
        meaning = choices.kind, choices.label, choices.sound, choices.rule, choices.branch
        place = legend.utterance[choices.graph[units]], choices.word[units], legend.site[units]
        return Path(*place, *(c[units] for c in (*meaning, choices.span)), start=starts, end=ends)  # type: ignore[misc]

    @property
    @_once
    def _alternatives(self) -> Alternatives:
        legend, choices, mass = self.legend, self.legend.choices, self.unit_posteriors
        contest = legend.site_at(choices.contest)
        right = np.flatnonzero((choices.kind == Kind.CORRECT) & (contest >= 0))
        wrong = np.flatnonzero(choices.kind == Kind.ERROR)
        if not len(wrong):
            return Alternatives.join([])
        first, group = distinct(legend.site[wrong], choices.sound[wrong], choices.branch[wrong])
        posterior, units = totals(group, mass[wrong]), wrong[first]
        correct = totals(contest[right], mass[right], len(self.sites))[contest[units]]
        # What fell out of the beam lost by at least that much, even if its rival fell out too.
        beam = min(float(getattr(self.lattices, "beam", np.inf)), WHOLE_LATTICE_BEAM)
        with np.errstate(divide="ignore"):
            log_odds = np.log(posterior) - np.log(np.maximum(correct, np.exp(-beam)))
        log_prior = choices.log_prior[units]
        named = choices.sound[units], choices.rule[units], choices.branch[units]
        ratio = log_odds.clip(min=-beam) - log_prior
        frames, is_capped = self._frames(units), (correct < np.exp(-beam)) & (posterior > 0.5)
        site = legend.site[units]
        return Alternatives(site, *named, log_prior, ratio, frames, posterior, is_capped)

    def _frames(self, units: Ints) -> Ints:
        legend, choices = self.legend, self.legend.choices
        if (choices.first_slot[units] < 0).all():
            return choices.frames[units]
        path = self._path.select(self._path.site >= 0)
        running = np.bincount(path.site + 1, path.end - path.start, len(self.sites) + 1).cumsum()
        first, last = (
            legend.site_at(s[units], units) for s in (choices.first_slot, choices.last_slot)
        )
        return np.maximum(running[last + 1] - running[first], choices.frames[units]).astype(
            np.int64
        )


def passes_of(lattices: k2.Fsa | Sequence[k2.Fsa]) -> list[Pass]:
    """One FsaVec, or several that are about the same prompts."""
    several = [lattices] if isinstance(lattices, k2.Fsa) else list(lattices)
    passes = [Pass.of("", fsas) for fsas in several]
    if not passes:
        raise InputError("there are no lattices")
    check_same_prompts([found.sites for found in passes])
    if any(found.sites.names != passes[0].sites.names for found in passes):
        raise InputError("the lattices of one system must come from one grammar")
    return passes


def check_same_prompts(every: Sequence[Sites]) -> None:
    first = every[0]
    for sites in every[1:]:
        same_words = np.array_equal(sites.word_counts, first.word_counts)
        if not (same_words and np.array_equal(sites.expected, first.expected)):
            raise InputError("the lattices are not for the same texts, in the same order")
