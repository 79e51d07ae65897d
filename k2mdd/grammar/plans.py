"""The ways in which one word may be said, once it is known which rules apply to it."""

import itertools
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from k2mdd.errors import InputError
from k2mdd.grammar.expansion import Rewrites, Sounds
from k2mdd.grammar.grammar import CATCH_ALL, OTHER_READING, Rule
from k2mdd.lang import Language, Reading

MOST_BRANCHES_IN_A_WORD = 256
_OTHER_READING_ODDS = 0.25


class Edit(NamedTuple):
    """One step of a branch. Slot 2n + 1 is the word's nth phone, and slot 2n the gap before it."""

    slot: int
    phone: str | None  # None deletes
    blamed: bool = False  # the error is reported here
    extra: bool = False  # an added phone that shares the verdict of its slot


class Branch(NamedTuple):
    """Another way to say the phones from `start` to `end`."""

    rule: str
    odds: float  # against the dictionary's phones
    accept: bool
    start: int
    end: int
    edits: tuple[Edit, ...]
    phones: Sounds  # the whole word, said this way


class ToneBranch(NamedTuple):
    rule: str
    odds: float
    accept: bool
    tone: str


class Distortion(NamedTuple):
    rule: str
    odds: float
    accept: bool
    position: int
    attribute: str
    value: str


@dataclass(eq=False)
class WordPlan:
    readings: tuple[Reading, ...]
    branches: list[Branch] = field(default_factory=list)
    tones: list[ToneBranch] = field(default_factory=list)
    distortions: list[Distortion] = field(default_factory=list)
    cache: dict[Any, Any] = field(default_factory=dict)  # what later stages derive from the plan

    def __post_init__(self) -> None:
        first = self.readings[0] if self.readings else Reading((), None)
        self.phones, self.tone = first.phones, first.tone

    def accepted_only(self) -> "WordPlan":
        """The plan of the canonical graph."""
        if "accepted" not in self.cache:
            branches = [branch for branch in self.branches if branch.accept]
            self.cache["accepted"] = WordPlan(self.readings, branches)
        plan: WordPlan = self.cache["accepted"]
        return plan

    def widened(
        self, language: Language, odds: Sequence[float], within: Container[Sounds] | None = None
    ) -> "WordPlan":
        """The plan with every single change as a catch-all branch, or those `within` a set.

        `odds` are those of one substitute, a deletion, an insertion, and one other tone.
        """
        plan = WordPlan(self.readings, list(self.branches), list(self.tones))
        said, old = {self.phones, *(branch.phones for branch in self.branches)}, self.phones
        sounds: list[Sounds] = [(phone,) for phone in language.phones]
        changes: list[list[Sounds]] = [sounds, [()], sounds]
        for size, outputs, own in zip((1, 1, 0), changes, odds, strict=False):
            for at, output in itertools.product(range(len(old) + 1 - size), outputs):
                new = old[:at] + output + old[at + size :]
                new = language.agreeing(new) if old[at + size :] else new
                if new not in said and (within is None or new in within):
                    said.add(new)
                    edits = _edits(old, new, True, language)
                    plan.branches.append(Branch(CATCH_ALL, own, False, *edits, new))
        plan.tones += [ToneBranch(CATCH_ALL, odds[3], False, tone) for tone in language.tones]
        return plan

    def said_with(self, branch: int) -> Sounds:
        """The word's phones with one of its branches, or with none if that is -1."""
        return self.branches[branch].phones if branch >= 0 else self.phones

    def tones_with(self, phones: Sounds) -> tuple[str | None, list[ToneBranch]]:
        """The tone that is due, and its branches, when the word is read with `phones`."""
        tones = [reading.tone for reading in self.readings if reading.phones == phones]
        due, *others = tones or [self.tone]
        branches = [ToneBranch(OTHER_READING, _OTHER_READING_ODDS, True, t) for t in others if t]
        first = {branch.tone: branch for branch in reversed(branches + self.tones)}
        return due, [branch for branch in first.values() if branch.tone != due]


def plan_word(
    readings: tuple[Reading, ...],
    matches: Iterable[tuple[Rule, Rewrites, int, Sounds]],
    language: Language,
) -> WordPlan:
    """`matches` come in order of precedence; of two that give the same sounds, the first stays."""
    plan = WordPlan(readings)
    said = {plan.phones}

    def add(rule: str, odds: float, accept: bool, phones: Sounds) -> None:
        if phones not in said:
            said.add(phones)
            start, end, edits = _edits(plan.phones, phones, not accept, language)
            plan.branches.append(Branch(rule, odds, accept, start, end, edits, phones))

    for reading in readings[1:]:
        add(OTHER_READING, _OTHER_READING_ODDS, True, reading.phones)
    for rule, rewrites, start, source in matches:
        outputs = rewrites.outputs.get(source, [])
        distortions = rewrites.distortions.get(source, [])
        odds = rule.prior / (1 - rule.prior) / (len(outputs) + len(distortions))
        for output in outputs:
            if rewrites.on_tones:
                plan.tones.append(ToneBranch(rule.name, odds, rule.accept, output[0]))
                continue
            rest = plan.phones[start + len(source) :]
            phones = plan.phones[:start] + output + rest
            add(rule.name, odds, rule.accept, language.agreeing(phones) if rest else phones)
        for attribute, value in distortions:
            if (start, attribute, value) not in (known[3:] for known in plan.distortions):
                distortion = Distortion(rule.name, odds, rule.accept, start, attribute, value)
                plan.distortions.append(distortion)
    if len(plan.branches) > MOST_BRANCHES_IN_A_WORD:
        raise InputError(
            f"the rules give {' '.join(plan.phones)} {len(plan.branches)} branches; "
            f"the limit is {MOST_BRANCHES_IN_A_WORD}"
        )
    return plan


def _edits(
    old: Sounds, new: Sounds, blame: bool, language: Language
) -> tuple[int, int, tuple[Edit, ...]]:
    start = _shared_length(old, new)
    tail = _shared_length(old[start:][::-1], new[start:][::-1])
    end, output = len(old) - tail, new[start : len(new) - tail]
    if start == end:
        first, *rest = output
        extras = (Edit(2 * start, phone, extra=True) for phone in rest)
        return start, end, (Edit(2 * start, first, blame), *extras)
    # A vowel that merely follows its new consonant is no second error.
    follows = len(output) > 1 and not tail and language.agreeing((new[-2], old[-1])) == new[-2:]
    follows = follows and end - start > 1
    edits: list[Edit] = []
    pairs = itertools.zip_longest(range(start, end - follows), output[: len(output) - follows])
    for position, phone in pairs:
        if position is None:
            edits.append(Edit(edits[-1].slot, phone, extra=True))
        else:
            edits.append(Edit(2 * position + 1, phone, blame and phone != old[position]))
    if follows:
        edits.append(Edit(2 * end - 1, new[-1]))
    if blame and not any(edit.blamed for edit in edits):
        edits[0] = edits[0]._replace(blamed=True)
    return start, end, tuple(edits)


def _shared_length(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
