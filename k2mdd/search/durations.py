"""A duration model for syllables, which finds those that were never said.

A graph without omissions hides such a syllable in a frame or two of its neighbour, at little cost.
"""

from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np
import torch

from k2mdd.arrays import Bools, Floats, Ints, spread, starts_of, totals
from k2mdd.emissions import CTC, ONSETS, TONE, EmissionBatch, Stream
from k2mdd.graphs.sites import Sites
from k2mdd.search.findings import Path

_SPARE_SECONDS, _MOST_SPARE = 0.03, 3
_REACH_SECONDS, _WORST_TONE_FIT, _LEAST_ONSETS = 0.09, -8.0, 0.03
# Logistic weights of the signs. egs/default/fit_omissions.py fits the second.
_IF_SQUEEZED = -4.4, -5.2, -3.5, 2.5, -0.5
_IF_LONGER = -10.0, -1.33, 2.37, 1.06, -0.46, -1.0, 2.71, 1.7, 1.06, -0.98, 3.09, 0.73, -0.48
_LEAST_LOG_ODDS = -2.0  # or the lattice could not overrule it


def evened(path: Path) -> Path:
    """Syllables that meet in one vowel, as in fu2 wu4, share its frames equally.

    Every division of them scores the same, so the search's own is arbitrary.
    """
    rows = np.flatnonzero(path.end > path.start)
    own = path.select(rows)
    joins = (np.diff(own.label) == 0) & (np.diff(own.word) != 0) & (np.diff(own.utterance) == 0)
    joins &= (own.site[1:] >= 0) & (own.site[:-1] >= 0)
    opens_run = np.append(True, ~joins)[: len(rows)]
    run, first = opens_run.cumsum() - 1, np.flatnonzero(opens_run)
    size, rank = np.bincount(run)[run], np.arange(len(run)) - first[run]
    opens, length = own.start[first][run], np.add.reduceat(own.end - own.start, first)[run]
    start, end = path.start.copy(), path.end.copy()
    start[rows], end[rows] = (opens + length * place // size for place in (rank, rank + 1))
    return replace(path, start=start, end=end)


def has_syllables(frames: EmissionBatch, stream: Stream) -> bool:
    return stream.topology != CTC and TONE in frames.streams


class Timing(NamedTuple):
    """Of each word on a best path that has no omissions."""

    start: Ints  # its first row
    frames: Ints
    spare: Floats  # beyond one frame for each phone, in units of `_SPARE_SECONDS`
    is_squeezed: Bools

    @classmethod
    def of(cls, path: Path, sites: Sites, first_rows: Ints, stream: Stream) -> "Timing":
        path = path.select(np.flatnonzero(path.site >= 0)[::-1])  # first phones are written last
        word = sites.first_word[path.utterance] + path.word
        frames = totals(word, path.end - path.start, len(sites.plans)).astype(np.int64)
        start = first_rows.repeat(sites.word_counts)
        start[word] += path.start
        spare = frames - (sites.sizes // 2 - 1)
        is_squeezed = spare <= stream.frames(_SPARE_SECONDS)
        return cls(start, frames, spare * stream.frame_shift / _SPARE_SECONDS, is_squeezed)


def omission_log_odds(
    timing: Timing, sites: Sites, frames: EmissionBatch, stream: Stream
) -> Floats:
    """For each word, how much its place on the best path adds to the log odds of its omission.

    It is high for a squeezed word that is short for its speaker, whose neighbours are too short to
    have taken its frames, and whose tone is not heard; and for a longer word that never began.
    """
    if not has_syllables(frames, stream):
        return np.zeros(len(sites.plans))
    signs = omission_signs(timing, sites, frames, stream)
    has_pace = ~np.logical_and.reduceat(timing.is_squeezed, sites.first_word)
    log_odds = signs[:, : len(_IF_SQUEEZED)] @ _IF_SQUEEZED * has_pace.repeat(sites.word_counts)
    longer = signs @ _IF_LONGER if ONSETS in frames.streams else 0
    log_odds = np.where(timing.is_squeezed, log_odds, longer).clip(min=_LEAST_LOG_ODDS)
    # Only a word with a tone is surely a syllable.
    return np.asarray(log_odds * (sites.expected[sites.tone] > 0) * (timing.frames > 0))


def omission_signs(timing: Timing, sites: Sites, frames: EmissionBatch, stream: Stream) -> Floats:
    """(words, signs), which docs/scoring.md defines. The last eight need a stream of onsets."""
    utterance = sites.utterance[sites.first]
    is_first = np.diff(utterance, prepend=-1) != 0
    is_last = np.roll(is_first, -1)

    def with_neighbours(values: Floats) -> Floats:
        before, after = np.roll(values, 1), np.roll(values, -1)
        return np.where(is_first, 1, before) + values + np.where(is_last, 1, after)

    lengths = timing.frames.clip(min=1)
    sentences = (np.split(x, sites.first_word[1:]) for x in (lengths, timing.is_squeezed))
    usual = [median(n[~is_short].tolist() or [1]) for n, is_short in zip(*sentences, strict=True)]
    own = lengths / np.array(usual)[utterance]
    both = torch.cat([frames.streams[n] for n in (TONE, ONSETS) if n in frames.streams], dim=1)
    tones, onsets = np.split(both.detach().cpu().numpy(), [frames.streams[TONE].shape[1]], axis=1)
    reach = stream.frames(_REACH_SECONDS)
    opens = np.maximum(timing.start - reach, frames.starts[utterance])
    sizes = np.minimum(timing.start + lengths + reach, frames.ends[utterance]) - opens
    tone = (sites.expected[sites.tone] - len(stream.language.phones)).clip(min=0)
    heard = np.maximum.reduceat(tones[spread(opens, sizes), tone.repeat(sizes)], starts_of(sizes))
    signs = [np.ones_like(own), np.log(own), np.log(with_neighbours(own))]
    signs += [timing.spare.clip(max=_MOST_SPARE), heard.clip(min=_WORST_TONE_FIT)]
    if ONSETS in frames.streams:
        # Each word takes the onsets that are nearer to its start than to any other's.
        running = np.append(0, np.exp(onsets[:, 1]).cumsum(dtype=np.float64))
        middle = (timing.start + np.roll(timing.start, -1) + 1) / 2
        closes = np.where(is_last, timing.start + (lengths + 1) / 2, middle)
        edges = np.where(is_first, opens, np.roll(closes, 1)), closes
        begun = np.diff(np.interp(edges, np.arange(len(running)), running), axis=0)[0]
        counts = begun, with_neighbours(begun.clip(max=1)) - 2
        missing = [-np.log(count.clip(0, 1) + _LEAST_ONSETS) for count in counts]
        # The longer the word, the less can its onset be missed.
        room = np.log(lengths * stream.frame_shift / _SPARE_SECONDS)
        # Where it goes on in its neighbour's vowel, the phones tell nothing.
        sounds = sites.expected[sites.first + 1], np.roll(sites.expected[sites.tone - 2], 1)
        blends = (sounds[0] == sounds[1]) & ~is_first
        signs += [*missing, *(x * y for x in (room, blends) for y in (1, *missing))]
    return np.column_stack(signs)
