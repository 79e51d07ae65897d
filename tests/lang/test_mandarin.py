import random

import pytest

from k2mdd import InputError
from k2mdd.lang import Reading, load_language
from k2mdd.lang.feedback import Advice
from k2mdd.lang.lexicon import read_lexicon

LANGUAGE = load_language("cmn")
READER = LANGUAGE.reader()


def spelt(text, reader=READER):
    words = reader.read(text).words
    return " ".join(reader.spell(w.readings[0]) if w.readings else f"<{w.text}>" for w in words)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("这是老师。", "zhe4 shi4 lao3 shi1"),
        ("這是銀行", "zhe4 shi4 yin2 hang2"),
        ("lv4 lü4 lǜ lu\u0308\u03004 nu:3 lue4 jv2", "lv4 lv4 lv4 lv4 nv3 lve4 ju2"),
        ("Nǐhǎo ma?", "ni3 hao3 ma5"),
        ("ＮＩ３ＨＡＯ３", "ni3 hao3"),
        ("xi'an xian fangan", "xi an xian fan gan"),
        ("Xī’ān", "xi1 an1"),
        ("péngyou ma0", "peng2 you5 ma5"),
        ("我hai2没", "wo3 hai2 mei2"),
        ("哪儿 wanr2", "na3 er2 wanr2"),
        ("我用iPhone和China", "wo3 yong4 <iPhone> he2 <China>"),
        ("A4纸", "<A4> zhi3"),
        ("一+一", "yi1 <+> yi1"),
        ("你\u200b好\ufeff", "ni3 hao3"),
    ],
)
def test_prompts_as_people_type_them(text, expected):
    assert spelt(text) == expected


@pytest.mark.parametrize(
    ("text", "default", "other"),
    [
        ("2024年", "二零二四年", "两千零二十四年"),
        ("２个", "两个", "二个"),
        ("第2名", "第二名", "第两名"),
        ("1,500元", "一千五百元", "一五零零元"),
        ("110", "一百一十", "幺幺零"),
        ("2024-01-05", "二零二四年一月五日", "二零二四年一月五号"),
        ("2:30", "两点三十分", "两点半"),
        ("3-5天", "三到五天", "三至五天"),
        ("-5℃", "负五摄氏度", "零下五度"),
        ("1/3", "三分之一", "一月三日"),
        ("涨12.5％", "涨百分之十二点五", None),
    ],
)
def test_numbers_have_the_readings_that_a_speaker_may_choose(text, default, other):
    prompt = READER.read(text)
    forms = [prompt, *(prompt.reworded([choice]) for choice in prompt.rewordings)]
    first, *rest = ("".join(word.text for word in form.words) for form in forms)
    assert first == default
    assert other in rest if other else not rest


def test_a_polyphone_has_its_second_reading_unless_a_phrase_settles_it():
    alone, *_, settled = READER.read("长，银行").words
    assert [READER.spell(reading) for reading in alone.readings] == ["chang2", "zhang3"]
    assert len(settled.readings) == 1


def test_every_syllable_is_read_back_from_its_spelling():
    for phones in READER.inventory():
        if phones != ("er", "err"):  # "er" is taken
            (word,) = READER.read(READER.spell(Reading(phones, "2"))).words
            assert word.readings == (Reading(phones, "2"),)


@pytest.mark.parametrize("seed", range(5))
def test_no_letter_is_ever_dropped(seed):
    rng = random.Random(seed)
    for _ in range(200):
        text = "我" + "".join(rng.choices("你長anizhgüǎéQ'’ ,。:-ひ😀", k=rng.randint(0, 10)))
        read = "".join(word.text for word in READER.read(text).words)
        assert [c for c in read if c.isalpha()] == [c for c in text if c.isalpha()]


@pytest.mark.parametrize("seed", range(5))
def test_any_run_of_digits_and_signs_can_be_read(seed):
    rng = random.Random(seed)
    for _ in range(200):
        text = "".join(rng.choices("0123456789٣-/.:,%~¥年", k=rng.randint(1, 25))) + "7"
        assert not any(c.isdigit() for word in READER.read(text).words for c in word.text)


@pytest.mark.parametrize("text", ["", " 。", "hello world"])
def test_a_text_with_nothing_to_read_is_refused(text):
    with pytest.raises(InputError, match="cannot be read aloud"):
        READER.read(text)


def test_a_lexicon_overrides_the_dictionary_and_reads_foreign_words(tmp_path):
    path = tmp_path / "lexicon.txt"
    path.write_text("\ufeff# names\r\n单老师\tShàn lǎoshī\r\n\r\nWiFi wai1 fai1\r\n", "utf-8")
    reader = LANGUAGE.reader(read_lexicon(path))
    assert spelt("名單老師的wifi", reader) == "ming2 shan4 lao3 shi1 de5 wai1 fai1"


@pytest.mark.parametrize(
    ("entry", "message"), [("lao3", "one syllable for each"), ("sir x", "is not pinyin")]
)
def test_a_bad_lexicon_entry_is_named(entry, message):
    with pytest.raises(InputError, match=f"'老师'.*{message}"):
        LANGUAGE.reader({"老师": [entry]})


@pytest.mark.parametrize("name", ["default", "chen", "duan"])
def test_every_table_spells_every_phone_in_four_streams(name):
    table = LANGUAGE.attributes(name)
    assert len(table.streams) == 4
    assert all(table.symbol(stream, phone) for stream in table.streams for phone in LANGUAGE.phones)


def test_the_papers_disagree_on_z():
    assert LANGUAGE.attributes("chen").phones["z"] == {"place": "dental", "manner": "affricate"}
    assert LANGUAGE.attributes("duan").symbol("manner", "z") == "unaspirated-affricate"
    assert LANGUAGE.attributes("duan").symbol("place-height", "z") == "alveolar"


def test_advice_exists_for_every_difference_in_every_language():
    table = LANGUAGE.attributes()
    differences = table.differences("sh", "s")
    texts = {
        Advice(LANGUAGE, code).for_substitution("sh", differences) for code in ("en", "zh", "ja")
    }
    assert len(texts) == 3
    for code in ("en", "zh", "ja"):
        advice = Advice(LANGUAGE, code)
        assert all(advice.say(v) for v, name in table.attribute_of.items() if name != "role")
        assert all(map(advice.for_tone, LANGUAGE.tones))
