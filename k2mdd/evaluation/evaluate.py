"""Sets results beside a reference, word by word."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from k2mdd.evaluation.metrics import Metrics, measure
from k2mdd.evaluation.protocols import EVERY_WORD, Row, tabulate
from k2mdd.evaluation.reference import CORRECT, Reference
from k2mdd.lang import load_language
from k2mdd.result import Result


@dataclass(frozen=True)
class Breakdown:
    overall: Metrics
    by_kind: dict[str, Metrics]  # each kind of error against all correct words
    by_rule: dict[str, Metrics]  # each rule's errors against the correct words that it applies to
    by_speaker: dict[str, Metrics]


@dataclass(frozen=True)
class Evaluation:
    unusable: int  # utterances with no usable result, which count against the detector
    segments: Breakdown
    tones: Breakdown


def evaluate(
    results: Iterable[Result],
    reference: Reference,
    protocol: str = EVERY_WORD,
    language: str = "cmn",
) -> Evaluation:
    rows, unusable = tabulate(results, reference, protocol, load_language(language))
    segments, tones = (break_down([row for row in rows if row.tone == t]) for t in (False, True))
    return Evaluation(unusable, segments, tones)


def break_down(rows: list[Row]) -> Breakdown:
    kinds, rules, speakers = defaultdict(list), defaultdict(list), defaultdict(list)
    for _, speaker, tone, truth, case in rows:
        kinds[truth.kind(tone)].append(case)
        speakers[speaker].append(case)
        for rule in truth.possible[tone]:
            if not case.wrong or rule == truth.followed[tone]:
                rules[rule].append(case)
    correct = kinds.pop(CORRECT, [])
    return Breakdown(
        measure([row.case for row in rows]),
        {kind: measure(correct + kinds[kind]) for kind in sorted(kinds)},
        {rule: measure(rules[rule]) for rule in sorted(rules)},
        {speaker: measure(speakers[speaker]) for speaker in sorted(speakers) if speaker},
    )
