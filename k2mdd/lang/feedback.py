"""Articulation advice, built from the attributes in which two sounds differ."""

from collections.abc import Mapping

from k2mdd.errors import unknown
from k2mdd.lang.language import Language
from k2mdd.settings import read_toml

_FILE = "feedback.toml"  # a language's own adds to the shared one
_MOST_SENTENCES = 2


class Advice:
    def __init__(self, language: Language, written_in: str = "en") -> None:
        texts = read_toml(language.folder.with_name(_FILE))
        if written_in not in texts:
            raise unknown("feedback language", written_in, texts)
        self.written_in = written_in
        self._texts: dict[str, str] = texts[written_in]
        if (language.folder / _FILE).exists():
            self._texts |= read_toml(language.folder / _FILE).get(written_in, {})

    def say(self, topic: str, sound: str | None = None) -> str:
        return self._texts[topic].format(sound=sound)

    def for_tone(self, expected: str) -> str:
        return self._texts[f"tone-{expected}"]

    def for_substitution(self, expected: str, differences: Mapping[str, tuple[str, str]]) -> str:
        wanted = [value for value, _ in differences.values() if value in self._texts]
        sentences = [self._texts[value] for value in wanted[:_MOST_SENTENCES]]
        return self._texts["joiner"].join(sentences) or self.say("other-sound", expected)
