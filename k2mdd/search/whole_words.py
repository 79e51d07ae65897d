"""The searches for a stream whose units are not phones, in which each branch is a whole word."""

from dataclasses import replace

import numpy as np

from k2mdd.grammar.grammar import Grammar
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.sentences import SentenceGraphs
from k2mdd.graphs.spelling import Variant, variants_on
from k2mdd.graphs.units import EMPTY, Array, Kind, starts_of
from k2mdd.graphs.words import odds
from k2mdd.lang import Prompt
from k2mdd.search.catch_all import SHARES
from k2mdd.search.evidence import NO_ALTERNATIVES, Alternatives, Evidence
from k2mdd.search.first_pass import FirstPass
from k2mdd.search.lattice import Path

_BEAM = 30.0
_MOST_PAUSE_SECONDS = 0.3  # on either side of a word, in which another's symbols may lie

_Row = tuple[int, int, int, int, float, float]


class WordPass(FirstPass):
    """Only places the words. A word's phones share its time equally."""

    def _weigh(self, units: SentenceGraphs, site: Array, posterior: Array) -> None:
        self._parts.append(NO_ALTERNATIVES)

    def _place(self, units: SentenceGraphs, site: Array, path: Path) -> None:
        sites = self._evidence.sites
        self._place_words(site, path)
        phones = np.flatnonzero(sites.is_phone & sites.spoken[sites.word])
        word = sites.word[phones]
        start, end = sites.start[sites.tone[word]], sites.end[sites.tone[word]]
        position, count = (phones - sites.first[word]) // 2, (sites.tone - sites.first)[word] // 2
        sites.start[phones] = start + (end - start) * position // count
        sites.end[phones] = start + (end - start) * (position + 1) // count


def weigh_whole_words(evidence: Evidence) -> Alternatives:
    """Each word's variants, with every single change that can be spelt, between its neighbours."""
    sites, batch = evidence.sites, evidence.batch
    words = np.flatnonzero(sites.spoken)
    if not len(words):
        return NO_ALTERNATIVES
    plans = [_widened(sites.plans[word], batch.grammar) for word in words]
    tone = sites.tone[words]
    start, end, utterance = sites.start[tone], sites.end[tone], sites.utterance[tone]
    margin, last = batch.stream.frames(_MOST_PAUSE_SECONDS), len(batch.scores) - 1
    before, after = np.maximum(start - 1, 0), np.minimum(end, last)
    opens = np.where(evidence.frame_label[before] == 0, evidence.frame_run[before, 0], start)
    closes = np.where(evidence.frame_label[after] == 0, evidence.frame_run[after, 1], end)
    opens = opens.clip(np.maximum(start - margin, batch.starts[utterance]), start)
    closes = closes.clip(end, np.minimum(end + margin, batch.ends[utterance]))
    prompts, alone = [Prompt("", ())] * len(words), [[plan] for plan in plans]
    windows = replace(batch, prompts=prompts, plans=alone, starts=opens, ends=closes)
    units, lattices = windows.search(_BEAM)

    variants = [variants_on(plan, batch.stream) for plan in plans]
    counts = np.array([len(own) for own in variants])
    opening = np.flatnonzero((units.slot > 0) & (units.kind != Kind.EXTRA))
    index = starts_of(counts)[units.graph[opening]] + units.branch[opening]
    mass = np.bincount(index, lattices.posteriors()[opening], counts.sum()) + np.exp(-_BEAM)
    shares = np.split(mass, counts.cumsum()[:-1])
    rows = [
        row
        for word, plan, own, share in zip(words.tolist(), plans, variants, shares, strict=True)
        for row in _settle(evidence, word, plan, own, share)
    ]
    return Alternatives.create(*map(np.array, zip(*rows, strict=True))) if rows else NO_ALTERNATIVES


def _widened(plan: WordPlan, grammar: Grammar) -> WordPlan:
    if not grammar.catch_all:
        return plan
    if "widened" not in plan.cache:
        language = grammar.matcher.language
        shares = *SHARES, 1 / max(len(language.tones) - 1, 1)
        plan.cache["widened"] = plan.widened(
            language, [odds(grammar.catch_all) * s for s in shares]
        )
    widened: WordPlan = plan.cache["widened"]
    return widened


def _settle(
    evidence: Evidence, word: int, plan: WordPlan, variants: list[Variant], mass: Array
) -> list[_Row]:
    """Marks the accepted variant that fits best, and returns the alternatives to it."""
    sites, matcher = evidence.sites, evidence.batch.grammar.matcher
    first, tone_site, language = sites.first[word], sites.tone[word], matcher.language
    is_correct = np.array([variant.accept for variant in variants])
    best = variants[int((mass * is_correct).argmax())]
    for edit in plan.branches[best.branch].edits if best.branch >= 0 else ():
        if not edit.extra:
            site = first + edit.slot
            sites.allowed[site] = language.phone_labels.get(edit.phone or "", EMPTY)
            sites.variant[site] = best.branch
            sites.variant_rule[site] = matcher.rule_ids[plan.branches[best.branch].rule]
    rows: list[_Row] = []
    for variant, own in zip(variants, mass.tolist(), strict=True):
        if variant.accept:
            continue
        prior = float(np.log(variant.odds))
        weights = prior, float(np.log(own / mass[is_correct].sum())) - prior
        rule, branch = matcher.rule_ids[variant.rule], variant.branch
        if branch >= 0 and not plan.branches[branch].accept:
            known = branch if branch < len(sites.plans[word].branches) else -1
            rows += [
                (
                    first + e.slot,
                    rule,
                    language.phone_labels.get(e.phone or "", EMPTY),
                    known,
                    *weights,
                )
                for e in plan.branches[branch].edits
                if e.blamed
            ]
        elif variant.tone and best.tone:
            rows.append((tone_site, rule, language.tones.index(variant.tone) + 1, -1, *weights))
            due = plan.tones_with(plan.said_with(best.branch))[0]
            sites.expected[tone_site] = language.tones.index(due or best.tone) + 1
            sites.allowed[tone_site] = language.tones.index(best.tone) + 1
            sites.variant_rule[tone_site] = matcher.rule_ids[best.rule] * (best.tone != due)
    return rows
