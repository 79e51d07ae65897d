"""What a whole results file adds up to, in one pass that keeps few of its results."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from k2mdd.errors import InputError
from k2mdd.grammar.grammar import INSERTED, REPEATED
from k2mdd.report.paths import cause_of
from k2mdd.result import FORMAT_VERSION, Result
from k2mdd.settings import check_version

_MOST_CAUSES, _EXAMPLES = 1000, 3

Change = tuple[str | None, str | None]  # expected, heard


@dataclass(slots=True)
class Tally:
    utterances: int = 0
    words: int = 0
    wrong: int = 0
    score_sum: float = 0.0

    @property
    def error_rate(self) -> float:
        return self.wrong / max(self.words, 1)

    @property
    def score(self) -> float:
        return self.score_sum / max(self.utterances, 1)


class Matrix(NamedTuple):
    columns: list[str | None]
    rows: list[tuple[str | None, list[int]]]
    largest: int
    left_out: int  # errors outside these rows and columns


class Confusions:
    """How often each phone, or each tone, was expected, and what its errors were heard as."""

    def __init__(self) -> None:
        self.expected: defaultdict[str | None, int] = defaultdict(int)
        self.errors: Counter[Change] = Counter()

    def errors_by(self, side: int) -> Counter[str | None]:
        """`side` is 0 for the expected symbol and 1 for the heard one."""
        counts: Counter[str | None] = Counter()
        for change, count in self.errors.items():
            counts[change[side]] += count
        return counts

    def matrix(self, size: int) -> Matrix:
        expected, heard = (
            sorted((s for s, _ in self.errors_by(side).most_common(size)), key=lambda s: s or "~")
            for side in (0, 1)
        )
        rows = [(due, [self.errors[due, said] for said in heard]) for due in expected]
        cells = [count for _, counts in rows for count in counts]
        return Matrix(heard, rows, max(cells, default=0), self.errors.total() - sum(cells))


class Totals:
    """Reads parsed JSON, since building a `Result` of each line takes three times as long."""

    def __init__(self, keep: int) -> None:
        self.statuses: Counter[str] = Counter()
        self.seconds = 0.0
        self.overall = Tally()
        self.speakers: defaultdict[str, Tally] = defaultdict(Tally)
        self.histogram = [0] * 20
        self.rules: Counter[str] = Counter()  # words, so that a rule over two phones counts once
        self.phones, self.tones = Confusions(), Confusions()
        self.causes: Counter[tuple[str, str]] = Counter()
        self.examples: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._keep = keep
        self._worst: list[tuple[float, int, bytes]] = []

    def add_file(self, path: Path) -> None:
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        self._add(line.removeprefix(b"\xef\xbb\xbf"))
                except (ValueError, TypeError, KeyError, AttributeError) as error:
                    raise InputError(f"{path}, line {number}, is not a result: {error}") from None

    def worst(self) -> list[bytes]:
        """The lines of the lowest scores, from the lowest up."""
        return [line for *_, line in sorted(self._worst, reverse=True)]

    def _add(self, line: bytes) -> None:
        result = orjson.loads(line)
        check_version("the result", result.get("version"), FORMAT_VERSION)
        if not isinstance(result["id"], str) or not isinstance(result["text"], str):
            raise TypeError("its id and text must be strings")
        self.statuses[result["status"]] += 1
        self.seconds += result.get("duration") or 0
        if result["status"] != "ok":
            self._add_cause(result)
            return
        score, speaker = result["score"], result.get("speaker")
        words, wrong = self._add_words(result["words"])
        for tally in [self.overall, self.speakers[speaker]] if speaker else [self.overall]:
            tally.utterances += 1
            tally.words += words
            tally.wrong += wrong
            tally.score_sum += score
        self.histogram[min(int(score // 5), 19)] += 1
        entry = (-score, -self.overall.utterances, line)
        if len(self._worst) < self._keep or entry > self._worst[0]:
            Result.from_dict(result)  # so that a fault is reported with its line number
            push = heapq.heappush if len(self._worst) < self._keep else heapq.heappushpop
            push(self._worst, entry)

    def _add_words(self, words: list[dict[str, Any]]) -> tuple[int, int]:
        judged = wrong = 0
        phones, tones = self.phones.expected, self.tones.expected
        for word in words:
            judged += word["expected"] is not None
            if word["heard"] is not None:
                for phone in word["phones"]:
                    phones[phone["expected"]] += 1
                if word["tone"]:
                    tones[word["tone"]["expected"]] += 1
            if word["error"]:
                wrong += word["expected"] is not None
                self._add_errors(word)
        return judged, wrong

    def _add_errors(self, word: dict[str, Any]) -> None:
        parts = [(self.phones, phone) for phone in word["phones"]] + [(self.tones, word["tone"])]
        rules = set()
        for confusions, part in parts:
            if part and part["error"]:
                rules.add(part["rule"])
                # Skipping or repeating a word says nothing about its sounds.
                if word["heard"] is not None and part["rule"] not in (INSERTED, REPEATED):
                    confusions.errors[part["expected"], part["heard"]] += 1
        for rule in sorted(rules):
            self.rules[rule] += 1

    def _add_cause(self, result: dict[str, Any]) -> None:
        key = (result["status"], cause_of(result.get("message") or "", result["id"]))
        if key not in self.causes and len(self.causes) >= _MOST_CAUSES:
            key = (result["status"], "other causes")
        self.causes[key] += 1
        if len(self.examples[key]) < _EXAMPLES:
            self.examples[key].append(result["id"])
