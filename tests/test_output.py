import contextlib
import os
import resource
import subprocess
import sys

import pytest

from k2mdd.errors import InputError
from k2mdd.input_guard import guard_inputs
from k2mdd.output import locked_folder, new_file, new_folder, write_text
from k2mdd.settings import read_text, read_toml


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


@contextlib.contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def save(folder, files, overwrite=True, stale=()):
    with new_folder(folder, overwrite, stale) as new:
        for name, text in files.items():
            (new / name).parent.mkdir(exist_ok=True)
            (new / name).write_text(text)


def test_a_full_disk_is_named_and_changes_nothing(tmp_path):
    save(tmp_path / "model", {"a": "old", "b": "old"})
    with pytest.raises(InputError, match=r"cannot write \S*model/a: File too large"), full_disk():
        write_text(tmp_path / "model/a", "x" * 200, overwrite=True)
    for name in ("model", "other"):
        with pytest.raises(InputError, match=rf"cannot write \S*{name}: File"), full_disk():
            save(tmp_path / name, {"a": "new", "b": "x" * 200})
    assert contents(tmp_path) == {"model/a": "old", "model/b": "old"}
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_folder_keeps_other_files_and_loses_stale_ones(tmp_path):
    save(tmp_path, {"a": "old", "gone": "old", "mine": "mine", "sub/a": "old", "sub/mine": "mine"})
    with pytest.raises(InputError, match="sub/a exists"):
        save(tmp_path, {"b": "new", "sub/a": "new"}, overwrite=False)
    save(tmp_path, {"a": "new", "sub/a": "new"}, stale=["a", "gone", "never"])
    assert contents(tmp_path) == {"a": "new", "mine": "mine", "sub/a": "new", "sub/mine": "mine"}


def test_a_second_writer_is_refused_under_any_name(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a")
    with new_file(tmp_path / "a", overwrite=True) as new:
        new.write_text("first")
        with pytest.raises(InputError, match="another run"):
            write_text(tmp_path / "link", "second", overwrite=True)
    assert contents(tmp_path) == {"a": "first", "link": "first"}


def test_a_locked_folder_admits_only_its_holder(tmp_path):
    with locked_folder(tmp_path / "run"):
        save(tmp_path / "run", {"a": "mine"})
        with pytest.raises(InputError, match="another run"), locked_folder(tmp_path / "run"):
            pass
    assert contents(tmp_path) == {"run/a": "mine"}


def test_what_a_killed_writer_left_is_cleared(tmp_path):
    script = (
        "import os, pathlib, sys; from k2mdd.output import new_file\n"
        "with new_file(pathlib.Path(sys.argv[1]), False) as new:\n"
        "    new.with_name('companion').write_text('half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a"]).returncode == 9
    write_text(tmp_path / "a", "whole", overwrite=False)
    assert contents(tmp_path) == {"a": "whole"}


def test_a_file_that_was_read_is_not_replaced(tmp_path):
    (tmp_path / "a").write_text("input")
    (tmp_path / "link").hardlink_to(tmp_path / "a")
    with guard_inputs(tmp_path):
        read_text(tmp_path / "link")
        with pytest.raises(InputError, match="is an input"):
            save(tmp_path, {"a": "new", "b": "new"})
    assert contents(tmp_path) == {"a": "input", "link": "input"}


def test_small_files_have_a_limit(tmp_path):
    (tmp_path / "endless.toml").symlink_to("/dev/zero")
    with pytest.raises(InputError, match="device"):
        read_toml(tmp_path / "endless.toml")
    with (tmp_path / "large.toml").open("wb") as file:
        file.truncate(17 << 20)
    with pytest.raises(InputError, match="larger than 16 MB"):
        read_toml(tmp_path / "large.toml")


@pytest.mark.parametrize("renames", [0, 1])
def test_a_writer_that_is_killed_leaves_no_folder_half_replaced(tmp_path, renames):
    old = {"a": "old", "sub/b": "old", "gone": "old", "part/gone": "old", "mine": "mine"}
    save(tmp_path / "model", old)
    script = f"""
import os, pathlib, shutil, sys
from k2mdd.output import new_folder
def dying(function, calls):
    return lambda *a, **k: function(*a, **k) if next(calls, None) else os._exit(9)
with new_folder(pathlib.Path(sys.argv[1]), True, ["gone", "part/gone"]) as new:
    (new / "sub").mkdir()
    for name in ("a", "sub/b"):
        (new / name).write_text("new")
    pathlib.Path.replace = dying(pathlib.Path.replace, iter([1]))
    shutil.rmtree = dying(shutil.rmtree, iter([1] * {renames}))
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "model"]).returncode == 9
    left = {name: text for name, text in contents(tmp_path / "model").items() if name[0] != "."}
    assert left == ({"a": "new", "sub/b": "new", "mine": "mine"} if renames else old)
    save(tmp_path / "model", {"a": "again", "sub/b": "again"})
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_the_current_folder_is_not_exchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, {"a": "new", "b": "new"})
    assert sorted(os.listdir()) == ["a", "b"]  # noqa: PTH208
