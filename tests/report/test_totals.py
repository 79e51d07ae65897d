import pytest

from k2mdd.errors import InputError
from k2mdd.report.totals import Totals
from tests.export.samples import awkward, failed, plain, save


def totals_of(tmp_path, results, keep=2):
    totals = Totals(keep)
    totals.add_file(save(results, tmp_path / "results.jsonl"))
    return totals


def test_counts(tmp_path):
    totals = totals_of(tmp_path, [plain(), awkward(), failed(), plain("best", 100.0)])
    assert totals.statuses == {"ok": 3, "failed": 1}
    assert (totals.overall.words, totals.overall.wrong) == (12, 6)
    assert (totals.speakers["ann"].score, totals.speakers["ann"].error_rate) == (80, 0.25)
    assert totals.rules == {
        **{"insufficient-retroflex": 2, "omitted-word": 2, "repeated-word": 1},
        **{"glide": 1, "lost-coda": 1, "catch-all": 1},
    }
    assert totals.phones.errors == {("sh", "s"): 2, (None, "u"): 1, ("nn", None): 1}
    assert totals.phones.expected["sh"] == 4
    assert totals.tones.errors == {("4", "2"): 1}
    assert totals.phones.matrix(1) == (["s"], [("sh", [2])], 2, 2)
    assert totals.worst() == [awkward().to_json(), plain().to_json()]


def test_like_failures_are_one_cause(tmp_path):
    results = [failed(f"u{n}", f"there is no audio file /data/take {n}.wav") for n in range(5)]
    totals = totals_of(tmp_path, results)
    assert totals.causes == {("failed", "there is no audio file …"): 5}
    assert list(totals.examples.values()) == [["u0", "u1", "u2"]]


@pytest.mark.parametrize(
    "line", [b"{", b"[]", b'{"version": 1}', b'{"version": 99}', failed(id=None).to_json()]
)
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "a.jsonl").write_bytes(plain().to_json() + b"\n" + line)
    with pytest.raises(InputError, match="line 3"):
        Totals(1).add_file(tmp_path / "a.jsonl")
