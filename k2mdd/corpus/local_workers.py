"""Worker processes on this machine.

Each has a pipe of its own. The standard pools share one queue, so one killed worker breaks or
hangs them all, and nothing tells which task it had.
"""

import contextlib
import gc
import multiprocessing
import os
import signal
import threading
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from k2mdd.corpus.chunks import Blueprint, Outcome, Setback, judge_chunk
from k2mdd.corpus.schedule import Task
from k2mdd.detector import Detector
from k2mdd.errors import InputError
from k2mdd.runtime import OBJECTS_BETWEEN_COLLECTIONS


@dataclass
class _Worker:
    process: BaseProcess
    pipe: Connection
    ready: bool = False
    task: Task | None = None


class LocalWorkers:
    """Up to `count` processes, started as work arrives.

    A detector is inherited by forking, which costs no time. A blueprint is built in a new
    interpreter, as CUDA and macOS need.
    """

    def __init__(self, detector: Detector | Blueprint, count: int, keep_lattices: bool) -> None:
        self._inherited = detector if isinstance(detector, Detector) else None
        self._blueprint = detector if isinstance(detector, Blueprint) else None
        self._count, self._keep_lattices = count, keep_lattices
        self._context: Any = multiprocessing.get_context("fork" if self._inherited else "spawn")
        self._workers: list[_Worker] = []

    def capacity(self) -> int:
        return self._count

    def submit(self, task: Task) -> None:
        if self._inherited and not self._workers:
            # Loads the dictionaries once for all workers, which will report any fault.
            with contextlib.suppress(Exception):
                self._inherited.reader.read(task.chunk[0].text)
        worker = next((w for w in self._workers if w.task is None), None) or self._start()
        worker.task = task
        if worker.ready:
            _send(worker, None)

    def collect(self) -> list[tuple[Task, Outcome | Setback]]:
        ended: list[tuple[Task, Outcome | Setback]] = []
        while not ended:
            busy: dict[Any, _Worker] = {w.pipe: w for w in self._workers if w.task}
            for worker in [busy[pipe] for pipe in wait(busy)]:
                if (reply := self._receive(worker)) and worker.task:
                    ended.append((worker.task, reply))
                    worker.task = None
        return ended

    def close(self) -> None:
        for worker in list(self._workers):
            self._stop(worker)

    def _receive(self, worker: _Worker) -> Outcome | Setback | None:
        try:
            reply: Outcome | Setback | InputError | None = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(30)  # for its own exit code
            code = self._stop(worker)
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            if not worker.ready and code != -signal.SIGKILL:
                raise InputError(f"a worker process could not start ({how})") from None
            return Setback(f"the worker process died on this utterance ({how})")
        if isinstance(reply, InputError):
            raise reply
        if isinstance(reply, Setback):
            self._stop(worker)  # after a CUDA error, for one, it would fail every later chunk
        elif reply is None:
            worker.ready = True
            _send(worker, self._blueprint)
        return reply

    def _start(self) -> _Worker:
        ours, theirs = self._context.Pipe()
        arguments = (theirs, self._inherited, self._keep_lattices, os.getpid())
        process = self._context.Process(target=_serve, args=arguments, daemon=True)
        process.start()
        theirs.close()
        self._workers.append(_Worker(process, ours))
        return self._workers[-1]

    def _stop(self, worker: _Worker) -> int:
        worker.process.kill()
        worker.process.join()
        worker.pipe.close()
        self._workers.remove(worker)
        return worker.process.exitcode or 0


def _send(worker: _Worker, blueprint: Blueprint | None) -> None:
    # If the worker has died, `collect` finds that out.
    with contextlib.suppress(ConnectionError):
        worker.pipe.send((blueprint, worker.task and worker.task.chunk))


def _serve(pipe: Connection, detector: Detector, keep_lattices: bool, parent: int) -> None:
    """A spawned worker has no `detector` until a blueprint comes with its first chunk."""
    import torch

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()
    torch.set_num_threads(1)  # which also keeps a fork away from the parent's thread pool
    gc.freeze()  # or each full collection would walk, and so copy, all that was imported
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    with contextlib.suppress(EOFError, ConnectionError):
        pipe.send(None)
        while True:
            blueprint, chunk = pipe.recv()
            try:
                detector = blueprint.build() if blueprint else detector
            except Exception as error:  # no utterance is at fault, so the run must stop
                pipe.send(InputError(f"a worker could not load the model: {error}"))
            else:
                pipe.send(judge_chunk(detector, chunk, keep_lattices))


def _exit_without(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
