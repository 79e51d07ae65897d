import csv

import pytest

from k2mdd.export import write_csv
from tests.export.samples import CURL, awkward, failed, plain


def rows_of(tmp_path, results, **options):
    write_csv(results, tmp_path / "a.csv", **options)
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_row_for_each_word_and_each_failure(tmp_path):
    rows = rows_of(tmp_path, [plain(), failed(), awkward()])
    assert [row["id"] for row in rows] == ["plain"] * 4 + ["lost"] + ["awkward"] * 6
    assert list(rows[3].values()) == [
        *("plain", "ann", "ok", "4", "师", "shi1", "si1", "1.2", "1.5", "3.0", "1", "0"),
        *("insufficient-retroflex", CURL, ""),
    ]
    assert [rows[4][key] for key in ("status", "text", "message")] == [
        *("failed", "你好", failed().message)
    ]
    assert [row["error"] for row in rows[5:]] == ["1", "1", "1", "", "", "1"]
    assert rows[-1]["rules"] == "glide | lost-coda | catch-all"


def test_a_row_for_each_phone_and_tone(tmp_path):
    rows = rows_of(tmp_path, [awkward()], level="phones")
    keys = ("kind", "expected", "heard", "start", "p_error")
    assert [[row[key] for key in keys] for row in rows[-2:]] == [
        ["phone", "nn", "", "1.3", "0.97"],
        ["tone", "4", "2", "1.0", "0.9"],
    ]
    assert [row["text"] for row in rows if row["kind"] == "unreadable"] == ["New York", "OK"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-1", "@A1", "\t=1", "＝1")),
        ("a;=1+1", "a;'=1+1"),
        ('a-b, "c"\n', 'a-b, "c"\n'),
    ],
)
def test_text_is_never_a_formula(tmp_path, text, cell):
    result = failed(text, text)
    result.text = result.speaker = text
    (row,) = rows_of(tmp_path, [result])
    assert [row[key] for key in ("id", "speaker", "text", "message")] == [cell] * 4
