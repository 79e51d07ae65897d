"""The piece of graph for one word: the pause and miscues before it, then its branches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from k2mdd.emissions import TONE, Stream
from k2mdd.grammar.grammar import Grammar
from k2mdd.grammar.plans import Branch, Edit, WordPlan
from k2mdd.graphs.units import EMPTY, FINAL, START, Array, Kind

_PAUSE = 0


class Arc(NamedTuple):
    source: int
    target: int
    label: int
    kind: Kind = Kind.LINK
    odds: float = 1.0  # against the other arcs from its node
    slot: int = -1
    branch: int = -1  # index into `branches_on(plan, stream)`
    branch_odds: float = 1.0
    rule: int = 0  # index into the matcher's `rule_names`
    alone: bool = False  # the only error of its branch
    skips: int = 0
    span: int = 0  # words passed over


class Piece(NamedTuple):
    arcs: Array  # float64, a row for each Arc. Node 0 is the entry, node `nodes` the exit.
    nodes: int
    first: int  # the node at which the word proper begins


def odds(prior: float) -> float:
    return prior / (1 - prior)


def branches_on(plan: WordPlan, stream: Stream) -> list[tuple[Branch, list[int]]]:
    """The branches that `stream` can tell from the expected sounds, each with its labels."""
    if stream not in plan.cache:
        expected = expected_labels(plan, stream)
        kept: dict[tuple[int, ...], tuple[Branch, list[int]]] = {}
        for branch, labels in _spelt_branches(plan, stream):
            said = (label for label in labels if label != EMPTY)
            whole = (*expected[: branch.start], *said, *expected[branch.end :])
            if list(whole) != expected:
                kept.setdefault(whole, (branch, labels))
        plan.cache[stream] = list(kept.values())
    branches: list[tuple[Branch, list[int]]] = plan.cache[stream]
    return branches


def expected_labels(plan: WordPlan, stream: Stream) -> list[int]:
    if stream.name != TONE:
        return [stream.labels[phone] for phone in plan.phones]
    return [stream.labels[plan.tone] if plan.tone else stream.any_vowel] if plan.phones else []


def _spelt_branches(plan: WordPlan, stream: Stream) -> list[tuple[Branch, list[int]]]:
    if stream.name == TONE:
        return [
            (Branch(*tone[:3], 0, 1, (Edit(1, tone.tone, not tone.accept),), ()), [label])
            for tone in plan.tones_with(plan.phones)[1]
            for label in [stream.labels[tone.tone]]
        ]
    spelt = [
        (branch, [stream.labels[edit.phone] if edit.phone else EMPTY for edit in branch.edits])
        for branch in plan.branches
    ]
    for rule, prior_odds, accept, position, attribute, value in plan.distortions:
        phone = plan.phones[position]
        if (label := stream.distorted(phone, attribute, value)) is not None:
            edits = (Edit(2 * position + 1, phone, not accept),)
            branch = Branch(rule, prior_odds, accept, position, position + 1, edits, plan.phones)
            spelt.append((branch, [label]))
    return spelt


def word_piece(plan: WordPlan, stream: Stream, grammar: Grammar, lenient: bool) -> Piece:
    """With `lenient`, the grammar's miscues are in, and any sound may stand for each phone."""
    key = (stream, lenient)
    if key not in plan.cache:
        builder = _Builder(stream, grammar)
        expected = expected_labels(plan, stream)
        first = builder.gap(lenient, expected)
        if expected:
            last = builder.sounds(first, plan, expected, lenient)
        else:
            last = builder.wildcard(first)
        plan.cache[key] = builder.finish(first, last)
    piece: Piece = plan.cache[key]
    return piece


OPENING = Piece(np.array([Arc(0, 1, START)], dtype=np.float64), 1, 0)


def closing_piece(stream: Stream, grammar: Grammar, lenient: bool) -> Piece:
    builder = _Builder(stream, grammar)
    first = builder.gap(lenient, [])
    return builder.finish(first, builder.step(first, FINAL))


class _Builder:
    def __init__(self, stream: Stream, grammar: Grammar) -> None:
        self._stream, self._grammar = stream, grammar
        self._arcs: list[Arc] = []
        self._nodes = 1

    def node(self) -> int:
        self._nodes += 1
        return self._nodes - 1

    def step(self, source: int, label: int, kind: Kind = Kind.LINK, odds: float = 1) -> int:
        self._arcs.append(Arc(source, self.node(), label, kind, odds))
        return self._nodes - 1

    def optional(self, source: int, label: int, kind: Kind = Kind.LINK) -> int:
        target = self.step(source, label, kind)
        self._arcs.append(Arc(source, target, EMPTY))
        return target

    def gap(self, lenient: bool, expected: Sequence[int]) -> int:
        """A pause, and whatever is said before the word. Returns the word's first node."""
        here = self.optional(0, _PAUSE)
        if not lenient:
            return here
        miscues = self._grammar.miscues
        if miscues.insert:
            start = self.step(here, EMPTY, Kind.LINK, odds(miscues.insert))
            self._arcs.append(Arc(self._any_syllable(start, Kind.INSERT), 0, EMPTY))
        if miscues.repeat and expected:
            node = self.step(here, EMPTY, Kind.LINK, odds(miscues.repeat))
            for label in expected:
                node = self.step(node, label, Kind.REPEAT)
            self._arcs.append(Arc(node, 0, EMPTY))
        # The word gets a node of its own, since omissions leave from the one before.
        return self.step(here, EMPTY)

    def _any_syllable(self, source: int, kind: Kind) -> int:
        node = self.optional(source, self._stream.any_consonant, kind)
        return self.step(
            self.step(node, self._stream.any_vowel, kind), self._stream.any_vowel, kind
        )

    def wildcard(self, first: int) -> int:
        """Any number of syllables, or none."""
        loop = self.step(first, EMPTY)
        after = self.optional(self._any_syllable(self.step(loop, EMPTY), Kind.WILDCARD), _PAUSE)
        last = self.node()
        self._arcs += [
            Arc(after, loop, EMPTY, odds=0.1),
            Arc(after, last, EMPTY),
            Arc(first, last, EMPTY, odds=0.01, skips=1),
        ]
        return last

    def sounds(self, first: int, plan: WordPlan, expected: Sequence[int], lenient: bool) -> int:
        branches = branches_on(plan, self._stream)
        gaps = {branch.start for branch, _ in branches if branch.start == branch.end}
        reached = [self.step(first, EMPTY) if lenient else first]
        reached += [self.node() for _ in expected]
        leaving = [self.node() if at in gaps else node for at, node in enumerate(reached)]
        for at in gaps:
            self._arcs.append(Arc(reached[at], leaving[at], EMPTY, Kind.CORRECT, slot=2 * at))
        for at, label in enumerate(expected):
            arc = Arc(leaving[at], reached[at + 1], label, Kind.CORRECT, slot=2 * at + 1)
            self._arcs.append(arc)
            if lenient:
                stream = self._stream
                is_consonant = plan.phones[at] in stream.language.consonants
                anything = stream.any_consonant if is_consonant else stream.any_vowel
                self._arcs.append(arc._replace(label=anything, kind=Kind.UNNAMED, odds=0.02))
        for index, (branch, labels) in enumerate(branches):
            inserts = branch.start == branch.end
            source = (reached if inserts else leaving)[branch.start]
            self._branch(
                source, (leaving if inserts else reached)[branch.end], index, branch, labels
            )
        return leaving[-1]

    def _branch(self, node: int, end: int, index: int, branch: Branch, labels: list[int]) -> None:
        rule = self._grammar.matcher.rule_ids[branch.rule]
        alone = sum(edit.blamed or edit.extra for edit in branch.edits) == 1
        for step, (edit, label) in enumerate(zip(branch.edits, labels, strict=True)):
            target = end if step == len(labels) - 1 else self.node()
            kind = Kind.EXTRA if edit.extra else Kind.ERROR if edit.blamed else Kind.CORRECT
            starts_deletion = label == EMPTY and labels.index(EMPTY) == step
            arc = Arc(node, target, label, kind, 1 if step else branch.odds, edit.slot, index)
            self._arcs.append(
                arc._replace(branch_odds=branch.odds, rule=rule, alone=alone, skips=starts_deletion)
            )
            node = target

    def finish(self, first: int, last: int) -> Piece:
        # The exit takes the highest number, so that it is the entry of the next piece.
        numbers = np.arange(self._nodes)
        numbers[[last, -1]] = numbers[[-1, last]]
        arcs = np.array(self._arcs, dtype=np.float64)
        arcs[:, :2] = numbers[arcs[:, :2].astype(int)]
        return Piece(arcs, self._nodes - 1, int(numbers[first]))
