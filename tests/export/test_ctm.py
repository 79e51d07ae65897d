from lhotse import SupervisionSegment, SupervisionSet

from k2mdd.export import write_ctm
from tests.export.samples import awkward, failed, plain


def read_back(path, id):
    whole = SupervisionSet.from_segments([SupervisionSegment(id, id, 0, 2)])
    return [tuple(item) for item in whole.with_alignment_from_ctm(path)[id].alignment["word"]]


def test_lhotse_reads_back_the_spoken_words(tmp_path):
    assert write_ctm([plain(), failed(), awkward("take 1")], tmp_path / "a.ctm") == 1
    assert read_back(tmp_path / "a.ctm", "plain")[-1] == ("师", 1.2, 0.3, 0.03)
    assert read_back(tmp_path / "a.ctm", "take%201") == [
        ("你", 0.3, 0.2, 0.01),
        ("New%20York", 0.5, 0.4, None),
        ("OK", 0.9, 0.0, None),
        ("看", 1.0, 0.4, 0.001),
    ]


def test_phones_without_verdicts(tmp_path):
    write_ctm([awkward()], tmp_path / "a.ctm", level="phones", verdicts=False)
    items = read_back(tmp_path / "a.ctm", "awkward")
    assert [symbol for symbol, *_ in items] == ["n", "i", "n", "i", "k", "u", "a"]
    assert items[0] == ("n", 0.1, 0.05, None)
