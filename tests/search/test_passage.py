import random

import pytest

from k2mdd.lang import Reading
from tests.synthetic import errors, hear


@pytest.fixture(scope="module")
def phrases(detector):
    rng = random.Random(0)
    sounds = [
        p
        for p in detector.reader.inventory()
        if len(p) == 3 and p[0] in "bdgjlm" and "err" not in p
    ]
    syllables = [detector.reader.spell(Reading(phones, "1")) for phones in sounds]
    return [" ".join(rng.choices(syllables, k=8)) for _ in range(30)]


def test_a_long_passage_is_judged_like_its_sentences(detector, phrases):
    spoken = [*phrases[:20], "ma4 " + phrases[20], *phrases[21:]]
    text = [*phrases[:20], "ma1 " + phrases[20], *phrases[21:]]
    result = hear(detector, ", ".join(text), " . ".join(spoken))
    assert errors(result) == [("ma1", "1", "4", "first-tone")]
    assert [word.heard for word in result.words] == " ".join(spoken).split()
    starts = [word.start for word in result.words]
    assert starts == sorted(starts)
    assert result.words[-1].end == pytest.approx((241 * 12 - 4 + 30 * 6) * 0.03)


@pytest.mark.parametrize("skipped", [range(12, 13), range(5, 18), range(20, 30), range(3)])
def test_the_place_is_found_again_after_phrases_are_skipped(detector, phrases, skipped):
    spoken = [phrase for number, phrase in enumerate(phrases) if number not in skipped]
    result = hear(detector, ", ".join(phrases), " . ".join(spoken))
    assert [word.heard is None for word in result.words] == [n // 8 in skipped for n in range(240)]


def test_a_long_text_of_which_little_was_read(detector, phrases):
    result = hear(detector, ", ".join(phrases * 4), phrases[0])
    assert [word.error for word in result.words] == [False] * 8 + [True] * 952


def test_a_long_reading_of_another_text_is_off_script(detector, phrases):
    assert (
        hear(detector, "我们今天学习中文，" * 12, " . ".join(phrases[:12])).status == "off-script"
    )
