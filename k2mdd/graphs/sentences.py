"""A batch of sentence graphs, joined from the pieces of their words."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from k2mdd.arrays import Bools, Floats, Ints, starts_of, totals
from k2mdd.grammar.names import Names
from k2mdd.grammar.plans import WordPlan
from k2mdd.grammar.rules import INSERTED, OMITTED, REPEATED, STOPPED, Miscues, odds
from k2mdd.graphs.arcs import Arc
from k2mdd.graphs.units import MOST_SKIPS, Choices, Kind, UnitGraphs
from k2mdd.graphs.words import OPENING, Piece, Pieces
from k2mdd.lang import Edge, Prompt

_RULE_OF_KIND = {
    Kind.OMIT: OMITTED,
    Kind.STOP: STOPPED,
    Kind.REPEAT: REPEATED,
    Kind.INSERT: INSERTED,
}
_LONGEST_OMISSION = 3  # words in a row, or whole phrases in a row
_FURTHER_OMISSION_ODDS = 0.3


class Leeway(NamedTuple):
    """Where a batch's graphs have miscues.

    Attributes:
        words: whether each word has them, in it and in the gap before it.
        omission: what to add to the log odds of each word's omission.
        false_starts: whether the reader may go back to the beginning.
        only_omissions: whether the graphs lack extra speech and unnamed sounds.
    """

    words: Bools | bool = True
    omission: Floats | float = 0.0
    false_starts: bool = False
    only_omissions: bool = False


class Slack(NamedTuple):
    """A `Leeway`, with a list for each prompt.

    Attributes:
        pieces: those that have miscues.
    """

    pieces: Pieces
    miscues: Miscues
    words: Sequence[Sequence[bool]]
    omission: Sequence[Sequence[float]]
    false_starts: bool


def sentence_graphs(
    prompts: Sequence[Prompt],
    plans: Sequence[Sequence[WordPlan]],
    plain: Pieces,
    names: Names,
    slack: Slack | None,
) -> tuple[UnitGraphs, Choices]:
    """The error graph of each prompt."""
    row: list[Piece] = []
    for number, words in enumerate(plans):
        makers = [plain] * len(words)
        if slack:
            makers = [slack.pieces if is_slack else plain for is_slack in slack.words[number]]
        before = (
            [OPENING, slack.pieces.false_start(words)]
            if slack and slack.false_starts
            else [OPENING]
        )
        middle = (pieces.word(plan) for pieces, plan in zip(makers, words, strict=True))
        row += [*before, *middle, _closing(words[-1], makers[-1])]
    counts = np.array([len(before) + len(words) + 1 for words in plans])
    graph_of_piece = np.repeat(np.arange(len(plans)), counts)
    first_words = starts_of(counts) + len(before)
    word_of_piece = (np.arange(len(row)) - np.repeat(first_words, counts)).clip(min=0)
    entries = starts_of(np.array([piece.nodes for piece in row]))
    owner = np.repeat(np.arange(len(row)), [len(piece.arcs) for piece in row])
    arcs = np.concatenate([piece.arcs for piece in row])
    arcs[:, :2] += entries[owner, None]

    jumps = [
        (first + word, arc)
        for number, first in enumerate(first_words.tolist())
        if slack
        for word, arc in _jumps(prompts[number], row[first:], entries[first:], slack, number)
    ]
    if jumps:
        owner = np.concatenate([owner, [piece for piece, _ in jumps]])
        arcs = np.concatenate([arcs, np.array([arc for _, arc in jumps], dtype=np.float64)])
        # A jump keeps the place of its word, before the FINAL unit that ends each graph.
        order = np.argsort(owner, kind="stable")
        owner, arcs = owner[order], arcs[order]

    column = dict(zip(Arc._fields, arcs.T, strict=True))
    weight, log_prior = column.pop("weight"), column.pop("log_prior")
    whole = {name: values.astype(np.int64) for name, values in column.items()}
    source, graph = whole["source"], graph_of_piece[owner]
    if slack:
        weight = weight - np.log1p(totals(source, np.exp(weight) * (whole["span"] > 0))[source])
        for kind, name in _RULE_OF_KIND.items():
            whole["rule"][whole["kind"] == kind] = names.rule_ids[name]
    units = UnitGraphs(graph, source, whole["target"], whole["label"], weight, whole["skips"])
    described = {f.name: whole[f.name] for f in fields(Choices) if f.name in whole}
    return units, Choices.filled(graph, word=word_of_piece[owner], log_prior=log_prior, **described)


def _closing(last: WordPlan, pieces: Pieces) -> Piece:
    if last.composed and pieces.follows_states(last):
        return pieces.closing(last.composed.final_log_probs, last.composed.network.exits)
    return pieces.closing(((0, 0.0),), (0,))


def _jumps(
    prompt: Prompt, row: Sequence[Piece], entries: Ints, slack: Slack, number: int
) -> Iterator[tuple[int, Arc]]:
    """Omissions and early stops, each with the word at which it begins."""
    size, miscues = len(prompt.words), slack.miscues
    phrases = [n for n, word in enumerate(prompt.words) if not n or word.edge >= Edge.PHRASE]
    later_phrases = {n: phrases[i + 1 : i + 1 + _LONGEST_OMISSION] for i, n in enumerate(phrases)}
    later_phrases[0] = phrases[1:]  # a reader may begin anywhere

    def jump(start: int, end: int, kind: Kind, prior_odds: float) -> Iterator[tuple[int, Arc]]:
        # A word that was spoken must not be passed over for its neighbour's sake.
        prior_odds *= math.exp(min(slack.omission[number][start:end]))
        # A transducer keeps its state if it can, and otherwise goes on in any.
        for state, source in row[start].firsts.items():
            landings = row[end].firsts
            targets = [landings[state]] if state in landings else list(landings.values())
            for target in targets:
                nodes = entries[start] + source, entries[end] + target
                weight = math.log(prior_odds / len(targets))
                yield (
                    start,
                    Arc(*nodes, kind=kind, weight=weight, skips=MOST_SKIPS, span=end - start),
                )

    for start in itertools.compress(range(size), slack.words[number]):
        if miscues.stop:
            yield from jump(start, size, Kind.STOP, odds(miscues.stop))
        near = range(start + 1, min(start + _LONGEST_OMISSION + 1, size + (not miscues.stop)))
        for end in sorted({*near, *later_phrases.get(start, ())}) if miscues.omit else ():
            further = _FURTHER_OMISSION_ODDS ** (min(end - start, _LONGEST_OMISSION) - 1)
            yield from jump(start, end, Kind.OMIT, odds(miscues.omit) * further)
