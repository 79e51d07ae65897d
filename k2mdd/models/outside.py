"""A model made of somebody else's network, or of the log-probabilities that it gave."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from k2mdd.data.stored_emissions import symbols_checksum
from k2mdd.data.utterance import EMISSIONS_FIELD, Utterance
from k2mdd.emissions import CTC, PHONES, Emissions
from k2mdd.encoders.first_units import FirstUnits
from k2mdd.encoders.outside import OutsideEncoder
from k2mdd.encoders.pieces import FALLBACK_BYTE
from k2mdd.errors import InputError
from k2mdd.models.model import Model
from k2mdd.scoring.calibration import Calibration, Curve


@dataclass(frozen=True, eq=False)
class OutsideModel(Model):
    encoder: OutsideEncoder

    @classmethod
    def create(
        cls,
        lang_dir: str | Path,
        language: str,
        network: str | Path | None = None,
        frame_shift: float = 0.04,
        topology: str = CTC,
        mel_bins: int = 80,
        trust: bool = False,
    ) -> Self:
        """From a folder with `tokens.txt`, and an ONNX or TorchScript file unless there is none."""
        settings = frame_shift, topology, mel_bins, trust
        curve = Curve(slope=0.5, exponent=0.0) if topology == CTC else Curve()
        encoder = OutsideEncoder.create(Path(lang_dir), language, network, *settings)
        return cls(encoder, calibration=Calibration(curve, curve))

    def emissions(self, log_probs: Any, duration: float | None = None) -> Emissions:
        """From log-probabilities or logits, (frames, tokens), in the order of `tokens.txt`.

        Gradients pass through to them.
        """
        return self.encoder.emissions(log_probs, duration)

    def given_emissions(self, utterance: Utterance) -> Emissions | None:
        """Units follow the dictionary too, so those of stored emissions may be others."""
        given = super().given_emissions(utterance)
        if not (given and utterance.has_emissions):
            return given
        cut: Any = utterance.source
        header, stream = cut.custom[EMISSIONS_FIELD], self.streams[PHONES]
        if not stream.speller or header.get("symbols") == symbols_checksum(self.streams):
            return given
        if "symbols" not in header and self._was_heard(utterance.text, given):
            frames = self._first_units.migrated(given.streams[PHONES], len(stream.symbols))
            return replace(given, streams={PHONES: frames})
        try:
            return self.encode([utterance.load_audio()])[0]
        except InputError as error:
            raise InputError(
                f"the emissions were stored in other units than the model now has, and {error}; "
                "run `k2mdd encode` again"
            ) from None

    def _was_heard(self, text: str, stored: Emissions) -> bool:
        """Whether emissions of version 0.1.0, which name no symbols, hold what `text` needs."""
        first, stream = self._first_units, self.streams[PHONES]
        if first.width != stored.streams[PHONES].shape[1]:
            return False
        has_bytes = self.language.finals and any(map(FALLBACK_BYTE.fullmatch, stream.symbols))
        return not has_bytes or all(c in first.characters for c in text if c.isalnum())

    @functools.cached_property
    def _first_units(self) -> FirstUnits:
        return FirstUnits.of(self.encoder.tokens)
