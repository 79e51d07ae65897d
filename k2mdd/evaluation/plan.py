"""The file that says which systems to compare."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from k2mdd.errors import InputError, unknown
from k2mdd.evaluation.protocols import EVERY_WORD, PROTOCOLS
from k2mdd.models.system import System
from k2mdd.settings import check_version, from_mapping, read_toml

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry(System):
    name: str = ""
    grammar: str = ""  # in place of the plan's
    sweep: bool = False  # choose the weights of its two models on the tuning corpus


@dataclass(frozen=True)
class Contrast:
    """Several names on a side stand for their mean."""

    of: tuple[str, ...] | str
    against: tuple[str, ...] | str
    name: str = ""

    @property
    def title(self) -> str:
        return self.name or " - ".join(", ".join(side) for side in self.sides)

    @property
    def sides(self) -> list[tuple[str, ...]]:
        return [(side,) if isinstance(side, str) else side for side in (self.of, self.against)]


@dataclass(frozen=True)
class Plan:
    system: tuple[Entry, ...]
    contrast: tuple[Contrast, ...] = ()  # without any, each system against the first
    grammar: str = "default"
    protocol: str = EVERY_WORD
    version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        check_version("it", self.version, FORMAT_VERSION)
        names = Counter(entry.name for entry in self.system)
        if not names or "" in names or max(names.values()) > 1:
            raise InputError("each [[system]] needs a name of its own")
        if self.protocol not in PROTOCOLS:
            raise unknown("protocol", self.protocol, PROTOCOLS)
        for side in (side for contrast in self.contrast for side in contrast.sides):
            for name in side or ("",):
                if name not in names:
                    raise unknown("system", name, names)
        for entry in self.system:
            if entry.sweep and (isinstance(entry.model, str) or len(entry.model) != 2):
                raise InputError(f"system {entry.name!r}: a sweep needs exactly two models")

    @property
    def contrasts(self) -> tuple[Contrast, ...]:
        first, *others = self.system
        return self.contrast or tuple(Contrast(entry.name, first.name) for entry in others)

    @classmethod
    def load(cls, path: Path) -> "Plan":
        data = read_toml(path)
        try:
            return from_mapping(cls, data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
