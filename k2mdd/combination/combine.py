"""Joins several models' verdicts on the same prompts into one set of alternatives.

Each model's lattice is first summed over time, so frame rates need not agree. What is left of
a word is a row of places, each with calibrated posteriors over sounds.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from k2mdd.combination.bayes_risk import SymbolLattices, decode
from k2mdd.grammar.grammar import CATCH_ALL
from k2mdd.graphs.units import DISTORTED, EMPTY, Array
from k2mdd.scoring.judge import Judgement, odds_of
from k2mdd.search.evidence import Alternatives, Evidence, Sites

_VOTE_WEIGHT = 0.8  # in ROVER, against the confidence
_ARCS = 4  # kept at each place of a lattice
_TINY = 1e-15


def combine(
    heard: Sequence[tuple[Evidence, Judgement]], method: str, weights: Sequence[float]
) -> Evidence:
    """The first model's evidence, with alternatives whose odds are the combined posteriors.

    A model abstains where it cannot judge: on a word that it missed, or on tones.
    """
    first = replace(heard[0][0], sites=_with_borrowed_tones([own.sites for own, _ in heard]))
    sites = first.sites
    symbols = len(first.batch.stream.language.phones) + 2  # with nothing, and a distortion
    right = _symbol(sites.allowed, symbols)
    posteriors = np.stack([_posteriors(*own, right, symbols) for own in heard])
    shares = np.array(weights)[:, None] * [_has_judged(evidence.sites) for evidence, _ in heard]
    shares[0] += _TINY
    shares /= shares.sum(0)
    posterior = np.einsum("ms,msy->sy", shares, posteriors)
    if method == "rover":
        votes = np.eye(symbols)[[_choices(*own, right, symbols) for own in heard]]
        posterior += _VOTE_WEIGHT * (np.einsum("ms,msy->sy", shares, votes) - posterior)
    elif method == "mbr":
        _realign(posterior, posteriors, shares, sites)
    return replace(first, alternatives=_alternatives(heard, sites, posterior, right))


def _symbol(label: Array, symbols: int) -> Array:
    return np.where(label == DISTORTED, symbols - 1, label.clip(min=0))


def _has_judged(sites: Sites) -> Array:
    return np.asarray(sites.spoken[sites.word] & (~sites.is_tone | (sites.allowed > 0)))


def _with_borrowed_tones(every: Sequence[Sites]) -> Sites:
    """The first model's sites, with the tones that only a later one has judged."""
    sites = copy.copy(every[0])
    for theirs in every[1:]:
        taken = sites.is_tone & sites.spoken[sites.word] & ~_has_judged(sites) & _has_judged(theirs)
        for name in ("allowed", "expected", "variant_rule"):
            setattr(sites, name, np.where(taken, getattr(theirs, name), getattr(sites, name)))
    return sites


def _posteriors(evidence: Evidence, judgement: Judgement, right: Array, symbols: int) -> Array:
    """(sites, symbols). Every accepted sound counts as the one that the first model chose."""
    found, odds = evidence.alternatives, np.zeros((len(right), symbols))
    np.add.at(odds, (found.site, _symbol(found.label, symbols)), odds_of(judgement.log_odds))
    odds[np.arange(len(right)), right] = 1
    return np.asarray(odds / odds.sum(1, keepdims=True))


def _choices(evidence: Evidence, judgement: Judgement, right: Array, symbols: int) -> Array:
    choices, winners = right.copy(), judgement.winner[judgement.error]
    choices[judgement.error] = _symbol(evidence.alternatives.label[winners], symbols)
    return choices


def _realign(posterior: Array, posteriors: Array, shares: Array, sites: Sites) -> None:
    """Word by word, lets sounds move to the place at which they best fit the consensus."""
    lengths = sites.tone - sites.first
    for length in np.unique(lengths[sites.spoken]).tolist():
        first = sites.first[sites.spoken & (lengths == length)]
        rows, place = first[:, None] + np.arange(length), np.arange(length).repeat(_ARCS)
        systems, pruned = [], np.zeros_like(posterior[rows])
        for own, share in zip(posteriors[:, rows], shares[:, rows], strict=True):
            label = np.argpartition(-own, _ARCS, axis=2)[:, :, :_ARCS]
            weight = np.take_along_axis(own, label, axis=2)
            arcs = label.reshape(len(rows), -1), weight.reshape(len(rows), -1)
            systems.append(SymbolLattices(place, place + 1, place, *arcs))
            np.put_along_axis(own, label, 0, axis=2)
            pruned += share[:, :, None] * own
        start = posterior[rows].argmax(2)
        _, aligned = decode(systems, shares[:, first + 1], start, posterior.shape[1])
        posterior[rows] = aligned * (1 - pruned.sum(2, keepdims=True)) + pruned


def _alternatives(
    heard: Sequence[tuple[Evidence, Judgement]], sites: Sites, posterior: Array, right: Array
) -> Alternatives:
    matcher, symbols = heard[0][0].batch.grammar.matcher, posterior.shape[1]
    rows = np.arange(len(right))
    odds = posterior / (posterior[rows, right, None] + _TINY)
    odds[rows, right] = odds[~_has_judged(sites)] = 0
    site, symbol = np.nonzero(odds > _TINY)
    # Each keeps the rule and prior under which a model found it likeliest.
    found = Alternatives.join([evidence.alternatives for evidence, _ in heard])
    rising = np.argsort(np.concatenate([judgement.log_odds for _, judgement in heard]))
    origin = np.full(posterior.shape, -1)
    origin[found.site[rising], _symbol(found.label[rising], symbols)] = rising
    is_known = (symbol < symbols - 1) | (origin[site, symbol] >= 0)
    site, symbol = site[is_known], symbol[is_known]
    rule, branch, prior = (
        np.append(column, default)[origin[site, symbol]]
        for column, default in (
            (found.rule, matcher.rule_ids[CATCH_ALL]),
            (found.branch, -1),
            (found.log_odds, 0.0),
        )
    )
    label = np.select([symbol == 0, symbol == symbols - 1], [EMPTY, DISTORTED], symbol)
    return Alternatives.create(site, rule, label, branch, prior, np.log(odds[site, symbol]) - prior)
