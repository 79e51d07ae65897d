"""The bundle that users load: an encoder, and how its emissions are scored and calibrated."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from k2mdd.data.audio import SAMPLE_RATE, Samples, to_mono
from k2mdd.data.quality import measure_quality
from k2mdd.data.utterance import Utterance
from k2mdd.emissions import PHONES, Emissions, Stream, attribute_streams
from k2mdd.encoders.description import DESCRIPTION, write_description
from k2mdd.encoders.encoder import Encoder, digest
from k2mdd.encoders.front_end import FrontEnd
from k2mdd.encoders.int8 import INT8
from k2mdd.encoders.joined import JoinedEncoder
from k2mdd.encoders.outside import FILES as OUTSIDE_FILES
from k2mdd.encoders.trained import TrainedEncoder
from k2mdd.errors import InputError
from k2mdd.lang import Language
from k2mdd.output import new_folder
from k2mdd.runtime import choose_device
from k2mdd.scoring.calibration import Calibration
from k2mdd.scoring.rater import Rater
from k2mdd.search.method import EVERY_PHONE, GRAPHS, Scorer

RATER, EARLIER = "rater.safetensors", "earlier-{}"


@dataclass(frozen=True, eq=False)
class Model:
    """Each part can be used alone, or replaced with `dataclasses.replace`.

    Attributes:
        earlier: the models that this one replaced. They judge the emissions that they stored.
    """

    encoder: Encoder
    scorer: Scorer = Scorer()
    calibration: Calibration = Calibration()
    rater: Rater | None = None
    earlier: tuple["Model", ...] = ()

    @staticmethod
    def load(
        folder: str | Path | None = None, device: str | torch.device = "cpu", trust: bool = False
    ) -> "Model":
        """The model in `folder`, or a shipped one: "cmn", which is the default, or "eng".

        A TorchScript file can run any code, so one is loaded only with `trust`.
        """
        from k2mdd.models.loading import load_model  # which needs every kind of model

        return load_model(folder, choose_device(str(device)), trust)

    def save(self, folder: str | Path) -> None:
        """A model that the folder holds stays as it is until all of this one is written."""
        earlier = Path(folder).glob(f"{EARLIER.format('[0-9]')}/{DESCRIPTION}")
        stale = [RATER, INT8, *OUTSIDE_FILES, *(str(path.relative_to(folder)) for path in earlier)]
        with new_folder(Path(folder), overwrite=True, stale=stale) as draft:
            self.write(draft)

    def write(self, folder: Path) -> None:
        kind, entries = self._write_parts(folder)
        if self.rater:
            (folder / RATER).write_bytes(self.rater.to_bytes())
        decisions = {"calibration": asdict(self.calibration), "scorer": asdict(self.scorer)}
        for number, model in enumerate(self.earlier):
            (folder / EARLIER.format(number)).mkdir(exist_ok=True)
            model.write(folder / EARLIER.format(number))
        parts = {"rated": bool(self.rater), "earlier": len(self.earlier)}
        write_description(folder, kind, {**decisions, **parts, **entries})

    def _write_parts(self, folder: Path) -> tuple[str, dict[str, Any]]:
        return self.encoder.KIND, self.encoder.write(folder)

    def encode(self, recordings: Sequence[Samples | torch.Tensor]) -> list[Emissions]:
        """The emissions of each recording, on the model's device.

        Outside `torch.no_grad()`, gradients reach the weights of a network that k2mdd trained.

        Args:
            recordings: arrays or tensors of shape (samples,), at 16 kHz, of any lengths.
        """
        arrays = (r.detach().cpu() if isinstance(r, torch.Tensor) else r for r in recordings)
        checked = [_checked(np.asarray(array)) for array in arrays]
        pairs = zip(self.encoder.encode(checked), checked, strict=True)
        return [replace(emissions, audio=measure_quality(samples)) for emissions, samples in pairs]

    def given_emissions(self, utterance: Utterance) -> Emissions | None:
        """Those that the utterance's cut holds; None if the network must run."""
        if utterance.has_emissions:
            from k2mdd.data.stored_emissions import load_emissions  # which imports lhotse

            earlier = [model.network_id for model in self.earlier]
            return load_emissions(utterance.source, self.network_id, self.device, earlier)
        return self.encoder.given_emissions(utterance.source) if len(self.members) == 1 else None

    def to(self, device: str | torch.device) -> Self:
        """The model on `device`."""
        chosen = choose_device(str(device))
        return self if chosen == self.device else replace(self, encoder=self.encoder.to(chosen))

    @property
    def members(self) -> tuple["Model", ...]:
        """The models that are searched: this one, unless it is a combination."""
        return (self,)

    @property
    def streams(self) -> dict[str, Stream]:
        return self.encoder.streams

    @property
    def device(self) -> torch.device:
        return self.encoder.device

    @property
    def language(self) -> Language:
        return self.encoder.language

    @property
    def network_id(self) -> str:
        return self.encoder.network_id

    @property
    def front_end(self) -> FrontEnd:
        """What makes the network's inputs, and so those of its ONNX export."""
        if not isinstance(self.encoder, TrainedEncoder):
            raise AttributeError("only a model that k2mdd trained has a front end")
        return self.encoder.front_end

    @functools.cached_property
    def fingerprint(self) -> str:
        """Identifies all that results depend on."""
        streams = [
            (s.name, s.table.name, s.symbols, s.log_priors, s.acoustic_scale, s.frame_shift)
            for s in self.streams.values()
        ]
        rater = self.rater and digest(self.rater.to_bytes())
        parts = self.network_id, self.language.fingerprint, self.calibration, self.scorer
        return digest(ascii((*parts, streams, rater)).encode() + self.encoder.rounding)

    def scored_by(self, scorer: Scorer) -> Self:
        """The model with another scorer, which its calibration and rater do not fit."""
        earlier = tuple(model.scored_by(scorer) for model in self.earlier)
        if replace(scorer, syllable="") == replace(self.scorer, syllable=""):
            return replace(self, scorer=scorer, earlier=earlier)
        tables = [stream.table for stream in attribute_streams(self.streams)]
        if scorer.method != GRAPHS and self.streams[PHONES].speller:
            raise InputError(f"the scorer {scorer.method} needs a model whose units are phones")
        if not tables and (scorer.mix_on or not (scorer.on_frames or scorer.method == GRAPHS)):
            raise InputError("this scorer needs attribute streams; add them with --attributes-from")
        if scorer.mix_on not in ("", EVERY_PHONE):
            tables[0].describe([scorer.mix_on])
        calibration = replace(self.calibration, phones=Calibration.unfitted(scorer).phones)
        return replace(self, scorer=scorer, calibration=calibration, rater=None, earlier=earlier)

    def with_attributes_of(self, other: "Model") -> "Model":
        """This model's sounds and decisions, with the attribute streams of `other`."""
        if len(self.members) > 1 or len(other.members) > 1:
            raise InputError("a combination can neither give nor take attribute streams")
        encoder = JoinedEncoder.create(self.encoder, other.encoder)
        return Model(encoder, self.scorer, self.calibration)


def _checked(samples: np.ndarray) -> Samples:
    if not samples.ndim or samples.dtype.kind not in "fiu":
        raise InputError("`encode` takes a list of recordings, each an array of samples")
    return to_mono(samples, SAMPLE_RATE)
