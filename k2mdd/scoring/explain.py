"""Puts a name, the attributes that differ and advice on each error."""

from collections.abc import Mapping

import numpy as np
import torch

from k2mdd.arrays import Floats, Ints
from k2mdd.emissions import Stream, attribute_streams, sum_over
from k2mdd.grammar import Grammar
from k2mdd.grammar.rules import WRONG_READING
from k2mdd.lang.feedback import Advice
from k2mdd.result import PhoneResult, ToneResult
from k2mdd.search.evidence import Evidence

_Change = tuple[str, str, str]  # a phone, an attribute, and its changed value


class Explainer:
    def __init__(self, grammar: Grammar, written_in: str) -> None:
        matcher, rules = grammar.matcher, grammar.matcher.by_name
        self.spell = matcher.reader.spell
        self._table, self._usual_table = matcher.table, matcher.language.attributes()
        tables = (rule.feedback for rule in rules.values() if isinstance(rule.feedback, dict))
        self.advice = Advice(matcher.language, written_in, {code for t in tables for code in t})
        self._of_rules = {name: rule.feedback_in(written_in) for name, rule in rules.items()}

    def phone(
        self, result: PhoneResult, rule: str, distortion: tuple[str, str, str] | None = None
    ) -> None:
        """`result` has its expected and heard phones. `distortion` is as in `Names`."""
        expected, heard = result.expected, result.heard
        if expected is None or heard is None:
            advice = (
                self.advice.say("deleted", expected) if expected else self.advice.say("inserted")
            )
        else:
            differences = self._usual_table.differences(expected, heard)
            if distortion:
                _, values, name = distortion
                differences = self._table.changes(expected, values.split())
                result.heard = heard if name == values else name
            result.attributes = {
                attribute: {"expected": due, "heard": value}
                for attribute, (due, value) in differences.items()
            }
            advice = self.advice.for_substitution(expected, differences)
        result.rule, result.feedback = rule, self._of_rules.get(rule) or advice

    def tone(self, result: ToneResult, rule: str) -> None:
        result.rule, result.feedback = (
            rule,
            self._of_rules.get(rule) or self.advice.for_tone(result.expected),
        )

    def wrong_reading(self, result: PhoneResult | ToneResult, due: str) -> None:
        result.rule = WRONG_READING
        result.feedback = self._of_rules.get(WRONG_READING) or self.advice.say(WRONG_READING, due)


def add_attribute_evidence(
    errors: list[tuple[int, PhoneResult]], evidence: Evidence, streams: Mapping[str, Stream]
) -> None:
    """For each attribute that differs, the attribute streams' own belief in what was heard."""
    found = [
        (site, result, (result.expected, attribute, values["heard"]))
        for site, result in errors
        for attribute, values in result.attributes.items()
    ]
    if not found:
        return
    site = np.array([site for site, _, _ in found])
    ratios = _attribute_ratios(evidence, streams, site, [change for *_, change in found])  # type: ignore[misc]
    frames = np.maximum(evidence.alignment.end - evidence.alignment.start, 1)[site]
    per_frame = ratios / frames / evidence.stream.acoustic_scale
    for (_, result, change), ratio in zip(found, per_frame.tolist(), strict=True):
        if not np.isnan(ratio):
            result.attribute_evidence[change[1]] = round(float(1 / (1 + np.exp(-ratio))), 3)


def _attribute_ratios(
    evidence: Evidence, streams: Mapping[str, Stream], site: Ints, changes: list[_Change]
) -> Floats:
    """At each site, how much the attribute streams favour its change; NaN where none can tell."""
    total, count = np.zeros(len(site)), np.zeros(len(site))
    if not (judges := attribute_streams(streams)):
        return total + np.nan
    likelihoods = torch.cat([s.likelihoods(evidence.frames.streams[s.name]) for s in judges], dim=1)
    fits = sum_over(likelihoods, evidence.alignment.start[site], evidence.alignment.end[site])
    edges = np.cumsum([len(stream.symbols) for stream in judges[:-1]], dtype=int)
    for stream, fit in zip(judges, np.split(fits, edges, axis=1), strict=True):
        labels = {change: stream.distorted(*change) for change in set(changes)}
        rows = [row for row, change in enumerate(changes) if labels[change] is not None]
        changed = [labels[changes[row]] for row in rows]
        due = [stream.labels[changes[row][0]] for row in rows]
        total[rows] += fit[rows, changed] - fit[rows, due]  # type: ignore[index]
        count[rows] += 1
    return total / np.where(count, count, np.nan)
