"""Rules as regular expressions over a prompt written with one character for each symbol.

A word is written as its edge, its phones and its tone. Left contexts are matched on the
reversed string, since a look-behind cannot vary in length.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from k2mdd.grammar.expansion import Rewrites, Sounds, concrete
from k2mdd.grammar.notation import Change, Element, Option, at
from k2mdd.lang import AttributeTable, Edge, Language, Reading

_EDGES = "abcd"  # in the order of Edge
_NO_TONE = "z"


class Alphabet:
    def __init__(self, language: Language) -> None:
        self._letters = {name: chr(0x100 + n) for n, name in enumerate(language.phones)}
        self._letters |= {name: chr(0x400 + n) for n, name in enumerate(language.tones)}
        self.phone = f"[{self.write(language.phones)}]"
        self.vowel = f"[{self.write(language.vowels)}]"
        self.tone = f"[{self.write(language.tones)}{_NO_TONE}]"
        self.end = _EDGES[Edge.SENTENCE]

    def write(self, names: Iterable[str]) -> str:
        return "".join(self._letters[name] for name in names)

    def word(self, edge: Edge, reading: Reading) -> str:
        tone = self._letters[reading.tone] if reading.tone else _NO_TONE
        return _EDGES[edge] + self.write(reading.phones) + tone

    def symbol(self, option: Option, backward: bool = False) -> str:
        letters = self.write(option.names)
        if option.kind != "final":
            return letters
        if backward:
            return f"(?<!{self.phone}){letters[::-1]}(?!{self.vowel})"
        return f"(?<!{self.vowel}){letters}(?!{self.phone})"

    def context(
        self,
        elements: Sequence[Element],
        table: AttributeTable,
        backward: bool,
        on_tones: bool = False,
    ) -> str:
        """`elements` in the order in which they are met, going outward from the place."""
        close = f"[{_EDGES[: Edge.PHRASE]}]?"  # a tone is a neighbour unless a pause is between
        pattern = ""
        for element in elements:
            choices = []
            for _, option in concrete(element, table):
                if option.kind == "edge":
                    edge = f"[{_EDGES[option.edge :]}]"
                    # Going left from a tone, the edge lies beyond that word's phones.
                    whole_word = (
                        f"(?:(?<={self.tone}){self.phone}*)?" if pattern or on_tones else ""
                    )
                    choices.append(whole_word + edge if backward else f"{self.tone}?{edge}")
                elif option.kind == "tone":
                    between = f"{self.phone}*{close}" if backward else f"{close}{self.phone}*"
                    choices.append(between + self.symbol(option))
                else:
                    choices.append(f"{self.tone}?" * backward + self.symbol(option, backward))
            pattern += f"(?:{'|'.join(choices)})"
        return pattern


class RulePattern:
    def __init__(
        self, change: Change, rewrites: Rewrites, alphabet: Alphabet, table: AttributeTable
    ) -> None:
        self._change, self._alphabet, self._table = change, alphabet, table
        self._sounds = {alphabet.write(sounds): sounds for sounds in rewrites.sources.values()}
        by_length: dict[int, list[str]] = {}
        for source, sounds in rewrites.sources.items():
            in_a_word = f"(?={alphabet.phone}|{alphabet.tone})"
            spelt = "".join(map(alphabet.symbol, source)) or in_a_word
            by_length.setdefault(len(sounds), []).append(spelt)
        self._sources = ["|".join(group) for group in by_length.values()]
        right = alphabet.context(change.right, table, backward=False)
        self._finders = [re.compile(f"(?=({source}){right})") for source in self._sources]
        left = alphabet.context(change.left[::-1], table, True, rewrites.on_tones)
        self._left = re.compile(left) if left else None

    def find(self, written: str, backward: str) -> Iterator[tuple[int, Sounds]]:
        """Each place where the rule applies, with the sounds that it would change."""
        for finder in self._finders:
            for match in finder.finditer(written):
                if not self._left or self._left.match(backward, len(written) - match.start()):
                    yield match.start(), self._sounds[match[1]]

    def check_possible(self, every_word: str, on_tones: bool) -> None:
        """Refuse a rule that asks for a sequence that no word holds."""
        change, alphabet = self._change, self._alphabet
        run, column = "", 0
        for element in (*change.left, None, *change.right):
            if element.has("tone") if element else on_tones:
                run = ""
                continue
            if element is None:
                part, column = f"(?:{'|'.join(self._sources)})", change.source[0].column
            else:
                part, column = alphabet.context([element], self._table, False), element.column
            run += part
            if not re.search(run, every_word):
                raise at(column, "no word has these sounds in a row, so the rule can never match")
            if element and element.has("edge"):
                run = part
