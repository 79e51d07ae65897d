"""From audio to a network's inputs: raw features that training can cache, then their last form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from k2mdd.data.audio import SAMPLE_RATE, Samples
from k2mdd.encoders import fbank, features
from k2mdd.encoders.features import MELS
from k2mdd.encoders.ivector import IVector
from k2mdd.errors import InputError, unknown

BANKS, MFCC, FBANK, PRETRAINED = KINDS = "banks", "mfcc", "fbank", "pretrained"
_PITCH_COLUMNS = slice(MELS, MELS + 3)  # voicing, relative pitch and its slope


@dataclass(frozen=True)
class FeatureConfig:
    kind: str = BANKS
    size: int = 0  # bands or cepstra, or a pretrained encoder's width; 0 is the kind's usual
    deltas: bool = False
    pitch: bool = True
    equalised: bool = False
    ivector: int = 0  # dimensions
    encoder: str = ""  # a Hugging Face name or folder
    layer: int = 0  # of that encoder

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise unknown("kind of features", self.kind, KINDS)
        if (self.kind == PRETRAINED) != bool(self.encoder):
            raise InputError('features.encoder goes with kind = "pretrained", which needs one')
        if not self.size:
            object.__setattr__(self, "size", fbank.USUAL_BANDS if self.kind == FBANK else MELS)
        most = fbank.MOST_BANDS if self.kind == FBANK else MELS
        if self.kind != PRETRAINED and not 0 < self.size <= most:
            raise InputError(f"features.size must be from 1 to {most}")
        if self.kind == FBANK and (self.deltas or self.ivector):
            raise InputError('kind = "fbank" takes neither deltas nor an i-vector')
        if self.equalised and self.kind not in (BANKS, MFCC):
            raise InputError("features.equalised goes with banks or mfcc")

    @property
    def is_default(self) -> bool:
        """Whether they are the whole filter banks with pitch, equalised or not."""
        return self == FeatureConfig(equalised=self.equalised)


class FrontEnd(nn.Module):
    """The last column of the inputs is always the loudness."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, config: FeatureConfig) -> None:
        super().__init__()
        self.config, self.is_default = config, config.is_default
        self.is_pretrained, self.is_fbank = config.kind == PRETRAINED, config.kind == FBANK
        # Whether the raw features are k2mdd's filter banks and pitch, which augmentation knows.
        self.is_native = not (self.is_pretrained or self.is_fbank)
        # Training labels one frame, of this many rows, at a time.
        self.rows_per_frame = 1 if self.is_pretrained else features.SUBSAMPLING
        self.row_shift = 0.02 if self.is_pretrained else features.HOP / SAMPLE_RATE
        self.raw_width = config.size + 1 if self.is_pretrained else MELS + 2
        self.raw_name = f"{config.encoder} {config.layer}" if self.is_pretrained else ""
        self.width = MELS + features.PITCH_INPUTS
        if self.is_fbank:
            self.raw_width, self.width = config.size, config.size + 1
            self.raw_name = f"{FBANK} {config.size}"
        elif not self.is_default:
            pitch = 3 * (config.pitch and not self.is_pretrained)
            scaled = config.size * (3 if config.deltas else 1) + pitch
            self.width = scaled + config.ivector + 1
            self.register_buffer("mean", torch.zeros(scaled))
            self.register_buffer("scale", torch.ones(scaled))
        self.ivector = IVector(config.size, config.ivector) if config.ivector else None

    def extract(self, samples: Samples, device: torch.device) -> tuple[torch.Tensor, float]:
        """Raw features, (rows, raw_width), and the time at which they start."""
        return self.extract_all([samples], device)[0]

    def extract_all(
        self, recordings: Sequence[Samples], device: torch.device
    ) -> list[tuple[torch.Tensor, float]]:
        if self.is_native and recordings:
            return features.extract(recordings, device)
        return [(self._borrowed(samples, device), 0.0) for samples in recordings]

    def _borrowed(self, samples: Samples, device: torch.device) -> torch.Tensor:
        if self.is_fbank:
            return fbank.extract(samples, self.config.size).to(device)
        from k2mdd.encoders.pretrained import hidden_states

        raw = hidden_states(samples, self.config.encoder, self.config.layer, device)
        if raw.shape[1] != self.raw_width:
            raise InputError(f"set features.size to {raw.shape[1] - 1}, the encoder's width")
        return raw

    def inputs(self, raws: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        """As `forward`, for each of several utterances."""
        if not self.is_default:
            return [self(raw) for raw in raws]
        sizes = [len(raw) for raw in raws]
        return list(
            features.normalise(torch.cat([*raws]), self.config.equalised, sizes).split(sizes)
        )

    def forward(self, raw: torch.Tensor) -> torch.Tensor:
        """The network's inputs, (rows, width), from one utterance's raw features."""
        if self.is_default:
            return features.normalise(raw, self.config.equalised)
        if self.is_fbank:
            return fbank.normalise(raw[None], torch.ones_like(raw[None, :, :1]))[0]
        frames, loudness = self._unscaled(raw)
        parts = [(frames - self.mean) / self.scale]
        if self.ivector:
            parts.append(self.ivector(parts[0][:, : self.config.size]).expand(len(raw), -1))
        return torch.cat([*parts, loudness], dim=1)

    def loudness(self, raw: torch.Tensor) -> torch.Tensor:
        if self.is_native:
            return features.normalise(raw)[:, -1]
        return (self.forward(raw) if self.is_fbank else raw)[:, -1]

    def fit(self, raws: Sequence[torch.Tensor]) -> None:
        """Learns each column's range, and the i-vector extractor, from a sample of utterances."""
        if self.is_default or self.is_fbank:
            return
        every = [self._unscaled(raw)[0] for raw in raws]
        scale, mean = torch.std_mean(torch.cat(every), dim=0)
        self.mean.copy_(mean.half())  # as they will be stored
        self.scale.copy_((scale + 1e-3).half())
        if self.ivector:
            self.ivector.fit([((x - mean) / self.scale)[:, : self.config.size] for x in every])

    def _unscaled(self, raw: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        config = self.config
        inputs = raw if self.is_pretrained else features.normalise(raw, config.equalised)
        frames, loudness = inputs[:, : config.size], inputs[:, -1:]
        if not self.is_pretrained:
            frames = inputs[:, :MELS] @ inputs.new_tensor(_projection(config.kind, config.size))
        if not self.is_pretrained and not config.ivector:  # which otherwise carries the channel
            weight = loudness.T**2 + 1e-6
            frames = frames - weight @ frames / weight.sum()
        parts = [frames]
        for _ in range(2 * config.deltas):
            padded = F.pad(parts[-1].T[None], (2, 2), mode="replicate")[0].T
            parts.append((padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10)
        if config.pitch and not self.is_pretrained:
            parts.append(inputs[:, _PITCH_COLUMNS])
        return torch.cat(parts, dim=1), loudness


def _projection(kind: str, size: int) -> np.ndarray:
    """From the log filter banks to cepstra, or to fewer and wider bands."""
    bands = np.arange(MELS)[:, None] + 0.5
    if kind == MFCC:
        return np.cos(np.pi * bands * np.arange(size) / MELS)
    weights = np.maximum(1 - abs(bands * size / MELS - 0.5 - np.arange(size)), 0)
    return np.asarray(weights / weights.sum(0))
