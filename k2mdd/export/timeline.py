"""What was spoken, in order of time."""

from typing import Literal, NamedTuple

from k2mdd.result import Result, WordResult

Level = Literal["words", "phones"]


class Span(NamedTuple):
    label: str
    start: float
    end: float
    score: float | None  # from 0 to 1

    @property
    def duration(self) -> float:
        return round(self.end - self.start, 3)


def is_omitted(word: WordResult) -> bool:
    return word.expected is not None and word.heard is None


def spoken(result: Result, level: Level, verdicts: bool) -> list[Span]:
    """The words or phones that were heard. Some have no length."""
    if level == "words":
        parts = [(w.text, w.start, w.end, w.score) for w in result.words if not is_omitted(w)]
    else:
        phones = (phone for word in result.words for phone in word.phones)
        parts = [(p.heard, p.start, p.end, p.score) for p in phones if p.heard]
    spans = [
        Span(label, start, end, round(score / 100, 3) if verdicts and score is not None else None)
        for label, start, end, score in parts
    ]
    return sorted(spans, key=lambda span: span.start)
