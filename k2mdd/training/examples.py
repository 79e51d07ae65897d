"""Draws training batches: stretches of speech, syllables joined at random, and lone syllables."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from k2mdd.arrays import Array
from k2mdd.encoders.features import LOG_PITCH, MELS, SUBSAMPLING, VOICING
from k2mdd.encoders.front_end import FrontEnd
from k2mdd.lang import Language, Prompt, Reading, Word
from k2mdd.training import augment
from k2mdd.training.config import AugmentConfig
from k2mdd.training.store import Clip
from k2mdd.training.targets import COLUMNS, IGNORED, Targets, without_doubted

_LONGEST_STRETCH = 130
_NOISE_SHARE = 0.015
_SHORTEST_LONE_TONE = 9  # frames; a shorter syllable owes its tone to its neighbours
_MOST_TALKERS = 4
# While an example is made, its labels have two more columns: a number that differs between
# neighbouring words, and 1 where a word is cut off.
_WORD, _PARTIAL = len(COLUMNS), len(COLUMNS) + 1
_ANY_WORD = Word("?", "?", ())  # a wildcard in the graphs


class Span(NamedTuple):
    """Frames of a batch, and the words that they hold."""

    start: int
    end: int
    prompt: Prompt


class Batch(NamedTuple):
    """Examples end to end with silence between, as utterances lie in detection. On the CPU."""

    inputs: torch.Tensor  # (rows, width)
    labels: Array  # (frames, COLUMNS + 1), where the last column has the onsets
    spans: list[Span]


class _Example(NamedTuple):
    raw: Array
    labels: Array
    words: tuple[Word, ...] = ()
    speaker: str | None = None


class _Urn:
    def __init__(self, weights: Sequence[float]) -> None:
        self._bounds = np.cumsum(weights)

    def draw(self, rng: np.random.Generator) -> int:
        return int(np.searchsorted(self._bounds, rng.random() * self._bounds[-1]))


class Examples:
    """With `transcribe`, the clips' language, batches also have spans for the sequence losses."""

    def __init__(
        self,
        clips: Sequence[Clip],
        targets: Sequence[Targets | None],
        config: AugmentConfig,
        front_end: FrontEnd,
        transcribe: Language | None = None,
    ) -> None:
        self._config, self._front_end, self._rows = config, front_end, front_end.rows_per_frame
        self._language = transcribe
        self._clips = [(c, without_doubted(t, c)) for c, t in zip(clips, targets, strict=True) if t]
        frames: Counter[str] = Counter()
        for clip, aligned in self._clips:
            frames[clip.speaker] += len(aligned.labels)
        # A few speakers own most of a crowd-read corpus, and a few syllables most of any text.
        share = {speaker: max(count, 4000) ** -0.3 for speaker, count in frames.items()}
        self._stretches = _Urn(
            [share[c.speaker] * max(len(t.labels), _LONGEST_STRETCH) for c, t in self._clips]
        )
        self._syllables = [
            (index, start, end, word.readings[0].phones)
            for index, (clip, aligned) in enumerate(self._clips)
            for word, (start, end) in zip(clip.prompt.words, aligned.words.tolist(), strict=False)
            if end - start >= 4
        ]
        counts = Counter(phones for *_, phones in self._syllables)
        weights = [
            share[self._clips[index][0].speaker] * counts[phones] ** -0.6 * min(end - start, 14)
            for index, start, end, phones in self._syllables
        ]
        self._any_syllable = _Urn(weights)
        members = defaultdict(list)
        for number, (index, *_) in enumerate(self._syllables):
            members[self._clips[index][0].speaker].append(number)
        self._by_speaker = {
            speaker: (numbers, _Urn([weights[n] for n in numbers]))
            for speaker, numbers in members.items()
        }

    def batch(self, seconds: float, rng: np.random.Generator) -> Batch:
        """It is longer than `seconds` only if it is one utterance that cannot be cut."""
        front_end = self._front_end
        total = max(2, round(seconds / front_end.row_shift / self._rows))
        inputs, labels, spans, size = [], [], [], 0
        while size < total:
            example = self._example(rng)
            frames = front_end(torch.from_numpy(example.raw)).numpy()
            if self._config.perturb and (front_end.is_default or front_end.is_fbank):
                frames[:, : front_end.config.size] *= rng.uniform(0.92, 1.08)
                augment.mask_bands(frames, rng, front_end.config.size)
            gap, targets = int(rng.integers(3, 12)), _with_onsets(example.labels)
            inputs += [frames, np.zeros((gap * self._rows, frames.shape[1]), np.float32)]
            pause = np.full((gap, targets.shape[1]), IGNORED)
            pause[0] = 0
            labels += [targets, pause]
            whole = size + np.flatnonzero(example.labels[:, _PARTIAL] == 0)
            if len(whole) and any(word.readings for word in example.words):
                spans.append(Span(int(whole[0]), int(whole[-1]) + 1, Prompt("", example.words)))
                if not size and (targets == IGNORED).all():
                    total = max(total, len(targets) + gap)
            size += len(targets) + gap
        tape = torch.from_numpy(np.concatenate(inputs)[: total * self._rows])
        return Batch(tape, np.concatenate(labels)[:total], [s for s in spans if s.end <= total])

    def _example(self, rng: np.random.Generator) -> _Example:
        config, draw = self._config, rng.random()
        tempo = np.exp(rng.uniform(-0.15, config.log_slow_down))
        if rng.random() < _NOISE_SHARE and self._front_end.is_native:
            return _noise(rng)
        if self._syllables and draw < config.spliced:
            example = self._spliced(rng)
        elif self._syllables and draw < config.spliced + config.isolated:
            example = self._isolated(rng)
            is_short = len(example.labels) < 12
            hurried = -config.log_speed_up, 0.15
            tempo = rng.uniform(0.8, 2) if is_short else np.exp(rng.uniform(*hurried))
        else:
            example = self._stretch(rng)
        if not config.perturb:
            return example
        raw, labels = augment.stretch(example.raw, example.labels, tempo)
        if self._front_end.is_native:
            augment.change_voice(raw, rng, config.new_voices, _happens(config.children, rng))
            if _happens(config.talk, rng):
                raw, labels = _between_pauses(raw, labels, rng.integers(0, 15, 2))
                augment.add_talk(raw, self._talkers(example.speaker, rng), rng)
            augment.change_room(raw, rng)
            if _happens(config.clipped, rng):
                augment.clip_peaks(raw, rng)
        return example._replace(raw=raw, labels=labels)

    def _talkers(self, speaker: str | None, rng: np.random.Generator) -> list[Array]:
        """The features of a few utterances, by others than `speaker` if possible."""
        drawn = [self._clips[self._stretches.draw(rng)][0] for _ in range(3 * _MOST_TALKERS)]
        others = [clip for clip in drawn if clip.speaker != speaker] or drawn
        return [clip.features for clip in others[: rng.integers(_MOST_TALKERS) + 1]]

    def _cut(self, index: int, start: int, end: int) -> _Example:
        clip, targets = self._clips[index]
        raw = torch.tensor(clip.features[start * self._rows : end * self._rows]).float().numpy()
        labels, words = np.pad(targets.labels[start:end], ((0, 0), (0, 2))), []
        for first, last in targets.words.tolist():
            if first >= end or last <= start:
                continue
            is_whole = start <= first and last <= end
            labels[max(first - start, 0) : last - start, _WORD:] = index << 16 | last, not is_whole
            if is_whole and last > first and self._language:
                words.append(self._word(targets.labels[first:last, 0]))
        return _Example(raw, labels, tuple(words), clip.speaker)

    def _word(self, labels: Array) -> Word:
        """As it was aligned, so that it keeps its sounds beside any other word."""
        if labels.min() <= 0 or not self._language:
            return _ANY_WORD
        phones = (self._language.phones[label - 1] for label, _ in itertools.groupby(labels))
        return Word("", "", (Reading(tuple(phones), None),))

    def _stretch(self, rng: np.random.Generator) -> _Example:
        index = self._stretches.draw(rng)
        clip, targets = self._clips[index]
        if self._language and not len(targets.words):  # nothing says where its words lie
            doubted = clip.doubted_phones
            words = (_ANY_WORD if n in doubted else w for n, w in enumerate(clip.prompt.words))
            return self._cut(index, 0, len(targets.labels))._replace(words=tuple(words))
        start = rng.integers(max(1, len(targets.labels) - _LONGEST_STRETCH // 2))
        start = max(0, start - _LONGEST_STRETCH // 4)
        return self._cut(index, start, start + _LONGEST_STRETCH)

    def _spliced(self, rng: np.random.Generator) -> _Example:
        first = self._syllables[self._any_syllable.draw(rng)]
        numbers, urn = self._by_speaker[self._clips[first[0]][0].speaker]
        rest = [self._syllables[numbers[urn.draw(rng)]] for _ in range(rng.integers(2, 8))]
        parts = [self._cut(*syllable[:3]) for syllable in (first, *rest)]
        raws, labels, words, speakers = zip(*parts, strict=True)
        return _Example(np.concatenate(raws), np.concatenate(labels), sum(words, ()), speakers[0])

    def _isolated(self, rng: np.random.Generator) -> _Example:
        index, start, end, _ = self._syllables[self._any_syllable.draw(rng)]
        phones, is_short = self._clips[index][1].labels[:, 0], end - start < _SHORTEST_LONE_TONE
        for _ in range(rng.integers(0, 5)):
            start -= start > 0 and phones[start - 1] == 0
            end += end < len(phones) and phones[end] == 0
        raw, labels, words, speaker = self._cut(index, start, end)
        if is_short:
            labels[labels[:, 1] > 0, 1] = IGNORED
        if not self._front_end.is_pretrained and rng.random() < self._config.truncated:
            raw, labels = _cut_tight(raw, labels, rng)
        if self._front_end.is_native and rng.random() < 0.3:  # a pause, which noise may then fill
            raw, labels = _between_pauses(raw, labels, rng.integers(1, 6, 2))
        return _Example(raw, labels, words, speaker)


def _happens(share: float, rng: np.random.Generator) -> bool:
    """What is turned off draws no number, and so leaves the other draws as they are."""
    return share > 0 and rng.random() < share


def _between_pauses(raw: Array, labels: Array, frames: Array) -> tuple[Array, Array]:
    """With so many `frames` of digital silence before and after."""
    pause = np.array([frames, (0, 0)])
    raw = np.pad(raw, pause * SUBSAMPLING, constant_values=augment.SILENT)
    raw[raw[:, VOICING] == augment.SILENT, MELS:] = 0, 5
    return raw, np.pad(labels, pause)


def _with_onsets(labels: Array) -> Array:
    """A batch's labels from an example's. Onsets come last, as a change of tempo drops frames."""
    word = labels[:, _WORD]
    is_first = np.diff(word, prepend=0) != 0
    onsets = np.where(word > 0, np.where(is_first, 1, 2), np.where(labels[:, 0], IGNORED, 0))
    if word.any() and labels[opening := (word > 0).argmax(), _PARTIAL]:
        onsets[opening] = IGNORED  # it began before the example did
    return np.column_stack([labels[:, :_WORD], onsets])


def _cut_tight(raw: Array, labels: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Loses the onset and tail of a syllable. Its last sound must then be told from the rest."""
    speech = np.flatnonzero(labels[:, 0])
    if len(speech) < 7:
        return raw, labels
    start = speech[0]
    end = start + int(rng.integers(max(6, int(len(speech) * 0.45)), len(speech) + 1))
    start += rng.integers(0, 3) * bool((labels[start : start + 4, 0] == labels[start, 0]).all())
    # Each sound that was cut off keeps one frame, as it will in an alignment.
    lost = [at for at in range(end, speech[-1] + 1) if labels[at, 0] != labels[at - 1, 0]]
    labels[end - len(lost) : end] = labels[lost]
    return raw[start * SUBSAMPLING : end * SUBSAMPLING], labels[start:end]


def _noise(rng: np.random.Generator) -> _Example:
    """With no speech to set the level, noise is normalised to be as loud as speech."""
    frames = int(rng.integers(15, 60))
    raw = np.zeros((frames * SUBSAMPLING, MELS + 2), np.float32)
    raw[:, :MELS] = augment.noise_banks(len(raw), rng) - 8
    raw[:, VOICING] = rng.uniform(0.05, 0.3, len(raw))
    raw[:, LOG_PITCH] = rng.uniform(4.2, 6.2, len(raw))
    return _Example(raw, np.zeros((frames, _PARTIAL + 1), int))
