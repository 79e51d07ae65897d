"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

K2MDD = [sys.executable, "-m", "k2mdd"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def run(*command: object, env: dict[str, str] | None = None) -> Cost:
    """A whole process, from a cold start."""
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def best_of(count: int, work: Callable[[], object]) -> float:
    """The least processor time, in seconds."""
    times = []
    for _ in range(count):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)
