import pytest

from k2mdd import InputError, load_grammar
from k2mdd.lang import Edge, load_language
from k2mdd.lang.feedback import Advice
from k2mdd.workbench.explain import list_grammars, show


def spelt(code, text, lexicon=None):
    reader = load_language(code).reader(lexicon)
    return [reader.spell(w.readings[0]) if w.readings else None for w in reader.read(text).words]


def test_english_as_people_type_it():
    assert spelt("eng", "“It’s a WELL-made café!”") == [
        "IH T S",
        "AH",
        "W EH L",
        "M EY D",
        "K AH F EY",
    ]
    assert spelt("eng", "pay qwxz 3.50 %") == ["P EY", None, None, None]
    assert spelt("eng", "read{r iy1 d} {S IH}") == ["R IY D", "S IH"]
    assert spelt("eng", "Qwxz", {"QWXZ": ["K W IH1 Z"]}) == ["K W IH Z"]
    words = load_language("eng").reader().read("Mr. Lee, either. Go").words
    assert [word.edge for word in words] == [Edge.SENTENCE, Edge.WORD, Edge.PHRASE, Edge.SENTENCE]
    assert len(words[2].readings) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [("a{THH}", "did you mean 'TH'"), ("a{AH", "brace"), ("qwxz", "no word"), ("", "empty")],
)
def test_english_that_cannot_be_read_is_named(text, message):
    with pytest.raises(InputError, match=message):
        spelt("eng", text)


def test_mandarin_learners_rules_fire_in_english():
    variants = {firing.variant for firing in show(load_grammar("mandarin-l1", "eng"), "think")}
    assert {"S IH NG K", "TH IY NG K", "TH IH NG K AH"} <= variants


def test_japanese_kana_and_kanji():
    assert spelt("jpn", "きょうシャッターふぁん") == ["kyo", "u", "sha", "cl", "ta", "a", "fa", "N"]
    assert spelt("jpn", "東京へ") == ["to", "o", "kyo", "o", "e"]


@pytest.mark.parametrize("code", ["cmn", "eng", "jpn"])
def test_every_language_has_whole_tables_working_grammars_and_advice(code):
    language = load_language(code)
    assert "default" in list_grammars(code)
    for name in language.data_files("attribute table"):
        table = language.attributes(name)
        assert all(
            table.symbol(stream, phone) for stream in table.streams for phone in language.phones
        )
    assert all(
        Advice(language, written_in).say("omitted-word") for written_in in ("en", "zh", "ja")
    )
