"""Keeps the paths of the user's machine out of a page that will be passed around."""

import re

_SUFFIX = r"\.[A-Za-z]\w{1,4}\b"
# Names may hold spaces, so all goes from the first separator to the suffix after the last.
_PATH = re.compile(rf"[^\s(]*(?=[/\\]).*[/\\](?:.*?{_SUFFIX}|[^\s:,)]*)|\S+{_SUFFIX}")
_VALUE = re.compile(r"(?<!\w)'[^']*'|(?<=line )\d+|\d[\d.]*(?= (?:minutes|s\b|to \d))")
_FROM_ROOT = re.compile(r"[/\\~]|[A-Za-z]:[/\\]|\.\.[/\\]")


def cause_of(message: str, id: str) -> str:
    """A message without its paths and values, so that like failures count as one."""
    message = _PATH.sub("…", " ".join(message[:2000].split()).replace(f" for {id}", " for …"))
    return _VALUE.sub("…", message)[:200]


def public_name(name: str) -> str:
    """An id or speaker, which some corpora make from a whole path."""
    return "…/" + re.split(r"[/\\]", name)[-1] if _FROM_ROOT.match(name) else name
