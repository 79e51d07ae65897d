import pytest
from praatio.textgrid import openTextgrid

from k2mdd.errors import InputError
from k2mdd.export import write_textgrids
from tests.export.samples import awkward, failed, plain


def tiers(path):
    grid = openTextgrid(str(path), includeEmptyIntervals=False, reportingMode="error")
    return {tier.name: [tuple(entry) for entry in tier.entries] for tier in grid.tiers}


def test_praatio_reads_back_what_was_heard(tmp_path):
    assert write_textgrids([plain(), failed()], tmp_path / "grids") == 1
    assert [file.name for file in (tmp_path / "grids").iterdir()] == ["plain.TextGrid"]
    read = tiers(tmp_path / "grids/plain.TextGrid")
    assert read["words"] == [(word.start, word.end, word.text) for word in plain().words]
    assert read["syllables"][-1] == (1.2, 1.5, "si1")
    assert read["phones"][-2:] == [(1.2, 1.33, "s"), (1.33, 1.5, "iii")]
    assert [label for *_, label in read["tones"]] == ["4", "4", "3", "1"]
    assert read["errors"] == [(1.265, "sh -> s (insufficient-retroflex)")]


def test_what_has_no_length_is_a_point(tmp_path):
    write_textgrids([awkward()], tmp_path / "one.TextGrid")
    read = tiers(tmp_path / "one.TextGrid")
    assert [label for *_, label in read["words"]] == ["你", "New York", "看"]
    assert [label for *_, label in read["phones"]] == ["n", "i", "n", "i", "k", "a"]
    assert read["no-length"] == [
        (0.0, "word 他 (ta1) not spoken; word 说 (shuo1) not spoken"),
        (0.9, "word OK"),
        (1.1, "phone u"),
        (1.3, "phone nn not spoken"),
    ]
    assert read["errors"] == [
        (0.0, "他 -> 0 (omitted-word); 说 -> 0 (omitted-word)"),
        (0.125, "0 -> n (repeated-word)"),
        (0.175, "0 -> i (repeated-word)"),
        (1.1, "0 -> u (glide)"),
        (1.2, "tone 4 -> 2 (catch-all)"),
        (1.35, "nn -> 0 (lost-coda)"),
    ]


def test_overlapping_phones_and_quotes_still_give_a_valid_grid(tmp_path):
    result = plain()
    result.words[0].phones[0].end = 0.4
    result.words[0].text = 'a"b'
    write_textgrids([result], tmp_path / "one.TextGrid", verdicts=False)
    read = tiers(tmp_path / "one.TextGrid")
    assert read["phones"][:2] == [(0.25, 0.4, "zh"), (0.4, 0.5, "er")]
    assert read["words"][0][2] == 'a"b'
    assert "errors" not in read


def test_ids_stay_inside_the_folder(tmp_path):
    write_textgrids([plain("../up"), plain("a/b"), plain("a_b")], tmp_path / "grids")
    assert [path.parent.name for path in tmp_path.rglob("*.TextGrid")] == ["grids"] * 3


def test_a_folder_keeps_its_other_files_and_is_not_overwritten_unasked(tmp_path):
    for name in ("plain.wav", "plain.TextGrid", "lost.TextGrid"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        write_textgrids([awkward(), plain()], tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"] * 3
    write_textgrids([plain(), failed("plain"), failed()], tmp_path, overwrite=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["plain.TextGrid", "plain.wav"]
    assert len(tiers(tmp_path / "plain.TextGrid")["words"]) == 4


@pytest.mark.parametrize(
    ("results", "name", "message"),
    [
        ([plain(), plain()], "grids", "two results"),
        ([plain(), awkward()], "one.TextGrid", "name a folder"),
        ([failed()], "one.TextGrid", "no audio file"),
    ],
)
def test_refusals_leave_nothing(tmp_path, results, name, message):
    with pytest.raises(InputError, match=message):
        write_textgrids(results, tmp_path / name)
    assert not list(tmp_path.iterdir())
