import csv

import pytest

from k2mdd.corpus.inputs import read_corpus
from k2mdd.corpus.tables import read_table
from k2mdd.errors import InputError


def save(folder, content, name="table.tsv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    "content",
    [
        "audio\ttext\na.wav\t你好\n",
        "\ufeffAudio,TEXT\r\na.wav,你好\r\n,\r\n",
        "sep=;\naudio;text;;\n;;;\na.wav;你好;;",
        'Class 3, week 2\n\n"audio"\t"text"\n"a.wav"\t"你好"\n',
        'audio, text\ra.wav, "你好"\raudio, text\r',
    ],
)
def test_saved_forms_read_alike(tmp_path, content):
    assert list(read_table(save(tmp_path, content), ["audio", "text"])) == [
        {"audio": "a.wav", "text": "你好"}
    ]


def test_quote_marks_in_an_unquoted_tsv_are_text(tmp_path):
    texts = ['"你好', "老师", '再见"', '"这是"老师', '"你好"', '"没完']
    path = save(tmp_path, "audio\ttext\n" + "".join(f"a.wav\t{text}\n" for text in texts))
    assert [row["text"] for row in read_table(path, ["text"])] == texts


@pytest.mark.parametrize("delimiter", "\t,;")
def test_a_spreadsheets_quoting_is_undone(tmp_path, delimiter):
    texts = ['"你好"', "一,二;三", "一\n二", '他说"好', "一\t二"]
    with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("text", "n"), *((t, 1) for t in texts)])
    assert [row["text"] for row in read_table(tmp_path / "t.csv", ["text", "n"])] == texts


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("audio\tsentence\na.wav\t你好\n", "no column 'text'"),
        ("audio,text,Text\n", "two columns"),
        ("audio,text\na.wav,你好\n".encode("gbk"), "not UTF-8"),
        ("", "is empty"),
        ("audio,text\n", "no utterances"),
    ],
)
def test_unreadable_tables_are_refused_at_the_call(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_corpus(save(tmp_path, content))


def test_faulty_rows_fail_alone(tmp_path):
    path = save(tmp_path, "id,audio,text\na,a.wav,一,二\nb,,三\nc,c.wav,四\nc,d.wav,五\n", "t.csv")
    split, no_audio, good, duplicate = read_corpus(path)
    assert "line 2, has more cells" in split.problem
    assert "line 3, names no audio" in no_audio.problem
    assert good.problem is None
    assert "duplicate id" in duplicate.problem


def test_default_ids_are_unique_and_paths_follow_the_table(tmp_path):
    names = ["x/a.wav", "y/a.wav", "x\\b.wav", "c.wav", "c.wav"]
    utterances = list(
        read_corpus(save(tmp_path, "audio\ttext\n" + "".join(f"{n}\t好\n" for n in names)))
    )
    assert [u.id for u in utterances] == ["x/a.wav", "y/a.wav", "b", "c.wav#4", "c.wav#5"]
    assert utterances[2].source == tmp_path / "x/b.wav"
