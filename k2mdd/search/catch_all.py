"""The second pass: any other sound, none, or one more at each phone, in a window around it."""

import functools

import numpy as np

from k2mdd.emissions import CTC, PHONES, Stream
from k2mdd.grammar.grammar import CATCH_ALL
from k2mdd.graphs.units import EMPTY, Array, Kind
from k2mdd.graphs.windows import ABSENT, window_graphs
from k2mdd.search.evidence import NO_ALTERNATIVES, Alternatives, Evidence, sum_over
from k2mdd.search.lattice import Lattices

BEAM = 14.0
_NEIGHBOUR_SECONDS = 0.09
# Every phone competes on its summed posterior in the phone's frames, and the best are searched.
_SUBSTITUTES, _LEAST_POSTERIOR = 3, 0.05
# How the grammar's catch-all prior is shared out.
SHARES = _ONE_SUBSTITUTE, _DELETION, _INSERTION = 0.2, 0.1, 0.02
_WINDOWS_IN_A_CALL = 4096


def weigh_unnamed(evidence: Evidence, weighed: Array) -> Alternatives:
    """`weighed` marks what the first pass has judged under a rule's name."""
    sites = evidence.sites
    chosen = np.flatnonzero(sites.is_phone & sites.spoken[sites.word] & (sites.allowed >= 0))
    if not evidence.batch.grammar.catch_all or not len(chosen):
        return NO_ALTERNATIVES
    groups = np.array_split(chosen, -(-len(chosen) // _WINDOWS_IN_A_CALL))
    return Alternatives.join([_weigh(evidence, group, weighed) for group in groups])


def _weigh(evidence: Evidence, site: Array, weighed: Array) -> Alternatives:
    sites, batch = evidence.sites, evidence.batch
    start, end, held = sites.start[site], sites.end[site], sites.allowed[site]
    has_left = start > batch.starts[sites.utterance[site]]
    has_right = end < batch.ends[sites.utterance[site]]
    before, after = start - 1, np.minimum(end, len(batch.scores) - 1)
    left = np.where(has_left, evidence.frame_label[before], EMPTY)
    right = np.where(has_right, evidence.frame_label[after], EMPTY)
    margin, opens = batch.stream.frames(_NEIGHBOUR_SECONDS), evidence.frame_run[before, 0]
    is_spike = (batch.stream.topology == CTC) & (left > 0)  # which only its first frame shows
    opens = np.where(is_spike, opens, np.maximum(opens, start - margin))
    closes = np.minimum(evidence.frame_run[after, 1], end + margin)
    opens, closes = np.where(has_left, opens, start), np.where(has_right, closes, end)

    middle = (start + end) // 2
    spans = np.concatenate([start, opens, middle]), np.concatenate([end, middle, closes])
    inside, early, late = np.split(sum_over(evidence.streams[PHONES].exp(), *spans), 3)
    phones = np.arange(inside.shape[1])
    agreement = _agreement(batch.stream)
    is_last = sites.is_tone[site + 2]
    # A neighbour's sound in its place is a deletion, and would count that twice.
    barred = (phones == 0) | (phones == held[:, None])
    barred |= (phones == left[:, None]) | (phones == right[:, None])
    for consonant in (left.clip(min=0), (sites.allowed * sites.is_phone)[site - 2].clip(min=0)):
        barred |= is_last[:, None] & (agreement[consonant][:, : len(phones)] == held[:, None])

    substitutes = _best(inside, barred | weighed[site, :-1], _SUBSTITUTES, keep_first=True)
    deletion = np.where(weighed[site, -1] | (end == start), ABSENT, EMPTY)[:, None]
    # A sound that can replace the phone must not also count as added to a squeezed copy of it.
    erred = (evidence.frame_kind == Kind.ERROR).cumsum()
    tone = sites.tone[sites.word[site]]
    erred = np.append(0, erred)[sites.end[tone]] > np.append(0, erred)[sites.start[tone]]
    barred |= weighed[site, :-1] | erred[:, None]
    added_before = _best(early, barred | weighed[site - 1, :-1], 1)
    added_after = _best(late, barred | weighed[site + 1, :-1] | ~is_last[:, None], 1)
    held = held[:, None]
    first = np.hstack([held, substitutes, deletion, added_before, held])
    first[added_after[:, 0] == ABSENT, -1] = ABSENT
    second = np.hstack([np.full((len(site), _SUBSTITUTES + 2), EMPTY), held, added_after])
    # The last vowel follows the consonant before it, as it does after a named rule.
    rights = np.repeat(right[:, None], first.shape[1], axis=1)
    precedes_last = np.flatnonzero(~is_last & sites.is_tone[np.minimum(site + 4, len(sites) - 1)])
    precedes_last = precedes_last[right[precedes_last] > 0]
    consonant = np.where(second >= 0, second, first)[precedes_last].clip(min=0)
    rights[precedes_last] = agreement[consonant, rights[precedes_last]]

    graphs = window_graphs(left, first, second, rights)
    posterior = Lattices(graphs, batch.scores, opens, closes, BEAM, batch.stream).posteriors()
    log_mass = np.log(np.maximum(posterior[graphs.choice_arcs], np.exp(-BEAM)))
    log_mass[graphs.choice_arcs < 0] = -BEAM
    rivals = np.repeat(log_mass[:, :1], first.shape[1] - 1, axis=1)
    rivals[:, -2:] = log_mass[:, :-2].max(axis=1, keepdims=True)
    window, choice = np.nonzero((graphs.choice_arcs >= 0)[:, 1:])
    label = np.hstack([substitutes, deletion, added_before, added_after])
    shares = np.array([_ONE_SUBSTITUTE] * _SUBSTITUTES + [_DELETION, _INSERTION, _INSERTION])
    prior = batch.grammar.catch_all
    return Alternatives(
        site=site[window] + np.array([0] * (_SUBSTITUTES + 1) + [-1, 1])[choice],
        rule=np.full(len(window), batch.grammar.matcher.rule_ids[CATCH_ALL]),
        label=label[window, choice],
        branch=np.full(len(window), -1),
        log_odds=np.log(shares * prior / (1 - prior))[choice],
        ratio=_ratio(log_mass[window, choice + 1], rivals[window, choice]),
        support=np.zeros(len(window)),
    )


def _ratio(wrong: Array, correct: Array) -> Array:
    """A choice that fell out of the beam has lost, even if the correct sound fell out too."""
    return np.where(wrong > -BEAM + 1e-6, wrong - correct, -BEAM)


def _best(posteriors: Array, barred: Array, count: int, keep_first: bool = False) -> Array:
    posteriors = np.where(barred, -1, posteriors)
    rows, best = np.arange(len(posteriors)), np.empty((len(posteriors), count), dtype=np.int64)
    for rank in range(count):
        label = posteriors.argmax(axis=1)
        least = 0 if keep_first and not rank else _LEAST_POSTERIOR
        best[:, rank] = np.where(posteriors[rows, label] >= least, label, ABSENT)
        posteriors[rows, label] = -1
    return best


@functools.cache
def _agreement(stream: Stream) -> Array:
    """[consonant, vowel]: the form that a word's last vowel takes."""
    size = len(stream.graph_symbols)
    table = np.tile(np.arange(size), (size, 1))
    for (consonant, vowel), form in stream.language.agreement.items():
        table[stream.labels[consonant], stream.labels[vowel]] = stream.labels[form]
    return table
