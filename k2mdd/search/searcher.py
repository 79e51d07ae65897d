"""Runs every pass of one system over a batch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from k2mdd.emissions import PHONES, TONE, EmissionBatch, attribute_streams
from k2mdd.errors import InputError
from k2mdd.grammar import Grammar
from k2mdd.graphs.compiler import Emitter, GraphCompiler, Lexicon
from k2mdd.graphs.sites import Sites
from k2mdd.graphs.spelling import variants_on
from k2mdd.graphs.units import Kind
from k2mdd.lang import Prompt
from k2mdd.search.alignment import Alignment, Choice, best_paths
from k2mdd.search.catch_all import catch_all
from k2mdd.search.decode import BEST_PATH_BEAM
from k2mdd.search.evidence import SOUNDS, Evidence, Excerpt
from k2mdd.search.findings import Alternatives, Pass, Path
from k2mdd.search.first_pass import Batch, first_pass
from k2mdd.search.method import ATTRIBUTE_GRAPHS, GRAPHS, Scorer
from k2mdd.search.tones import tone_pass, with_tones


class Searcher:
    def __init__(self, model: Emitter, grammar: Grammar, lexicon: Lexicon | None = None) -> None:
        self.streams, self.grammar = model.streams, grammar
        self.scorer: Scorer = model.scorer
        self.compiler = GraphCompiler(model, grammar, lexicon)
        self._on_attributes = {
            stream.name: GraphCompiler(model, grammar, stream=stream.name)
            for stream in attribute_streams(self.streams)
            if self.scorer.method == ATTRIBUTE_GRAPHS
        }

    def check(self, prompt: Prompt) -> None:
        """Refuse a prompt that would spoil a batch."""
        if not (stream := self.streams[PHONES]).speller:
            return
        every = prompt.words + tuple(word for other in prompt.rewordings for word in other.words)
        for word, plan in zip(every, self.grammar.matcher.plans(Prompt("", every)), strict=True):
            if word.readings and not any(variant.accept for variant in variants_on(plan, stream)):
                raise InputError(f"the model's tokens cannot spell {word.text!r}")

    def batch(self, excerpts: Sequence[Excerpt]) -> Batch:
        sites = Sites([excerpt.plans for excerpt in excerpts], self.grammar.matcher.names)
        frames = EmissionBatch.of([excerpt.emissions for excerpt in excerpts], self.streams)
        return Batch.of(self.compiler, [excerpt.prompt for excerpt in excerpts], sites, frames)

    def search(self, batch: Batch) -> Evidence:
        """With a scorer of frames, the evidence has no verdict on sounds yet."""
        sites, frames, stream = batch.sites, batch.frames, self.streams[PHONES]
        aligning, deciding = first_pass(batch)
        path, slips = best_paths(aligning)
        path = batch.timed(path)
        choice = Choice.of(path, slips, sites)
        alignment = Alignment.of(path, slips, sites, frames.starts, frames.rows)
        if stream.speller:
            alignment = alignment.shared_out(sites)
        passes: list[Pass] = []
        if self.scorer.method == GRAPHS:
            passes += [*deciding, *catch_all(batch, deciding, choice, alignment)]
        for name, compiler in self._on_attributes.items():
            passes.append(Batch.of(compiler, batch.prompts, sites, frames).search(name))
        tone_stream = self.streams.get(TONE)
        if tones := tone_stream and tone_pass(batch, tone_stream, choice, alignment):
            passes, choice = [*passes, tones], with_tones(choice, tones)
        found = Alternatives.join([search.alternatives for search in passes]).averaged()
        found = found.select(choice.spoken[sites.word[found.site]])
        unscored = np.full(len(sites), np.nan), np.zeros(len(sites), dtype=np.int64)
        searched = deciding, tuple(passes), found
        return Evidence(
            sites, self.grammar, stream, frames, choice, alignment, *searched, *unscored
        )


def canonical_paths(batch: Batch, evidence: Evidence) -> Path:
    """The correct units of the canonical graph, for utterances whose best path has an error.

    Any other best path is the canonical graph's already. With a miscue, that graph misaligns.
    """
    alignment = evidence.alignment
    erred = np.isin(alignment.kind, (Kind.ERROR, Kind.UNNAMED))
    again = np.add.reduceat(erred, batch.frames.starts) > 0
    again[alignment.miscues.utterance] = False
    if not again.any():
        return Path.join([])
    plans = [[plan.accepted_only for plan in plans] for plans in batch.sites.plans_by_utterance]
    canonical = batch._replace(sites=replace(batch.sites, plans_by_utterance=plans))
    path = canonical.search(SOUNDS, BEST_PATH_BEAM, only=again).path
    return path.select(path.kind == Kind.CORRECT)
