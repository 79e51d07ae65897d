"""What a model hands to the search: named streams of frame log-probabilities."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch

from k2mdd.errors import InputError
from k2mdd.lang import AttributeTable, Language, Reading

PHONES = "phones"
TONE = "tone"
FINALS = "finals"  # consonants, and the rest of a syllable as one symbol
TONAL_PHONES = "tonal-phones"  # consonants, and each vowel with each tone
IN_CONTEXT = "tri-"  # before a stream's name: its symbols, split by both neighbours
SILENCE = "sil"  # label 0 of every stream, and the blank of a CTC stream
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
        plain = {PHONES: language.phones, TONE: language.tones, FINALS: language.syllable_parts}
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
    def graph_symbols(self) -> tuple[str, ...]:
        return (*self.symbols, "any-consonant", "any-vowel")

    @property
    def any_consonant(self) -> int:
        return len(self.symbols)

    @property
    def any_vowel(self) -> int:
        return len(self.symbols) + 1

    @functools.cached_property
    def _classes(self) -> torch.Tensor:
        members = torch.zeros(len(self.symbols), 2)
        spells_phones = not self.speller and self.name in (PHONES, *self.table.streams)
        for column, phones in enumerate((self.language.consonants, self.language.vowels)):
            members[
                [self.labels[s] for s in (phones if spells_phones else self.labels)], column
            ] = 1
        return members

    def likelihoods(self, log_probs: torch.Tensor) -> torch.Tensor:
        """Scaled log-likelihoods from log-posteriors, both (frames, symbols)."""
        return (log_probs - log_probs.new_tensor([self.log_priors])) * self.acoustic_scale

    def scores(self, log_probs: torch.Tensor) -> torch.Tensor:
        """`likelihoods`, with two more columns: `any_consonant` and `any_vowel`."""
        classes = self._classes.to(log_probs.device)
        priors = log_probs.new_tensor([self.log_priors])
        pooled = (log_probs.exp() @ classes + 1e-30).log() - (priors.exp() @ classes).log()
        return torch.cat([self.likelihoods(log_probs), pooled * self.acoustic_scale], dim=1)


def attribute_streams(streams: Mapping[str, Stream]) -> list[Stream]:
    return [stream for name, stream in streams.items() if name in stream.table.streams]


@dataclass(frozen=True)
class Emissions:
    """One utterance. Each stream is float32, (frames, symbols), and all are on one device."""

    streams: dict[str, torch.Tensor]
    frame_shift: float
    start: float  # of the first frame, in seconds; a little before 0 where audio was padded
    duration: float  # of the audio, in seconds
    others: tuple["Emissions", ...] = ()  # from the further models of a combination

    def __len__(self) -> int:
        return len(self.streams[PHONES])

    def part(self, first: int, end: int) -> "Emissions":
        opens, closes = (self.start + frame * self.frame_shift for frame in (first, end))
        others = tuple(other._between(opens, closes) for other in self.others)
        streams = {name: frames[first:end] for name, frames in self.streams.items()}
        return replace(self, streams=streams, start=opens, others=others)

    def _between(self, opens: float, closes: float) -> "Emissions":
        first, end = (round((time - self.start) / self.frame_shift) for time in (opens, closes))
        first = min(max(first, 0), len(self) - 1)
        return self.part(first, max(end, first + 1))

    def check(self, streams: Iterable[Stream]) -> None:
        """k2 checks neither the range of labels nor NaN."""
        for stream in streams:
            frames = self.streams.get(stream.name)
            if frames is None or frames.shape != (len(self), len(stream.symbols)):
                raise InputError(f"the emissions do not fit the model's {stream.name} stream")
            if not frames.sum().isfinite():
                raise InputError(f"the {stream.name} emissions hold NaN or infinity")
