"""The settings of a training run. docs/training.md explains each."""

from dataclasses import dataclass
from pathlib import Path

from k2mdd.errors import InputError
from k2mdd.models.network import NetworkConfig
from k2mdd.settings import from_mapping, read_toml


@dataclass(frozen=True)
class LabelConfig:
    realign_every: int = 0  # steps; 0 keeps the first targets
    doubts: str = ""  # a grammar of the mergers that the corpus's speakers may have
    doubt_margin: float = 0.08  # how far a speaker's rate of a rule may exceed the corpus's


@dataclass(frozen=True)
class AugmentConfig:
    spliced: float = 0.3  # share of examples that are syllables joined at random
    isolated: float = 0.35  # share that are one syllable
    truncated: float = 0.4  # share of those that lose their onset and tail
    new_voices: float = 0.35  # share of examples that get other harmonics
    perturb: bool = True  # tempo, vocal tract, pitch, channel, noise, reverberation and masks


@dataclass(frozen=True)
class TrainConfig:
    language: str = "cmn"
    attributes: str = "default"
    steps: int = 4000
    batch_seconds: float = 120.0
    learning_rate: float = 0.003
    weight_decay: float = 0.05
    attribute_weight: float = 0.1
    finals_weight: float = 0.5
    segment_weight: float = 1.0
    acoustic_scale: float = 0.4
    checkpoint_every: int = 200
    seed: int = 0
    network: NetworkConfig = NetworkConfig()
    labels: LabelConfig = LabelConfig()
    augment: AugmentConfig = AugmentConfig()

    @classmethod
    def load(cls, path: Path) -> "TrainConfig":
        data = read_toml(path)
        doubts = data.get("labels", {}).get("doubts", "")
        if str(doubts).endswith(".toml"):
            data["labels"]["doubts"] = str((path.parent / doubts).resolve())
        try:
            return from_mapping(cls, data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
