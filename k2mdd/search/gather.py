"""Runs every search over a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from k2mdd.emissions import PHONES, TONE, Emissions, Stream
from k2mdd.grammar import Grammar
from k2mdd.grammar.plans import WordPlan
from k2mdd.lang import Prompt
from k2mdd.search.batch import Batch
from k2mdd.search.catch_all import weigh_unnamed
from k2mdd.search.evidence import Alternatives, Evidence, Sites
from k2mdd.search.first_pass import FirstPass, LatticeHook
from k2mdd.search.spans import measure_gop, weigh_distortions, weigh_tones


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
    evidence = Evidence(batch, frames, Sites(batch))
    weighed = FirstPass(evidence, on_lattice).weighed
    parts = [evidence.alternatives, weigh_unnamed(evidence, weighed)]
    parts.append(weigh_distortions(evidence, streams))
    if TONE in streams:
        parts.append(weigh_tones(evidence, streams[TONE]))
    evidence.alternatives = Alternatives.join(parts)
    measure_gop(evidence)
    return evidence
