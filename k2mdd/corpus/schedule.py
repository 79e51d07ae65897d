"""Shares chunks among workers, and gives their outcomes back in order whatever goes wrong."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from k2mdd.corpus.chunks import Chunk, Outcome, Setback
from k2mdd.result import Result

_TRIES_ALONE = 2  # a worker may be killed through no fault of its utterance
_AHEAD_PER_WORKER = 16  # outcomes that may wait behind one slow chunk


@dataclass(eq=False)
class Task:
    chunk: Chunk
    tries: int = 0
    outcome: Outcome | None = None


class Workers(Protocol):
    def capacity(self) -> int:
        """How many tasks may be out at once."""

    def submit(self, task: Task) -> None: ...

    def collect(self) -> list[tuple[Task, Outcome | Setback]]:
        """Waits until some submitted task has ended."""

    def close(self) -> None: ...


def run_in_order(chunks: Iterable[Chunk], workers: Workers) -> Iterator[Outcome]:
    fresh = map(Task, chunks)
    ordered: list[Task] = []
    retries: deque[Task] = deque()
    out = 0
    while True:
        capacity = workers.capacity()
        while out < capacity:
            if retries:
                task = retries.popleft()
            elif len(ordered) < _AHEAD_PER_WORKER * capacity and (new := next(fresh, None)):
                ordered.append(task := new)
            else:
                break
            workers.submit(task)
            out += 1
        if not ordered:
            return
        if ordered[0].outcome:
            while ordered and (outcome := ordered[0].outcome):
                del ordered[0]
                yield outcome
            continue
        for task, reply in workers.collect():
            out -= 1
            if isinstance(reply, Outcome):
                task.outcome = reply
            else:
                retries += _recover(task, reply, ordered)


def _recover(task: Task, setback: Setback, ordered: list[Task]) -> list[Task]:
    """The tasks to try again. Utterances are tried alone, so that only the one at fault fails."""
    if len(task.chunk) > 1:
        place = ordered.index(task)
        ordered[place : place + 1] = alone = [Task([utterance]) for utterance in task.chunk]
        return alone
    task.tries += 1
    if task.tries < _TRIES_ALONE:
        return [task]
    (lost,) = task.chunk
    result = Result(lost.id, "failed", lost.text, message=setback.cause, speaker=lost.speaker)
    task.outcome = Outcome.of([result])
    return []
