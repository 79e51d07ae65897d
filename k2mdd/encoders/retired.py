"""What is kept of a network that another has replaced, so that its stored emissions can be read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from k2mdd.data.audio import Samples
from k2mdd.emissions import Emissions
from k2mdd.encoders.description import Head, read_heads
from k2mdd.encoders.encoder import Encoder
from k2mdd.errors import InputError
from k2mdd.lang import load_language
from k2mdd.settings import from_mapping


@dataclass(frozen=True)
class _Description:
    network_id: str
    language: str
    attributes: str
    frame_shift: float
    streams: dict[str, Head]


@dataclass(frozen=True, kw_only=True, eq=False)
class RetiredEncoder(Encoder):
    KIND = "retired"

    described: _Description

    @classmethod
    def read(cls, folder: Path, data: dict[str, Any], device: torch.device) -> Self:
        described = from_mapping(_Description, data)
        language = load_language(described.language, folder)
        heads = read_heads(described.streams, language, described.attributes)
        streams = {n: replace(head, frame_shift=described.frame_shift) for n, head in heads.items()}
        return cls(streams=streams, device=device, described=described)

    def encode(self, recordings: Sequence[Samples]) -> list[Emissions]:
        if recordings:
            raise InputError("this model has no network, so it can judge only stored emissions")
        return []

    def to(self, device: torch.device) -> Self:
        return replace(self, device=device)

    def write(self, folder: Path) -> dict[str, Any]:
        return asdict(self.described)

    @property
    def network_id(self) -> str:
        return self.described.network_id
