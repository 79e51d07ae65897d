"""The piece of graph for one word: the pause and miscues before it, then its branches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from k2mdd.emissions import CTC, Stream
from k2mdd.grammar.grammar import Grammar
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.spelling import SpeltBranch, branches_on, expected_labels, variants_on
from k2mdd.graphs.units import DISTORTED, EMPTY, FINAL, START, Array, Kind

_PAUSE = 0


class Arc(NamedTuple):
    source: int
    target: int
    label: int
    kind: Kind = Kind.LINK
    odds: float = 1.0  # against the other arcs from its node
    slot: int = -1
    sound: int = EMPTY  # the phone that the label spells
    branch: int = -1  # index into the plan's branches or distortions, or into its variants
    branch_odds: float = 1.0
    rule: int = 0  # index into the matcher's `rule_names`
    alone: bool = False  # the only error of its branch
    skips: int = 0
    span: int = 0  # words passed over
    bonus: float = 0.0  # added to the log prior


class Piece(NamedTuple):
    arcs: Array  # float64, a row for each Arc. Node 0 is the entry, node `nodes` the exit.
    nodes: int
    first: int  # the node at which the word proper begins


def odds(prior: float) -> float:
    return prior / (1 - prior)


def word_piece(plan: WordPlan, stream: Stream, grammar: Grammar, lenient: bool) -> Piece:
    """With `lenient`, the grammar's miscues are in, and any sound may stand for each phone."""
    key = (stream, lenient)
    if key not in plan.cache:
        builder = _Builder(stream, grammar)
        expected = expected_labels(plan, stream)
        first = builder.gap(lenient, expected)
        if expected and stream.speller:
            last = builder.whole_words(first, plan, lenient)
        elif expected:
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
        stream = self._stream
        if stream.speller:
            return self.step(source, stream.any_vowel, kind)
        node = self.step(self.optional(source, stream.any_consonant, kind), stream.any_vowel, kind)
        if stream.topology != CTC:
            node = self.step(node, stream.any_vowel, kind)  # a syllable outlasts one frame
        # Where a language has finals, they count their codas as vowels.
        return node if stream.language.finals else self.optional(node, stream.any_consonant, kind)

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
        gaps = {branch.start for _, branch, _ in branches if branch.start == branch.end}
        reached = [self.step(first, EMPTY) if lenient else first]
        reached += [self.node() for _ in expected]
        leaving = [self.node() if at in gaps else node for at, node in enumerate(reached)]
        for at in gaps:
            self._arcs.append(Arc(reached[at], leaving[at], EMPTY, Kind.CORRECT, slot=2 * at))
        for at, label in enumerate(expected):
            sound = self._stream.language.phone_labels[plan.phones[at]]
            arc = Arc(leaving[at], reached[at + 1], label, Kind.CORRECT, 1, 2 * at + 1, sound)
            self._arcs.append(arc)
            if lenient:
                stream = self._stream
                is_consonant = plan.phones[at] in stream.language.consonants
                anything = stream.any_consonant if is_consonant else stream.any_vowel
                self._arcs.append(arc._replace(label=anything, kind=Kind.UNNAMED, odds=0.02))
                if not at and not is_consonant:  # or an added initial would pass for a whole word
                    added, own = self.node(), arc._replace(kind=Kind.UNNAMED)
                    self._arcs.append(
                        own._replace(target=added, label=stream.any_consonant, odds=0.005)
                    )
                    self._arcs.append(own._replace(source=added))
        for spelt in branches:
            start, end = spelt.branch.start, spelt.branch.end
            sources, targets = (reached, leaving) if start == end else (leaving, reached)
            self._branch(sources[start], targets[end], spelt)
        return leaving[-1]

    def whole_words(self, first: int, plan: WordPlan, lenient: bool) -> int:
        """For units that are not phones. Every arc lies in the slot of the first phone."""
        first, last = self.step(first, EMPTY), self.node()
        for index, variant in enumerate(variants_on(plan, self._stream)):
            kind = Kind.CORRECT if variant.accept else Kind.ERROR
            rule, ways = self._grammar.matcher.rule_ids[variant.rule], len(variant.spellings)
            for labels in variant.spellings:
                nodes = [first, *(self.node() for _ in labels[1:]), last]
                arcs = [
                    Arc(source, target, label, Kind.EXTRA, slot=1, branch=index, rule=rule)
                    for source, target, label in zip(nodes, nodes[1:], labels, strict=False)
                ]
                # Spellings that sound alike add up; they do not share one prior.
                arcs[0] = arcs[0]._replace(kind=kind, odds=variant.odds / ways, bonus=np.log(ways))
                self._arcs += arcs
        if lenient:
            self._arcs.append(Arc(first, last, self._stream.any_vowel, Kind.UNNAMED, 0.02, 1))
        return last

    def _branch(self, node: int, end: int, spelt: SpeltBranch) -> None:
        index, branch, labels = spelt
        phones = self._stream.language.phone_labels
        rule = self._grammar.matcher.rule_ids[branch.rule]
        alone = sum(edit.blamed or edit.extra for edit in branch.edits) == 1
        for step, (edit, label) in enumerate(zip(branch.edits, labels, strict=True)):
            target = end if step == len(labels) - 1 else self.node()
            kind = Kind.EXTRA if edit.extra else Kind.ERROR if edit.blamed else Kind.CORRECT
            starts_deletion = label == EMPTY and labels.index(EMPTY) == step
            sound = EMPTY if label == EMPTY else phones.get(edit.phone or "", DISTORTED)
            place = edit.slot, sound, index, branch.odds, rule, alone, starts_deletion
            self._arcs.append(Arc(node, target, label, kind, 1 if step else branch.odds, *place))
            node = target

    def finish(self, first: int, last: int) -> Piece:
        # The exit takes the highest number, so that it is the entry of the next piece.
        numbers = np.arange(self._nodes)
        numbers[[last, -1]] = numbers[[-1, last]]
        arcs = np.array(self._arcs, dtype=np.float64)
        arcs[:, :2] = numbers[arcs[:, :2].astype(int)]
        return Piece(arcs, self._nodes - 1, int(numbers[first]))
