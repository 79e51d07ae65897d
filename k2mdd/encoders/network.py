"""The one network builder: a TDNN or a plain DNN, with a head for each stream."""

import copy
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from k2mdd.emissions import TONE
from k2mdd.encoders.features import MELS, PITCH_INPUTS
from k2mdd.encoders.gmm import Mixtures
from k2mdd.errors import InputError

RECONSTRUCTION = "reconstruction"  # a head that gives the inputs back, not log-probabilities


@dataclass(frozen=True)
class NetworkConfig:
    front_channels: int = 32  # of the convolutions over time and frequency; 0 splices instead
    front_layers: int = 2
    channels: int = 256
    # One layer for each entry, which sees the frames that far to either side. A short view
    # keeps the network from recognising words, and so from hearing what it expects.
    dilations: tuple[int, ...] = (1, 1, 0, 1, 0, 2, 0)
    inner_channels: int = 0  # if any, each layer has so many, and a linear one follows it
    tone_from: int = 0  # the layer that feeds the branch of tones
    tone_channels: int = 96
    tone_dilations: tuple[int, ...] = (1, 2, 3, 4, 1)
    splice: int = 5  # rows of features in the first layer's view
    stride: int = 3  # rows of features for each frame of output
    residual: bool = True
    dropout: float = 0.0
    head_channels: int = 0  # a hidden layer of each head's own
    towers: bool = False  # a whole network for each head
    gaussians: int = 0  # for each symbol, in place of a network

    def __post_init__(self) -> None:
        if self.stride not in (1, 3) or self.splice % 2 == 0 or self.splice < self.stride:
            raise InputError("network.stride must be 1 or 3, and splice odd and no smaller")
        if not self.dilations:
            raise InputError("network.dilations needs one entry or more")
        if self.front_layers < 2 or not 0 <= self.tone_from < len(self.dilations):
            raise InputError("network.front_layers must be 2 or more, and tone_from name a layer")

    @property
    def context(self) -> int:
        """How many frames to either side can affect an output."""
        first = -(-(self.splice - self.stride) // (2 * self.stride)) + self.front_layers - 1
        tone = sum(self.dilations[: self.tone_from + 1]) + sum(self.tone_dilations)
        return first + max(sum(self.dilations), tone * bool(self.front_channels))


class _Layer(nn.Module):
    """Convolution, normalisation, ReLU."""

    def __init__(self, conv: nn.Conv1d | nn.Conv2d, normalised: bool) -> None:
        super().__init__()
        self.conv = conv
        norm = nn.BatchNorm1d if isinstance(conv, nn.Conv1d) else nn.BatchNorm2d
        self.norm: nn.Module = norm(conv.out_channels) if normalised else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.norm(self.conv(x)))


class Network(nn.Module):
    """`extras` are heads that only training uses."""

    def __init__(
        self,
        config: NetworkConfig,
        inputs: int,
        outputs: Mapping[str, int],
        extras: Mapping[str, int],
        normalised: bool,
    ) -> None:
        super().__init__()

        def time_delay(inputs: int, size: int, dilation: int = 0) -> _Layer:
            conv = nn.Conv1d(inputs, size, 3 if dilation else 1, 1, dilation, dilation or 1)
            return _Layer(conv, normalised)

        def block(dilation: int) -> nn.Module:
            if not config.inner_channels:
                return time_delay(width, width, dilation)
            inner = config.inner_channels * (1 if dilation else 2)  # which cost alike
            parts = {
                "layer": time_delay(width, inner, dilation),
                "conv": nn.Conv1d(inner, width, 1),
            }
            return nn.Sequential(OrderedDict(parts))

        def head(size: int) -> nn.Module:
            hidden = [time_delay(width, config.head_channels)] if config.head_channels else []
            return nn.Sequential(*hidden, nn.Conv1d(config.head_channels or width, size, 1))

        front, width, tone = config.front_channels, config.channels, config.tone_channels
        splice, stride = config.splice, config.stride
        margin = (splice - stride) // 2
        self.config, self._names = config, list(outputs)
        if front:
            self.front = nn.Sequential(
                _Layer(nn.Conv2d(1, front, (splice, 5), (stride, 2), (margin, 2)), normalised),
                _Layer(nn.Conv2d(front, front, 3, (1, 2), 1), normalised),
                *(
                    _Layer(nn.Conv2d(front, front, 3, 1, 1), normalised)
                    for _ in range(config.front_layers - 2)
                ),
            ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            self.gather = time_delay(front * MELS // 4, width)
        else:
            self.gather = _Layer(nn.Conv1d(inputs - 1, width, splice, stride, margin), normalised)
        self.trunk = nn.ModuleList(map(block, config.dilations))
        # Tones need a longer view than phones should have, so they get a branch of their own.
        self._has_tone_branch = bool(front) and TONE in outputs
        sizes = {n: size for n, size in outputs.items() if n != TONE or not self._has_tone_branch}
        self._joined = {} if config.head_channels else sizes
        self.heads = nn.Conv1d(width, sum(sizes.values()), 1) if self._joined else None
        if self._has_tone_branch:
            self.pitch = _Layer(nn.Conv1d(PITCH_INPUTS, tone, splice, stride, margin), normalised)
            self.to_tone = time_delay(width, tone)
            self.tone = nn.ModuleList(time_delay(tone, tone, d) for d in config.tone_dilations)
            self.tone_head = nn.Conv1d(tone, outputs[TONE], 1)
        self.deep_heads = nn.ModuleDict({n: head(sizes[n]) for n in sizes if n not in self._joined})
        self.extras = nn.ModuleDict({name: head(size) for name, size in extras.items()})

    def forward(self, features: torch.Tensor) -> dict[str, torch.Tensor]:
        """Log-probabilities, (batch, frames, symbols), from (batch, stride * frames, inputs)."""
        config = self.config
        if config.front_channels:
            banks = features[:, None, :, :MELS].contiguous(memory_format=torch.channels_last)
            x = self.gather(self.front(banks).permute(0, 2, 3, 1).flatten(2).transpose(1, 2))
        else:
            x = self.gather(features[:, :, :-1].transpose(1, 2))
        for depth, layer in enumerate(self.trunk):
            output = layer(F.dropout(x, config.dropout, self.training))
            x = x + output if config.residual else output
            if depth == config.tone_from:
                early = x
        logits = {name: head(x) for name, head in (*self.deep_heads.items(), *self.extras.items())}
        if self.heads:
            logits |= zip(
                self._joined, self.heads(x).split([*self._joined.values()], 1), strict=True
            )
        if self._has_tone_branch:
            x = self.pitch(features[:, :, MELS:].transpose(1, 2)) + self.to_tone(early)
            for layer in self.tone:
                x = x + layer(x)
            logits[TONE] = self.tone_head(x)
        # In float32 even under mixed precision, since losses compare small differences.
        frames = {n: logits[n].transpose(1, 2).float() for n in (*self._names, *self.extras)}
        return {n: x if n == RECONSTRUCTION else x.log_softmax(2) for n, x in frames.items()}


class _Towers(nn.ModuleDict):
    def forward(self, features: torch.Tensor) -> dict[str, torch.Tensor]:
        """A tower's extra heads are named "tower/head"."""
        return {
            name if name == output else f"{output}/{name}": log_probs
            for output, tower in self.items()
            for name, log_probs in tower(features).items()
        }


def build_network(
    config: NetworkConfig,
    inputs: int,
    outputs: Mapping[str, int],
    extras: Mapping[str, Mapping[str, int]] | None = None,
) -> nn.Module:
    """`extras` gives each output the heads that train beside it.

    Without them the network is one for inference, with no normalisation left.
    """
    if config.gaussians:
        return Mixtures(config.gaussians, config.stride, inputs, outputs)
    normalised, extras = extras is not None, extras or {}
    if not config.towers:
        shared = {name: size for sizes in extras.values() for name, size in sizes.items()}
        return Network(config, inputs, outputs, shared, normalised)
    return _Towers(
        {
            name: Network(config, inputs, {name: size}, extras.get(name, {}), normalised)
            for name, size in outputs.items()
        }
    )


def for_inference(network: nn.Module) -> nn.Module:
    """A copy without the extra heads, and with each normalisation folded into its convolution."""
    network = copy.deepcopy(network).eval()
    for part in list(network.modules()):
        if isinstance(part, Network):
            part.extras.clear()
        if isinstance(part, _Layer) and not isinstance(part.norm, nn.Identity):
            part.conv, part.norm = fuse_conv_bn_eval(part.conv, part.norm), nn.Identity()
    return network
