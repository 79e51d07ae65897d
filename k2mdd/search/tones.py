"""The pass over tones, whose frames are the words that the first pass placed."""

from dataclasses import replace

import numpy as np

from k2mdd.emissions import TONE, Stream, summed
from k2mdd.graphs.dense import dense_rows
from k2mdd.graphs.tones import tone_graphs
from k2mdd.graphs.units import Kind
from k2mdd.search.alignment import Alignment, Choice
from k2mdd.search.decode import WHOLE_LATTICE_BEAM
from k2mdd.search.evidence import TONES
from k2mdd.search.findings import Pass
from k2mdd.search.first_pass import Batch


def tone_pass(batch: Batch, stream: Stream, choice: Choice, alignment: Alignment) -> Pass | None:
    """None if no spoken word has a tone."""
    sites = batch.sites
    words = np.flatnonzero(choice.spoken & (sites.expected[sites.tone] > 0))
    if not len(words):
        return None
    start, end = alignment.start[sites.tone[words]], alignment.end[sites.tone[words]]
    catch_all = batch.compiler.grammar.catch_all
    graphs = tone_graphs(sites, words, choice.phones(sites, words), end - start, catch_all, stream)
    scores = summed(stream.likelihoods(batch.frames.streams[TONE]), start, end).float()
    counts = np.unique(sites.utterance[sites.tone[words]], return_counts=True)[1]
    dense = dense_rows(scores, counts.cumsum() - counts, counts.cumsum())
    return Pass.search(TONES, graphs, dense, WHOLE_LATTICE_BEAM)


def with_tones(choice: Choice, tones: Pass) -> Choice:
    """With the likeliest of each word's right tones, which is reported unless it is flagged."""
    choices, site = tones.legend.choices, tones.legend.site
    right = np.flatnonzero(choices.kind == Kind.CORRECT)
    rising = right[np.argsort(tones.unit_posteriors[right], kind="stable")]
    allowed, rule = choice.allowed.copy(), choice.rule.copy()
    allowed[site[rising]], rule[site[rising]] = choices.sound[rising], choices.rule[rising]
    return replace(choice, allowed=allowed, rule=rule)
