"""Texts to graphs, and emissions to the dense scores that those graphs read."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import k2
import numpy as np
import torch

from k2mdd.arrays import Ints, starts_of
from k2mdd.emissions import PHONES, TONE, EmissionBatch, Emissions, Stream
from k2mdd.errors import InputError, unknown
from k2mdd.grammar import Grammar, load_grammar
from k2mdd.graphs.columns import UNSPELT, Columns
from k2mdd.graphs.dense import dense_rows
from k2mdd.graphs.frames import expand
from k2mdd.graphs.legend import Legend, described
from k2mdd.graphs.sentences import Leeway, Slack, sentence_graphs
from k2mdd.graphs.sites import Sites
from k2mdd.graphs.units import Choices, UnitGraphs
from k2mdd.graphs.words import Pieces
from k2mdd.lang import Prompt
from k2mdd.lang.lexicon import read_lexicon

Lexicon = Mapping[str, Sequence[str]] | str | Path


class Emitter(Protocol):
    """What a compiler needs of a model."""

    @property
    def streams(self) -> Mapping[str, Stream]: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def scorer(self) -> Any: ...


class GraphCompiler:
    """Makes the two inputs of `decode`, with labels that agree.

    Args:
        model: a `Model`, or one `Stream` to be searched on its own, on the CPU.
        grammar: a shipped name, a TOML or OpenFST text file, a `k2.Fsa`, or a `Grammar`.
        lexicon: a lexicon file, or each word's readings.
        stream: "phones", "tone", or the name of an attribute stream.
    """

    def __init__(
        self,
        model: Emitter | Stream,
        grammar: Grammar | str | Path | k2.Fsa = "default",
        lexicon: Lexicon | None = None,
        stream: str = PHONES,
    ) -> None:
        streams: Mapping[str, Stream]
        if isinstance(model, Stream):
            streams, stream, finals_weight = {model.name: model}, model.name, 0.0
            self.device = torch.device("cpu")
        else:
            streams, finals_weight = model.streams, model.scorer.finals_share
            self.device = model.device
        searchable = [n for n, s in streams.items() if n in (PHONES, TONE, *s.table.streams)]
        if stream not in searchable:
            raise unknown("stream", stream, searchable)
        self.stream, language = streams[stream], streams[stream].language
        self.grammar = load_grammar(grammar, language.reference)
        matcher = self.grammar.matcher
        if (matcher.language.phones, matcher.language.tones) != (language.phones, language.tones):
            raise InputError(
                f"the grammar is for {matcher.language.code}, the model for {language.code}"
            )
        entries = read_lexicon(Path(lexicon)) if isinstance(lexicon, str | Path) else lexicon or {}
        self.lexicon = {
            word: [readings] if isinstance(readings, str) else list(readings)
            for word, readings in entries.items()
        }
        self.reader = matcher.language.reader(self.lexicon) if self.lexicon else matcher.reader
        self.columns = Columns(streams, stream, finals_weight, matcher.names)
        self._plain_pieces = Pieces(self.columns, None)
        self._slack_pieces = Pieces(self.columns, self.grammar.miscues)
        if stream == PHONES and not isinstance(model, Stream):
            self._check_distortions()

    def compile(self, texts: Sequence[str | Prompt], miscues: bool = False) -> k2.Fsa:
        """An arc-sorted FsaVec on the model's device: one graph for each text, in order.

        Every arc takes one frame. Label 0 is a pause or blank, and `aux_labels` has each spoken
        sound once. Arcs also have the int32 attributes `word`, `position`, `rule`, `skipped_rule`
        and `step`.

        Args:
            miscues: also let words be omitted, repeated or inserted, and any sound stand for a
                phone. That makes a graph about six times as large.
        """
        if isinstance(texts, str | Prompt) or not len(texts):
            raise InputError("`compile` takes a list of one or more texts")
        prompts = [self.reader.read(text) if isinstance(text, str) else text for text in texts]
        sites, leeway = self.sites(prompts), Leeway() if miscues else None
        return self.compile_sites(prompts, sites, np.arange(len(prompts)), leeway).to(self.device)

    def sites(self, prompts: Sequence[Prompt]) -> Sites:
        """The words of a batch, with the rules that apply to each."""
        matcher = self.grammar.matcher
        return Sites([matcher.plans(prompt) for prompt in prompts], matcher.names)

    def compile_sites(
        self, prompts: Sequence[Prompt], sites: Sites, utterances: Ints, leeway: Leeway | None
    ) -> k2.Fsa:
        """As `compile`, on the CPU, for some `utterances` of the batch that has those `sites`."""
        units, choices = self.unit_graphs(prompts, sites, utterances, leeway)
        return self.to_k2(units, choices, sites, utterances)

    def unit_graphs(
        self,
        prompts: Sequence[Prompt],
        sites: Sites,
        utterances: Ints,
        leeway: Leeway | None = None,
    ) -> tuple[UnitGraphs, Choices]:
        """The graphs with one arc for each sound."""

        def by_prompt(values: Any) -> list[Any]:
            parts = np.split(np.broadcast_to(values, len(sites.plans)), sites.first_word[1:])
            return [parts[number].tolist() for number in utterances]

        slack = None
        if leeway:
            where = by_prompt(leeway.words), by_prompt(leeway.omission), leeway.false_starts
            pieces = self._plain_pieces if leeway.only_omissions else self._slack_pieces
            slack = Slack(pieces, self.grammar.miscues, *where)
        return sentence_graphs(
            [prompts[number] for number in utterances],
            [sites.plans_by_utterance[number] for number in utterances],
            self._plain_pieces,
            sites.names,
            slack,
        )

    def to_k2(
        self,
        units: UnitGraphs,
        choices: Choices,
        sites: Sites,
        utterances: Ints,
        in_windows: bool = False,
    ) -> k2.Fsa:
        # A window's neighbours are cut short, so it has no contexts.
        graphs = expand(units, self.stream, None if in_windows else self.columns.contexts, choices)
        kind = self.columns.symbols, in_windows, bool(self.stream.speller)
        legend = Legend(sites, utterances, choices, graphs.steps, *kind)
        return described(graphs, legend)

    def dense(self, emissions: Sequence[Emissions]) -> k2.DenseFsaVec:
        """A segment of float32 scores for each utterance, in order, on the emissions' device.

        Its columns are the labels of `compile`. Gradients pass through to the emissions.
        """
        if isinstance(emissions, Emissions) or not len(emissions):
            raise InputError("`dense` takes a list of one or more Emissions")
        for utterance in emissions:
            utterance.check_shapes(self.columns.streams.values())
        batch = EmissionBatch.of(emissions, self.columns.streams)
        dense = dense_rows(self.columns.scores(batch.streams), batch.starts, batch.ends)
        if dense.scores.requires_grad:
            dense.scores.retain_grad()
        return dense

    def _check_distortions(self) -> None:
        matcher = self.grammar.matcher
        for entry in matcher.rules:
            for (phone,), changes in entry.rewrites.distortions.items():
                for attribute, value in changes:
                    index = matcher.names.distortions.index((phone, attribute, value))
                    if self.columns.label(matcher.names.first_distortion + index) == UNSPELT:
                        raise InputError(
                            f"rule {entry.rule.name!r}: the model's attribute streams have no "
                            f"symbol for {phone} made [{value}], so they cannot judge it"
                        )


def compile_graph(
    grammar: Grammar, prompt: str | Prompt, stream: str | Stream = PHONES, miscues: bool = False
) -> k2.Fsa:
    """One prompt's graph on the CPU, for no model in particular.

    It is as `GraphCompiler.compile` makes them, but its labels are only the stream's own
    symbols, so it can be intersected with that stream's log-probabilities as they are.
    """
    compiler = plain_compiler(grammar, stream)
    prompts = [compiler.reader.read(prompt) if isinstance(prompt, str) else prompt]
    sites = compiler.sites(prompts)
    units, choices = compiler.unit_graphs(
        prompts, sites, np.arange(1), Leeway() if miscues else None
    )
    # "Any consonant" and "any vowel" become a unit for each.
    members = [[label] for label in range(len(compiler.stream.symbols))] + compiler.stream.classes
    sizes = np.array([len(members[label]) if label >= 0 else 1 for label in units.label])
    rows = np.repeat(np.arange(len(units)), sizes)
    ranks = np.arange(len(rows)) - starts_of(sizes)[rows]
    labels = [members[n][r] if n >= 0 else n for n, r in zip(units.label[rows], ranks, strict=True)]
    weight = (units.weight - np.log(sizes))[rows]
    units = replace(units.select(rows), label=np.array(labels), weight=weight)
    choices = replace(choices.select(rows), label=units.label)
    return compiler.to_k2(units, choices, sites, np.arange(1))[0]


@functools.lru_cache(16)
def plain_compiler(grammar: Grammar, stream: str | Stream) -> GraphCompiler:
    """For a stream that is given, or named among those of the grammar's language."""
    if isinstance(stream, str):
        matcher = grammar.matcher
        if stream not in (known := [PHONES, TONE, *matcher.table.streams]):
            raise unknown("stream", stream, known)
        stream = Stream.create(stream, matcher.language, matcher.table)
    return GraphCompiler(stream, grammar)
