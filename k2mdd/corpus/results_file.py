"""A results file that can be appended to, interrupted at any moment, and resumed."""

import contextlib
import io
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from k2mdd.corpus.run_record import RunRecord, record_path
from k2mdd.errors import InputError

START_AFRESH = "choose another output, or pass --overwrite to start again"

_OPEN: "weakref.WeakSet[io.FileIO]" = weakref.WeakSet()


def _release_in_child() -> None:
    # A worker that outlives a killed run must not hold the lock against the next one.
    for file in _OPEN:
        file.close()


os.register_at_fork(after_in_child=_release_in_child)


@contextlib.contextmanager
def resumable_writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; once that is mended, the same command resumes"
        ) from None


class ResultsFile:
    """Holds a lock on `path` until it is closed."""

    def __init__(self, path: Path) -> None:
        import fcntl

        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file, so it cannot hold results")
        if path.suffix == ".gz":
            raise InputError(f"results are plain JSONL, so that runs can resume; rename {path}")
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = io.FileIO(path, "a+")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        _OPEN.add(self._file)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self._file.close()
            if isinstance(error, BlockingIOError):
                raise InputError(f"another run is writing {path}") from None
            raise InputError(f"cannot lock {path}: {error.strerror}; write elsewhere") from None

    def close(self) -> None:
        self._file.close()

    @property
    def is_empty(self) -> bool:
        return self._size == 0

    @property
    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def start(self, record: RunRecord) -> None:
        # Emptied first, so that old results never stand beside the new record.
        with resumable_writing(self.path):
            self._file.truncate(0)
            os.fsync(self._file.fileno())
            record.save(self.path)

    def check_same_run(self, record: RunRecord) -> None:
        earlier = RunRecord.load(self.path)
        if earlier is None:
            raise InputError(
                f"{self.path} exists, and there is no {record_path(self.path).name} "
                f"to resume it by; {START_AFRESH}"
            )
        changed = [
            key for key, value in record.identity.items() if earlier.identity.get(key) != value
        ]
        if changed:
            raise InputError(
                f"cannot resume {self.path}, which was made with a different "
                f"{' and '.join(changed)}; {START_AFRESH}"
            )

    def finished(self) -> Iterator[dict[str, Any]]:
        """The whole lines so far. When they are used up, a torn last line is removed."""
        whole = 0
        with self.path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if not line.endswith(b"\n"):
                    self._file.truncate(whole)
                    return
                try:
                    result = orjson.loads(line)
                    yield {key: result[key] for key in ("id", "status")}
                except (ValueError, TypeError, KeyError):
                    message = f"cannot resume {self.path}: line {number} is not a result"
                    raise InputError(f"{message}; {START_AFRESH}") from None
                whole += len(line)

    def append(self, lines: bytes) -> None:
        before, rest = self._size, memoryview(lines)
        with resumable_writing(self.path):
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except BaseException:
                self._file.truncate(before)
                raise
