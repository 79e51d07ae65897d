"""What every encoder is: something that turns audio into streams of log-probabilities."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import torch

from k2mdd.data.audio import Samples
from k2mdd.emissions import PHONES, Emissions, Stream
from k2mdd.lang import Language

_LANGUAGE_FOLDER = "language"


@dataclass(frozen=True, kw_only=True, eq=False)
class Encoder(ABC):
    KIND: ClassVar[str]

    streams: dict[str, Stream]
    device: torch.device

    @abstractmethod
    def encode(self, recordings: Sequence[Samples]) -> list[Emissions]:
        """The emissions of each recording, on the encoder's device.

        Args:
            recordings: float32 arrays of shape (samples,), at 16 kHz, of any lengths.
        """

    @abstractmethod
    def to(self, device: torch.device) -> Self:
        """A copy that runs on `device`."""

    @abstractmethod
    def write(self, folder: Path) -> dict[str, Any]:
        """Writes the encoder's files, and returns the rest of it for `model.json`."""

    @property
    @abstractmethod
    def network_id(self) -> str:
        """Identifies the weights, so that stored emissions are never read with other ones."""

    @property
    def language(self) -> Language:
        return self.streams[PHONES].language

    @property
    def rounding(self) -> bytes:
        """The file of a faster network that runs in place of the exact one, if there is one."""
        return b""

    def given_emissions(self, source: Any) -> Emissions | None:
        """Emissions that an utterance's source holds for this encoder; None if it must run."""
        return None

    def write_language(self, folder: Path) -> str:
        """How `model.json` names the language. A user's is copied in, so the folder is whole."""
        if self.language.reference == self.language.code:
            return self.language.code
        self.language.copy_to(folder / _LANGUAGE_FOLDER)
        return _LANGUAGE_FOLDER


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
