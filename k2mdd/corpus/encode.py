"""Writes a corpus's emissions into lhotse cuts, so that a new grammar never reruns the network."""

import contextlib
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import lhotse
import torch

from k2mdd.data.new_cuts import cut_of
from k2mdd.data.stored_emissions import FORMAT_VERSION, arrays_folder, symbols_checksum
from k2mdd.data.utterance import ARRAY_FIELD, EMISSIONS_FIELD, Utterance
from k2mdd.emissions import Emissions
from k2mdd.errors import InputError
from k2mdd.models.composite import Combination
from k2mdd.models.model import Model
from k2mdd.output import new_file
from k2mdd.runtime import split_on_overflow

_BATCH_SAMPLES = 16_000 * 60


def store_emissions(
    utterances: Iterable[Utterance], model: Model, manifest: Path, overwrite: bool = False
) -> list[str]:
    """Write a cut for each utterance, and its array in a folder beside the manifest.

    Returns a message for each whose audio was unusable. Those stay in the manifest, and fail
    with the same message wherever it is used.
    """
    if not manifest.name.endswith((".jsonl", ".jsonl.gz")):
        raise InputError(f"{manifest} must end in .jsonl or .jsonl.gz")
    if isinstance(model, Combination):
        raise InputError("a combination has no emissions of its own; encode one model")
    # A name never used before, so that no manifest, however it is moved, finds another's arrays.
    real = manifest.resolve()
    prefix = f"{real.name.partition('.jsonl')[0]}-arrays-"
    folder = real.with_name(prefix + secrets.token_hex(4))
    with new_file(manifest, overwrite) as new:
        replaced = _arrays_of(real, prefix)
        problems = _write(utterances, model, new, folder)
    if replaced:
        _remove_arrays(replaced)
    return problems


def _write(utterances: Iterable[Utterance], model: Model, new: Path, folder: Path) -> list[str]:
    """The arrays are written beside `new`, and named as they will be in `folder`."""
    problems, symbols = [], symbols_checksum(model.streams)
    arrays = lhotse.NumpyFilesWriter(new.with_name(folder.name))
    with lhotse.CutSet.open_writer(new) as cuts:
        for number, (utterance, encoded) in enumerate(_encode(utterances, model)):
            header: dict[str, Any] = {"version": FORMAT_VERSION, "network": model.network_id}
            custom = {EMISSIONS_FIELD: header}
            if isinstance(encoded, InputError):
                header["problem"] = str(encoded)
                problems.append(f"{utterance.id}: {encoded}")
            else:
                header |= {"start": encoded.start, "frame_shift": encoded.frame_shift}
                header["streams"] = {name: s.shape[1] for name, s in encoded.streams.items()}
                header |= {"duration": encoded.duration, "symbols": symbols}
                header["audio"] = encoded.audio and vars(encoded.audio)
                frames = torch.cat(list(encoded.streams.values()), dim=1).detach().cpu().numpy()
                array = arrays.store_array(f"{number // 1000:03d}-{number}", frames)
                custom[ARRAY_FIELD] = lhotse.utils.fastcopy(array, storage_path=str(folder))
            cuts.write(_cut(utterance, custom, header.get("duration")))
    return problems


def _arrays_of(manifest: Path, prefix: str) -> Path | None:
    """The folder that was written along with `manifest`, if this is an earlier output."""
    # Through lhotse, since our readers would make it an input, which is never replaced.
    with contextlib.suppress(Exception):  # it may be missing, or hold anything
        for record in lhotse.serialization.load_jsonl(manifest):
            if stored := arrays_folder(record):
                name = PureWindowsPath(stored).name
                return manifest.with_name(name) if name.startswith(prefix) else None
    return None


def _remove_arrays(folder: Path) -> None:
    """Only what `encode` put there."""
    for array in folder.glob("[0-9][0-9][0-9]/*.npy"):
        array.unlink()
    for emptied in (*folder.glob("[0-9][0-9][0-9]"), folder):
        with contextlib.suppress(OSError):
            emptied.rmdir()


def _encode(
    utterances: Iterable[Utterance], model: Model
) -> Iterator[tuple[Utterance, Emissions | InputError]]:
    waiting: list[tuple[Utterance, Any]] = []
    size = 0

    encode = torch.no_grad()(model.encode)

    def flush() -> Iterator[tuple[Utterance, Emissions | InputError]]:
        usable = [item for _, item in waiting if not isinstance(item, InputError)]
        encoded = (each for _, part in split_on_overflow(encode, usable) for each in part)
        for utterance, item in waiting:
            yield utterance, item if isinstance(item, InputError) else next(encoded)
        waiting.clear()

    for utterance in utterances:
        try:
            waiting.append((utterance, utterance.load_audio()))
            size += len(waiting[-1][1])
        except InputError as error:
            waiting.append((utterance, error))
        if size > _BATCH_SAMPLES or len(waiting) > 1000:
            yield from flush()
            size = 0
    yield from flush()


def _cut(utterance: Utterance, custom: dict[str, Any], duration: float | None) -> Any:
    """The cut keeps its recording, for reports and audits."""
    source = cut_of(utterance, duration) if duration else None
    if not (duration and isinstance(source, lhotse.MonoCut | lhotse.MultiCut)):
        source = lhotse.MonoCut(utterance.id, start=0, duration=duration or 1.0, channel=0)
    supervision = lhotse.SupervisionSegment(
        utterance.id,
        source.supervisions[0].recording_id if source.supervisions else utterance.id,
        start=0,
        duration=source.duration,
        channel=source.channel,
        text=utterance.text,
        speaker=utterance.speaker,
    )
    if source.has_recording and source.recording.is_in_memory:
        source = lhotse.utils.fastcopy(source, recording=None)
    changes = {"id": utterance.id, "supervisions": [supervision], "custom": custom}
    return lhotse.utils.fastcopy(source, features=None, **changes)
