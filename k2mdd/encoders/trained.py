"""An encoder of k2mdd's own trainer, whose weights are in `weights.safetensors`."""

import copy
import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from k2mdd.data.audio import SAMPLE_RATE, Samples
from k2mdd.emissions import Emissions, Stream
from k2mdd.encoders.description import Head, read_heads
from k2mdd.encoders.encoder import Encoder, digest
from k2mdd.encoders.front_end import FeatureConfig, FrontEnd
from k2mdd.encoders.int8 import INT8, Int8Network, quantise
from k2mdd.encoders.network import NetworkConfig, build_network
from k2mdd.heads import add_implied, implied_streams
from k2mdd.lang import load_language
from k2mdd.settings import from_mapping, open_input

WEIGHTS = "weights.safetensors"
_FRONT_END = "front_end."
_MOST_DIVERGENCE = 0.02  # of int8 from float32, in nats for each frame of any head
_BLOCK = 1024  # frames in one call of the network; one shape lets the kernels be reused


@dataclass(frozen=True)
class _Description:
    language: str
    attributes: str
    network: NetworkConfig
    streams: dict[str, Head]
    features: FeatureConfig = FeatureConfig()
    int8_of: str = ""  # the digest of the weights that the folder's int8 network was made from


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainedEncoder(Encoder):
    KIND = "trained"

    front_end: FrontEnd
    config: NetworkConfig
    network: nn.Module  # for inference
    heads: tuple[str, ...]  # the streams that it gives; the others follow from them
    int8: Int8Network | None = None  # which runs in place of `network` on the CPU

    @classmethod
    def create(
        cls,
        front_end: FrontEnd,
        config: NetworkConfig,
        network: nn.Module,
        heads: dict[str, Stream],
    ) -> Self:
        shift = round(front_end.row_shift * config.stride, 6)
        streams = implied_streams(
            {n: replace(head, frame_shift=shift) for n, head in heads.items()}
        )
        return cls(
            streams=streams,
            device=next(network.parameters()).device,
            front_end=front_end,
            config=config,
            network=network,
            heads=tuple(heads),
        )

    @classmethod
    def read(cls, folder: Path, data: dict[str, Any], device: torch.device) -> Self:
        described = from_mapping(_Description, data)
        language = load_language(described.language, folder)
        heads = read_heads(described.streams, language, described.attributes)
        front_end = FrontEnd(described.features)
        sizes = {name: len(head.symbols) for name, head in heads.items()}
        network = build_network(described.network, front_end.width, sizes)
        with open_input(folder / WEIGHTS) as file:
            weights = safetensors.torch.load(content := file.read())
        front_end.load_state_dict(
            {name: weights.pop(_FRONT_END + name, None) for name in front_end.state_dict()}
        )
        network.load_state_dict(weights)
        network = network.eval().to(device)
        encoder = cls.create(front_end.to(device), described.network, network, heads)
        if described.int8_of != digest(content):
            return encoder
        with open_input(folder / INT8) as file:
            return replace(encoder, int8=Int8Network(file.read(), network))

    def quantised(self, inputs: torch.Tensor) -> Self:
        """On the CPU, with an int8 network, unless that would hear too much differently.

        Args:
            inputs: some minutes of speech as the front end gives it, (rows, width).
        """
        exact, rows = self.to(torch.device("cpu")), _BLOCK * self.config.stride
        blocks = inputs[None].split(min(rows, len(inputs)), 1)[: max(len(inputs) // rows, 1)]
        int8 = quantise(exact.network, blocks)
        with torch.no_grad():
            ours, theirs = exact.network(blocks[0]), int8.run(exact.network, blocks[0])
        lost = max((ours[n].exp() * (ours[n] - theirs[n])).sum(2).mean() for n in ours)
        return replace(exact, int8=int8) if lost <= _MOST_DIVERGENCE else exact

    @property
    def rounding(self) -> bytes:
        return self.int8.content if self.int8 and self.int8.matches(self.network) else b""

    def to(self, device: torch.device) -> Self:
        front_end, network = copy.deepcopy((self.front_end, self.network))
        return replace(
            self, device=device, front_end=front_end.to(device), network=network.to(device)
        )

    def write(self, folder: Path) -> dict[str, Any]:
        (folder / WEIGHTS).write_bytes(weights := self._weights())
        if rounding := self.rounding:
            (folder / INT8).write_bytes(rounding)
        heads = [self.streams[name] for name in self.heads]
        entries = {
            s.name: Head(s.symbols, s.log_priors, s.acoustic_scale, s.topology) for s in heads
        }
        table, features = heads[0].table.name, self.front_end.config
        language, int8_of = self.write_language(folder), digest(weights) * bool(rounding)
        return asdict(_Description(language, table, self.config, entries, features, int8_of))

    def _weights(self) -> bytes:
        weights = {**self.network.state_dict(), **self.front_end.state_dict(prefix=_FRONT_END)}
        return safetensors.torch.save({n: w.cpu().half().contiguous() for n, w in weights.items()})

    @functools.cached_property
    def network_id(self) -> str:
        return digest(self._weights())

    def encode(self, recordings: Sequence[Samples]) -> list[Emissions]:
        extracted = self.front_end.extract_all(recordings, self.device)
        outputs, shift = (
            self.run([raw for raw, _ in extracted]),
            self.streams[self.heads[0]].frame_shift,
        )
        return [
            Emissions(streams, shift, start, len(samples) / SAMPLE_RATE)
            for streams, (_, start), samples in zip(outputs, extracted, recordings, strict=True)
        ]

    def run(self, raws: Sequence[torch.Tensor]) -> list[dict[str, torch.Tensor]]:
        """The streams of each utterance, from its raw features.

        The utterances are laid end to end, with more silence between them than the network can
        see across. So nothing is padded to a common length, and none affects another.
        """
        if not raws:
            return []
        step, context = self.config.stride, self.config.context
        gap = raws[0].new_zeros(context * step, self.front_end.width)
        tape = torch.cat([gap, *(part for x in self.front_end.inputs(raws) for part in (x, gap))])
        forward = self._forward
        if self.int8 and self.device.type == "cpu" and self.rounding:
            forward = functools.partial(self.int8.run, self.network)
        blocks = [
            forward(tape[None, first * step : (first + _BLOCK + 2 * context) * step])
            for first in range(0, len(tape) // step - 2 * context, _BLOCK)
        ]
        frames = {
            name: torch.cat([block[name][0, context:-context] for block in blocks])
            for name in self.heads
        }
        add_implied(frames, self.streams)
        sizes = [size for raw in raws for size in (len(raw) // step, context)][:-1]
        columns = [frames[name].split(sizes)[::2] for name in self.streams]
        return [dict(zip(self.streams, row, strict=True)) for row in zip(*columns, strict=True)]

    def _forward(self, inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        if not torch.is_grad_enabled():
            return dict(self.network(inputs))
        # Run again for the backward pass, so that kept emissions do not keep every activation.
        return dict(checkpoint(self.network, inputs, use_reentrant=False))
