"""The one writer. Output is locked, appears only when it is complete, and never replaces an input.

Inputs are known inside `k2mdd.input_guard.guard_inputs`.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from k2mdd.errors import InputError
from k2mdd.input_guard import refuse_input

_WAIT_SECONDS = 0.5  # for a lock, which the workers of a killed run may hold a moment longer


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a file that may not be written."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device; name a file to write")
    refuse_input(path)
    refuse_existing(path, overwrite)


def refuse_existing(path: Path | None, overwrite: bool) -> None:
    if path is not None and path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or pass --overwrite")


def write_text(path: Path, text: str, overwrite: bool) -> None:
    with new_file(path, overwrite) as new:
        new.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A file to write, which becomes `path` if the block succeeds.

    Whatever else the block puts in that file's folder arrives beside `path`, just before it.
    """
    check_free(path, overwrite)
    target = _real(path)
    with locked(path), _staging(path) as staged:
        check_free(path, overwrite)  # the lock's last holder may have written it
        yield staged / path.name
        check_free(path, overwrite)  # the block may have read it
        finished = (staged / path.name).rename(staged / target.name)
        _flush(finished)
        companions = [entry for entry in staged.iterdir() if entry != finished]
        _move([(entry, target.with_name(entry.name)) for entry in (*companions, finished)])


@contextlib.contextmanager
def new_folder(path: Path, overwrite: bool, stale: Iterable[str] = ()) -> Iterator[Path]:
    """An empty folder to fill, whose files become those of `path` if the block succeeds.

    They all arrive in one step, and other files in `path` stay. Where the folder itself must
    stay (see `_swap`), nothing changes until every new file is whole; then each is renamed.

    Args:
        overwrite: whether files of the same names may be replaced.
        stale: files of an earlier output, which are removed unless they were written anew,
            with any folder that they leave empty. It is read after the block, which may
            therefore add to a list.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file; name a folder to write")
    with locked(path), _staging(path) as staged:
        yield staged
        outdated = [path / n for n in stale if (path / n).is_file() and not (staged / n).exists()]
        moves = list(_moves(staged, _real(path)))
        for old in (*outdated, *(target for _, target in moves)):
            check_free(old, overwrite)
        emptied = [
            inner
            for inner in {old.parent for old in outdated} - {path}
            if {*inner.iterdir()} <= {*outdated} and not (staged / inner.relative_to(path)).exists()
        ]
        if not _swap(staged, _real(path), moves, outdated + emptied):
            _move(moves)
            for old in outdated:
                old.unlink()
            for inner in emptied:
                inner.rmdir()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers from a file or folder. The lock ends with its process."""
    with _lock(side_file(path, "lock"), path):
        yield


@contextlib.contextmanager
def locked_folder(path: Path) -> Iterator[None]:
    """Make a folder if need be, and keep other runs out. The holder may use the writers here."""
    with _lock(path / ".k2mdd-run.lock", path):
        yield


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Inside `parent`, so that its files can be renamed into place."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".k2mdd-", dir=parent) as name:
        yield Path(name)


@contextlib.contextmanager
def writing(path: Path, advice: str = "") -> Iterator[None]:
    """Name `path` in the system's errors, which on a full disk name no file."""
    try:
        yield
    except BrokenPipeError:
        raise  # standard output was closed
    except OSError as error:
        cause = error.strerror or f"{error}; the disk may be full"  # numpy gives only a count
        raise InputError(f"cannot write {path}: {cause}{advice}") from None


def side_file(path: Path, purpose: str) -> Path:
    """A hidden name for work on `path`: beside it, or inside it if it is a folder."""
    target = _real(path)
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]
    return (target if target.is_dir() else target.parent) / f".k2mdd-{digest}.{purpose}"


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links


@contextlib.contextmanager
def _lock(file: Path, output: Path) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(file, timeout=_WAIT_SECONDS)
    with writing(output):
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another run is writing {output}") from None
    try:
        yield
    finally:
        # While it is held, so that nobody takes a lock that is then removed. Windows refuses
        # this, and there the library removes it.
        with contextlib.suppress(OSError):
            file.unlink()
        lock.release()


@contextlib.contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """The name is fixed, so that the holder of the lock clears what a killed run left."""
    staged = side_file(path, "part")
    shutil.rmtree(staged, ignore_errors=True)
    try:
        with writing(path):
            staged.mkdir()
            yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _moves(source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    if source.is_dir() and target.is_dir():
        for entry in sorted(source.iterdir()):
            yield from _moves(entry, target / entry.name)
    else:
        yield source, target


def _swap(staged: Path, folder: Path, moves: list[tuple[Path, Path]], outdated: list[Path]) -> bool:
    """Exchanges `folder` for one that has the staged files and links to its others.

    False, with nothing changed, for a folder that work may be going on in: the current one, or
    one with further folders. Also where the system cannot do it, as at a mount point.
    """
    if not folder.is_dir() or Path.cwd().is_relative_to(folder):
        return False
    gone = {staged, *(target for _, target in moves), *(_real(p.parent) / p.name for p in outdated)}
    kept = []
    for path in (path for path in folder.rglob("*") if not gone & {path, *path.parents}):
        is_ours = not path.is_symlink() and (staged / path.relative_to(folder)).is_dir()
        if path.is_dir() and not is_ours:
            return False  # at once, since the tree below may be large
        kept.append(path)
    _settle(moves)
    twin = folder.with_name(staged.name)
    try:
        from atomicswap import swap

        shutil.rmtree(twin, ignore_errors=True)  # what a killed run left
        shutil.copytree(staged, twin, copy_function=os.link)
        for path in (folder, *kept):
            if path.is_dir():
                shutil.copystat(path, twin / path.relative_to(folder))
            else:
                os.link(path, twin / path.relative_to(folder), follow_symlinks=False)
        swap(twin, folder)
    except (OSError, NotImplementedError):
        shutil.rmtree(twin, ignore_errors=True)
        return False
    for name in {path.name for path in twin.iterdir()} - {path.name for path in folder.iterdir()}:
        if folder / name not in gone:  # another program has written it meanwhile
            (twin / name).rename(folder / name)
    shutil.rmtree(twin, ignore_errors=True)
    return True


def _settle(moves: list[tuple[Path, Path]]) -> None:
    for source, target in moves:
        if target.exists():  # some disks report that they are full only now
            _flush(source)
            shutil.copymode(target, source)


def _move(moves: list[tuple[Path, Path]]) -> None:
    _settle(moves)
    for source, target in moves:
        source.replace(target)


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
