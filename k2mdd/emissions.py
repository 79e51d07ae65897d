"""What a model hands to the search: named streams of frame log-probabilities."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from k2mdd.errors import InputError
from k2mdd.lang import AttributeTable, Language

PHONES = "phones"
TONE = "tone"
FINALS = "finals"  # consonants, and the rest of a syllable as one symbol
SILENCE = "sil"  # label 0 of every stream


@dataclass(frozen=True, eq=False)
class Stream:
    """The symbols of one output, in a blank-free topology: a symbol lasts one frame or more."""

    name: str
    symbols: tuple[str, ...]
    language: Language
    table: AttributeTable
    log_priors: tuple[float, ...]
    acoustic_scale: float = 1.0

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
        """The label that spells each phone, or each tone or final in those streams."""
        if self.name in (PHONES, TONE, FINALS):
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
        for column, phones in enumerate((self.language.consonants, self.language.vowels)):
            for sound in self.labels if self.name in (TONE, FINALS) else phones:
                members[self.labels[sound], column] = 1
        return members

    def scores(self, log_probs: torch.Tensor) -> torch.Tensor:
        """Scaled log-likelihoods, (frames, symbols + 2), from log-posteriors, (frames, symbols).

        The last two columns are `any_consonant` and `any_vowel`.
        """
        classes = self._classes.to(log_probs.device)
        priors = log_probs.new_tensor([self.log_priors])
        pooled = (log_probs.exp() @ classes + 1e-30).log() - (priors.exp() @ classes).log()
        return torch.cat([log_probs - priors, pooled], dim=1) * self.acoustic_scale


@dataclass(frozen=True)
class Emissions:
    """One utterance. Each stream is float32, (frames, symbols), and all are on one device."""

    streams: dict[str, torch.Tensor]
    frame_shift: float
    start: float  # of the first frame, in seconds; a little before 0 where audio was padded
    duration: float  # of the audio, in seconds

    def __len__(self) -> int:
        return len(self.streams[PHONES])

    def part(self, first: int, end: int) -> "Emissions":
        streams = {name: frames[first:end] for name, frames in self.streams.items()}
        return replace(self, streams=streams, start=self.start + first * self.frame_shift)

    def check(self, streams: Sequence[Stream]) -> None:
        """k2 checks neither the range of labels nor NaN."""
        for stream in streams:
            frames = self.streams.get(stream.name)
            if frames is None or frames.shape != (len(self), len(stream.symbols)):
                raise InputError(f"the emissions do not fit the model's {stream.name} stream")
            if not frames.sum().isfinite():
                raise InputError(f"the {stream.name} emissions hold NaN or infinity")
