import shutil

import pytest

from k2mdd.corpus import chunks


@pytest.fixture
def table(tmp_path, demo):
    """Ten utterances, u0 to u9, with audio of their own."""
    rows = ["id\taudio\ttext"]
    for number, phrase in enumerate([*demo.values()] * 2):
        shutil.copy(phrase["audio"], tmp_path / f"u{number}.flac")
        rows.append(f"u{number}\tu{number}.flac\t{phrase['text']}")
    (tmp_path / "corpus.tsv").write_text("\n".join(rows) + "\n", "utf-8")
    return tmp_path / "corpus.tsv"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_MOST_UTTERANCES", 2)
