"""Reads Chinese characters in context: by a user's lexicon, words, neighbours, then habit."""

import functools
import re
from collections.abc import Mapping, Sequence

import opencc

from k2mdd.lang.cmn.contexts import Contexts, tagged
from k2mdd.lang.cmn.dictionary import Dictionary, Finding, Trust
from k2mdd.lang.cmn.pinyin import NEUTRAL, Pinyin
from k2mdd.lang.language import SHIPPED_DATA
from k2mdd.lang.prompt import UNCHANGING, Reading, Word
from k2mdd.settings import read_toml

TABLES = SHIPPED_DATA / "cmn" / "readings"
# Traditional text writes 着 as 著 too.
_WRITER = re.compile("(?<=[所编合而撰专显卓名原土巨论昭])著|著(?=[名作称述者有书录])")

Readings = tuple[Reading, ...]


@functools.cache
def _converter() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")


def simplified(text: str) -> str:
    converted: str = _converter().convert(text)
    return converted if len(converted) == len(text) else text


@functools.cache
def shipped_contexts() -> Contexts:
    return Contexts(**read_toml(TABLES / "contexts.toml"))


@functools.cache
def _shipped_dictionary() -> Dictionary:
    return Dictionary.load(TABLES)


class Characters:
    def __init__(
        self,
        pinyin: Pinyin,
        lexicon: Mapping[str, Sequence[Readings]],
        dictionary: Dictionary | None = None,
    ) -> None:
        self._pinyin = pinyin
        self._lexicon = {simplified(word): readings for word, readings in lexicon.items()}
        self._longest = max(map(len, lexicon), default=0)
        self._dictionary = dictionary or _shipped_dictionary()
        self._contexts = shipped_contexts()
        variants = read_toml(TABLES / "variants.toml")
        self._anywhere, self._traditional = variants["anywhere"], variants["traditional"]
        self._word = functools.cache(self._make_word)

    def read(self, text: str) -> list[Word]:
        """A word for each character. Pauses are written as `PAUSE`, and have no readings."""
        keys = simplified(text)
        if len(text) == 1:
            spellings = [self._dictionary.character(keys).alone]
        else:
            spellings = self._spell(keys)
        words = list(map(self._word, text, keys, spellings))
        return self._with_lexicon(words, keys) if self._lexicon else words

    def with_readings(self, word: Word, readings: Readings) -> Word:
        """`word` with `readings` as its only right ones."""
        living = self._parse(self._dictionary.character(word.character_key).living)
        # A syllable that is merely said lightly has not become another word.
        lightened = [Reading(reading.phones, NEUTRAL) for reading in readings]
        wrong = tuple(other for other in living if other not in (*readings, *lightened))
        return word._replace(readings=readings, wrong_readings=wrong)

    def can_be_read(self, character: str, reading: Reading) -> bool:
        """Whether any dictionary gives `character` these phones."""
        known = self._parse(self._dictionary.every_reading(simplified(character)))
        return not known or any(phones == reading.phones for phones, _ in known)

    def _spell(self, keys: str) -> list[str]:
        import rjieba  # slow to load, and a lone character needs none

        text = self._with_particles(keys) if "著" in keys else keys
        words = rjieba.tag(text, False)
        found = self._dictionary.find([word for word, _ in words], rjieba.has_word)
        sentence = tagged(words)
        spellings: list[str] = []
        for index, character in enumerate(text):
            spelt = self._choose(character, sentence, index, found.get(index))
            if character != keys[index] and index not in found and sentence[2 * index - 2] in "hH":
                spelt += " " + self._dictionary.character(keys[index]).usual  # as in 鲁迅著
            elif index and character == text[index - 1] and sentence[2 * index] in "vV":
                spelt += " " + self._lightened(spelt)  # as in 尝尝
            elif index > 1 and text[index - 2 : index] == character + "一":
                spelt = f"{spellings[-2]} {spelt}"  # as in 数一数
            spellings.append(spelt)
        return spellings

    def _choose(self, character: str, sentence: str, index: int, finding: Finding | None) -> str:
        is_settled = finding is not None and finding.trust == Trust.SURE
        choice, doubtful = None, ""
        if character in self._contexts.characters:
            choice, doubtful = self._contexts.choose(sentence, index, is_settled)
        if finding and is_settled and not choice:
            return finding.spellings + doubtful
        spellings = choice.spellings if choice else self._dictionary.character(character).usual
        if finding and not (choice and choice.beats_dictionary):
            # The word may be an accident, so both pass, and the better evidence leads.
            is_outweighed = finding.trust == Trust.POSSIBLE and choice and choice.context
            both = [spellings, finding.spellings]
            spellings = " ".join(both if is_outweighed else both[::-1])
        return spellings + doubtful

    def _with_particles(self, keys: str) -> str:
        writers = {match.start() for match in _WRITER.finditer(keys)}
        return "".join(
            "着" if character == "著" and index not in writers else character
            for index, character in enumerate(keys)
        )

    def _lightened(self, spellings: str) -> str:
        readings = self._parse(spellings)[:1]
        return " ".join(self._pinyin.spell(Reading(phones, NEUTRAL)) for phones, _ in readings)

    def _make_word(self, character: str, key: str, spellings: str) -> Word:
        spellings = f"{self._traditional.get(character, spellings)} {self._anywhere.get(key, '')}"
        if spellings.partition(" ")[0].endswith(UNCHANGING):
            key += UNCHANGING
        readings = self._parse(spellings.replace(UNCHANGING, ""))
        return self.with_readings(Word(character, key, ()), readings)

    def _parse(self, spellings: str) -> Readings:
        readings = []
        for spelling in spellings.split():
            match self._pinyin.parse(spelling):
                case [(_, reading)]:
                    readings.append(Reading(reading.phones, reading.tone or NEUTRAL))
        return tuple(dict.fromkeys(readings))

    def _with_lexicon(self, words: Sequence[Word], keys: str) -> list[Word]:
        changed: list[Word] = []
        while (start := len(changed)) < len(words):
            ends = range(min(len(keys), start + self._longest), start, -1)
            entries = (self._lexicon.get(keys[start:end]) for end in ends)
            if entry := next(filter(None, entries), None):
                changed += map(self.with_readings, words[start : start + len(entry)], entry)
            else:
                changed.append(words[start])
        return changed
