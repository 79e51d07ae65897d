"""Sets results beside a reference, syllable by syllable."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from k2mdd.errors import InputError
from k2mdd.evaluation.metrics import Case, Metrics, measure
from k2mdd.evaluation.reference import CORRECT, UNKNOWN, Reference, Truth
from k2mdd.result import PhoneResult, Result, ToneResult, WordResult


@dataclass(frozen=True)
class Breakdown:
    overall: Metrics
    by_kind: dict[str, Metrics]  # each kind of error against all correct syllables
    by_speaker: dict[str, Metrics]


@dataclass(frozen=True)
class Evaluation:
    unusable: int  # utterances with no usable result, which count against the detector
    segments: Breakdown
    tones: Breakdown


def parts_of(word: WordResult, tone: bool) -> Sequence[PhoneResult | ToneResult]:
    return ([word.tone] if word.tone else []) if tone else word.phones


def case_of(word: WordResult | None, tone: bool, wrong: bool, truth: Truth | None = None) -> Case:
    if word is None:
        return Case(wrong, float(not wrong), not wrong)
    parts, diagnosed = parts_of(word, tone), None
    if truth and truth.spoken:
        due = (truth.spoken.tone,) if tone else truth.spoken.phones
        diagnosed = tuple(part.heard for part in parts if part.heard) == due
    p_error = max((part.p_error for part in parts), default=0.0)
    return Case(wrong, p_error, any(part.error for part in parts), diagnosed)


def evaluate(results: Iterable[Result], reference: Reference) -> Evaluation:
    rows: dict[bool, list[tuple[str, str, Case]]] = {False: [], True: []}

    def add(truths: list[Truth], words: Sequence[WordResult | None], speaker: str) -> None:
        for word, truth in zip(words, truths, strict=True):
            for tone, kind in ((False, truth.segment_kind), (True, truth.tone_kind)):
                if kind != UNKNOWN:
                    rows[tone].append((kind, speaker, case_of(word, tone, kind != CORRECT, truth)))

    waiting, speakers = dict(reference), {}
    for result in results:
        if result.id in waiting:
            speakers[result.id] = result.speaker or ""
            if len(result.words) == len(waiting[result.id]):
                add(waiting.pop(result.id), result.words, speakers[result.id])
    if not speakers:
        raise InputError("the results and the reference have no id in common")
    for name, truths in waiting.items():
        add(truths, [None] * len(truths), speakers.get(name, ""))
    return Evaluation(len(waiting), _break_down(rows[False]), _break_down(rows[True]))


def _break_down(rows: list[tuple[str, str, Case]]) -> Breakdown:
    kinds, speakers = defaultdict(list), defaultdict(list)
    for kind, speaker, case in rows:
        kinds[kind].append(case)
        speakers[speaker].append(case)
    correct = kinds.pop(CORRECT, [])
    return Breakdown(
        measure([case for *_, case in rows]),
        {kind: measure(correct + kinds[kind]) for kind in sorted(kinds)},
        {speaker: measure(speakers[speaker]) for speaker in sorted(speakers) if speaker},
    )
