"""Scores of a forced alignment: GOP, and Chen et al.'s rank ratio, articulatory score and mix."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from k2mdd.arrays import Array, Floats, Ints
from k2mdd.emissions import CTC, PHONES, TONAL_PHONES, Stream, attribute_streams, sum_over
from k2mdd.grammar.rules import CATCH_ALL
from k2mdd.heads import tonal_labels
from k2mdd.search.evidence import Evidence
from k2mdd.search.findings import Alternatives, Path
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


def canonical_spans(evidence: Evidence, realigned: Path) -> Spans:
    """Those of the first pass, but for the phones that were `realigned`."""
    sites, choice = evidence.sites, evidence.choice
    start, end = evidence.alignment.start.copy(), evidence.alignment.end.copy()
    first_row = evidence.frames.starts[realigned.utterance]
    start[realigned.site], end[realigned.site] = (
        first_row + realigned.start,
        first_row + realigned.end,
    )
    site = np.flatnonzero(sites.is_phone & (end > start) & (choice.allowed > 0))
    label = np.where(choice.branch[site] >= 0, choice.allowed[site], sites.expected[site])
    # All but the first frame of a CTC symbol may be blank.
    end = start + 1 if evidence.stream.topology == CTC else end
    return Spans(site, label, start[site], end[site])


def goodness(evidence: Evidence, spans: Spans) -> Floats:
    """The GOP of each site, or NaN."""
    scores = np.full(len(evidence.sites), np.nan)
    scores[spans.site] = gop(_fit(evidence, spans, evidence.stream), spans.label - 1)
    return scores


def _fit(evidence: Evidence, spans: Spans, stream: Stream) -> Array:
    """Of every symbol but silence."""
    return (spans.mean(evidence.frames.streams[stream.name]) - stream.log_priors)[:, 1:]


def frame_alternatives(
    evidence: Evidence, spans: Spans, streams: Mapping[str, Stream], scorer: Scorer
) -> tuple[Alternatives, Ints]:
    """One for each phone, whose odds make `p_error` 1 - score / 100; and each site's best phone."""
    sites, rows = evidence.sites, np.arange(len(spans.site))
    fit = scored = _fit(evidence, spans, streams[PHONES])
    label = spans.label
    if head := streams.get(TONAL_PHONES):
        scored, table = _fit(evidence, spans, head), tonal_labels(head)[spans.label, 1:]
        tone = evidence.choice.allowed[sites.tone[sites.word[spans.site]]] - len(
            head.language.phones
        )
        likeliest = scored[rows[:, None], table - 1].argmax(1)  # for a prompt without tones
        label = table[rows, np.where(tone > 0, tone - 1, likeliest)]
    score = (gop if scorer.method == GOP else rank_ratio)(scored, label - 1)
    groups = sites.word[spans.site], sites.utterance[spans.site]
    means = (np.bincount(group, score)[group] / np.bincount(group)[group] for group in groups)
    score = out_of_100((score + scorer.smoothing * sum(means)) / (1 + 2 * scorer.smoothing))
    if scorer.mix_on:
        articulatory = _articulatory(evidence, spans, streams)
        mixed = np.isin(spans.label, _mixed_labels(scorer.mix_on, streams))
        other, weight = articulatory[rows, spans.label - 1], scorer.phonetic_weight
        score = np.where(mixed, weight * score + (1 - weight) * other, score)  # Eq. 6
        # The attributes name the sound, and the phone stream decides among those alike.
        fit = np.where(mixed[:, None], articulatory + 1e-6 * fit, fit)
    nearest = np.zeros(len(sites), dtype=np.int64)
    nearest[spans.site] = fit.argmax(1) + 1
    fit[rows, spans.label - 1] = -np.inf
    heard, share = fit.argmax(1) + 1, (score / 100).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    rule = _rules(evidence, spans.site, heard)
    odds = np.zeros(len(rows)), np.log((1 - share) / share)
    frames = np.maximum(evidence.alignment.end - evidence.alignment.start, 1)[spans.site]
    branch = np.full(len(rows), -1)
    found = Alternatives(spans.site, heard, rule, branch, *odds, frames, 1 - share, branch > 0)
    return found, nearest


def _articulatory(evidence: Evidence, spans: Spans, streams: Mapping[str, Stream]) -> Array:
    """Eq. 5, for every phone in the place of each."""
    scores = [
        spans.mean(evidence.frames.streams[stream.name].exp())[:, list(stream.labels.values())]
        for stream in attribute_streams(streams)
    ]
    return np.asarray(100 * np.mean(scores, axis=0))


def _mixed_labels(value: str, streams: Mapping[str, Stream]) -> list[int]:
    stream = attribute_streams(streams)[0]
    phones = stream.language.phones if value == EVERY_PHONE else stream.table.members([value])
    return [stream.language.phone_labels[phone] for phone in phones]


def _rules(evidence: Evidence, site: Array, heard: Array) -> Array:
    """The grammar's name for each substitution, where it has one."""
    named = Alternatives.join([search.alternatives for search in evidence.first_pass])
    catch_all = evidence.sites.names.rule_ids[CATCH_ALL]
    places = zip(named.site.tolist(), named.sound.tolist(), strict=True)
    rules = dict(zip(places, named.rule.tolist(), strict=True))
    pairs = zip(site.tolist(), heard.tolist(), strict=True)
    return np.array([rules.get(pair, catch_all) for pair in pairs], dtype=np.int64)
