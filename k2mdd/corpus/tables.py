"""TSV and CSV tables, as programs write them and as spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from k2mdd.corpus.files import read_lines
from k2mdd.errors import InputError

_DELIMITERS = "\t,;|"
_MOST_TITLE_LINES = 50
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_QUOTED_FOR_NO_REASON = re.compile(r'"[^",; ]+"')


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    problem: str | None


def read_table(path: str | Path, required: Sequence[str]) -> Iterator[dict[str, str]]:
    """Each row's cells by lower-cased header, lazily. Missing cells are empty."""
    for row in read_rows(Path(path), required):
        if row.problem:
            raise InputError(row.problem)
        yield row.cells


def read_rows(path: Path, required: Sequence[str]) -> Iterator[Row]:
    """Like `read_table`, but a malformed row is reported and the rest are still read."""
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook; save it as CSV UTF-8")
    lines = read_lines(path)
    header_line, header, delimiter = _find_header(path, lines, required)
    names = _names(header, delimiter)
    for name in names:
        if names.count(name) > 1 and name in (*required, "id", "speaker"):
            raise InputError(f"{path} has two columns named {name!r}; rename one")
    keep_quotes = delimiter == "\t" and '"' not in header
    for line, cells in _records(lines, header_line + 1, delimiter, keep_quotes):
        cells = [cell.strip() for cell in cells]
        if not any(cells) or [cell.lower() for cell in cells] == names:
            continue
        problem = None
        if any(cells[len(names) :]):
            problem = (
                f"{path}, line {line}, has more cells than the header; "
                f"put double quotes around a cell that holds {delimiter!r}"
            )
        pairs = itertools.zip_longest(names, cells, fillvalue="")
        yield Row(line, {name: cell for name, cell in pairs if name}, problem)


def _find_header(path: Path, lines: Iterator[str], required: Sequence[str]) -> tuple[int, str, str]:
    """The first line that names every required column: its number, text and delimiter."""
    nearest: list[str] = []
    for number, line in enumerate(itertools.islice(lines, _MOST_TITLE_LINES), 1):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            names = [name for name in _names(line, delimiter) if name]
            if names and set(required) <= set(names):
                return number, line, delimiter
            nearest = max(nearest, names, key=lambda n: (len({*required} & {*n}), bool(n)))
    if not nearest:
        raise InputError(f"{path} is empty")
    missing = " or ".join(repr(name) for name in required if name not in nearest)
    raise InputError(
        f"{path} has no column {missing}; its header reads {', '.join(nearest)[:200]!r}"
    )


def _names(line: str, delimiter: str) -> list[str]:
    return [cell.strip().strip('"').strip().lower() for cell in _split([line], delimiter)[0]]


def _records(
    lines: Iterator[str], number: int, delimiter: str, keep_quotes: bool
) -> Iterator[tuple[int, list[str]]]:
    ahead: list[str] = []  # lines read while looking for the end of a quoted cell

    def upcoming() -> Iterator[str]:
        yield from tuple(ahead)
        for line in lines:
            ahead.append(line)
            yield line

    while next(upcoming(), None) is not None:
        cells, used = _split(upcoming(), delimiter)
        plain = ahead[0].rstrip("\n").split(delimiter)
        if keep_quotes and used == 1 and len(plain) == len(cells):
            # A spreadsheet would not have added these quotes, so they belong to the text.
            pairs = zip(plain, cells, strict=True)
            cells = [raw if _QUOTED_FOR_NO_REASON.fullmatch(raw) else cell for raw, cell in pairs]
        yield number, cells
        number += used
        del ahead[:used]


def _split(lines: Iterator[str] | list[str], delimiter: str) -> tuple[list[str], int]:
    """The first record and its number of lines. Quotes that are not CSV quoting are text."""
    lines = iter(lines)
    first = next(lines)
    plain = first.rstrip("\n").split(delimiter)
    if '"' not in first:
        return plain, 1
    reader = csv.reader(
        itertools.chain([first], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        cells = next(reader)
    except csv.Error:
        return plain, 1
    # In a TSV, this is two stray quotes in different rows, with the rows between them swallowed.
    if any(delimiter == "\t" and "\t" in cell and "\n" in cell for cell in cells):
        return plain, 1
    return cells, reader.line_num
