"""A batch of sentence graphs, joined from the pieces of their words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import k2
import numpy as np
import torch

from k2mdd.emissions import Stream
from k2mdd.grammar.grammar import CATCH_ALL, INSERTED, OMITTED, REPEATED, STOPPED, Grammar, Miscues
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.units import EMPTY, MOST_SKIPS, Array, Kind, UnitGraphs, starts_of
from k2mdd.graphs.words import OPENING, Arc, Piece, closing_piece, odds, word_piece
from k2mdd.lang import Edge, Prompt

RULE_OF_KIND = {
    Kind.UNNAMED: CATCH_ALL,
    Kind.OMIT: OMITTED,
    Kind.STOP: STOPPED,
    Kind.REPEAT: REPEATED,
    Kind.INSERT: INSERTED,
}
_LONGEST_OMISSION = 3  # words in a row, or whole phrases in a row
_FURTHER_OMISSION_ODDS = 0.3


@dataclass(frozen=True)
class SentenceGraphs(UnitGraphs):
    kind: Array
    word: Array  # within the prompt; what follows the last word counts as one more
    slot: Array
    sound: Array
    branch: Array
    branch_odds: Array
    rule: Array
    alone: Array
    span: Array

    def label_arcs(self, fsa: k2.Fsa, unit: Array) -> None:
        """Give each arc of a graph or lattice the word, position and rule of its sound."""
        position = np.where((self.slot >= 0) & (self.slot % 2 == 1), self.slot // 2, -1)
        for name, values in {"word": self.word, "position": position, "rule": self.rule}.items():
            setattr(fsa, name, torch.from_numpy(values[unit].astype(np.int32)))


def sentence_graphs(
    prompts: Sequence[Prompt],
    plans: Sequence[Sequence[WordPlan]],
    stream: Stream,
    grammar: Grammar,
    lenient: bool,
) -> SentenceGraphs:
    """The error graph of each prompt, with miscues if `lenient`."""
    closing = closing_piece(stream, grammar, lenient)
    pieces: list[Piece] = []
    for words in plans:
        pieces += [OPENING, *(word_piece(p, stream, grammar, lenient) for p in words), closing]
    counts = np.array([len(words) + 2 for words in plans])
    graph_of_piece = np.repeat(np.arange(len(plans)), counts)
    word_of_piece = np.arange(len(pieces)) - np.repeat(starts_of(counts), counts) - 1
    entries = starts_of(np.array([piece.nodes for piece in pieces]))
    owner = np.repeat(np.arange(len(pieces)), [len(piece.arcs) for piece in pieces])
    arcs = np.concatenate([piece.arcs for piece in pieces])
    arcs[:, :2] += entries[owner, None]

    firsts = entries + [piece.first for piece in pieces]
    jumps = [
        (first + word, arc)
        for prompt, first in zip(prompts if lenient else (), starts_of(counts) + 1, strict=False)
        for word, arc in _jumps(prompt, firsts[first:], grammar.miscues)
    ]
    if jumps:
        owner = np.concatenate([owner, [piece for piece, _ in jumps]])
        arcs = np.concatenate([arcs, np.array([arc for _, arc in jumps], dtype=np.float64)])
        order = np.argsort(owner, kind="stable")
        owner, arcs = owner[order], arcs[order]

    column = dict(zip(Arc._fields, arcs.T, strict=True))
    prior_odds, branch_odds, bonus = map(column.pop, ("odds", "branch_odds", "bonus"))
    whole = {name: values.astype(np.int64) for name, values in column.items()}
    for kind, name in RULE_OF_KIND.items():
        whole["rule"][whole["kind"] == kind] = grammar.matcher.rule_ids[name]
    weight = np.log(prior_odds / np.bincount(whole["source"], prior_odds)[whole["source"]])
    weight += bonus
    return SentenceGraphs(
        graph=graph_of_piece[owner],
        word=word_of_piece[owner],
        weight=weight,
        branch_odds=branch_odds,
        **whole,
    )


def _jumps(prompt: Prompt, firsts: Array, miscues: Miscues) -> Iterator[tuple[int, Arc]]:
    """Omissions and early stops, each with the word at which it begins."""
    size = len(prompt.words)
    phrases = [n for n, word in enumerate(prompt.words) if not n or word.edge >= Edge.PHRASE]
    later_phrases = {n: phrases[i + 1 : i + 1 + _LONGEST_OMISSION] for i, n in enumerate(phrases)}
    later_phrases[0] = phrases[1:]  # a reader may begin anywhere

    def jump(start: int, end: int, kind: Kind, prior_odds: float) -> tuple[int, Arc]:
        arc = Arc(firsts[start], firsts[end], EMPTY, kind, prior_odds)
        return start, arc._replace(skips=MOST_SKIPS, span=end - start)

    for start in range(size):
        if miscues.stop:
            yield jump(start, size, Kind.STOP, odds(miscues.stop))
        near = range(start + 1, min(start + _LONGEST_OMISSION + 1, size + (not miscues.stop)))
        for end in sorted({*near, *later_phrases.get(start, ())}) if miscues.omit else ():
            further = _FURTHER_OMISSION_ODDS ** (min(end - start, _LONGEST_OMISSION) - 1)
            yield jump(start, end, Kind.OMIT, odds(miscues.omit) * further)
