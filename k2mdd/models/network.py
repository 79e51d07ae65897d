"""The TDNN: a trunk with a short view for phones and attributes, and a longer one for tones."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from k2mdd.emissions import TONE
from k2mdd.models.features import MELS, PITCH_INPUTS, SUBSAMPLING


@dataclass(frozen=True)
class NetworkConfig:
    front_channels: int = 32
    channels: int = 256
    # One layer for each entry, which sees the frames that far to either side. A short view
    # keeps the network from recognising words, and so from hearing what it expects.
    dilations: tuple[int, ...] = (1, 1, 0, 1, 0, 2, 0)
    tone_channels: int = 96
    tone_dilations: tuple[int, ...] = (1, 2, 3, 4, 1)
    use_pitch: bool = True

    @property
    def context(self) -> int:
        """How many frames to either side can affect an output."""
        return 2 + max(sum(self.dilations), self.dilations[0] + sum(self.tone_dilations))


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
    def __init__(
        self, config: NetworkConfig, outputs: Mapping[str, int], normalised: bool = True
    ) -> None:
        super().__init__()

        def time_delay(inputs: int, size: int, dilation: int = 0) -> _Layer:
            conv = nn.Conv1d(inputs, size, 3 if dilation else 1, 1, dilation, dilation or 1)
            return _Layer(conv, normalised)

        front, width, tone = config.front_channels, config.channels, config.tone_channels
        self.config, self.outputs = config, dict(outputs)
        self.front = nn.Sequential(
            _Layer(nn.Conv2d(1, front, 5, (SUBSAMPLING, 2), (1, 2)), normalised),
            _Layer(nn.Conv2d(front, front, 3, (1, 2), 1), normalised),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.gather = time_delay(front * MELS // 4, width)
        self.trunk = nn.ModuleList(time_delay(width, width, d) for d in config.dilations)
        self._trunk_outputs = {name: size for name, size in outputs.items() if name != TONE}
        self.heads = nn.Conv1d(width, sum(self._trunk_outputs.values()), 1)
        if TONE in outputs:
            self.pitch = _Layer(nn.Conv1d(PITCH_INPUTS, tone, 5, SUBSAMPLING, 1), normalised)
            self.to_tone = time_delay(width, tone)
            self.tone = nn.ModuleList(time_delay(tone, tone, d) for d in config.tone_dilations)
            self.tone_head = nn.Conv1d(tone, outputs[TONE], 1)

    def forward(self, features: torch.Tensor) -> dict[str, torch.Tensor]:
        """Log-probabilities, (batch, frames, symbols), from (batch, 3 * frames, inputs)."""
        x = self.front(features[:, None, :, :MELS].contiguous(memory_format=torch.channels_last))
        x = self.gather(x.permute(0, 2, 3, 1).flatten(2).transpose(1, 2))
        early = x = x + self.trunk[0](x)
        for layer in self.trunk[1:]:
            x = x + layer(x)
        logits = self.heads(x).split(list(self._trunk_outputs.values()), dim=1)
        streams = dict(zip(self._trunk_outputs, logits, strict=True))
        if TONE in self.outputs:
            pitch = features[:, :, MELS:].transpose(1, 2) * self.config.use_pitch
            x = self.pitch(pitch) + self.to_tone(early)
            for layer in self.tone:
                x = x + layer(x)
            streams[TONE] = self.tone_head(x)
        return {name: streams[name].transpose(1, 2).log_softmax(2) for name in self.outputs}

    def folded(self) -> "Network":
        """A copy for inference, with each normalisation folded into its convolution."""
        network = copy.deepcopy(self).eval()
        for layer in network.modules():
            if isinstance(layer, _Layer) and not isinstance(layer.norm, nn.Identity):
                layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()
        return network.requires_grad_(False)
