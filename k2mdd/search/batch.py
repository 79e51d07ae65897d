"""Prompts with their frames, ready for one search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from k2mdd.emissions import IN_CONTEXT, Stream
from k2mdd.grammar import Grammar
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.sentences import SentenceGraphs, sentence_graphs
from k2mdd.graphs.units import Array, starts_of
from k2mdd.heads import context_labels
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
    contexts: Array | None = None  # [left, centre, right]: a column of `scores`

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

    def on(
        self, name: str, streams: Mapping[str, Stream], frames: Mapping[str, torch.Tensor]
    ) -> "Batch":
        """The same prompts on another stream, in context if the model has such a head."""
        scores, contexts = scores_in_context(name, streams, frames)
        return replace(self, stream=streams[name], scores=scores, contexts=contexts)

    def subset(self, chosen: Array) -> "Batch":
        prompts, plans = [self.prompts[n] for n in chosen], [self.plans[n] for n in chosen]
        starts, ends = self.starts[chosen], self.ends[chosen]
        return replace(self, prompts=prompts, plans=plans, starts=starts, ends=ends)

    def search(self, beam: float, lenient: bool = False) -> tuple[SentenceGraphs, Lattices]:
        units = sentence_graphs(self.prompts, self.plans, self.stream, self.grammar, lenient)
        spans = self.starts, self.ends
        return units, Lattices(units, self.scores, *spans, beam, self.stream, self.contexts)


def scores_in_context(
    name: str, streams: Mapping[str, Stream], frames: Mapping[str, torch.Tensor]
) -> tuple[torch.Tensor, Array | None]:
    """A stream's scores, then those of its context-dependent head, with the table of these."""
    scores, head = streams[name].scores(frames[name]), streams.get(IN_CONTEXT + name)
    if head is None:
        return scores, None
    joined = torch.cat([scores, head.likelihoods(frames[head.name])], dim=1)
    return joined, context_labels(head) + scores.shape[1]
