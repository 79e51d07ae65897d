"""The tables of lang/cmn/readings, and pypinyin's readings of all other characters."""

import functools
import importlib.util
import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from k2mdd.settings import read_text

UNSETTLED = "-"  # in a word's entry: this syllable is read as if there were no entry
_CACHED = 20_000
_MOST_MERGED = 4
_OFTEN_ALONE = frozenset("的地得了着都还中更要和将为当长好会只没种给看说")


class Polyphone(NamedTuple):
    """Spellings with spaces between, the likeliest first."""

    usual: str  # accepted where no word or context says more
    alone: str  # accepted when the character is the whole prompt
    living: str  # all that today's words use


class Trust(IntEnum):
    """How far a dictionary word may be an accident of its neighbours."""

    POSSIBLE = 0  # the segmenter did not choose it
    LIKELY = 1  # it did, but the character could also stand alone: 各国都
    SURE = 2


class Finding(NamedTuple):
    spellings: str
    trust: Trust


class Dictionary:
    def __init__(self, words: Mapping[str, str], polyphones: Mapping[str, Polyphone]) -> None:
        self.words, self.polyphones = words, polyphones
        self.character = functools.lru_cache(_CACHED)(self._character)
        self._within = functools.lru_cache(_CACHED)(self._look_within)

    @classmethod
    def load(cls, folder: Path) -> "Dictionary":
        words = dict(_rows(folder / "words.tsv"))
        polyphones = {row[0]: Polyphone(*row[1:]) for row in _rows(folder / "characters.tsv")}
        return cls(words, polyphones)

    def _character(self, character: str) -> Polyphone:
        if character in self.polyphones:
            return self.polyphones[character]
        first = _listed(character).partition(" ")[0]
        return Polyphone(first, first, first)

    def every_reading(self, character: str) -> str:
        """Archaic ones too."""
        return f"{self.character(character).living} {_listed(character)}"

    def find(self, words: Sequence[str], is_word: Callable[[str], bool]) -> dict[int, Finding]:
        """What the entries say of a segmented text, by character index.

        `is_word` tells whether the segmenter knows a word.
        """
        found: dict[int, Finding] = {}
        for number, start in enumerate(itertools.accumulate(map(len, words[:-1]), initial=0)):
            word = merged = words[number]
            for at, finding in self._within(word, is_word) if len(word) > 1 else ():
                if len(word) == 2 and _may_stand_alone(words, number, at, is_word):
                    finding = finding._replace(trust=Trust.LIKELY)
                found.setdefault(start + at, finding)
            for following in words[number + 1 : number + _MOST_MERGED]:
                merged += following
                # The segmenter had its reasons to split a word that it knows.
                if merged in self.words and not is_word(merged):
                    for at, spellings in self._entry(merged, start):
                        found[at] = Finding(spellings, _sure_if(len(merged) > 2))
        return found

    def _look_within(self, word: str, is_word: Callable[[str], bool]) -> list[tuple[int, Finding]]:
        if word in self.words:
            return [(at, Finding(spellings, Trust.SURE)) for at, spellings in self._entry(word, 0)]
        votes = defaultdict(list)
        for size in range(len(word) - 1, 1, -1):
            for start in range(len(word) - size + 1):
                if (part := word[start : start + size]) in self.words:
                    is_sure = size > 2 or not _is_contested(word, start, is_word)
                    for at, spellings in self._entry(part, start):
                        votes[at].append(Finding(spellings, _sure_if(is_sure)))
        return [(at, _agreed(findings)) for at, findings in votes.items()]

    def _entry(self, word: str, start: int) -> list[tuple[int, str]]:
        syllables = enumerate(self.words[word].split(), start)
        return [(at, each.replace("/", " ")) for at, each in syllables if each != UNSETTLED]


def _sure_if(condition: bool) -> Trust:
    return Trust.SURE if condition else Trust.POSSIBLE


def _may_stand_alone(
    words: Sequence[str], number: int, at: int, is_word: Callable[[str], bool]
) -> bool:
    """Whether the other character of a pair could join the lone character beside it."""
    word = words[number]
    if at == 0:
        pair = word[1] + "".join(words[number + 1 : number + 2])
    else:
        pair = "".join(words[max(0, number - 1) : number]) + word[0]
    return word[at] in _OFTEN_ALONE and len(pair) == 2 and is_word(pair)


def _is_contested(word: str, start: int, is_word: Callable[[str], bool]) -> bool:
    """Whether another word overlaps the two characters at `start`, as 书包 does in 背书包."""
    if len(word) % 2 == 0:
        return start % 2 == 1
    return any(
        is_word(word[at : at + 2]) for at in (start - 1, start + 1) if 0 <= at < len(word) - 1
    )


def _agreed(findings: Sequence[Finding]) -> Finding:
    if sure := [finding for finding in findings if finding.trust == Trust.SURE]:
        return sure[0]
    spellings = list(dict.fromkeys(finding.spellings for finding in findings))
    return Finding(" ".join(spellings), _sure_if(len(findings) > len(spellings)))


def _rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in read_text(path).splitlines() if line[0] != "#"]


def _listed(character: str) -> str:
    return _all_characters().get(str(ord(character)), "").replace(",", " ")


@functools.cache
def _all_characters() -> dict[str, str]:
    # Importing pypinyin would load its phrases too, which takes ten times as long.
    package = importlib.util.find_spec("pypinyin")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'pypinyin'", name="pypinyin")
    table: dict[str, str] = json.loads(
        read_text(Path(package.origin).with_name("pinyin_dict.json"))
    )
    return table
