"""Attribute tables: how each phone is made, and how attribute streams spell it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from k2mdd.errors import unknown
from k2mdd.settings import read_toml


@dataclass(frozen=True, eq=False)
class AttributeTable:
    name: str
    phones: dict[str, dict[str, str]]  # phone -> attribute -> value
    streams: dict[str, list[str]]  # stream -> the attributes whose values make up its symbols
    attribute_of: dict[str, str]  # value -> attribute

    @classmethod
    def load(cls, path: Path) -> "AttributeTable":
        data = read_toml(path)
        streams = data.pop("streams")
        phones: dict[str, dict[str, str]] = {}
        for attribute, values in data.items():
            for value, members in values.items():
                for phone in members.split():
                    phones.setdefault(phone, {})[attribute] = value
        attribute_of = {value: attribute for attribute in data for value in data[attribute]}
        return cls(path.stem, phones, streams, attribute_of)

    def describe(self, values: list[str]) -> dict[str, str]:
        """`values` keyed by the attribute that each belongs to."""
        for value in values:
            if value not in self.attribute_of:
                raise unknown("attribute", value, self.attribute_of)
        return {self.attribute_of[value]: value for value in values}

    def members(self, values: list[str]) -> list[str]:
        """The phones that have all of `values`."""
        self.describe(values)
        return [phone for phone, own in self.phones.items() if set(values) <= set(own.values())]

    def partners(self, phone: str, changes: Mapping[str, str]) -> list[str]:
        """The other phones that are `phone` but for `changes`."""
        wanted = {**self.phones[phone], **changes}
        if wanted == self.phones[phone]:
            return []
        return [other for other, own in self.phones.items() if own == wanted]

    def symbol(self, stream: str, phone: str, changes: Mapping[str, str] | None = None) -> str:
        own = {**self.phones[phone], **(changes or {})}
        return "-".join(own[attribute] for attribute in self.streams[stream] if attribute in own)

    def differences(self, expected: str, heard: str) -> dict[str, tuple[str, str]]:
        """The attributes that both phones have, with other values."""
        first, second = self.phones[expected], self.phones[heard]
        return {
            attribute: (value, second[attribute])
            for attribute, value in first.items()
            if second.get(attribute, value) != value
        }
