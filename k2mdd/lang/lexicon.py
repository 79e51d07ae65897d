"""Users' lexicon files."""

from pathlib import Path

from k2mdd.errors import InputError
from k2mdd.settings import read_text


def read_lexicon(path: Path) -> dict[str, list[str]]:
    """Each word's readings, from lines of a word, white space and one reading."""
    lexicon: dict[str, list[str]] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        match line.partition("#")[0].split(maxsplit=1):
            case [word, reading]:
                lexicon.setdefault(word, []).append(reading.strip())
            case [word]:
                raise InputError(
                    f"{path}, line {number}: {word!r} has no reading; "
                    "write the word, a space or tab, and its reading"
                )
    return lexicon
