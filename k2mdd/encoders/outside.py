"""Somebody else's network: an icefall export, or log-probabilities that were computed elsewhere."""

import functools
import io
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from k2mdd.data.audio import SAMPLE_RATE, Samples
from k2mdd.data.log_probs import load_log_probs
from k2mdd.data.utterance import LOG_PROBS_FIELD
from k2mdd.emissions import CTC, HMM, PHONES, Emissions
from k2mdd.encoders.encoder import Encoder, digest
from k2mdd.encoders.int8 import onnx_session
from k2mdd.encoders.pieces import TOKENS
from k2mdd.encoders.tokens import LANG_DIR_FILES, LEAST_LOG_PROB, Tokens, read_tokens, spell_sample
from k2mdd.errors import InputError, unknown
from k2mdd.lang import load_language
from k2mdd.settings import from_mapping, read_bytes

ONNX, TORCHSCRIPT = "network.onnx", "network.pt"
FILES = *LANG_DIR_FILES, ONNX, TORCHSCRIPT
_MOST_MEGABYTES = 8192
# Seconds in one call, and how many at either side only give context to the rest.
_WINDOW, _OVERLAP = 24, 2
_SHORTEST_SECONDS = 0.5  # the subsampling of some networks fails on less
_ONLY_TRANSDUCER = (
    "the network is a transducer, or part of one, and has no CTC output to score frames with; "
    "use a model that was trained and exported with --use-ctc 1"
)

_Network = Callable[[torch.Tensor], torch.Tensor]  # filter banks to log-probabilities


@dataclass(frozen=True)
class _Description:
    language: str
    topology: str
    frame_shift: float
    mel_bins: int


@dataclass(frozen=True, kw_only=True, eq=False)
class OutsideEncoder(Encoder):
    KIND = "outside"

    described: _Description
    files: dict[str, bytes]
    tokens: Tokens

    @classmethod
    def create(
        cls,
        lang_dir: Path,
        language: str,
        network: str | Path | None,
        frame_shift: float,
        topology: str,
        mel_bins: int,
        trust: bool,
    ) -> Self:
        files = _read_files(lang_dir, LANG_DIR_FILES)
        if network:
            is_onnx = Path(network).suffix.lower() == ".onnx"
            files[ONNX if is_onnx else TORCHSCRIPT] = read_bytes(Path(network), _MOST_MEGABYTES)
        described = _Description(language, topology, frame_shift, mel_bins)
        encoder = cls._assemble(described, files, torch.device("cpu"), trust)
        spell_sample(encoder.tokens)
        if network:
            encoder.encode([np.zeros(4 * SAMPLE_RATE, dtype=np.float32)])  # refuses a misfit now
        return encoder

    @classmethod
    def read(cls, folder: Path, data: dict[str, Any], device: torch.device, trust: bool) -> Self:
        described = from_mapping(_Description, data)
        return cls._assemble(described, _read_files(folder, FILES), device, trust, folder)

    @classmethod
    def _assemble(
        cls,
        described: _Description,
        files: dict[str, bytes],
        device: torch.device,
        trust: bool,
        folder: Path = Path(),
    ) -> Self:
        if TORCHSCRIPT in files and not trust:
            raise InputError(
                "its network is TorchScript, which can run any code; "
                "pass --trust-model (trust=True) if you know where it came from"
            )
        if described.topology not in (CTC, HMM):
            raise unknown("topology", described.topology, (CTC, HMM))
        if not 0.005 <= described.frame_shift <= 0.1:
            raise InputError("the frame shift is in seconds, from 0.005 to 0.1")
        tokens = read_tokens(files, load_language(described.language, folder))
        stream = replace(
            tokens.stream, frame_shift=described.frame_shift, topology=described.topology
        )
        streams = {PHONES: stream}
        return cls(streams=streams, device=device, described=described, files=files, tokens=tokens)

    def to(self, device: torch.device) -> Self:
        return replace(self, device=device)

    def write(self, folder: Path) -> dict[str, Any]:
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        return asdict(replace(self.described, language=self.write_language(folder)))

    @functools.cached_property
    def network_id(self) -> str:
        described = replace(self.described, language=self.language.reader_code or "")
        return digest(b"".join([ascii(described).encode(), *self.files.values()]))

    @property
    def _has_network(self) -> bool:
        return ONNX in self.files or TORCHSCRIPT in self.files

    def emissions(self, log_probs: Any, duration: float | None = None) -> Emissions:
        """From log-probabilities or logits, (frames, tokens), in the order of `tokens.txt`."""
        frames = torch.as_tensor(log_probs).float().to(self.device)
        frames = frames[0] if frames.ndim == 3 and len(frames) == 1 else frames
        if frames.ndim != 2 or not len(frames) or frames.shape[1] != self.tokens.size:
            raise InputError(
                f"the log-probabilities have the shape {tuple(frames.shape)}, "
                f"but {TOKENS} calls for (frames, {self.tokens.size})"
            )
        if frames.min() >= 0 and (frames.sum(1) - 1).abs().max() < 0.01:
            raise InputError("these are probabilities; give their logarithms")
        shift = self.described.frame_shift
        if duration and abs(len(frames) * shift - duration) > 0.2 * duration + 0.2:
            raise InputError(
                f"{len(frames)} frames in {duration:g} s do not fit a frame shift of {shift:g} s; "
                "import the model with the right --frame-shift"
            )
        pooled = self.tokens.pool(frames.softmax(1)).clamp(min=math.exp(LEAST_LOG_PROB)).log()
        return Emissions({PHONES: pooled}, shift, 0.0, duration or len(frames) * shift)

    def given_emissions(self, source: Any) -> Emissions | None:
        if loaded := load_log_probs(source):
            return self.emissions(*loaded)
        if not self._has_network:
            raise InputError(f"the model has no network, so it needs cuts with {LOG_PROBS_FIELD}")
        return None

    def encode(self, recordings: Sequence[Samples]) -> list[Emissions]:
        """One at a time, since padding changes the outputs of many networks."""
        return [self.emissions(self._run(audio), len(audio) / SAMPLE_RATE) for audio in recordings]

    @torch.no_grad()
    def _run(self, samples: Samples) -> torch.Tensor:
        from lhotse import Fbank, FbankConfig

        shift, seconds = self.described.frame_shift, len(samples) / SAMPLE_RATE
        # Half of full scale, whatever level and sample format the audio came in.
        samples = samples * (0.5 / (abs(samples).max() + 1e-9))
        samples = np.pad(
            samples, (0, max(0, round(_SHORTEST_SECONDS * SAMPLE_RATE) - len(samples)))
        )
        extractor = Fbank(FbankConfig(num_mel_bins=self.described.mel_bins))
        banks = torch.as_tensor(extractor.extract(torch.from_numpy(samples), SAMPLE_RATE))
        network, parts = self._network(), []
        firsts = range(0, max(math.ceil(seconds) - _OVERLAP, 1), _WINDOW)
        for first in firsts:
            opens = max(first - _OVERLAP, 0)
            frames = network(banks[opens * 100 : (first + _WINDOW + _OVERLAP) * 100])
            frames = frames[round((first - opens) / shift) :]
            parts.append(frames if first == firsts[-1] else frames[: round(_WINDOW / shift)])
        return torch.cat(parts)[: math.ceil(seconds / shift)]

    def _network(self) -> _Network:
        # A session's threads do not survive a fork, so each process makes its own.
        loaded = vars(self).setdefault("_loaded", {})
        if os.getpid() not in loaded:
            if not self._has_network:
                raise InputError("the model has no network, so it cannot listen to audio")
            load = _load_onnx if ONNX in self.files else _load_torchscript
            loaded[os.getpid()] = load(self)
        network: _Network = loaded[os.getpid()]
        return network


def _read_files(folder: Path, names: Sequence[str]) -> dict[str, bytes]:
    if not (folder / TOKENS).is_file():
        raise InputError(f"{folder} has no {TOKENS}")
    return {
        name: read_bytes(folder / name, _MOST_MEGABYTES)
        for name in names
        if (folder / name).is_file()
    }


def _load_onnx(encoder: OutsideEncoder) -> _Network:
    session = onnx_session(encoder.files[ONNX])
    if session.get_outputs()[0].name == "encoder_out":
        raise InputError(_ONLY_TRANSDUCER)
    inputs = {entry.name: entry.shape for entry in session.get_inputs()}
    if set(inputs) != {"x", "x_lens"} or inputs["x"][-1] != encoder.described.mel_bins:
        raise InputError(
            f"the ONNX file takes {inputs}, but a non-streaming icefall CTC model takes "
            f"x with {encoder.described.mel_bins} filter banks, and x_lens"
        )

    def run(banks: torch.Tensor) -> torch.Tensor:
        feed = {"x": banks[None].numpy(), "x_lens": np.array([len(banks)], dtype=np.int64)}
        try:
            return torch.from_numpy(session.run(None, feed)[0][0])
        except Exception as error:
            raise _does_not_run(error) from None

    return run


def _load_torchscript(encoder: OutsideEncoder) -> _Network:
    try:
        network = torch.jit.load(io.BytesIO(encoder.files[TORCHSCRIPT]), encoder.device).eval()
    except RuntimeError as error:
        raise InputError(
            "the network is neither .onnx nor TorchScript; export a checkpoint with --jit 1 "
            f"({str(error).splitlines()[0]})"
        ) from None
    if hasattr(network, "joiner") and not hasattr(network, "ctc_output"):
        raise InputError(_ONLY_TRANSDUCER)
    network.float()

    def run(banks: torch.Tensor) -> torch.Tensor:
        inputs = banks[None].to(encoder.device), torch.tensor([len(banks)], device=encoder.device)
        try:
            if hasattr(network, "ctc_output"):  # as Zipformer is exported
                return torch.as_tensor(network.ctc_output(network.encoder(*inputs)[0])[0])
            outputs = network(*inputs)
            return torch.as_tensor((outputs if torch.is_tensor(outputs) else outputs[0])[0])
        except Exception as error:  # whatever the network's own code raises
            raise _does_not_run(error) from None

    return run


def _does_not_run(error: Exception) -> InputError:
    cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
    return InputError(
        f"the network does not run on (x, x_lens), as a whole CTC model does: {cause}"
    )
