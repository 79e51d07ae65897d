"""Reads the emissions that `k2mdd encode` kept in a lhotse cut."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import torch

from k2mdd.data.utterance import ARRAY_FIELD, EMISSIONS_FIELD
from k2mdd.emissions import Emissions, Stream
from k2mdd.errors import InputError
from k2mdd.result import AudioQuality
from k2mdd.settings import check_version

FORMAT_VERSION = 1


def symbols_checksum(streams: Mapping[str, Stream]) -> int:
    """Changes when the columns of emissions come to mean something else."""
    return zlib.crc32(ascii([stream.symbols for stream in streams.values()]).encode())


def arrays_folder(record: dict[str, Any]) -> str | None:
    """Where a line of a manifest says that its stored emissions are, if it has any."""
    custom = record.get("custom") or {}
    array = custom.get(ARRAY_FIELD) if EMISSIONS_FIELD in custom else None
    return str(array["storage_path"]) if array else None


def follow_move(record: dict[str, Any], manifest_folder: Path) -> None:
    """Point a line at the arrays, and the audio, that were moved along with its manifest.

    The stored paths are absolute, so that lhotse itself finds the arrays from any folder.
    """
    if not (stored := arrays_folder(record)) or Path(stored).exists():
        return
    old = PureWindowsPath(stored)  # which understands both kinds of separator
    if not (manifest_folder / old.name).is_dir():
        return
    record["custom"][ARRAY_FIELD]["storage_path"] = str(manifest_folder / old.name)
    for source in (record.get("recording") or {}).get("sources", ()):
        file = PureWindowsPath(source["source"])
        if source["type"] == "file" and file.is_relative_to(old.parent):
            moved = manifest_folder.joinpath(*file.relative_to(old.parent).parts)
            if moved.is_file() and not Path(source["source"]).exists():
                source["source"] = str(moved)


def load_emissions(
    cut: Any, network_id: str, device: torch.device, earlier: Sequence[str] = ()
) -> Emissions:
    """Refuses emissions of any network but the one named, and the `earlier` ones."""
    header = cut.custom[EMISSIONS_FIELD]
    check_version("the cut", header.get("version"), FORMAT_VERSION)
    if "problem" in header:
        raise InputError(header["problem"])
    if (network := header["network"]) not in (network_id, *earlier):
        raise InputError("the emissions are from another model; run `k2mdd encode` again")
    try:
        frames = torch.from_numpy(np.asarray(cut.custom[ARRAY_FIELD].load(), dtype=np.float32))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot load the stored emissions: {error}") from None
    parts = frames.to(device).split(list(header["streams"].values()), dim=1)
    streams = dict(zip(header["streams"], parts, strict=True))
    audio = AudioQuality(**header["audio"]) if header.get("audio") else None
    timing = header["frame_shift"], header["start"], header["duration"]
    return Emissions(streams, *timing, audio, earlier=network * (network != network_id))
