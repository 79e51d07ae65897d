import pytest

from k2mdd.report.paths import cause_of, public_name


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("the audio file /home/Ann Lee/v1.old/take 1.wav is empty", "the audio file … is empty"),
        (r"there is no audio file C:\Users\Ann Lee\a", "there is no audio file …"),
        ("cannot decode /a/b.m4a (Unknown format.)", "cannot decode … (Unknown format.)"),
        ("/a b/c.tsv, line 7, names no audio", "…, line …, names no audio"),
        ("/data/text has no line for u1", "… has no line for …"),
        ("there is no u1.txt or u1.lab beside /a/u1.wav", "there is no … or … beside …"),
        ("an earlier utterance is also called 'u1'", "an earlier utterance is also called …"),
    ],
)
def test_causes(message, cause):
    assert cause_of(message, "u1") == cause


def test_only_whole_paths_are_cut_from_names():
    names = ["/home/ann/a.wav", r"D:\ann\a.wav", "speaker1/a.wav"]
    assert [public_name(name) for name in names] == ["…/a.wav", "…/a.wav", "speaker1/a.wav"]
