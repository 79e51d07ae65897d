"""Look-ups by id that do not grow in memory with the corpus."""

import sqlite3
import weakref
from collections.abc import Callable, Iterable


class DiskIndex:
    """Values by key, in a temporary database that spills to disk past a few megabytes."""

    def __init__(self, entries: Iterable[tuple[str, str]] = ()) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("pragma journal_mode = off")
        self._database.execute("create table entries (key blob, value blob)")
        self._database.execute("create index by_key on entries (key)")
        for key, value in entries:
            self.add(key, value)

    def add(self, key: str, value: str = "") -> None:
        self._database.execute("insert into entries values (?, ?)", (_bytes(key), _bytes(value)))

    def find(self, key: str) -> list[str]:
        """At most two values, which is enough to tell none, one and several apart."""
        query = "select value from entries where key = ? limit 2"
        rows = self._database.execute(query, (_bytes(key),))
        return [value.decode(errors="surrogatepass") for (value,) in rows]


def default_ids(audio_names: Iterable[str]) -> Callable[[str, int], str]:
    """Names each audio file by its stem, else its path, else its path and its place in the list."""
    stems, paths = DiskIndex(), DiskIndex()
    for name in audio_names:
        stems.add(_stem(name))
        paths.add(name)

    def choose(name: str, place: int) -> str:
        if len(stems.find(_stem(name))) == 1:
            return _stem(name)
        return name if len(paths.find(name)) == 1 else f"{name}#{place}"

    return choose


def _stem(name: str) -> str:
    file = name.replace("\\", "/").rpartition("/")[2]
    return file.rpartition(".")[0] or file


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # file names need not be valid Unicode
