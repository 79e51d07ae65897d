"""What a checkpoint's weights depend on, so that a run resumes only its own work."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from k2mdd.training.config import TrainConfig


class Identity(NamedTuple):
    settings: dict[str, Any]  # by dotted key
    data: list[Any]  # digests of each corpus and its aligner, and of any labels

    @classmethod
    def of(cls, config: TrainConfig, data: list[Any]) -> Self:
        resolved = {"acoustic_scale": config.scale, "clip_norm": config.most_norm}
        settings = dict(_flat(config.as_table() | resolved))
        del settings["precision"], settings["int8"]  # a run may move to another machine
        for key in ("labels.doubts", "mmi.grammar"):  # and its files to another folder
            settings[key] = Path(settings[key]).name
        if not config.mmi.weight:
            del settings["scorer.finals_weight"], settings["mmi.beam"]
        return cls(settings, json.loads(json.dumps(data)))

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    @classmethod
    def from_version_1(cls, text: str) -> Self:
        """That held the settings as Python prints them, and then the data."""
        settings, _, data = text.rpartition(" [")
        table = _table(ast.parse(settings, mode="eval").body)
        return cls(*json.loads(json.dumps([dict(_flat(table)), ast.literal_eval("[" + data)])))

    def differences(self, stored: "Identity") -> list[str]:
        """A key that `stored` lacks is newer than it, and so had its default."""
        theirs = Identity.of(TrainConfig(), []).settings | stored.settings
        keys = sorted(key for key, value in self.settings.items() if value != theirs.get(key))
        return keys + ["the corpus, its labels or the aligner"] * (self.data != stored.data)


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if key in ("heads", "secondary"):  # whose order is that of the weights
            yield prefix + key, [list(pair) for pair in value.items()]
        elif isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _table(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):
        return {keyword.arg: _table(keyword.value) for keyword in node.keywords}
    return ast.literal_eval(node)
