"""Evidence that needs no search, being summed over the spans that the first pass found."""

from collections.abc import Mapping

import numpy as np

from k2mdd.emissions import TONE, Stream
from k2mdd.grammar import Grammar
from k2mdd.grammar.expansion import Sounds
from k2mdd.grammar.grammar import CATCH_ALL
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.units import DISTORTED, Array
from k2mdd.graphs.words import odds
from k2mdd.search.evidence import NO_ALTERNATIVES, Alternatives, Evidence, sum_over

_ABSENT, _ALLOWED, _WRONG = 0, 1, 2


def weigh_tones(evidence: Evidence, stream: Stream) -> Alternatives:
    sites, batch = evidence.sites, evidence.batch
    words = np.flatnonzero(sites.spoken & [plan.tone is not None for plan in sites.plans])
    if not len(words):
        return NO_ALTERNATIVES
    variant = np.maximum.reduceat(sites.variant, sites.first)
    choices = []
    for word, index in zip(words.tolist(), variant[words].tolist(), strict=True):
        plan = sites.plans[word]
        said = plan.said_with(index)
        if (stream, said) not in plan.cache:
            plan.cache[stream, said] = _tone_choices(plan, said, stream, batch.grammar)
        choices.append(plan.cache[stream, said])
    role, log_odds, rule = np.stack(choices, axis=1)
    site = sites.tone[words]
    scores = stream.likelihoods(evidence.streams[TONE])
    fit = sum_over(scores, sites.start[site], sites.end[site])
    prior = np.where(role == _ALLOWED, log_odds, -np.inf)
    correct = np.logaddexp.reduce(prior + fit, axis=1) - np.logaddexp.reduce(prior, axis=1)
    best = (prior + fit / np.sqrt(np.maximum(sites.end - sites.start, 1))[site, None]).argmax(1)
    sites.allowed[site], sites.variant_rule[site] = best, rule[np.arange(len(site)), best]
    sites.expected[site] = ((role == _ALLOWED) & (rule == 0)).argmax(1)
    row, label = np.nonzero(role == _WRONG)
    rule, ratio = rule[row, label].astype(int), fit[row, label] - correct[row]
    no_branch = np.full(len(row), -1)
    return Alternatives.create(site[row], rule, label, no_branch, log_odds[row, label], ratio)


def _tone_choices(plan: WordPlan, said: Sounds, stream: Stream, grammar: Grammar) -> Array:
    """The role, prior log odds and rule of each tone."""
    ids, table = grammar.matcher.rule_ids, np.zeros((3, len(stream.symbols)))
    if grammar.catch_all:
        each = np.log(odds(grammar.catch_all) / (len(stream.labels) - 1))
        table[:, 1:] = [[_WRONG], [each], [ids[CATCH_ALL]]]
    due, branches = plan.tones_with(said)
    for rule, prior_odds, accept, tone in branches:
        role = _ALLOWED if accept else _WRONG
        table[:, stream.labels[tone]] = role, np.log(prior_odds), ids[rule]
    table[:, stream.labels[due or ""]] = _ALLOWED, 0, 0
    return table


def attribute_ratios(
    evidence: Evidence, streams: Mapping[str, Stream], site: Array, changes: list[tuple[str, ...]]
) -> Array:
    """At each site, how much the attribute streams favour a (phone, attribute, value) change.

    NaN where no stream can tell.
    """
    total, count = np.zeros(len(site)), np.zeros(len(site))
    spans = evidence.sites.start[site], evidence.sites.end[site]
    for name, stream in streams.items():
        labels = {change: stream.distorted(*change) for change in set(changes)}
        rows = [row for row, change in enumerate(changes) if labels[change] is not None]
        if rows:
            fit = sum_over(stream.likelihoods(evidence.streams[name]), *spans)
            changed = [labels[changes[row]] for row in rows]
            own = [stream.labels[changes[row][0]] for row in rows]
            total[rows] += fit[rows, changed] - fit[rows, own]  # type: ignore[index]
            count[rows] += 1
    return total / np.where(count, count, np.nan)


def weigh_distortions(evidence: Evidence, streams: Mapping[str, Stream]) -> Alternatives:
    sites, ids = evidence.sites, evidence.batch.grammar.matcher.rule_ids
    found = [
        (site, ids[rule], index, prior_odds, (plan.phones[position], attribute, value))
        for word, plan in enumerate(sites.plans)
        if plan.distortions and sites.spoken[word]
        for index, (rule, prior_odds, accept, position, attribute, value) in enumerate(
            plan.distortions
        )
        for site in [sites.first[word] + 2 * position + 1]
        if not accept and sites.variant[site] < 0
    ]
    if not found:
        return NO_ALTERNATIVES
    *columns, changes = zip(*found, strict=True)
    site, rule, index, prior = map(np.array, columns)
    ratio = attribute_ratios(evidence, streams, site, list(changes))
    label = np.full(len(site), DISTORTED)
    return Alternatives.create(site, rule, label, index, np.log(prior), ratio)
