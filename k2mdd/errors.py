"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A prompt, grammar, model, audio file or table is unusable. The message says why."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a name that is not among `known`, with the nearest one if there is any."""
    choices = sorted(known)
    message = f"unknown {kind} {name!r}"
    in_lower_case = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(name.lower(), in_lower_case, n=1):
        return InputError(f"{message}; did you mean {in_lower_case[near[0]]!r}?")
    return InputError(f"{message}; choose from {', '.join(choices)}")
