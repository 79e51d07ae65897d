"""The workers of a dask.distributed cluster."""

import functools
import pickle
import queue
import threading
import uuid
from concurrent.futures import CancelledError
from typing import Any

from k2mdd.corpus.chunks import Blueprint, Outcome, Setback, judge_chunk
from k2mdd.corpus.schedule import Task
from k2mdd.detector import Detector
from k2mdd.errors import InputError

_ONE_AT_A_TIME = threading.Lock()  # a worker's threads share one detector


class DaskWorkers:
    def __init__(self, address: str, blueprint: Blueprint, keep_lattices: bool) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("--scheduler needs Dask; run: pip install 'k2mdd[dask]'") from None
        try:
            self._client: Any = distributed.Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the scheduler at {address}: {error}") from None
        self._keep_lattices = keep_lattices
        # A task, unlike scattered data, is made again if the workers that hold it die.
        self._blueprint = self._submit(bytes, pickle.dumps(blueprint))
        self._tasks: dict[Any, Task] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def capacity(self) -> int:
        # Asked each time, since workers from a job queue come and go.
        try:
            return 2 * max(len(self._client.nthreads()), 1)
        except (OSError, RuntimeError, AttributeError) as error:
            raise _stopped(error) from None

    def submit(self, task: Task) -> None:
        # Pickled here, so that Dask does not search the chunk for tasks and keys.
        chunk = pickle.dumps(task.chunk)
        future = self._submit(_work, self._blueprint, chunk, self._keep_lattices)
        self._tasks[future] = task
        future.add_done_callback(self._ended.put)

    def collect(self) -> list[tuple[Task, Outcome | Setback]]:
        from distributed import KilledWorker

        future = self._ended.get()
        task = self._tasks.pop(future)
        try:
            return [(task, future.result())]
        except KilledWorker:
            return [(task, Setback("Dask workers died on this utterance"))]
        except (Exception, CancelledError) as error:  # a worker's set-up, or the scheduler
            raise _stopped(error) from None

    def close(self) -> None:
        self._client.close()

    def _submit(self, function: Any, *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, key=f"k2mdd-{uuid.uuid4().hex}")


def _stopped(error: BaseException) -> InputError:
    return InputError(f"the cluster stopped the run ({error}); the same command resumes it")


def _work(blueprint: bytes, chunk: bytes, keep_lattices: bool) -> Outcome | Setback:
    import torch

    with _ONE_AT_A_TIME:
        torch.set_num_threads(1)
        return judge_chunk(_build(blueprint), pickle.loads(chunk), keep_lattices)


@functools.lru_cache(maxsize=2)
def _build(blueprint: bytes) -> Detector:
    detector: Detector = pickle.loads(blueprint).build()
    return detector
