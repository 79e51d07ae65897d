"""Scores of a forced alignment: GOP, and Chen et al.'s rank ratio, articulatory score and mix."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from k2mdd.emissions import CTC, PHONES, TONAL_PHONES, Stream, attribute_streams
from k2mdd.grammar.grammar import CATCH_ALL
from k2mdd.graphs.units import Array, Kind
from k2mdd.heads import tonal_labels
from k2mdd.search.batch import NARROW_BEAM
from k2mdd.search.evidence import Alternatives, Evidence, sum_over
from k2mdd.search.method import EVERY_PHONE, GOP, Scorer

_HALF_SCORE, _STEEPNESS = 0.2, 2  # a and b of Eq. 3
_LEAST_SHARE = 1e-12


class Spans(NamedTuple):
    """The phones of the canonical alignment."""

    site: Array
    label: Array
    start: Array
    end: Array

    def mean(self, values: torch.Tensor) -> Array:
        return np.asarray(sum_over(values, self.start, self.end) / (self.end - self.start)[:, None])


def gop(fit: Array, label: Array) -> Array:
    """Eq. 1, signed. `fit` is each phone's mean log-likelihood of every symbol."""
    return np.asarray(fit[np.arange(len(fit)), label] - fit.max(axis=1))


def rank_ratio(fit: Array, label: Array) -> Array:
    """Eq. 2."""
    return np.asarray((fit > fit[np.arange(len(fit)), label, None]).mean(axis=1))


def out_of_100(score: Array) -> Array:
    """Eq. 3."""
    return np.asarray(100 / (1 + (abs(score) / _HALF_SCORE) ** _STEEPNESS))


def measure_gop(evidence: Evidence) -> Spans:
    sites, batch = evidence.sites, evidence.batch
    start, end = sites.start.copy(), sites.end.copy()
    # A best path with no error is the canonical graph's too. With a miscue, that graph misaligns.
    erred = np.isin(evidence.frame_kind, (Kind.ERROR, Kind.UNNAMED))
    again = np.setdiff1d(
        np.flatnonzero(np.add.reduceat(erred, batch.starts)), list(evidence.miscues)
    )
    if len(again):
        subset = batch.subset(again)
        plans = [[plan.accepted_only() for plan in plans] for plans in subset.plans]
        units, lattices = replace(subset, plans=plans).search(NARROW_BEAM)
        path = lattices.best_path()
        arc, opens, closes = (column[units.kind[path.arc] == Kind.CORRECT] for column in path)
        word = sites.first_word[again[units.graph[arc]]] + units.word[arc]
        site = sites.first[word] + units.slot[arc]
        start[site], end[site] = opens, closes
    site = np.flatnonzero(sites.is_phone & (end > start) & (sites.allowed >= 0))
    label = np.where(sites.variant[site] >= 0, sites.allowed[site], sites.expected[site])
    # All but the first frame of a CTC symbol may be blank.
    end = start + 1 if batch.stream.topology == CTC else end
    spans = Spans(site, label, start[site], end[site])
    sites.gop[site] = gop(_fit(evidence, spans, batch.stream), label - 1)
    return spans


def _fit(evidence: Evidence, spans: Spans, stream: Stream) -> Array:
    """Of every symbol but silence."""
    return (spans.mean(evidence.streams[stream.name]) - stream.log_priors)[:, 1:]


def weigh_frame_scores(
    evidence: Evidence, spans: Spans, streams: Mapping[str, Stream], scorer: Scorer
) -> Alternatives:
    """One alternative for each phone, whose odds make `p_error` 1 - score / 100."""
    sites, rows = evidence.sites, np.arange(len(spans.site))
    fit = scored = _fit(evidence, spans, streams[PHONES])
    label = spans.label
    if head := streams.get(TONAL_PHONES):
        scored, table = _fit(evidence, spans, head), tonal_labels(head)[spans.label, 1:]
        tone = sites.allowed[sites.tone[sites.word[spans.site]]]
        likeliest = scored[rows[:, None], table - 1].argmax(1)  # for a prompt without tones
        label = table[rows, np.where(tone > 0, tone - 1, likeliest)]
    score = (gop if scorer.method == GOP else rank_ratio)(scored, label - 1)
    groups = sites.word[spans.site], sites.utterance[spans.site]
    means = (np.bincount(own, score)[own] / np.bincount(own)[own] for own in groups)
    score = out_of_100((score + scorer.smoothing * sum(means)) / (1 + 2 * scorer.smoothing))
    if scorer.mix_on:
        articulatory = _articulatory(evidence, spans, streams)
        mixed = np.isin(spans.label, _mixed_labels(scorer.mix_on, streams))
        own, weight = articulatory[rows, spans.label - 1], scorer.phonetic_weight
        score = np.where(mixed, weight * score + (1 - weight) * own, score)  # Eq. 6
        # The attributes name the sound, and the phone stream decides among those alike.
        fit = np.where(mixed[:, None], articulatory + 1e-6 * fit, fit)
    sites.nearest[spans.site] = fit.argmax(1) + 1
    fit[rows, spans.label - 1] = -np.inf
    heard, share = fit.argmax(1) + 1, (score / 100).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    rule = _rules(evidence, spans.site, heard)
    odds = np.zeros(len(rows)), np.log((1 - share) / share)
    return Alternatives.create(spans.site, rule, heard, np.full(len(rows), -1), *odds)


def _articulatory(evidence: Evidence, spans: Spans, streams: Mapping[str, Stream]) -> Array:
    """Eq. 5, for every phone in the place of each."""
    scores = [
        spans.mean(evidence.streams[stream.name].exp())[:, list(stream.labels.values())]
        for stream in attribute_streams(streams)
    ]
    return np.asarray(100 * np.mean(scores, axis=0))


def _mixed_labels(value: str, streams: Mapping[str, Stream]) -> list[int]:
    stream = attribute_streams(streams)[0]
    phones = stream.language.phones if value == EVERY_PHONE else stream.table.members([value])
    return [stream.language.phone_labels[phone] for phone in phones]


def _rules(evidence: Evidence, site: Array, heard: Array) -> Array:
    """The grammar's name for each substitution, where it has one."""
    named, catch_all = evidence.alternatives, evidence.batch.grammar.matcher.rule_ids[CATCH_ALL]
    places = zip(named.site.tolist(), named.label.tolist(), strict=True)
    rules = dict(zip(places, named.rule.tolist(), strict=True))
    pairs = zip(site.tolist(), heard.tolist(), strict=True)
    return np.array([rules.get(pair, catch_all) for pair in pairs], dtype=np.int64)
