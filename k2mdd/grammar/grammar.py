"""A grammar and its rules, as users write them."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

from k2mdd.errors import InputError

if TYPE_CHECKING:
    from k2mdd.grammar.matching import Matcher

# The names under which results report what no rule of a grammar describes.
CATCH_ALL = "catch-all"
OTHER_READING = "other-reading"
OMITTED = "omitted-word"
STOPPED = "stopped-early"
REPEATED = "repeated-word"
INSERTED = "inserted-word"
BUILT_IN = (CATCH_ALL, OTHER_READING, OMITTED, STOPPED, REPEATED, INSERTED)

CATCH_ALL_PRIOR = 0.01
MOST_RULES = 2000


@dataclass(frozen=True)
class Rule:
    name: str
    change: str
    prior: float = 0.05
    accept: bool = False  # a valid variant, not an error
    feedback: str | dict[str, str] | None = None  # one text, or a text for each language
    words: tuple[str, ...] = ()  # apply in these words only
    next_words: tuple[str, ...] = ()  # apply before these words only
    origin: str = field(default="", compare=False)  # the file, for messages

    def __post_init__(self) -> None:
        if not self.name.strip() or self.name in BUILT_IN:
            raise InputError(f"a rule cannot be named {self.name!r}")
        if not 0 < self.prior < 1:
            raise InputError(f"prior must lie between 0 and 1, not {self.prior}")

    def feedback_in(self, language: str) -> str | None:
        return self.feedback.get(language) if isinstance(self.feedback, dict) else self.feedback


@dataclass(frozen=True)
class Miscues:
    """The prior of each reading slip, at each word. 0 rules it out."""

    omit: float = 0.01
    repeat: float = 0.005
    insert: float = 0.002
    stop: float = 0.01

    def __post_init__(self) -> None:
        for name, prior in asdict(self).items():
            if not 0 <= prior < 1:
                raise InputError(f"miscues.{name} must be at least 0 and below 1, not {prior}")


NO_MISCUES = Miscues(0, 0, 0, 0)


@dataclass(frozen=True)
class Grammar:
    """Rules in order of precedence. Building one checks every rule."""

    rules: Sequence[Rule] = ()
    language: str = "cmn"
    catch_all: float = CATCH_ALL_PRIOR  # prior of an unnamed error at each phone; 0 turns it off
    miscues: Miscues = Miscues()
    standard_variants: bool = True  # start from the language's `accepted` grammar
    attributes: str = "default"  # the table that gives `[...]` its meaning
    description: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "rules", tuple(self.rules))
        if not 0 <= self.catch_all < 1:
            raise InputError(f"catch_all must be true, false or a prior, not {self.catch_all}")
        if len(self.rules) > MOST_RULES:
            raise InputError(f"{len(self.rules)} rules are more than the limit of {MOST_RULES}")
        for name, count in Counter(rule.name for rule in self.rules).items():
            if count > 1:
                raise InputError(f"{count} rules are named {name!r}")
        _ = self.matcher

    @functools.cached_property
    def matcher(self) -> "Matcher":
        from k2mdd.grammar.matching import Matcher

        return Matcher(self)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "matcher"}
