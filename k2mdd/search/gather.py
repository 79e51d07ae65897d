"""Runs every search over a batch."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from k2mdd.emissions import FINALS, IN_CONTEXT, PHONES, TONE, Emissions, Stream
from k2mdd.grammar import Grammar
from k2mdd.grammar.plans import WordPlan
from k2mdd.lang import Prompt
from k2mdd.search.attribute_graphs import weigh_on_attributes
from k2mdd.search.batch import Batch
from k2mdd.search.catch_all import weigh_unnamed
from k2mdd.search.evidence import Alternatives, Evidence, Sites
from k2mdd.search.finals import add_support
from k2mdd.search.first_pass import FirstPass, LatticeHook
from k2mdd.search.frame_scores import measure_gop, weigh_frame_scores
from k2mdd.search.method import ATTRIBUTE_GRAPHS, GRAPHS, Scorer
from k2mdd.search.spans import weigh_distortions, weigh_tones
from k2mdd.search.whole_words import WordPass, weigh_whole_words


@dataclass(frozen=True)
class Excerpt:
    """An utterance, or as much of a long one as one search takes."""

    prompt: Prompt
    plans: Sequence[WordPlan]
    emissions: Emissions


def gather_evidence(
    excerpts: Sequence[Excerpt],
    streams: Mapping[str, Stream],
    grammar: Grammar,
    scorer: Scorer,
    on_lattice: LatticeHook | None = None,
) -> Evidence:
    frames = {name: torch.cat([e.emissions.streams[name] for e in excerpts]) for name in streams}
    batch = Batch.create(
        [excerpt.prompt for excerpt in excerpts],
        [excerpt.emissions.streams[PHONES] for excerpt in excerpts],
        streams[PHONES],
        grammar,
        [excerpt.plans for excerpt in excerpts],
    )
    if IN_CONTEXT + PHONES in streams:
        batch = batch.on(PHONES, streams, frames)
    evidence = Evidence(batch, frames, Sites(batch))
    if batch.stream.speller:
        WordPass(evidence, on_lattice)
        evidence.alternatives = weigh_whole_words(evidence)
        return evidence
    weighed = FirstPass(evidence, on_lattice).weighed
    parts = [weigh_tones(evidence, streams[TONE])] if TONE in streams else []
    spans = measure_gop(evidence)
    if scorer.method == GRAPHS:
        sounds = Alternatives.join([evidence.alternatives, weigh_unnamed(evidence, weighed)])
        parts.append(
            add_support(sounds, evidence, streams[FINALS]) if FINALS in streams else sounds
        )
        parts.append(weigh_distortions(evidence, streams))
    elif scorer.method == ATTRIBUTE_GRAPHS:
        parts.append(weigh_on_attributes(evidence, streams))
    else:
        parts.append(weigh_frame_scores(evidence, spans, streams, scorer))
    evidence.alternatives = Alternatives.join(parts)
    return evidence


class EvidenceCache:
    """Lets systems that share a model, grammar and scorer share its search of the same frames."""

    def __init__(self) -> None:
        self._found: dict[object, tuple[Evidence, float, object]] = {}
        self.saved_seconds = 0.0

    def gather(
        self,
        excerpts: Sequence[Excerpt],
        streams: Mapping[str, Stream],
        grammar: Grammar,
        scorer: Scorer,
    ) -> Evidence:
        parts = [
            (e.prompt, len(e.emissions), *(own.data_ptr() for own in e.emissions.streams.values()))
            for e in excerpts
        ]
        key = (id(grammar), scorer, *streams.values(), *parts)
        if key in self._found:
            self.saved_seconds += self._found[key][1]
        else:
            began = time.process_time()
            evidence = gather_evidence(excerpts, streams, grammar, scorer)
            # The excerpts are kept, so that no other frames can take their addresses.
            self._found[key] = evidence, time.process_time() - began, excerpts
        return self._found[key][0]
