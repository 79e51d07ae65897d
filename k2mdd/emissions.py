"""What a model hands to the search: named streams of frame log-probabilities."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from k2mdd.arrays import Floats, Ints, starts_of
from k2mdd.errors import InputError
from k2mdd.lang import AttributeTable, Language, Reading
from k2mdd.result import AudioQuality

PHONES = "phones"
TONE = "tone"
FINALS = "finals"  # consonants, and the rest of a syllable as one symbol
ONSETS = "onsets"  # whether a frame is the first of a syllable
TONAL_PHONES = "tonal-phones"  # consonants, and each vowel with each tone
IN_CONTEXT = "tri-"  # before a stream's name: its symbols, split by both neighbours
SILENCE = "sil"  # label 0 of every stream, and the blank of a CTC stream
ONSET_SYMBOLS = "first", "later"
HMM, CTC = "hmm", "ctc"

# Every way to write a whole word in a model's own units; none if they cannot write it.
Speller = Callable[[Reading], Sequence[tuple[int, ...]]]


@dataclass(frozen=True, eq=False)
class Stream:
    """The symbols of one output, and how a search must read them."""

    name: str
    symbols: tuple[str, ...]
    language: Language
    table: AttributeTable
    log_priors: tuple[float, ...]
    acoustic_scale: float = 1.0
    frame_shift: float = 0.03
    topology: str = HMM  # blank-free: a symbol lasts one frame or more
    speller: Speller | None = None  # for symbols that are not phones

    @classmethod
    def create(cls, name: str, language: Language, table: AttributeTable) -> "Stream":
        """The stream of phones, of tones, or one of the table's, with flat priors."""
        plain = {
            PHONES: language.phones,
            TONE: language.tones,
            FINALS: language.syllable_parts,
            ONSETS: ONSET_SYMBOLS,
        }
        symbols = plain.get(name) or tuple(
            dict.fromkeys(table.symbol(name, phone) for phone in language.phones)
        )
        return cls(name, (SILENCE, *symbols), language, table, (0.0,) * (len(symbols) + 1))

    @functools.cached_property
    def labels(self) -> dict[str, int]:
        """The label of each symbol or, in an attribute stream, the one that spells each phone."""
        if self.name not in self.table.streams:
            return {symbol: label for label, symbol in enumerate(self.symbols) if label}
        return {
            phone: self.symbols.index(self.table.symbol(self.name, phone))
            for phone in self.language.phones
        }

    def distorted(self, phone: str, attribute: str, value: str) -> int | None:
        """The label of `phone` with one attribute changed, if this stream can tell."""
        if attribute not in self.table.streams.get(self.name, ()):
            return None
        symbol = self.table.symbol(self.name, phone, {attribute: value})
        return self.symbols.index(symbol) if symbol in self.symbols else None

    def frames(self, seconds: float) -> int:
        return max(1, round(seconds / self.frame_shift))

    @property
    def any_consonant(self) -> int:
        return len(self.symbols)

    @property
    def any_vowel(self) -> int:
        return len(self.symbols) + 1

    @functools.cached_property
    def classes(self) -> list[list[int]]:
        """The labels that `any_consonant` stands for, and those of `any_vowel`."""
        spells_phones = not self.speller and self.name in (PHONES, *self.table.streams)
        return [
            sorted({self.labels[symbol] for symbol in (phones if spells_phones else self.labels)})
            for phones in (self.language.consonants, self.language.vowels)
        ]

    @functools.cached_property
    def _members(self) -> torch.Tensor:
        members = torch.zeros(len(self.symbols), 2)
        for column, labels in enumerate(self.classes):
            members[labels, column] = 1
        return members

    def likelihoods(self, log_probs: torch.Tensor) -> torch.Tensor:
        """Scaled log-likelihoods from log-posteriors, both (frames, symbols)."""
        return (log_probs - log_probs.new_tensor([self.log_priors])) * self.acoustic_scale

    def scores(self, log_probs: torch.Tensor) -> torch.Tensor:
        """`likelihoods`, with two more columns: `any_consonant` and `any_vowel`."""
        classes = self._members.to(log_probs.device)
        priors = log_probs.new_tensor([self.log_priors])
        pooled = (log_probs.exp() @ classes + 1e-30).log() - (priors.exp() @ classes).log()
        return torch.cat([self.likelihoods(log_probs), pooled * self.acoustic_scale], dim=1)


def attribute_streams(streams: Mapping[str, Stream]) -> list[Stream]:
    return [stream for name, stream in streams.items() if name in stream.table.streams]


@dataclass(frozen=True)
class Emissions:
    """One utterance's log-probabilities.

    Attributes:
        streams: by name, float32 tensors of shape (frames, symbols), all on one device.
        frame_shift: in seconds.
        start: of the first frame, in seconds; a little before 0 where audio was padded.
        duration: of the audio, in seconds.
        audio: what `Model.encode` measured of the recording.
        earlier: the id of the network that stored them, if it is one of the model's `earlier`.
    """

    streams: dict[str, torch.Tensor]
    frame_shift: float
    start: float
    duration: float
    audio: AudioQuality | None = None
    earlier: str = ""

    @classmethod
    def from_padded(
        cls,
        log_probs: torch.Tensor | Mapping[str, torch.Tensor],
        lengths: torch.Tensor | Sequence[int],
        frame_shift: float,
    ) -> list[Self]:
        """One for each row of a network's output. Gradients pass through to it.

        Args:
            log_probs: (utterances, frames, symbols), for the phones or by the stream's name.
            lengths: (utterances,), in frames.
        """
        streams = log_probs if isinstance(log_probs, Mapping) else {PHONES: log_probs}
        sizes = torch.as_tensor(lengths).tolist()
        for frames in streams.values():
            if frames.ndim != 3 or len(frames) != len(sizes) or max(sizes) > frames.shape[1]:
                raise InputError(f"lengths {sizes} do not fit the shape {tuple(frames.shape)}")
        rows = zip(*(frames.float().unbind() for frames in streams.values()), strict=True)
        return [
            cls(dict(zip(streams, cut, strict=True)), frame_shift, 0.0, size * frame_shift)
            for row, size in zip(rows, sizes, strict=True)
            for cut in [[frames[:size] for frames in row]]
        ]

    def __len__(self) -> int:
        return len(next(iter(self.streams.values())))

    def part(self, first: int, end: int) -> "Emissions":
        """The frames from `first` up to `end`."""
        streams = {name: frames[first:end] for name, frames in self.streams.items()}
        return replace(self, streams=streams, start=self.start + first * self.frame_shift)

    def during(self, other: "Emissions") -> "Emissions":
        """The frames, one at least, in the time that `other` covers."""
        times = other.start, other.start + len(other) * other.frame_shift
        first, end = (round((time - self.start) / self.frame_shift) for time in times)
        first = min(max(first, 0), len(self) - 1)
        return self.part(first, max(end, first + 1))

    def check_shapes(self, streams: Iterable[Stream]) -> None:
        for stream in streams:
            frames = self.streams.get(stream.name)
            if frames is None or frames.shape != (len(self), len(stream.symbols)):
                found = "none" if frames is None else tuple(frames.shape)
                raise InputError(
                    f"the emissions do not fit the model's {stream.name} stream, which has the "
                    f"shape ({len(self)}, {len(stream.symbols)}); theirs is {found}"
                )


@dataclass(frozen=True)
class EmissionBatch:
    """Utterances laid end to end: one tensor, (rows, symbols), for each stream."""

    streams: dict[str, torch.Tensor]
    starts: Ints  # each utterance's first row
    ends: Ints

    @classmethod
    def of(cls, utterances: Sequence[Emissions], names: Iterable[str]) -> Self:
        lengths = np.array([len(emissions) for emissions in utterances])
        streams = {name: torch.cat([e.streams[name] for e in utterances]) for name in names}
        return cls(streams, starts_of(lengths), lengths.cumsum())

    @property
    def rows(self) -> int:
        return int(self.ends[-1])


def summed(values: torch.Tensor, starts: Ints, ends: Ints) -> torch.Tensor:
    """The sum of the rows of `values` in each span: float64, (spans, columns), on its device."""
    running = torch.nn.functional.pad(values.double().cumsum(0), (0, 0, 1, 0))
    first, last = (torch.from_numpy(rows).to(values.device) for rows in (starts, ends))
    return running[last] - running[first]


def sum_over(values: torch.Tensor, starts: Ints, ends: Ints) -> Floats:
    """`summed`, on the host."""
    return np.asarray(summed(values.detach(), starts, ends).cpu().numpy())
