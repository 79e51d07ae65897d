"""Tables that say what was really spoken."""

from pathlib import Path
from typing import NamedTuple

from k2mdd.corpus.tables import read_table
from k2mdd.errors import InputError
from k2mdd.grammar import Grammar
from k2mdd.grammar.plans import WordPlan
from k2mdd.lang import Reading

CORRECT, UNKNOWN = "0", "?"
_UNNAMED_KIND = "other"


class Truth(NamedTuple):
    """One syllable. Each kind is CORRECT, UNKNOWN, or the name of an error."""

    spoken: Reading | None
    segment_kind: str
    tone_kind: str


Reference = dict[str, list[Truth]]


def read_reference(path: Path, grammar: Grammar) -> Reference:
    """Each utterance's syllables. Kinds that the table lacks are found from `grammar`."""
    reference: Reference = {}
    for row in read_table(path, ["id", "text", "spoken"]):
        try:
            if row["id"] in reference:
                raise InputError("this id is listed twice")
            reference[row["id"]] = _truths(row, grammar)
        except InputError as error:
            raise InputError(f"{path}, utterance {row['id']!r}: {error}") from None
    return reference


def _truths(row: dict[str, str], grammar: Grammar) -> list[Truth]:
    reader = grammar.matcher.reader
    spoken = [_reading(token, grammar) for token in row["spoken"].split()]
    kinds = [row.get(column, "").split() for column in ("segment_error", "tone_error")]
    if not all(kinds):
        plans = grammar.matcher.plans(reader.read(row["text"]))
        if len(plans) != len(spoken):
            raise InputError(f"'spoken' has {len(spoken)} syllables, and the text {len(plans)}")
        found = zip(*map(_kinds, plans, spoken), strict=True)
        kinds = [given or list(derived) for given, derived in zip(kinds, found, strict=True)]
    if any(len(column) != len(spoken) for column in kinds):
        raise InputError("'spoken', 'segment_error' and 'tone_error' differ in length")
    return list(map(Truth, spoken, *kinds))


def _reading(token: str, grammar: Grammar) -> Reading | None:
    if token == UNKNOWN:
        return None
    words = grammar.matcher.reader.read(token).words
    if len(words) > 1:
        raise InputError(f"{token!r} in 'spoken' is not one syllable")
    return words[0].readings[0]


def _kinds(plan: WordPlan, spoken: Reading | None) -> tuple[str, str]:
    if spoken is None or not plan.readings:
        return UNKNOWN, UNKNOWN
    segments = {b.phones: CORRECT if b.accept else b.rule for b in plan.branches}
    due, branches = plan.tones_with(spoken.phones)
    tones = {b.tone: CORRECT if b.accept else b.rule for b in branches}
    segment = {**segments, plan.phones: CORRECT}.get(spoken.phones, _UNNAMED_KIND)
    if not (due and spoken.tone):
        return segment, UNKNOWN
    return segment, {**tones, due: CORRECT}.get(spoken.tone, _UNNAMED_KIND)
