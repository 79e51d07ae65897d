"""Puts a name, the attributes that differ and advice on each error."""

from collections.abc import Mapping

import numpy as np

from k2mdd.emissions import Stream
from k2mdd.grammar import Grammar
from k2mdd.grammar.plans import Distortion
from k2mdd.lang.feedback import Advice
from k2mdd.result import PhoneResult, ToneResult
from k2mdd.search.evidence import Evidence
from k2mdd.search.spans import attribute_ratios


class Explainer:
    def __init__(self, grammar: Grammar, written_in: str) -> None:
        matcher = grammar.matcher
        self._table = matcher.language.attributes()
        self.advice = Advice(matcher.language, written_in)
        self._own = {name: rule.feedback_in(written_in) for name, rule in matcher.by_name.items()}

    def phone(self, result: PhoneResult, rule: str, distortion: Distortion | None = None) -> None:
        """`result` has its expected and heard phones."""
        expected, heard = result.expected, result.heard
        if expected is None or heard is None:
            advice = (
                self.advice.say("deleted", expected) if expected else self.advice.say("inserted")
            )
        else:
            differences = self._table.differences(expected, heard)
            if distortion:
                own = self._table.phones[expected][distortion.attribute]
                differences = {distortion.attribute: (own, distortion.value)}
            result.attributes = {
                attribute: {"expected": due, "heard": value}
                for attribute, (due, value) in differences.items()
            }
            advice = self.advice.for_substitution(expected, differences)
        result.rule, result.feedback = rule, self._own.get(rule) or advice

    def tone(self, result: ToneResult, rule: str) -> None:
        result.rule, result.feedback = (
            rule,
            self._own.get(rule) or self.advice.for_tone(result.expected),
        )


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
    ratios = attribute_ratios(evidence, streams, site, [change for *_, change in found])  # type: ignore[misc]
    frames = np.maximum(evidence.sites.end - evidence.sites.start, 1)[site]
    per_frame = ratios / frames / evidence.batch.stream.acoustic_scale
    for (_, result, change), ratio in zip(found, per_frame.tolist(), strict=True):
        if not np.isnan(ratio):
            result.attribute_evidence[change[1]] = round(float(1 / (1 + np.exp(-ratio))), 3)
