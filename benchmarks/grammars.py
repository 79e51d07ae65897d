"""Large error models, for any language."""

import itertools
import math
from pathlib import Path

from k2mdd import Grammar, Rule
from k2mdd.lang import Language

RULES = 200


def many_rules(language: Language) -> Grammar:
    classes = language.consonants, language.vowels[:2]
    pairs = [pair for own in classes for pair in itertools.permutations(own, 2)]
    chosen = enumerate(pairs[::2][:RULES])
    return Grammar([Rule(f"rule-{n}", f"{a} -> {b}", 0.01) for n, (a, b) in chosen], language.code)


def write_transducer(language: Language, folder: Path) -> Path:
    """Each phone may become the next of its class, and is likelier to just after an error."""
    lines = [
        f"{state} {int(heard != phone)} {phone} {heard} {-math.log(share):.3f}"
        for state, rate in enumerate((0.02, 0.1))
        for own in (language.consonants, language.vowels)
        for phone, other in zip(own, (*own[1:], own[0]), strict=True)
        for heard, share in ((phone, 1 - rate), (other, rate))
    ]
    path = folder / "errors.fst.txt"
    path.write_text("\n".join([*lines, "0", "1", ""]), "utf-8")
    return path
