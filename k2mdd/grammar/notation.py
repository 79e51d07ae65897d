"""The parser of `source -> target / left _ right`."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from k2mdd.errors import InputError, unknown
from k2mdd.lang import AttributeTable, Edge, Language

_TOKEN = re.compile(r"->|→|##|\[[^\[\]]*\]|-?[^\W_]+|[^\s,]")
_EDGES = {"#": Edge.SYLLABLE, "##": Edge.WORD, "|": Edge.PHRASE, "$": Edge.SENTENCE}
_NOTHING = ("0", "∅")


class Option(NamedTuple):
    """One member of an element. `names` are phones, a tone or attribute values, by `kind`."""

    kind: Literal["phone", "final", "class", "tone", "edge", "nothing"]
    names: tuple[str, ...] = ()
    edge: Edge = Edge.SYLLABLE


class Element(NamedTuple):
    """A symbol, a `[class]` or a `{set}`."""

    options: tuple[Option, ...]
    column: int

    def has(self, *kinds: str) -> bool:
        return any(option.kind in kinds for option in self.options)


@dataclass(frozen=True)
class Change:
    source: tuple[Element, ...]
    target: tuple[Element, ...]
    left: tuple[Element, ...]
    right: tuple[Element, ...]


def at(column: int, problem: object) -> InputError:
    return InputError(f"column {column}: {problem}")


def parse_change(text: str, language: Language, table: AttributeTable) -> Change:
    parts: list[list[Element]] = [[]]
    group: Element | None = None
    for match in _TOKEN.finditer(text):
        token, column = match[0].replace("→", "->"), match.start() + 1
        if token == "{" and group is None:
            group = Element((), column)
        elif token == "}" and group is not None:
            if not group.options:
                raise at(group.column, "this set is empty")
            parts[-1].append(group)
            group = None
        elif token in ("->", "/", "_") and group is None:
            if len(parts) > 3 or token != ("->", "/", "_")[len(parts) - 1]:
                raise at(column, f"unexpected {token!r}; the form is 'a -> b / left _ right'")
            if len(parts) < 3 and not parts[-1]:
                raise at(column, f"nothing stands before {token!r}; write 0 for no sound")
            parts.append([])
        else:
            try:
                option = _option(token, language, table)
            except InputError as error:
                raise at(column, error) from None
            if group is None:
                parts[-1].append(Element((option,), column))
            else:
                group = group._replace(options=(*group.options, option))
    if group is not None:
        raise at(group.column, "this '{' is never closed")
    missing = {1: "'->' is missing", 3: "the context needs a '_' to mark the place"}
    if len(parts) in missing or not parts[1]:
        raise at(len(text), missing.get(len(parts), "nothing follows '->'; write 0 for no sound"))
    source, target, left, right = (tuple(part) for part in (*parts, [], [])[:4])
    for element in source + target:
        if element.has("edge"):
            raise at(element.column, "a change stays inside one syllable; put edges after '/'")
    for element in left + right:
        if element.has("nothing"):
            raise at(element.column, "0 has no meaning in a context")
    return Change(source, target, left, right)


def _option(token: str, language: Language, table: AttributeTable) -> Option:
    if token in _EDGES:
        return Option("edge", edge=_EDGES[token])
    if token in _NOTHING:
        return Option("nothing")
    if len(token) > 1 and token[0] == "[":
        values = token[1:-1].replace(",", " ").split()
        if not values or len(table.describe(values)) < len(set(values)):
            raise InputError(f"{token} needs one value for each attribute; use {{...}} for 'or'")
        return Option("class", tuple(values))
    name = token.replace("ü", "v")
    if name in language.phones:
        return Option("phone", (name,))
    if name in language.tones:
        return Option("tone", (name,))
    if name.removeprefix("-") in language.finals:
        return Option("final", language.finals[name.removeprefix("-")])
    if name in table.attribute_of:
        raise InputError(f"{name!r} is an attribute; write [{name}]")
    if not name[-1].isalnum():
        raise InputError("this '[' is never closed" if name == "[" else f"unexpected {token!r}")
    raise unknown("sound", token, [*language.phones, *language.finals, *language.tones])
