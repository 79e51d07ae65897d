"""Reads a model's folder, of any kind and any released version."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors
import torch

from k2mdd.emissions import FINALS
from k2mdd.encoders.description import DESCRIPTION, read_description
from k2mdd.encoders.joined import JoinedEncoder
from k2mdd.encoders.outside import OutsideEncoder
from k2mdd.encoders.retired import RetiredEncoder
from k2mdd.encoders.trained import TrainedEncoder
from k2mdd.errors import InputError, unknown
from k2mdd.models.composite import COMBINATION, Combination
from k2mdd.models.model import EARLIER, RATER, Model
from k2mdd.models.outside import OutsideModel
from k2mdd.scoring.calibration import Calibration
from k2mdd.scoring.rater import Rater
from k2mdd.search.method import GRAPHS, Scorer
from k2mdd.settings import from_mapping, read_bytes

DEFAULT_MODEL = "shipped"
_MANDARIN = Path(__file__).with_name("shipped")
SHIPPED = {DEFAULT_MODEL: _MANDARIN, "cmn": _MANDARIN, "eng": _MANDARIN / "eng"}
_USUAL_FRAMES = 4  # of an initial or a final


@dataclass(frozen=True)
class _Header:
    version: int
    kind: str = TrainedEncoder.KIND
    calibration: Calibration = Calibration()
    scorer: Scorer = Scorer()
    rated: bool = False
    earlier: int = 0


@dataclass(frozen=True)
class _Recipe:
    method: str
    weights: tuple[float, ...]


def locate(name: str | Path | None, folder: Path = Path()) -> Path:
    """A shipped model by its name, unless `folder` has a model that is called so."""
    path = folder / (name or DEFAULT_MODEL)
    if not name or name == DEFAULT_MODEL or not (path / DESCRIPTION).exists():
        return SHIPPED.get(str(name or DEFAULT_MODEL), path)
    return path


def load_model(name: str | Path | None, device: torch.device, trust: bool) -> Model:
    folder = locate(name)
    try:
        entries = read_description(folder)
        header = {key: entries.pop(key) for key in _Header.__annotations__ if key in entries}
        model = _read(header.get("kind", TrainedEncoder.KIND), folder, entries, device, trust)
        if header["version"] == 1:
            header = _from_version_1(header, model)
        found = from_mapping(_Header, header)
        rater = Rater.from_bytes(read_bytes(folder / RATER)) if found.rated else None
        folders = (folder / EARLIER.format(number) for number in range(found.earlier))
        earlier = tuple(load_model(inner, device, trust) for inner in folders)
    except (
        ValueError,
        TypeError,
        OSError,
        RuntimeError,
        AttributeError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"cannot load the model in {folder}: {error}") from None
    model = replace(model, calibration=found.calibration, scorer=found.scorer)
    return replace(model, rater=rater, earlier=earlier)


def _read(
    kind: str, folder: Path, entries: dict[str, Any], device: torch.device, trust: bool
) -> Model:
    def members(count: int) -> list[Model]:
        return [load_model(folder / str(number), device, trust) for number in range(count)]

    if kind == TrainedEncoder.KIND:
        return Model(TrainedEncoder.read(folder, entries, device))
    if kind == OutsideEncoder.KIND:
        return OutsideModel(OutsideEncoder.read(folder, entries, device, trust))
    if kind == RetiredEncoder.KIND:
        return Model(RetiredEncoder.read(folder, entries, device))
    if kind == JoinedEncoder.KIND:
        return Model.with_attributes_of(*members(2))
    if kind == COMBINATION:
        recipe = from_mapping(_Recipe, entries)
        return Combination.create(members(len(recipe.weights)), recipe.method, recipe.weights)
    kinds = TrainedEncoder.KIND, OutsideEncoder.KIND, JoinedEncoder.KIND, COMBINATION
    raise unknown("kind of model", kind, kinds)


def _from_version_1(header: dict[str, Any], model: Model) -> dict[str, Any]:
    """Version 1 added a mean over the stream of finals to the curve, with the weight `support`.

    That stream is now on the arcs, so the two weights become a slope and a share of it.
    """
    calibration, scorer = dict(header.get("calibration", {})), dict(header.get("scorer", {}))
    support = calibration.get("phones", {}).get("support", 0.0)
    for name in {"phones", "tones"} & set(calibration):
        dropped = ("support", "no_such_final")
        calibration[name] = {k: v for k, v in calibration[name].items() if k not in dropped}
    is_single = len(model.members) == 1
    if is_single and FINALS in model.streams and scorer.get("method", GRAPHS) == GRAPHS:
        scorer["finals_weight"] = 0.0
        if support:
            curve = calibration["phones"]
            per_frame = curve.get("slope", 1.0) * _USUAL_FRAMES ** (1 - curve.get("exponent", 0.5))
            curve |= {"slope": round(per_frame + support, 4), "exponent": 1.0}
            scorer["finals_weight"] = round(support / (per_frame + support), 2)
    return {**header, "calibration": calibration, "scorer": scorer}
