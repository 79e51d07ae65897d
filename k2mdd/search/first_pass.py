"""The first pass: one graph for each sentence, with the grammar's named rules."""

from collections.abc import Callable

import k2
import numpy as np
import torch

from k2mdd.emissions import CTC
from k2mdd.graphs.sentences import SentenceGraphs
from k2mdd.graphs.units import Array, Kind, spread
from k2mdd.search.evidence import Alternatives, Evidence, Miscue
from k2mdd.search.lattice import Lattices, Path

BEAM = 14.0
# Miscue branches triple the graph. They are searched only where "any sound" beats the best
# plain path by this much within `_STRETCH` seconds, since otherwise they cannot repay their prior.
_UNEXPLAINED, _STRETCH = 3.0, 0.36
_LEAST_MASS = 1e-30

LatticeHook = Callable[[int, k2.Fsa], None]


class FirstPass:
    """Fills `evidence` with the best paths and the weight of each named error."""

    def __init__(self, evidence: Evidence, on_lattice: LatticeHook | None = None) -> None:
        self._evidence, self._on_lattice = evidence, on_lattice
        batch, sites = evidence.batch, evidence.sites
        frames = len(batch.scores)
        evidence.frame_label, evidence.frame_kind = np.zeros(frames, int), np.full(frames, -1)
        evidence.frame_run = np.zeros((frames, 2), int)
        self._parts: list[Alternatives] = []
        # The labels, and in the last column the deletion, that this pass weighs at each site.
        self.weighed = np.zeros((len(sites), len(batch.stream.language.phones) + 2), dtype=bool)

        everything = np.arange(len(batch.prompts))
        units, lattices = batch.search(BEAM)
        path = lattices.best_path()
        doubtful = self._is_doubtful(units, path)
        self._read(everything, ~doubtful, units, lattices, path)
        if doubtful.any():
            again = everything[doubtful]
            units, lattices = batch.subset(again).search(BEAM, lenient=True)
            self._read(again, doubtful[again], units, lattices, lattices.best_path())
        evidence.alternatives = Alternatives.join(self._parts)

    def _is_doubtful(self, units: SentenceGraphs, path: Path) -> Array:
        batch = self._evidence.batch
        rows, labels = frames_of(path, units.label[path.arc])
        shortfall = np.full(len(batch.scores), _UNEXPLAINED + 1)  # stays where no path fits
        stream = batch.stream
        anything = batch.scores[:, [0, stream.any_consonant, stream.any_vowel]].amax(1)
        taken = batch.scores[rows, labels]
        if stream.topology == CTC:
            taken = torch.maximum(taken, batch.scores[rows, 0])
        shortfall[rows] = anything.cpu().numpy()[rows] - taken.cpu().numpy()
        running = np.concatenate([[0], np.cumsum(shortfall.clip(min=0))])
        limit = np.repeat(batch.ends, batch.ends - batch.starts)
        ahead = np.minimum(np.arange(len(limit)) + stream.frames(_STRETCH), limit)
        within = running[ahead] - running[:-1]
        return np.asarray(np.maximum.reduceat(within, batch.starts) > _UNEXPLAINED)

    def _read(
        self, utterances: Array, keep: Array, units: SentenceGraphs, lattices: Lattices, path: Path
    ) -> None:
        if not keep.any():
            return
        evidence, sites = self._evidence, self._evidence.sites
        placed = (units.slot >= 0) & keep[units.graph]
        word = sites.first_word[utterances[units.graph]] + units.word
        site = np.where(placed, sites.first[np.where(placed, word, 0)] + units.slot, -1)
        path = Path(*(column[keep[units.graph[path.arc]]] for column in path))
        posterior = lattices.posteriors()
        self._weigh(units, site, posterior)
        self._place(units, site, path)
        jumps = np.flatnonzero((units.span > 0) & keep[units.graph])
        passed, mass = spread(word[jumps], units.span[jumps]), posterior[jumps]
        sites.omission += np.bincount(passed, mass.repeat(units.span[jumps]), len(sites.plans))

        kind = units.kind[path.arc]
        rows, steps = frames_of(path, np.arange(len(path.arc)))
        evidence.frame_label[rows] = units.label[path.arc][steps]
        evidence.frame_kind[rows] = kind[steps]
        evidence.frame_run[rows] = np.column_stack([path.start, path.end])[steps]
        for step in np.flatnonzero(kind >= Kind.WILDCARD).tolist():
            arc, utterance = path.arc[step], int(utterances[units.graph[path.arc[step]]])
            found = (
                units.word[arc],
                units.span[arc],
                units.label[arc],
                path.start[step],
                path.end[step],
            )
            miscue = Miscue(Kind(kind[step]), *map(int, found), min(float(posterior[arc]), 1.0))  # type: ignore[call-arg,arg-type]
            evidence.miscues.setdefault(utterance, []).append(miscue)
        for rank, graph in enumerate(lattices.order.tolist() if self._on_lattice else ()):
            if self._on_lattice and keep[graph]:
                self._on_lattice(int(utterances[graph]), _labelled(lattices, rank, units))

    def _weigh(self, units: SentenceGraphs, site: Array, posterior: Array) -> None:
        correct = np.flatnonzero((site >= 0) & (units.kind == Kind.CORRECT))
        wrong = np.flatnonzero((site >= 0) & (units.kind == Kind.ERROR))
        mass = np.bincount(site[correct], posterior[correct], len(self.weighed))[site[wrong]]
        log_odds = np.log(units.branch_odds[wrong])
        # The lattice loses what lies outside the beam, so such a ratio is only a bound.
        log_posterior = np.log(posterior[wrong] + _LEAST_MASS)
        against = np.log(np.maximum(mass, np.exp(-BEAM)))
        ratio = np.maximum(log_posterior - against, -BEAM) - log_odds
        columns = (column[wrong] for column in (site, units.rule, units.sound, units.branch))
        self._parts.append(Alternatives.create(*columns, log_odds, ratio))
        named = np.concatenate([correct, wrong[units.alone[wrong] > 0]])
        self.weighed[site[named], units.sound[named].clip(min=-1)] = True

    def _place_words(self, site: Array, path: Path) -> Path:
        """Returns the steps that lie within words."""
        sites = self._evidence.sites
        arc, start, end = (column[site[path.arc] >= 0] for column in path)
        word = sites.word[site[arc]]
        sites.spoken[word] = True
        sites.start[sites.tone[word][::-1]], sites.end[sites.tone[word]] = start[::-1], end
        return Path(arc, start, end)

    def _place(self, units: SentenceGraphs, site: Array, path: Path) -> None:
        sites = self._evidence.sites
        arc, start, end = self._place_words(site, path)
        sites.start[site[arc][::-1]], sites.end[site[arc]] = start[::-1], end
        correct = arc[units.kind[arc] == Kind.CORRECT]
        sites.allowed[site[correct]] = units.sound[correct]
        rules = self._evidence.batch.grammar.matcher.accepts
        accepted = correct[np.array(rules)[units.rule[correct]]]
        sites.variant[site[accepted]] = units.branch[accepted]
        sites.variant_rule[site[accepted]] = units.rule[accepted]


def frames_of(path: Path, values: Array) -> tuple[Array, Array]:
    """The rows that `path` covers, and for each the entry of `values` of the step that takes it."""
    return spread(path.start, path.end - path.start), np.repeat(values, path.end - path.start)


def _labelled(lattices: Lattices, rank: int, units: SentenceGraphs) -> k2.Fsa:
    lattice = lattices.fsas[rank].to("cpu").clone()
    unit = lattices.graphs.unit[lattice.graph_arc.numpy()]
    del lattice.graph_arc
    units.label_arcs(lattice, unit)
    return lattice
