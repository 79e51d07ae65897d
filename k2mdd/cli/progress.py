"""The progress bar and closing summary of a corpus run, on standard error."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from k2mdd.corpus.run import Tally

_LOG_EVERY_SECONDS = 30


@contextlib.contextmanager
def progress_display(wanted: bool) -> Iterator[Callable[["Tally"], None]]:
    """A bar on a terminal, and in a log a line now and then."""
    if not wanted or not sys.stderr.isatty():
        yield _logger()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    # Refreshed by hand, since a process that forks workers should have no threads.
    with Progress(
        BarColumn(bar_width=20),
        "{task.description}",
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda tally: bar.update(
            task, total=tally.total, completed=tally.done, description=describe(tally), refresh=True
        )


def _logger() -> Callable[["Tally"], None]:
    last = time.monotonic()

    def log(tally: "Tally") -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_EVERY_SECONDS:
            last = time.monotonic()
            print(describe(tally), file=sys.stderr)

    return log


def describe(tally: "Tally") -> str:
    text = f"{tally.done}/{tally.total}, {tally.statuses['failed']} failed"
    if judged := tally.done - tally.resumed:
        left = (tally.elapsed_seconds - tally.startup_seconds) * (tally.total - tally.done) / judged
        text += f", {_speed(tally)}, {_clock(left)} left"
    return text


def summarise(tally: "Tally") -> str:
    counts = ", ".join(f"{count} {status}" for status, count in tally.statuses.most_common())
    parts = [f"{tally.total} utterance{'s' * (tally.total != 1)}: {counts}."]
    if tally.resumed:
        parts.append(f"{tally.resumed} kept from an earlier run.")
    if tally.audio_seconds:
        took = f"{tally.elapsed_seconds:.1f} s"
        parts.append(f"{_clock(tally.audio_seconds)} of audio in {took}, {_speed(tally)}.")
    return " ".join(parts)


def _speed(tally: "Tally") -> str:
    return f"{tally.audio_seconds / tally.elapsed_seconds:.0f}x real time"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
