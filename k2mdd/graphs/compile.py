"""One prompt's graph as an ordinary `k2.Fsa`."""

import functools

import k2
import numpy as np
import torch

from k2mdd.emissions import PHONES, TONE, Stream
from k2mdd.errors import unknown
from k2mdd.grammar import Grammar
from k2mdd.graphs.frames import expand
from k2mdd.graphs.sentences import SentenceGraphs, sentence_graphs
from k2mdd.lang import AttributeTable, Language, Prompt


def unit_graph(
    grammar: Grammar, prompt: str | Prompt, stream: str | Stream, miscues: bool
) -> tuple[SentenceGraphs, Stream]:
    matcher = grammar.matcher
    if isinstance(stream, str):
        stream = _named_stream(stream, matcher.language, matcher.table)
    if isinstance(prompt, str):
        prompt = matcher.reader.read(prompt)
    return sentence_graphs([prompt], [matcher.plans(prompt)], stream, grammar, miscues), stream


def compile_graph(
    grammar: Grammar, prompt: str | Prompt, stream: str | Stream = PHONES, miscues: bool = False
) -> k2.Fsa:
    """The first-pass graph: an arc-sorted acceptor on the CPU, one frame to an arc.

    Label 0 is a pause, and `labels_sym` names the others. Each arc has the int32 attributes
    `word` (its index in the prompt), `position` (of the phone in the word, or -1), `rule` (an
    index into the list `rule_names`; 0 for none), and `skipped_rule` (the deletion or omission
    just before it).
    """
    units, stream = unit_graph(grammar, prompt, stream, miscues)
    graphs = expand(units, np.arange(1), stream)
    fsa = graphs.fsas[0]
    units.label_arcs(fsa, graphs.unit)
    skipped = np.append(np.append(units.rule, 0)[graphs.crossings].max(axis=1), 0)
    fsa.skipped_rule = torch.from_numpy(skipped[graphs.crossing].astype(np.int32))
    fsa.rule_names = grammar.matcher.rule_names
    symbols = dict(enumerate(stream.graph_symbols))
    fsa.labels_sym = k2.SymbolTable(symbols, {s: n for n, s in symbols.items()}, eps=symbols[0])
    return fsa


@functools.cache
def _named_stream(name: str, language: Language, table: AttributeTable) -> Stream:
    if name not in (known := [PHONES, TONE, *table.streams]):
        raise unknown("stream", name, known)
    return Stream.create(name, language, table)
