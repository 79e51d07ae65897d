"""Prompts with their frames, ready for one search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from k2mdd.emissions import Stream
from k2mdd.grammar import Grammar
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.sentences import SentenceGraphs, sentence_graphs
from k2mdd.graphs.units import Array, starts_of
from k2mdd.lang import Prompt
from k2mdd.search.lattice import Lattices

# For a search that wants only the best path. It must outweigh float32 rounding.
NARROW_BEAM = 0.1


@dataclass(frozen=True)
class Batch:
    prompts: Sequence[Prompt]
    plans: Sequence[Sequence[WordPlan]]
    grammar: Grammar
    stream: Stream
    scores: torch.Tensor  # the frames of all utterances, one after another
    starts: Array
    ends: Array

    @classmethod
    def create(
        cls,
        prompts: Sequence[Prompt],
        log_probs: Sequence[torch.Tensor],
        stream: Stream,
        grammar: Grammar,
        plans: Sequence[Sequence[WordPlan]] | None = None,
    ) -> "Batch":
        lengths = np.array([len(frames) for frames in log_probs])
        plans = plans or [grammar.matcher.plans(prompt) for prompt in prompts]
        scores, starts = stream.scores(torch.cat(list(log_probs))), starts_of(lengths)
        return cls(prompts, plans, grammar, stream, scores, starts, starts + lengths)

    def subset(self, chosen: Array) -> "Batch":
        prompts, plans = [self.prompts[n] for n in chosen], [self.plans[n] for n in chosen]
        starts, ends = self.starts[chosen], self.ends[chosen]
        return replace(self, prompts=prompts, plans=plans, starts=starts, ends=ends)

    def search(self, beam: float, lenient: bool = False) -> tuple[SentenceGraphs, Lattices]:
        units = sentence_graphs(self.prompts, self.plans, self.stream, self.grammar, lenient)
        return units, Lattices(units, self.scores, self.starts, self.ends, beam)
