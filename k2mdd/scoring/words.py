"""Writes up the verdicts on a batch, word by word."""

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from k2mdd.emissions import PHONES, SILENCE, Stream
from k2mdd.grammar.grammar import OMITTED, STOPPED
from k2mdd.grammar.plans import Edit
from k2mdd.graphs.sentences import RULE_OF_KIND
from k2mdd.graphs.units import DISTORTED, EMPTY, Array, Kind
from k2mdd.lang import Reading, Word
from k2mdd.result import PhoneResult, ToneResult, WordResult
from k2mdd.scoring.explain import Explainer, add_attribute_evidence
from k2mdd.scoring.judge import Judgement
from k2mdd.search.evidence import Evidence, Miscue
from k2mdd.search.gather import Excerpt


def _score(p_error: float) -> float:
    return round(100 * (1 - p_error), 1)


class WordWriter:
    def __init__(
        self,
        excerpts: Sequence[Excerpt],
        evidence: Evidence,
        judgement: Judgement,
        streams: Mapping[str, Stream],
        explainer: Explainer,
        syllable_score: str,
        ratings: Array | None,
    ) -> None:
        sites, batch = evidence.sites, evidence.batch
        self._excerpts, self._evidence, self._winner = excerpts, evidence, judgement.winner
        self._streams, self._explainer = streams, explainer
        self._matcher, self._syllable_score = batch.grammar.matcher, syllable_score
        self._phones = (SILENCE, *batch.stream.language.phones)
        self._tones = (SILENCE, *batch.stream.language.tones)
        self._ratings = None if ratings is None else ratings.round(3).tolist()
        self._nearest = sites.nearest.tolist() if sites.nearest.any() else None
        self._errors: list[tuple[int, PhoneResult]] = []
        timing = np.array(
            [(e.emissions.start, e.emissions.frame_shift, e.emissions.duration) for e in excerpts]
        )
        self._timing = np.column_stack([timing, batch.starts])
        # Lists, since the loops below would be slow on arrays.
        self._start = self._seconds(sites.start, sites.utterance)
        self._end = self._seconds(sites.end, sites.utterance)
        self._p, self._error = _rounded(judgement.p_error).tolist(), judgement.error.tolist()
        self._score = (100 * (1 - judgement.p_error)).round(1).tolist()
        self._gop = np.where(np.isnan(sites.gop), None, sites.gop.round(3)).tolist()  # type: ignore[call-overload]
        self._variant_rule, self._allowed = sites.variant_rule.tolist(), sites.allowed.tolist()
        self._first = sites.first.tolist()

    def write(self) -> list[list[WordResult]]:
        """The words of each excerpt; none where no path fits its frames."""
        fitted = self._evidence.frame_kind[self._evidence.batch.starts] >= 0
        written = [self._excerpt(index) if fits else [] for index, fits in enumerate(fitted)]
        add_attribute_evidence(self._errors, self._evidence, self._streams)
        return written

    def _seconds(self, rows: Array, utterance: Array | list[int]) -> list[float]:
        start, shift, duration, first_row = self._timing[utterance].T
        return list((start + (rows - first_row) * shift).clip(0, duration).round(3).tolist())

    def _excerpt(self, index: int) -> list[WordResult]:
        sites, words = self._evidence.sites, self._excerpts[index].prompt.words
        first = int(sites.first_word[index])
        spoken = sites.spoken[first : first + len(words)].tolist()
        miscues = self._evidence.miscues.get(index, [])
        results: list[WordResult] = []
        now = self._seconds(self._evidence.batch.starts[[index]], [index])[0]
        for number, word in enumerate(words):
            if spoken[number]:
                results.append(self._spoken(word, first + number))
            else:
                results.append(self._unspoken(word, number, now, miscues, index))
            now = results[-1].end
            if self._ratings or self._nearest:
                self._add_options(results[-1], self._first[first + number])
        for miscue in reversed(_merged(miscues)):
            self._add_extra_speech(results, miscue, index)
        for result in results:
            sum_up(result, self._syllable_score)
        return results

    def _add_options(self, word: WordResult, first: int) -> None:
        for position, phone in enumerate(phone for phone in word.phones if phone.expected):
            site = first + 2 * position + 1
            if self._ratings:
                phone.rating = self._ratings[site]
            if self._nearest and self._nearest[site]:
                phone.nearest = self._phones[self._nearest[site]]

    def _spoken(self, word: Word, number: int) -> WordResult:
        first, reading = self._first[number], word.readings[0]
        last = first + 2 * len(reading.phones)
        phones = [
            PhoneResult(
                phone,
                phone,
                self._start[n],
                self._end[n],
                self._score[n],
                self._p[n],
                False,
                self._gop[n],
            )
            for phone, n in zip(reading.phones, range(first + 1, last, 2), strict=True)
        ]
        heard = reading.phones
        if any(self._error[first : last + 1]) or any(self._variant_rule[first : last + 1]):
            phones = self._with_changes(phones, number)
            heard = tuple(phone.heard for phone in phones if phone.heard)
        is_judged = self._allowed[last + 1] > 0
        tone = self._tone(reading.tone, last + 1) if reading.tone and is_judged else None
        spell = self._matcher.reader.spell
        said = spell(Reading(heard, tone.heard if tone else None)) if heard else None
        start, end = self._start[last + 1], self._end[last + 1]
        return WordResult(word.text, spell(reading), said, start, end, None, False, phones, tone)

    def _tone(self, expected: str, site: int) -> ToneResult:
        symbols, names = self._tones, self._matcher.rule_names
        due = symbols[self._allowed[site]]
        result = ToneResult(expected, due, self._p[site], self._error[site])
        if result.error:
            alternatives, winner = self._evidence.alternatives, self._winner[site]
            result.heard = symbols[alternatives.label[winner]]
            result.expected = symbols[self._evidence.sites.expected[site]]  # of the reading used
            self._explainer.tone(result, names[alternatives.rule[winner]])
        elif due != expected:
            result.rule = names[self._variant_rule[site]] or "other-reading"
        return result

    def _with_changes(self, plain: list[PhoneResult], number: int) -> list[PhoneResult]:
        sites, first = self._evidence.sites, self._first[number]
        phones: list[PhoneResult] = []
        for slot in range(2 * len(plain) + 1):
            site = first + slot
            if slot % 2:
                result = plain[slot // 2]
            elif self._error[site] or self._variant_rule[site]:
                edge = plain[slot // 2].start if slot // 2 < len(plain) else plain[-1].end
                start, end = (
                    (self._start[site], self._end[site]) if sites.end[site] else (edge, edge)
                )
                result = PhoneResult(
                    None, None, start, end, self._score[site], self._p[site], False
                )
            else:
                continue
            branch = -1
            if self._error[site]:
                branch = self._blame(result, site)
            elif self._variant_rule[site]:
                result.heard, branch = self._phone(self._allowed[site]), sites.variant[site]
                result.rule = self._matcher.rule_names[self._variant_rule[site]]
            phones.append(result)
            phones += [_beside(result, edit) for edit in self._extras(number, branch, slot)]
        heard = [phone for phone in phones if phone.heard]
        if len(heard) > 1 and heard[-2].error and not heard[-1].error:
            pair = self._matcher.language.agreeing([str(phone.heard) for phone in heard[-2:]])
            heard[-1].heard = pair[-1]
        return phones

    def _blame(self, result: PhoneResult, site: int) -> int:
        """Returns the branch to blame, if there is one."""
        alternatives, winner = self._evidence.alternatives, self._winner[site]
        label, branch = alternatives.label[winner], int(alternatives.branch[winner])
        distortion = None
        if label == DISTORTED:
            sites = self._evidence.sites
            distortion, branch = sites.plans[sites.word[site]].distortions[branch], -1
        else:
            result.heard = self._phone(label)
        result.error = True
        self._explainer.phone(
            result, self._matcher.rule_names[alternatives.rule[winner]], distortion
        )
        self._errors.append((site, result))
        return branch

    def _phone(self, label: int) -> str | None:
        return None if label == EMPTY else self._phones[label]

    def _extras(self, number: int, branch: int, slot: int) -> list[Edit]:
        if branch < 0:
            return []
        edits = self._evidence.sites.plans[number].branches[branch].edits
        return [edit for edit in edits if edit.extra and edit.slot == slot]

    def _unspoken(
        self, word: Word, number: int, now: float, miscues: Sequence[Miscue], index: int
    ) -> WordResult:
        if not word.readings:
            own = [m for m in miscues if m.kind == Kind.WILDCARD and m.word == number]
            span = self._seconds(np.array([own[0].start, own[-1].end]), [index] * 2) if own else ()
            return unjudged_word(word, *(span or (now, now)))
        jump = next(m for m in miscues if m.word <= number < m.word + m.span)
        sites = self._evidence.sites
        p_error = sites.omission[sites.first_word[index] + number]
        spelling = self._matcher.reader.spell(word.readings[0])
        rule = STOPPED if jump.kind == Kind.STOP else OMITTED
        return omitted_word(word, spelling, now, p_error, rule, self._explainer)

    def _add_extra_speech(self, words: list[WordResult], miscue: Miscue, index: int) -> None:
        label, symbols = miscue.label, self._evidence.batch.stream.symbols
        if label >= len(symbols):
            frames = self._evidence.streams[PHONES][miscue.start : miscue.end, 1:]
            label = int(frames.exp().sum(0).argmax()) + 1
        start, end = self._seconds(np.array([miscue.start, miscue.end]), [index] * 2)
        p, rule = float(_rounded(np.array(miscue.posterior))), RULE_OF_KIND[miscue.kind]
        result = PhoneResult(None, symbols[label], start, end, _score(p), p, True, rule=rule)
        result.feedback = self._explainer.advice.say(rule)
        if miscue.word < len(words):
            words[miscue.word].phones.insert(0, result)
        else:
            phones = words[-1].phones
            phones.insert(sum(phone.start <= start for phone in phones), result)


def _merged(miscues: Sequence[Miscue]) -> list[Miscue]:
    """The sounds of extra speech that is more likely than not, a held vowel as one."""
    merged: list[Miscue] = []
    for miscue in miscues:
        if miscue.kind not in (Kind.INSERT, Kind.REPEAT) or miscue.posterior < 0.5:
            continue
        if merged and (merged[-1].label, merged[-1].end) == (miscue.label, miscue.start):
            merged[-1] = merged[-1]._replace(end=miscue.end)
        else:
            merged.append(miscue)
    return merged


def _rounded(p_error: np.ndarray) -> np.ndarray:
    """To four digits of its distance from 0 or from 1, whichever is nearer."""
    scale = 10 ** (3 - np.floor(np.log10(np.minimum(p_error, 1 - p_error).clip(1e-15))))
    return np.asarray(np.round(p_error * scale) / scale)


def _beside(result: PhoneResult, edit: Edit) -> PhoneResult:
    return PhoneResult(
        None, edit.phone, result.end, result.end, result.score, result.p_error, result.error,
        rule=result.rule, feedback=result.feedback,
    )  # fmt: skip


def sum_up(word: WordResult, method: str) -> None:
    """A word's score is the chance that all of it is right, or a mean of its phones' scores."""
    parts = [*word.phones, word.tone] if word.tone else word.phones
    word.error = any([part.error for part in parts])  # type: ignore[attr-defined]
    if word.expected is None:
        return
    if method == "product":
        word.score = round(100 * math.prod([1 - part.p_error for part in parts]), 1)  # type: ignore[attr-defined]
    else:
        weights = [p.end - p.start + 1e-9 if method == "duration" else 1 for p in word.phones]
        word.score = round(100 * statistics.fmean([1 - p.p_error for p in word.phones], weights), 4)


def unjudged_word(word: Word, start: float, end: float) -> WordResult:
    return WordResult(word.text, None, None, start, end, None, False, [], None)


def omitted_word(
    word: Word, spelling: str, now: float, p_error: float, rule: str, explainer: Explainer
) -> WordResult:
    (expected, tone), p = word.readings[0], float(_rounded(np.array(min(p_error, 1.0))))
    advice = explainer.advice.say(OMITTED)
    phones = [
        PhoneResult(phone, None, now, now, _score(p), p, True, rule=rule, feedback=advice)
        for phone in expected
    ]
    missing = ToneResult(tone, None, p, True, rule) if tone else None
    return WordResult(word.text, spelling, None, now, now, _score(p), True, phones, missing)
