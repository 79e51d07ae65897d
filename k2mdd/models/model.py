"""A trained model and its folder: `model.json` and `weights.safetensors`."""

import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt
import safetensors.torch
import torch

from k2mdd.emissions import Emissions, Stream
from k2mdd.errors import InputError
from k2mdd.lang import load_language
from k2mdd.models import features
from k2mdd.models.network import Network, NetworkConfig
from k2mdd.scoring.calibration import Calibration
from k2mdd.settings import check_version, from_mapping, read_text

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("shipped")
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"

_BLOCK = 1024  # frames in one call of the network; one shape lets the kernels be reused


@dataclass(frozen=True)
class _StreamEntry:
    symbols: tuple[str, ...]
    log_priors: tuple[float, ...]
    acoustic_scale: float


@dataclass(frozen=True)
class _Description:
    version: int
    language: str
    attributes: str
    network: NetworkConfig
    streams: dict[str, _StreamEntry]
    calibration: Calibration


@dataclass(frozen=True)
class Model:
    network: Network  # folded
    streams: dict[str, Stream]
    calibration: Calibration = Calibration()

    @classmethod
    def load(cls, folder: str | Path | None = None, device: str | torch.device = "cpu") -> "Model":
        """The model in `folder`, or the shipped Mandarin one."""
        folder = SHIPPED if folder is None else Path(folder)
        try:
            data = json.loads(read_text(folder / DESCRIPTION))
            check_version("it", data.get("version"), FORMAT_VERSION)
            described = from_mapping(_Description, data)
            streams = {name: _stream(name, described) for name in described.streams}
            sizes = {name: len(stream.symbols) for name, stream in streams.items()}
            network = Network(described.network, sizes, normalised=False)
            network.load_state_dict(safetensors.torch.load((folder / WEIGHTS).read_bytes()))
        except (ValueError, OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"cannot load the model in {folder}: {error}") from None
        return cls(network.eval().requires_grad_(False).to(device), streams, described.calibration)

    def save(self, folder: str | Path) -> None:
        first = next(iter(self.streams.values()))
        entries = {
            name: _StreamEntry(stream.symbols, stream.log_priors, stream.acoustic_scale)
            for name, stream in self.streams.items()
        }
        described = _Description(
            FORMAT_VERSION,
            first.language.code,
            first.table.name,
            self.network.config,
            entries,
            self.calibration,
        )
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / WEIGHTS).write_bytes(self._weights())
        (folder / DESCRIPTION).write_text(json.dumps(asdict(described), indent=1) + "\n")

    def _weights(self) -> bytes:
        weights = self.network.state_dict().items()
        return safetensors.torch.save({name: w.cpu().half().contiguous() for name, w in weights})

    @functools.cached_property
    def network_id(self) -> str:
        """Identifies the weights, so that stored emissions are never read with other ones."""
        return hashlib.sha256(self._weights()).hexdigest()[:16]

    @property
    def device(self) -> torch.device:
        return self.network.heads.weight.device

    def encode(self, recordings: Sequence[npt.NDArray[np.float32]]) -> list[Emissions]:
        """The emissions of each 16 kHz mono recording, on the model's device."""
        extracted = [features.extract(samples, self.device) for samples in recordings]
        outputs = self.run([features.normalise(raw) for raw, _ in extracted])
        return [
            Emissions(streams, features.FRAME_SHIFT, start, len(samples) / features.SAMPLE_RATE)
            for streams, (_, start), samples in zip(outputs, extracted, recordings, strict=True)
        ]

    @torch.no_grad()
    def run(self, inputs: Sequence[torch.Tensor]) -> list[dict[str, torch.Tensor]]:
        """The streams of each utterance, from its normalised features.

        The utterances are laid end to end, with more silence between them than the network can
        see across. So nothing is padded to a common length, and none affects another.
        """
        if not inputs:
            return []
        step, context = features.SUBSAMPLING, self.network.config.context
        gap = inputs[0].new_zeros(context * step, inputs[0].shape[1])
        tape = torch.cat([gap, *(part for frames in inputs for part in (frames, gap))])
        blocks = [
            self.network(tape[None, first * step : (first + _BLOCK + 2 * context) * step])
            for first in range(0, len(tape) // step - 2 * context, _BLOCK)
        ]
        sizes = [size for frames in inputs for size in (len(frames) // step, context)][:-1]
        columns = [
            torch.cat([block[name][0, context:-context] for block in blocks]).split(sizes)[::2]
            for name in self.streams
        ]
        return [dict(zip(self.streams, row, strict=True)) for row in zip(*columns, strict=True)]


def _stream(name: str, described: _Description) -> Stream:
    language, entry = load_language(described.language), described.streams[name]
    stream = Stream.create(name, language, language.attributes(described.attributes))
    if entry.symbols != stream.symbols or len(entry.log_priors) != len(entry.symbols):
        differences = " ".join(sorted(set(entry.symbols) ^ set(stream.symbols)))
        raise InputError(
            f"its {name} symbols differ from those of {language.code} "
            f"in {differences or 'their order or priors'}"
        )
    return replace(stream, log_priors=entry.log_priors, acoustic_scale=entry.acoustic_scale)
