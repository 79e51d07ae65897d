import re

import pytest

from k2mdd.lang import load_language
from k2mdd.lang.cmn.characters import TABLES, shipped_contexts
from k2mdd.lang.cmn.pinyin import Pinyin
from k2mdd.settings import read_toml

LANGUAGE = load_language("cmn")
READER = LANGUAGE.reader()


def marked(phrase):
    """The word in brackets."""
    return READER.read(re.sub(r"[][]", "", phrase)).words[phrase.index("[")]


def spelt(readings):
    return [READER.spell(reading) for reading in readings]


@pytest.mark.parametrize(
    ("phrase", "right", "wrong"),
    [
        ("她的头发很[长]", "chang2", "zhang3"),
        ("孩子[长]高了", "zhang3", "chang2"),
        ("延[长]了三天", "chang2", "zhang3"),
        ("他每天[都]会来", "dou1", "du1"),
        ("请把书[还]给我", "huan2", "hai2"),
        ("他[还]给我买了礼物", "hai2", "huan2"),
        ("5[只]鸡", "zhi1", "zhi3"),
        ("第2[行]", "hang2", "xing2"),
        ("银[行]", "hang2", "xing2"),
        ("他去[种]树", "zhong4", "zhong3"),
        ("睡个好[觉]", "jiao4", "jue2"),
        ("[背]书包", "bei1", "bei4"),
        ("他高兴[地]上学", "de5", "di4"),
        ("我[得]走了", "dei3", "de2"),
        ("心中[的]梦", "de5", "di4"),
        ("[肚]子疼", "du4", "du3"),
        ("内[蒙]古", "meng3", "meng2"),
        ("他看[著]我", "zhe5", "zhu4"),
        ("[著]名", "zhu4", "zhuo2"),
        ("[2]个", "liang3", "er4"),
    ],
)
def test_the_context_picks_one_reading_and_the_others_are_wrong(phrase, right, wrong):
    word = marked(phrase)
    assert spelt(word.readings) == [right]
    assert wrong in spelt(word.wrong_readings)


@pytest.mark.parametrize(
    ("phrase", "accepted"),
    [
        ("[长]", {"chang2", "zhang3"}),
        ("同[行]", {"hang2", "xing2"}),
        ("坐[着]火车", {"zhe5", "zhao2"}),  # 着火 cuts into 火车
        ("各国[都]同意", {"dou1"}),
        ("亲[戚]", {"qi1", "qi5"}),
        ("活[泼]", {"po1", "po5"}),
        ("尝[尝]", {"chang2", "chang5"}),
        ("数一[数]", {"shu3", "shu4"}),
    ],
)
def test_what_may_be_right_is_accepted(phrase, accepted):
    word = marked(phrase)
    assert accepted <= set(spelt(word.readings))
    assert not set(word.readings) & set(word.wrong_readings)


@pytest.mark.parametrize(
    "phrase",
    ["第[一]课", "统[一]思想", "二十[一]岁", "[一]月", "[1]号", "星期[一]去", "女[儿]", "看[儿]童"],
)
def test_no_sandhi_or_erhua_is_due(phrase):
    word = marked(phrase)
    assert word.key == word.character_key + "*"


@pytest.mark.parametrize(
    "phrase",
    ["[一]个", "[1]个", "唯一[一]个", "周五[一]起", "系统[一]直", "大[一]点", "哪[儿]", "小孩[儿]"],
)
def test_sandhi_or_erhua_is_due(phrase):
    assert marked(phrase).key in ("一", "儿")


def test_a_lexicon_makes_the_dictionarys_reading_wrong():
    (_, word) = LANGUAGE.reader({"很长": ["hen3 zhang3"]}).read("很长").words
    assert (spelt(word.readings), spelt(word.wrong_readings)) == (["zhang3"], ["chang2"])


def test_every_context_compiles_and_every_written_reading_is_pinyin():
    contexts, pinyin = shipped_contexts(), Pinyin(LANGUAGE)
    spellings = [c.spellings for key in contexts.characters for c in contexts.choices(key)]
    spellings += [s for t in read_toml(TABLES / "variants.toml").values() for s in t.values()]
    for spelling in " ".join(spellings).replace("*", "").split():
        assert len(pinyin.parse(spelling) or ()) == 1, spelling
