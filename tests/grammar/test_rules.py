import random
import re
from dataclasses import replace

import pytest

from k2mdd import Grammar, InputError, Rule, load_grammar
from k2mdd.grammar.matching import CompiledRule
from k2mdd.workbench.explain import check, show


def variants(change, text, **options):
    grammar = Grammar([Rule("rule", change, **options)], standard_variants=False)
    return [f"{f.word}:{f.variant}" for f in show(grammar, text) if f.rule == "rule"]


@pytest.mark.parametrize(
    ("change", "text", "expected"),
    [
        ("sh -> s", "shi1 sha1", "0:si1 1:sa1"),
        ("x -> sh", "xi1", "0:shi1"),
        ("[aspirated] -> [unaspirated]", "pa1 chi1 ma1", "0:ba1 1:zhi1"),
        ("[aspirated stop] -> [unaspirated]", "pa1 chi1", "0:ba1"),
        ("{n l} -> {l n}", "na1 la1", "0:la1 1:na1"),
        ("{n, l} → r", "na1 la1", "0:ra1 1:ra1"),
        ("f -> h u / _ a", "fa1 fu1", "0:hua1"),
        ("u a -> o", "gua1", "0:go1"),
        ("an -> ang", "ban1 bian1 an1", "0:bang1 2:ang1"),
        ("-e -> uo", "ge1 gen1 jie1", "0:guo1"),
        ("ü -> i", "lv4 xue2", "0:li4 1:xie2"),
        ("nn -> 0", "ban1", "0:ba1"),
        ("0 -> h / # _ u", "wan1 duan1", "0:huan1"),
        ("0 -> err / a _ #", "ma1 man1", "0:mar1"),
        ("b -> p / _ an", "ban1 bang1", "0:pan1"),
        ("nn -> ng / _ # [velar]", "ban1 ge1 ban1 de1", "0:bang1"),
        ("d -> t / an # _", "ban1 da1 bian1 da1", "1:ta1"),
        ("m -> n / $ _", "ma1 ma1, ma1. ma1", "0:na1 3:na1"),
        ("m -> n / | _", "ma1 ma1, ma1", "0:na1 2:na1"),
        ("m -> n / ## _", "ma1ma1 ma1", "0:na1 2:na1"),
        ("sh -> s / ## _", "老师在上海", "3:sang4"),
        ("a -> o / _ 3", "ma3 ma1 ma3", "0:mo3 2:mo3"),
        ("m -> n / 3 _", "ma3 ma1 ma3", "1:na1"),
        ("3 -> 2 / _ 3", "ni3 hao3, wo3 lai2", "0:ni2"),
        ("3 -> 2 / _ # 3", "ni3 hao3, wo3 lai2", "0:ni2 1:hao2"),
        ("1 -> 4 / 2 _", "ma2 ma1 ma1", "1:ma4"),
        ("1 -> 4 / _ $", "ma1 ma1", "1:ma4"),
        ("1 -> 4 / $ _", "ma1 ma1", "0:ma4"),
        ("1 -> 4 / ng _", "mang1 ma1", "0:mang4"),
    ],
)
def test_where_a_rule_applies(change, text, expected):
    assert variants(change, text) == expected.split()


def test_a_class_that_names_no_phone_is_a_distortion():
    assert variants("a -> [back] / _ nn", "ban1 ba1") == ["0:a [back]"]
    assert variants("a -> [back rounded]", "ba1") == ["0:a [back rounded]"]


def test_word_lists_match_either_script_and_the_pinyin_of_their_entries():
    assert variants("4 -> 5", "個各 ge4 ma4", words=("个",)) == ["0:ge5", "2:ge5"]


def test_of_two_rules_with_one_outcome_the_accepted_or_else_the_first_stays():
    rules = [Rule("first", "an -> ang"), Rule("second", "nn -> ng")]
    assert [firing.rule for firing in show(Grammar(rules), "ban1")] == ["first"]
    rules.append(Rule("fine", "nn -> ng / a _", accept=True))
    assert [firing.rule for firing in show(Grammar(rules), "ban1")] == ["fine"]


def test_check_names_the_phones_without_a_partner():
    (summary,) = check(Grammar([Rule("flat", "[retroflex] -> [dental]")]))
    assert (sorted(summary.rewrites), summary.left_alone) == (
        ["ch -> c", "sh -> s", "zh -> z"],
        ["r"],
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("[aspirate] -> b", "column 1: unknown attribute 'aspirate'; did you mean 'aspirated'?"),
        ("sh -> zhh", "column 7: unknown sound 'zhh'; did you mean 'zh'?"),
        ("retroflex -> s", "write [retroflex]"),
        ("sh s", "'->' is missing"),
        ("sh ->", "nothing follows '->'"),
        ("-> s", "nothing stands before '->'"),
        ("sh -> s / a", "needs a '_'"),
        ("sh -> s _ a", "unexpected '_'"),
        ("{sh -> s", "unexpected '->'"),
        ("sh -> {s", "never closed"),
        ("[stop -> s", "never closed"),
        ("a # b -> p", "stays inside one syllable"),
        ("3 -> a", "a tone can only change to another tone"),
        ("{zh ch sh} -> {z c}", "these have 3 and 2"),
        ("a -> a", "can never match"),
        ("sh -> s / _ v", "column 13: no word has these sounds in a row"),
        ("ng -> nn / # _", "can never match"),
        ("nn -> ng / _ b", "can never match"),
        ("[aspirated nasal] -> m", "no phone is [aspirated nasal]"),
        ("[stop nasal] -> m", "one value for each attribute"),
        ("a -> [apical]", "no stream carries tip"),
        ("[initial] [vowel] [vowel] [vowel] -> a", "the limit is 2000"),
        ("a -> {a o e i u} {a o e i u} {a o e i u}", "the limit is 64"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=f"rule 'mine'.*{re.escape(message)}"):
        Grammar([Rule("mine", change)])


@pytest.mark.parametrize("seed", range(4))
def test_any_string_is_a_rule_or_a_clear_error(seed):
    rng = random.Random(seed)
    tokens = [
        "a",
        "sh",
        "an",
        "nn",
        "3",
        "0",
        "#",
        "##",
        "$",
        "|",
        "{",
        "}",
        "[",
        "]",
        "[vowel]",
        "[back]",
        "[stop]",
        "->",
        "/",
        "_",
        ",",
        "é",
        "-",
        *["(", ")", "!", "...", "[!stop]", "ʂ"],
    ]
    outcomes = set()
    for _ in range(60):
        parts = [rng.choices(tokens, [8] * 5 + [1] * 24, k=rng.randint(0, 2)) for _ in range(4)]
        change = "{} -> {} / {} _ {}".format(*map(" ".join, parts))
        try:
            show(Grammar([Rule("rule", change)], standard_variants=False), "shan3 an3, sha1")
            outcomes.add("rule")
        except InputError as error:
            assert change in str(error)
            outcomes.add("error")
    assert "error" in outcomes


@pytest.mark.parametrize("name", ["default", "korean-l1", "cantonese-l1", "japanese-l1"])
def test_rules_that_see_one_word_match_there_as_in_the_sentence(name, monkeypatch):
    text = "女儿去学了一会儿绿茶，很难忘。nv3 an1 yuan2 ri4 shi4"

    def ways():
        grammar = replace(load_grammar(name))
        plans = grammar.matcher.plans(grammar.matcher.reader.read(text))
        return [(plan.branches, plan.tones, plan.distortions) for plan in plans]

    by_word = ways()
    monkeypatch.setattr(CompiledRule, "is_inner", False)
    assert by_word == ways()
