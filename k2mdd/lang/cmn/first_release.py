"""The readings that version 0.1.0 gave to lone characters.

They fixed the columns of the emissions that it stored for recognisers of characters.
"""

import functools
from collections import Counter, defaultdict

from pypinyin.constants import PHRASES_DICT, PINYIN_DICT

from k2mdd.lang.cmn.characters import simplified
from k2mdd.lang.cmn.pinyin import NEUTRAL, Pinyin
from k2mdd.lang.prompt import Reading

_COMMON_SHARE = 0.08  # of a character's phrases, which a further reading had to have
_IN_PLACE = """
的de5,di4 了le5,liao3 地di4,de5 得de2,de5,dei3 着zhe5,zhao2,zhuo2 著zhu4,zhe5,zhao2,zhuo2
和he2,han4 都dou1,du1 还hai2,huan2 长chang2,zhang3 为wei4,wei2 只zhi3,zhi1 教jiao4,jiao1
曾ceng2,zeng1 喂wei4,wei2 啊a5,a1,a2,a3,a4 哦o4,o2,o5 一yi1 不bu4 大da4 没mei2 会hui4 说shuo1
"""
_ADDED = """
谁shei2,shui2 这zhe4,zhei4 那na4,nei4 哪na3,nei3 血xue4,xie3,xue3 熟shu2,shou2 期qi1,qi2
质zhi4,zhi2 危wei1,wei2 微wei1,wei2 息xi1,xi2 惜xi1,xi2 击ji1,ji2 迹ji4,ji1 绩ji4,ji1
企qi3,qi4 亚ya4,ya3 究jiu1,jiu4 突tu1,tu2 识shi2,shi4 垃la1,le4 圾ji1,se4 暂zan4,zhan4
液ye4,yi4 什shen2,she2 嗯en1,en2,en3,en4
"""


def first_readings(character: str, pinyin: Pinyin) -> list[str]:
    """In pinyin with tone digits, in the order in which that version listed them."""
    character = simplified(character)
    spellings = _table(_IN_PLACE).get(character) or _common(character)
    parsed = map(pinyin.parse, (*spellings, *_table(_ADDED).get(character, ())))
    readings = (found[0][1] for found in parsed if found and len(found) == 1)
    return [*dict.fromkeys(pinyin.spell(Reading(r.phones, r.tone or NEUTRAL)) for r in readings)]


def _common(character: str) -> list[str]:
    default, *others = PINYIN_DICT.get(ord(character), "").split(",")
    uses = _uses_in_phrases()[character] if others else Counter()
    least = max(2, _COMMON_SHARE * uses.total())
    return [default, *(other for other, count in uses.most_common() if count >= least)]


@functools.cache
def _table(text: str) -> dict[str, list[str]]:
    return {entry[0]: entry[1:].split(",") for entry in text.split()}


@functools.cache
def _uses_in_phrases() -> dict[str, Counter[str]]:
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for phrase, syllables in PHRASES_DICT.items():
        for character, spellings in zip(phrase, syllables, strict=False):
            uses[character][spellings[0]] += 1
    return uses
