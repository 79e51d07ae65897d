"""Rules as regular expressions over a prompt written with one character for each symbol.

A word is written as its edge, its phones and its tone. Left contexts are matched on the
reversed string, since a look-behind cannot vary in length.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from k2mdd.errors import InputError
from k2mdd.grammar.expansion import Rewrites, Sounds, concrete
from k2mdd.grammar.notation import Change, Context, Element, at
from k2mdd.grammar.vocabulary import Option
from k2mdd.lang import Edge, Language, Reading

_EDGES = "abcd"  # in the order of Edge
_NO_TONE = "z"
_CACHED_WORDS = 20_000
_PHONE_KINDS = ("phone", "final", "class")


class Alphabet:
    def __init__(self, language: Language) -> None:
        self._letters = {name: chr(0x100 + n) for n, name in enumerate(language.phones)}
        self._letters |= {name: chr(0x400 + n) for n, name in enumerate(language.tones)}
        self.phone = f"[{self.write(language.phones)}]"
        self.vowel = f"[{self.write(language.vowels)}]"
        self.tone = f"[{self.write(language.tones)}{_NO_TONE}]"
        self.end = _EDGES[Edge.SENTENCE]
        self.word = functools.lru_cache(_CACHED_WORDS)(self._word)

    def write(self, names: Iterable[str]) -> str:
        return "".join(self._letters[name] for name in names)

    def _word(self, edge: Edge, reading: Reading) -> str:
        tone = self._letters[reading.tone] if reading.tone else _NO_TONE
        return _EDGES[edge] + self.write(reading.phones) + tone

    def symbol(self, option: Option, backward: bool = False) -> str:
        letters = self.write(option.names)
        if option.kind != "final":
            return letters
        if backward:
            return f"(?<!{self.phone}){letters[::-1]}(?!{self.vowel})"
        return f"(?<!{self.vowel}){letters}(?!{self.phone})"

    def context(self, elements: Sequence[Element], backward: bool, on_tones: bool = False) -> str:
        """`elements` in the order in which they are met, going outward from the place."""
        close = f"[{_EDGES[: Edge.PHRASE]}]?"  # a tone is a neighbour unless a pause is between
        pattern = ""
        for element in elements:
            choices = []
            for _, option in concrete(element):
                if option.kind == "edge":
                    edge = f"[{_EDGES[option.edge :]}]"
                    # Going left from a tone, the edge lies beyond that word's phones.
                    whole_word = (
                        f"(?:(?<={self.tone}){self.phone}*)?" if pattern or on_tones else ""
                    )
                    choices.append(whole_word + edge if backward else f"{self.tone}?{edge}")
                elif option.kind == "any-phones":
                    choices.append(f"{self.tone}?" * backward + f"{self.phone}*")
                elif option.kind == "tone":
                    between = f"{self.phone}*{close}" if backward else f"{close}{self.phone}*"
                    choices.append(between + self.symbol(option))
                else:
                    choices.append(f"{self.tone}?" * backward + self.symbol(option, backward))
            pattern += f"(?:{'|'.join(choices)})"
        return pattern


class RulePattern:
    def __init__(self, change: Change, rewrites: Rewrites, alphabet: Alphabet) -> None:
        self._change, self._alphabet, self._on_tones = change, alphabet, rewrites.on_tones
        self._sounds = {alphabet.write(sounds): sounds for sounds in rewrites.sources.values()}
        by_length: dict[int, list[str]] = {}
        for source, sounds in rewrites.sources.items():
            in_a_word = f"(?={alphabet.phone}|{alphabet.tone})"
            spelt = "".join(map(alphabet.symbol, source)) or in_a_word
            by_length.setdefault(len(sounds), []).append(spelt)
        self._sources = ["|".join(group) for group in by_length.values()]
        right = "|".join(alphabet.context(side, backward=False) for side in change.rights)
        self._finders = [re.compile(f"(?=({source})(?:{right}))") for source in self._sources]
        left = "|".join(alphabet.context(side[::-1], True, self._on_tones) for side in change.lefts)
        self._left = re.compile(left) if left else None

    @property
    def sees_other_words(self) -> bool:
        """Phones stay within a word, and so does the weakest edge at the end of a context."""
        sides = (*(left[::-1] for left in self._change.lefts), *self._change.rights)
        return not all(
            option.kind in _PHONE_KINDS
            or (option.kind == "edge" and option.edge == Edge.SYLLABLE and element is side[-1])
            for side in sides
            for element in side
            for _, option in concrete(element)
        )

    def find(self, written: str, backward: str) -> Iterator[tuple[int, Sounds]]:
        """Each place where the rule applies, with the sounds that it would change."""
        for finder in self._finders:
            for match in finder.finditer(written):
                if not self._left or self._left.match(backward, len(written) - match.start()):
                    yield match.start(), self._sounds[match[1]]

    def obstacle(self, every_word: str | None) -> InputError | None:
        """Why the rule can never match, if so. `every_word` is None if any phones make a word."""
        change = self._change
        obstacles = [
            self._phone_after_tone(right) or self._unheld_sequence(left, right, every_word)
            for left, right in itertools.product(change.lefts, change.rights)
        ]
        return obstacles[0] if all(obstacles) else None

    def _phone_after_tone(self, right: Context) -> InputError | None:
        after_tone = self._on_tones
        for element in right:
            if after_tone and element.has_only(*_PHONE_KINDS):
                return at(
                    element.column,
                    "a tone stands after its syllable's phones, so the rule can never match; put "
                    "that syllable's phones before the tone, and the next one's after a '#'",
                )
            after_tone = element.has_only("tone") or (after_tone and element.has_only("any-phones"))
        return None

    def _unheld_sequence(
        self, left: Context, right: Context, every_word: str | None
    ) -> InputError | None:
        alphabet, column = self._alphabet, self._change.source[0].column
        run, after_phone = "", False
        for index, element in enumerate((*left, None, *right)):
            is_tone = element.has_only("tone") if element else self._on_tones
            at_column = element.column if element else column
            if element.has("tone") if element else is_tone:
                # On the left, the phones before a tone are the last of its syllable.
                must_end = is_tone and after_phone and index <= len(left)
                if must_end and every_word and not re.search(run + alphabet.tone, every_word):
                    return at(
                        at_column,
                        "no syllable ends with the phones before this tone, so the rule can never "
                        "match; write '...' for any further phones",
                    )
                run, after_phone = "", False
                continue
            part = alphabet.context([element], False) if element else "|".join(self._sources)
            run += f"(?:{part})"
            if every_word and not re.search(run, every_word):
                problem = "no word has these sounds in a row, so the rule can never match"
                return at(at_column, problem)
            after_phone = bool(element and element.has_only(*_PHONE_KINDS))
            if element and element.has("edge"):
                run = part
        return None
