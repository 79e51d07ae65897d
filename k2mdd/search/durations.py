"""A duration model for syllables, which finds those that were never said.

A graph without omissions hides such a syllable in a frame or two of its neighbour, at little cost.
"""

import itertools
from dataclasses import replace

import numpy as np

from k2mdd.arrays import Bools, Floats, Ints, totals
from k2mdd.emissions import CTC, TONE, EmissionBatch, Stream
from k2mdd.graphs.sites import Sites
from k2mdd.search.findings import Path

_SPARE_SECONDS = 0.03
# A logistic fit to unspoken syllables that were added to native speakers' prompts.
_OWN_LENGTH, _JOINT_LENGTH, _SPARE, _TONE_FIT, _BIAS = -5.2, -3.5, 2.5, -0.5, -3.9
_TONE_REACH_SECONDS, _WORST_TONE_FIT = 0.09, -8.0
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


def word_lengths(path: Path, sites: Sites, stream: Stream) -> tuple[Ints, Bools]:
    """Each word's frames on the best path, and whether they are hardly more than its phones."""
    word = sites.first_word[path.utterance] + path.word
    own = path.site >= 0
    frames = totals(word[own], (path.end - path.start)[own], len(sites.plans)).astype(np.int64)
    return frames, frames - (sites.sizes // 2 - 1) <= stream.frames(_SPARE_SECONDS)


def omission_log_odds(path: Path, sites: Sites, frames: EmissionBatch, stream: Stream) -> Floats:
    """For each word, how much its place on the best path adds to the log odds of its omission.

    It is high for a word that is short for its speaker, whose neighbours are too short to have
    taken its frames, and whose tone is not heard. Only a word with a tone is surely a syllable.
    """
    log_odds = np.zeros(len(sites.plans))
    if not has_syllables(frames, stream):
        return log_odds
    lengths, is_squeezed = word_lengths(path, sites, stream)
    tones = sites.expected[sites.tone] - len(stream.language.phones)
    starts = np.zeros_like(lengths)
    own = path.select(np.flatnonzero(path.site >= 0)[::-1])  # so that first phones are written last
    starts[sites.first_word[own.utterance] + own.word] = frames.starts[own.utterance] + own.start
    suspects = np.flatnonzero(is_squeezed & (tones > 0) & (lengths > 0))
    spare = (lengths - (sites.sizes // 2 - 1)) * stream.frame_shift / _SPARE_SECONDS
    reach = stream.frames(_TONE_REACH_SECONDS)
    tone_frames = frames.streams[TONE].detach().cpu().numpy()
    for number, words in itertools.groupby(suspects, lambda w: sites.utterance[sites.first[w]]):
        first = sites.first_word[number]
        sentence = slice(first, first + sites.word_counts[number])
        if is_squeezed[sentence].all():
            continue
        usual = np.median(lengths[sentence][~is_squeezed[sentence]])
        relative = np.pad(lengths[sentence] / usual, 1, constant_values=1)
        for word in words:
            three = relative[word - first :][:3]
            opens = max(starts[word] - reach, frames.starts[number])
            closes = min(starts[word] + lengths[word] + reach, frames.ends[number])
            tone_fit = max(tone_frames[opens:closes, tones[word]].max(), _WORST_TONE_FIT)
            log_odds[word] = _OWN_LENGTH * np.log(three[1]) + _JOINT_LENGTH * np.log(three.sum())
            log_odds[word] += _SPARE * spare[word] + _TONE_FIT * tone_fit + _BIAS
    return log_odds.clip(min=_LEAST_LOG_ODDS)
