"""`model.json`, which describes a model's folder."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from k2mdd.emissions import CTC, HMM, IN_CONTEXT, Stream
from k2mdd.errors import InputError, unknown
from k2mdd.heads import create_head
from k2mdd.lang import Language
from k2mdd.settings import check_version, read_text

FORMAT_VERSION = 2
DESCRIPTION = "model.json"


@dataclass(frozen=True)
class Head:
    symbols: tuple[str, ...]
    log_priors: tuple[float, ...]
    acoustic_scale: float
    topology: str = HMM


def read_heads(
    entries: Mapping[str, Head], language: Language, attributes: str
) -> dict[str, Stream]:
    """Refuses symbols that are not the language's."""
    heads = {}
    for name, entry in entries.items():
        contexts = entry.symbols if name.startswith(IN_CONTEXT) else ()
        head = create_head(name, language, language.attributes(attributes), contexts)
        if entry.symbols != head.symbols or len(entry.log_priors) != len(entry.symbols):
            differences = " ".join(sorted(set(entry.symbols) ^ set(head.symbols)))
            raise InputError(
                f"its {name} symbols differ from those of {language.code} "
                f"in {differences or 'their order or priors'}"
            )
        if entry.topology not in (HMM, CTC):
            raise unknown("topology", entry.topology, (HMM, CTC))
        heads[name] = replace(head, **asdict(entry))
    return heads


def read_description(folder: Path) -> dict[str, Any]:
    description: dict[str, Any] = json.loads(read_text(folder / DESCRIPTION))
    check_version("it", description.get("version"), FORMAT_VERSION)
    return description


def write_description(folder: Path, kind: str, entries: dict[str, Any]) -> None:
    text = json.dumps({"version": FORMAT_VERSION, "kind": kind, **entries}, indent=1)
    (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")
