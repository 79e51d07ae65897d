"""Results and other rows as aligned text."""

import unicodedata
from collections.abc import Sequence

from k2mdd.result import Result, WordResult


def format_table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[_printable("-" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )


def format_result(result: Result) -> str:
    verdict = f"score {result.score:.0f}" if result.score is not None else result.status
    lines = [_printable(f"{result.id}: {result.text} ({verdict})")]
    if result.words:
        rows: list[Sequence[object]] = [("", "expected", "heard", "time", "score", "")]
        for word in result.words:
            first, *more = _findings(word) or [""]
            score = None if word.score is None else round(word.score)
            time = f"{word.start:.2f}-{word.end:.2f}"
            rows.append((word.text, word.expected, word.heard, time, score, first))
            rows += [("", "", "", "", "", finding) for finding in more]
        lines.append(format_table(rows))
    return "\n".join([*lines, _printable(result.message)] if result.message else lines)


def _findings(word: WordResult) -> list[str]:
    if word.error and word.heard is None:
        return [f"{word.phones[-1].rule}: {word.phones[-1].feedback}"]
    return [
        f"{kind}{part.expected or 0} -> {part.heard or 0} ({part.rule}): {part.feedback}"
        for kind, part in [*(("", phone) for phone in word.phones), ("tone ", word.tone)]
        if part and part.error
    ]


def _printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(" " if unicodedata.category(c) == "Cc" else c for c in text)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
