"""The settings of a training run. docs/training.md explains each."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from k2mdd.emissions import CTC, FINALS, HMM, IN_CONTEXT, PHONES, TONAL_PHONES
from k2mdd.encoders.front_end import BANKS, MFCC, PRETRAINED, FeatureConfig
from k2mdd.encoders.network import NetworkConfig
from k2mdd.errors import InputError, unknown
from k2mdd.search.method import Scorer
from k2mdd.settings import from_mapping, read_toml

LAST, BEST, AVERAGE = _KEEP = "last", "best", "average"
AUTO, FLOAT32, BFLOAT16 = _PRECISIONS = "auto", "float32", "bfloat16"
_CLIP_NORM = 5.0
_POSITIVE = "steps", "batch_seconds", "learning_rate", "scale", "checkpoint_every", "average"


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
    log_speed_up: float = 0.7  # the most by which a long one of those is hurried
    log_slow_down: float = 0.3  # the most by which other examples are drawn out
    new_voices: float = 0.35  # share of examples that get other harmonics
    perturb: bool = True  # tempo, vocal tract, pitch, channel, noise, reverberation and masks
    talk: float = 0.0  # share of examples that get other people's talk as noise
    clipped: float = 0.0  # share that get the distortion of a clipped recording
    children: float = 0.0  # share that get a child's pitch and vocal tract

    def __post_init__(self) -> None:
        for name in ("talk", "clipped", "children"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"augment.{name} is a share, from 0 to 1")


@dataclass(frozen=True)
class MmiConfig:
    """The loss of the spoken path against its error graph."""

    weight: float = 0.0
    grammar: str = "default"
    beam: float = 60.0  # a new network spreads over so many paths that a narrow one loses most


@dataclass(frozen=True)
class ValidationConfig:
    share: float = 0.0  # of the utterances, taken as whole speakers
    utterances: int = 200  # the most that are measured at each checkpoint

    def __post_init__(self) -> None:
        if not (0 <= self.share <= 0.5 and self.utterances > 0):
            raise InputError("validation.share must be from 0 to 0.5, and its utterances above 0")


@dataclass(frozen=True)
class PartnerConfig:
    """A second language, which shares the hidden layers and has heads of its own."""

    language: str = ""
    attributes: str = "default"
    share: float = 0.5  # its speech in each batch, against the first language's
    heads: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class TrainConfig:
    language: str = "cmn"
    attributes: str = "default"
    steps: int = 4000
    pretrain_steps: int = 0
    batch_seconds: float = 120.0
    learning_rate: float = 0.003
    weight_decay: float = 0.05
    muon: bool = True  # for the hidden layers; otherwise AdamW, whose steps cost less
    segment_weight: float = 1.0
    acoustic_scale: float | None = None  # see `scale`
    context_units: int = 500
    checkpoint_every: int = 200
    seed: int = 0
    topology: str = HMM  # of the phones
    label_weight: float = 1.0  # of the losses on frames, on whole sounds, and CTC's
    anchor_weight: float = 0.0  # of the divergence from the model that is being fine-tuned
    clip_norm: float | None = None  # see `most_norm`
    precision: str = AUTO
    int8: bool = True  # whether the model also gets an int8 network
    keep: str = BEST  # which is the last, without validation
    average: int = 5  # how many of the last checkpoints make the average
    heads: dict[str, float] = field(default_factory=dict)  # with the weight of each one's loss
    secondary: dict[str, float] = field(default_factory=dict)  # heads for training only
    features: FeatureConfig = FeatureConfig()
    network: NetworkConfig = NetworkConfig()
    labels: LabelConfig = LabelConfig()
    augment: AugmentConfig = AugmentConfig()
    partner: PartnerConfig = PartnerConfig()
    scorer: Scorer = Scorer()
    mmi: MmiConfig = MmiConfig()
    validation: ValidationConfig = ValidationConfig()

    @property
    def scale(self) -> float:
        """The acoustic scale. The spikes of CTC need none."""
        usual = 1.0 if self.topology == CTC else 0.4
        return usual if self.acoustic_scale is None else self.acoustic_scale

    @property
    def uses_graphs(self) -> bool:
        return self.topology == CTC or self.mmi.weight > 0

    @property
    def most_norm(self) -> float:
        """Of the gradient, or 0. By default it is clipped where graphs can make it leap."""
        return _CLIP_NORM * self.uses_graphs if self.clip_norm is None else self.clip_norm

    @property
    def needs_frame_targets(self) -> bool:
        return self.topology == HMM or bool(self.secondary or {*self.heads} - {PHONES})

    def __post_init__(self) -> None:
        for name in _POSITIVE:
            if not getattr(self, name) > 0:
                raise InputError(f"{name.replace('scale', 'acoustic_scale')} must be above 0")
        weights = self.label_weight, self.mmi.weight, self.anchor_weight, self.most_norm
        if not (all(weight >= 0 for weight in weights) and any(weights[:2]) and self.mmi.beam > 0):
            raise InputError(
                "weights and clip_norm cannot be below 0, and mmi.beam and either label_weight "
                "or mmi.weight must be above 0"
            )
        for name, known in {
            "topology": (HMM, CTC),
            "precision": _PRECISIONS,
            "keep": _KEEP,
        }.items():
            if getattr(self, name) not in known:
                raise unknown(f"value of {name}", getattr(self, name), known)
        self._check_graph_losses()
        is_added = self.augment.talk or self.augment.clipped or self.augment.children
        if is_added and (self.features.kind not in (BANKS, MFCC) or not self.augment.perturb):
            raise InputError(
                "augment.talk, clipped and children need augment.perturb, and banks or mfcc"
            )
        if (
            self.network.front_channels
            and not self.network.gaussians
            and not self.features.is_default
        ):
            raise InputError("other features than the default need network.front_channels = 0")
        if self.features.kind == PRETRAINED and (self.augment.perturb or self.network.stride != 1):
            raise InputError(
                "pretrained features need augment.perturb = false and network.stride = 1"
            )
        if self.network.gaussians and (
            self.secondary or self.partner.language or self.pretrain_steps
        ):
            raise InputError("a GMM has no hidden layers to pretrain, or to share with other heads")
        if bool(self.partner.language) != bool(self.partner.heads):
            raise InputError("a partner needs both its language and its heads")

    def _check_graph_losses(self) -> None:
        if self.uses_graphs and (self.network.gaussians or PHONES not in (self.heads or [PHONES])):
            raise InputError("CTC and MMI need a network with a head of phones")
        if self.topology != CTC:
            return
        if self.labels.realign_every:
            raise InputError("CTC gives no frame targets, so it takes no labels.realign_every")
        if clashing := {FINALS, TONAL_PHONES, IN_CONTEXT + PHONES} & set(self.heads):
            raise InputError(f"CTC takes no head {min(clashing)}, whose frames would not line up")

    @classmethod
    def load(cls, *paths: Path, defaults: "TrainConfig | None" = None) -> "TrainConfig":
        """Each file adds to `defaults` and to those before it. Tables are merged key by key."""
        merged = defaults.as_table() if defaults else {}
        for path in paths:
            for key, value in read_toml(path).items():
                for name in ("doubts", "grammar") if isinstance(value, dict) else ():
                    if str(value.get(name)).endswith((".toml", ".txt")):
                        value[name] = str((path.parent / value[name]).resolve())
                known = merged.get(key)
                is_table = isinstance(known, dict) and isinstance(value, dict)
                merged[key] = known | value if is_table else value  # type: ignore[operator]
        try:
            return from_mapping(cls, merged)
        except InputError as error:
            raise InputError(f"{', '.join(map(str, paths))}: {error}") from None

    def as_table(self) -> dict[str, Any]:
        """As a settings file would hold it."""
        table = json.loads(json.dumps(asdict(self)))
        return {key: value for key, value in table.items() if value is not None}
