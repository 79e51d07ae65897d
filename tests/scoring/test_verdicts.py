"""From hand-written emissions to results, so that each test knows what was said."""

from dataclasses import replace

import pytest

from k2mdd import Detector, Grammar, Rule
from k2mdd.grammar.rules import NO_MISCUES
from k2mdd.scoring.status import Coverage, Fit
from tests.synthetic import errors, hear, job, speak

SENTENCE = "我们今天学习中文"
SPOKEN = "wo3 men5 jin1 tian1 xue2 xi2 zhong1 wen2"


def with_rules(detector, *rules, **options):
    return Detector(detector.model, Grammar(rules, **options))


def test_one_wrong_initial_is_one_error_with_its_explanation(device):
    result = hear(Detector(device=device), "这是老师", "zhe4 shi4 lao3 si1")
    assert errors(result) == [("师", "sh", "s", "insufficient-retroflex")]
    word = result.words[3]
    initial, vowel = word.phones
    assert (word.expected, word.heard, vowel.heard) == ("shi1", "si1", "ii")
    assert initial.attributes == {"place": {"expected": "retroflex", "heard": "dental"}}
    assert initial.attribute_evidence["place"] > 0.9
    assert initial.feedback == "Curl the tongue tip up and back, behind the ridge."
    assert (word.start, initial.end, word.end) == pytest.approx((1.02, 1.14, 1.26))
    assert initial.gop < -3 < result.words[0].phones[0].gop == 0
    assert word.score < 20 < 90 < result.words[0].score


@pytest.mark.parametrize(
    ("text", "spoken", "expected"),
    [
        ("ma1", "ma4", [("ma1", "1", "4", "first-tone")]),
        ("ma5", "ma4", [("ma5", "5", "4", "catch-all")]),
        ("ma1", "ka1", [("ma1", "m", "k", "catch-all")]),
        ("ban1", "bian1", [("ban1", None, "i", "catch-all")]),
        ("ma1", "mu1", [("ma1", "a", "u", "catch-all")]),
        ("shi1", "xi1", [("shi1", "sh", "x", "catch-all")]),
        ("ban1", "bang1", [("ban1", "nn", "ng", "n-as-ng")]),
        ("ban1", "ba1", [("ban1", "nn", None, "dropped-coda")]),
        ("duan1", "dan1", [("duan1", "u", None, "catch-all")]),
        ("an1", "han1", [("an1", None, "h", "catch-all")]),
        ("ba1", "ban1", [("ba1", None, "nn", "catch-all")]),
    ],
)
def test_an_error_in_a_single_syllable_is_found_and_named(detector, text, spoken, expected):
    result = hear(detector, text, spoken)
    assert (result.status, errors(result), result.words[0].heard) == ("ok", expected, spoken)


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("你好", "ni2 hao3"),
        ("ni3 hao3", "ni2 hao3"),
        ("一个", "yi2 ge5"),
        ("yi1 tian1", "yi4 tian1"),
        ("不是", "bu2 shi4"),
        ("东西", "dong1 xi5"),
        ("他长", "ta1 zhang3"),
        ("谁", "shui2"),
        ("一点儿", "yi4 dia3 er3"),
        ("一亿", "yi2 yi4"),
        ("2024年", "liang3 qian1 ling2 er4 shi2 si4 nian2"),
        ("第1和110", "di4 yi1 he2 yao1 yao1 ling2"),
    ],
)
def test_valid_variants_are_no_errors(detector, text, spoken):
    result = hear(detector, text, spoken)
    assert errors(result) == []
    assert " ".join(word.heard for word in result.words) == spoken


def test_a_second_reading_brings_its_own_tone(detector):
    assert [error[:3] for error in errors(hear(detector, "长", "zhang2"))] == [("长", "3", "2")]


def test_pinyin_overrides_a_polyphone(detector):
    assert hear(detector, "chang2", "zhang3").words[0].error


def test_a_users_rule_is_reported_under_its_name_with_its_feedback(detector):
    rule = Rule("fa-as-hua", "f -> h u / _ a", feedback={"en": "Bite.", "zh": "咬唇。"})
    result = hear(with_rules(detector, rule), "发", "hua1")
    assert errors(result) == [("发", "f", "h", "fa-as-hua"), ("发", None, "u", "fa-as-hua")]
    assert (result.words[0].heard, result.words[0].phones[0].feedback) == ("hua1", "Bite.")
    for language, text in (("zh", "咬唇。"), ("ja", "上の歯を下唇に軽く当ててください。")):
        other = Detector(detector.model, Grammar([rule]), feedback=language)
        assert hear(other, "发", "hua1").words[0].phones[0].feedback == text


def test_an_accepting_rule_silences_the_catch_all(detector):
    result = hear(with_rules(detector, Rule("fine", "sh -> s", accept=True)), "师", "si1")
    assert (errors(result), result.words[0].heard) == ([], "si1")
    assert result.words[0].phones[0].rule == "fine"


def test_without_the_catch_all_only_named_errors_are_found(detector):
    assert errors(hear(with_rules(detector, catch_all=0), "ma1", "ka4")) == []


def test_a_distortion_is_judged_on_its_attribute_stream_alone(detector):
    own = with_rules(detector, Rule("too-far-back", "a -> [back] / _ nn", 0.2))
    plain, distorted = job(own, "ban1", "ban1"), job(own, "ban1", "ban1")
    distorted.emissions[0].streams["place-backness"] = speak(own, "ben1").streams["place-backness"]
    plain, distorted = own.finish([plain, distorted])
    assert (errors(plain), errors(distorted)) == ([], [("ban1", "a", "a", "too-far-back")])
    assert distorted.words[0].phones[1].attributes["backness"]["heard"] == "back"


@pytest.mark.parametrize(
    ("spoken", "rule", "missing"),
    [
        ("wo3 men5 tian1 xue2 xi2 zhong1 wen2", "omitted-word", "今"),
        ("wo3 men5 xue2 xi2 zhong1 wen2", "omitted-word", "今天"),
        ("wo3 men5 jin1 tian1", "stopped-early", "学习中文"),
    ],
)
def test_words_that_were_not_read_keep_their_phones(detector, spoken, rule, missing):
    result = hear(detector, SENTENCE, spoken)
    assert "".join(word.text for word in result.words if word.error) == missing
    for word in (word for word in result.words if word.error):
        assert word.heard is None
        for part in (*word.phones, word.tone):
            assert (part.heard, part.rule) == (None, rule)
            assert part.p_error > 0.5


@pytest.mark.parametrize(
    ("extra", "rule", "heard"),
    [("xue2 .", "repeated-word", ["x", "v", "e"]), ("ka3 .", "inserted-word", ["k", "a"])],
)
def test_extra_speech_goes_with_the_next_word(detector, extra, rule, heard):
    result = hear(detector, SENTENCE, SPOKEN.replace("xue2", f"{extra} xue2"))
    assert errors(result) == [("学", None, phone, rule) for phone in heard]
    assert result.words[4].heard == "xue2"


def test_unreadable_text_is_reported_and_passed_over(detector):
    result = hear(detector, "我用iPhone学习", "wo3 yong4 ai4 feng4 xue2 xi2")
    assert (errors(result), result.words[2].expected, result.words[2].score) == ([], None, None)
    assert result.words[2].end - result.words[2].start > 0.3
    assert "iPhone" in result.message


def test_toneless_pinyin_gets_no_verdict_on_tones(detector):
    result = hear(detector, "nihao", "ni4 hao1")
    assert (errors(result), result.words[0].tone) == ([], None)


@pytest.mark.parametrize("text", [SENTENCE, "好"])
def test_another_text_and_silence_get_no_score(detector, text):
    other = hear(detector, text, "ta1 qu4 bei3 fang1 kan4 peng2 you5 le5")
    assert (other.status, other.score, other.words) == ("off-script", None, [])
    assert hear(detector, text, ". .").status == "no-speech"


def test_audio_too_short_for_a_grammar_without_miscues_fails_alone(detector):
    strict = with_rules(detector, miscues=NO_MISCUES)
    short, fine = strict.finish([job(strict, SENTENCE * 3, "wo3"), job(strict, "我", "wo3")])
    assert (short.status, fine.status) == ("failed", "ok")
    assert "too short" in short.message


def test_nan_emissions_fail_alone(detector):
    bad, fine = job(detector, "我", "wo3"), job(detector, "我", "wo3")
    bad.emissions[0].streams["phones"][3, 3] = float("nan")
    assert [result.status for result in detector.finish([bad, fine])] == ["failed", "ok"]


@pytest.mark.parametrize("talk", ["ka3 bo1 lv4 . {}", "{} . ka3 bo1 lv4", "ka3 pei2 {} mo1 qu4"])
def test_speech_before_and_after_the_reading_is_no_error(detector, talk):
    result = hear(detector, SENTENCE, talk.format(SPOKEN))
    assert (result.status, errors(result)) == ("ok", [])


def test_much_other_speech_around_a_short_reading_is_not_off_script(detector):
    talk = "ka3 bo1 lv4 qu4 pei2 cai4 mo1 zuo4"
    result = hear(detector, "老师", f"{talk} . lao3 shi1 . {talk}")
    assert (result.status, errors(result)) == ("ok", [])


def test_one_syllable_joined_to_the_last_word_is_the_readers(detector):
    assert {error[3] for error in errors(hear(detector, "老师", "lao3 shi1 ka4"))} == {
        "inserted-word"
    }


@pytest.mark.parametrize("first_try", [3, 4, 8])
def test_after_a_false_start_the_last_attempt_is_judged(detector, first_try):
    attempt = " ".join(SPOKEN.split()[:first_try])
    result = hear(detector, SENTENCE, f"{attempt} . {SPOKEN.replace('zhong1', 'zong1')}")
    *repeats, last = errors(result)
    assert {(word, rule) for word, _, _, rule in repeats} == {("我", "repeated-word")}
    assert (last, result.fluency.repeats) == (("中", "zh", "z", "insufficient-retroflex"), 1)
    assert result.words[0].start > 0.24 * first_try


@pytest.mark.parametrize("seconds", [24, 45])
def test_a_long_pause_loses_no_word(detector, seconds):
    result = hear(detector, SENTENCE, SPOKEN.replace("jin1", ". " * round(seconds / 0.18) + "jin1"))
    assert errors(result) == []
    assert result.words[2].start - result.words[1].end == pytest.approx(seconds, abs=0.2)


@pytest.mark.parametrize(
    ("text", "spoken"), [("银行", "yin2 xing2"), ("很好", "hen3 hao4"), ("很长", "hen2 zhang3")]
)
def test_another_reading_of_a_polyphone_is_named_as_such(detector, text, spoken):
    first, second = hear(detector, text, spoken).words
    parts = [part for part in (*second.phones, second.tone) if part.error]
    assert (first.error, second.heard) == (False, spoken.split()[1])
    assert {part.rule for part in parts} == {"wrong-reading"}
    assert all(second.expected in part.feedback for part in parts)


def test_a_reading_that_the_context_leaves_open_is_accepted_and_listed(detector):
    (word,) = hear(detector, "谁", "shui2").words
    assert (word.error, word.heard, word.readings) == (False, "shui2", ["shei2", "shui2"])


def test_a_retry_after_running_out_of_memory_gives_each_word_once(detector, monkeypatch):
    from k2mdd.scoring.status import Fit

    jobs = [job(detector, SENTENCE, SPOKEN, str(number)) for number in range(4)]
    due, calls, fit = detector.finish(jobs), [], Fit.of

    def overflowing(evidence, index):
        calls.append(index)
        if len(calls) == 3:
            raise RuntimeError("CUDA out of memory")
        return fit(evidence, index)

    monkeypatch.setattr(Fit, "of", overflowing)
    assert detector.finish(jobs) == due
    assert len(calls) == 7
    assert [job.result.words for job in jobs] == [[]] * 4


@pytest.mark.parametrize(
    ("text", "spoken", "omitted"),
    [("他是第一名", "ta1 shi4 di4 ming2", "一"), ("服务很好", "fu2 hen3 hao3", "务")],
)
def test_a_syllable_that_could_hide_in_its_neighbour_is_omitted(detector, text, spoken, omitted):
    result = hear(detector, text, spoken)
    assert [word.text for word in result.words if word.heard is None] == [omitted]


def test_syllables_that_meet_in_one_vowel_share_it(detector):
    result = hear(detector, "服务", "fu2 wu4")
    assert errors(result) == []
    assert result.words[1].end - result.words[1].start == pytest.approx(0.12)


@pytest.mark.parametrize("begins_again", [True, False])
def test_a_long_vowel_is_two_syllables_only_if_it_begins_again(detector, begins_again):
    said = speak(detector, "yi4 yi4 yi4 yi4")
    onsets = said.streams["onsets"]
    for frame in (10, 18) if begins_again else (10, 14, 18):
        onsets[frame] = onsets[frame + 1]
    words = detector.detect_emissions(said, "意义").words
    assert sum(word.heard is None for word in words) == (not begins_again)


@pytest.mark.parametrize(("wrong", "status"), [(0, "ok"), (3, "off-script")])
def test_a_few_mumbled_words_follow_their_text_if_nothing_else_was_heard(detector, wrong, status):
    mumbled = Coverage(explained=20, poor_sounds=6, matched=9.2, attainable=15.8)
    fit = Fit(mumbled, mumbled, spoken=4, wrong=wrong)
    assert fit.status(detector.model.streams["phones"], 22, 4, 0.65) == status


@pytest.mark.parametrize(("topology", "status"), [("ctc", "off-script"), ("hmm", "no-speech")])
def test_spikes_that_the_path_passed_over_are_another_text(detector, topology, status):
    stream = replace(detector.model.streams["phones"], topology=topology)
    assert Fit().status(stream, 10, 4, 0.0) == status


def test_emissions_without_frames_fail_alone(detector):
    said = job(detector, "ma1", "ma1")
    empty, whole = detector.finish([replace(said, emissions=(said.emissions[0].part(0, 0),)), said])
    assert (empty.status, whole.status) == ("failed", "ok") and "no frames" in empty.message
