"""The shipped model on real speech."""

import shutil
import statistics
import subprocess
from dataclasses import replace
from pathlib import Path

import lhotse
import numpy as np
import pytest
import soundfile
import soxr

from k2mdd import Detector, Grammar, InputError, Rule
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data import audio
from k2mdd.evaluation.evaluate import evaluate
from k2mdd.evaluation.reference import read_reference
from tests.synthetic import errors

PLANTED = {
    "correct": [],
    "retroflex": [("师", "sh", "s", "insufficient-retroflex")],
    "aspiration": [("拍", "p", "b", "insufficient-aspiration")],
    "rounding": [("雨", "v", "i", "insufficient-rounding")],
    "tone": [("看", "4", "1", "wrong-reading")],  # kan1 is the reading of "look after"
}
MISSED = pytest.param("rounding", marks=pytest.mark.xfail(reason="it is below the threshold"))


@pytest.fixture(scope="module")
def phrase(demo):
    return audio.read_file(demo["retroflex"]["audio"]), demo["retroflex"]["text"]


@pytest.mark.parametrize("name", [*sorted({*PLANTED} - {"rounding"}), MISSED])
def test_the_planted_errors_are_found_and_no_others(demo, device, name):
    result = Detector(device=device).detect(demo[name]["audio"], demo[name]["text"])
    assert errors(result) == PLANTED[name]


def test_the_unrounded_vowel_is_the_most_doubted_sound_of_its_phrase(detector, demo):
    *others, last = detector.detect(demo["rounding"]["audio"], demo["rounding"]["text"]).words
    assert last.phones[0].p_error > 0.2 and min(word.score for word in others) > 90


@pytest.mark.xfail(reason="the model still misjudges them", strict=True)
@pytest.mark.parametrize(
    ("name", "text", "wrong"),
    [
        ("lao3-si1", "这是老师", ("师", "sh", "s")),
        ("bao3-bu4", "他在跑步", ("跑", "p", "b")),
        ("mai4-shu1", "我要买书", ("买", "3", "4")),
    ],
)
def test_the_clipped_third_tones_of_a_high_voice(detector, name, text, wrong):
    result = detector.detect(Path(__file__).with_name("third-tones") / f"{name}.flac", text)
    assert [error[:3] for error in errors(result)] == [wrong]


def test_syllables_begin_near_the_joins(detector, demo):
    gaps = [
        max(0, before.end - float(join), float(join) - after.start)
        for phrase in demo.values()
        for words in [detector.detect(phrase["audio"], phrase["text"]).words]
        for before, after, join in zip(words, words[1:], phrase["joins"].split()[1:], strict=False)
    ]
    assert statistics.median(gaps) <= 0.03


def test_a_rule_that_no_shipped_grammar_has_is_heard_under_its_name(detector, demo):
    own = Detector(detector.model, Grammar([Rule("my-rule", "l -> x / # _ i")]))
    result = own.detect(demo["rounding"]["audio"], "今天 lia4 以")
    assert errors(result) == [("lia4", "l", "x", "my-rule")]


@pytest.mark.parametrize(("gain", "silence"), [(0.01, 0), (1.9, 0), (1, 7), (1, 16_000 * 3 + 123)])
def test_level_and_leading_silence_change_nothing(detector, phrase, gain, silence):
    samples, text = phrase
    plain = detector.detect(samples, text, 16_000)
    changed = detector.detect(np.pad(samples * gain, (silence, 0)), text, 16_000)
    assert errors(changed) == errors(plain)
    assert changed.score == pytest.approx(plain.score, abs=0.5)
    assert changed.words[1].start == pytest.approx(plain.words[1].start + silence / 16e3, abs=2e-3)


def test_no_silence_at_all_changes_no_verdict(detector, phrase):
    samples, text = phrase
    assert errors(detector.detect(np.trim_zeros(samples), text, 16_000)) == PLANTED["retroflex"]


@pytest.mark.parametrize(
    ("suffix", "rate", "channels"),
    [
        ("wav", 44_100, (1, -1)),
        ("flac", 48_000, (0, 1, 1)),
        ("mp3", 44_100, (1,)),
        ("ogg", 22_050, (1, 1)),
    ],
)
def test_formats_rates_and_channels(detector, phrase, tmp_path, suffix, rate, channels):
    samples, text = phrase
    path = tmp_path / f"take.{suffix}"
    soundfile.write(path, np.outer(soxr.resample(samples, 16_000, rate), channels), rate)
    assert errors(detector.detect(path, text)) == PLANTED["retroflex"]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
@pytest.mark.parametrize("suffix", ["m4a", "webm"])
def test_recordings_from_phones_and_browsers(detector, demo, tmp_path, suffix):
    path = tmp_path / f"-my take: 1.{suffix}"
    command = ["ffmpeg", "-v", "error", "-i", demo["retroflex"]["audio"], "-ar", "48000"]
    subprocess.run([*command, f"file:{path}"], check=True)
    assert errors(detector.detect(path, "这是大师")) == PLANTED["retroflex"]


@pytest.mark.parametrize("kind", ["zeros", "white", "rumble", "hum", "click"])
def test_silence_and_noise_get_no_score(detector, kind):
    white = np.random.default_rng(0).normal(0, 0.01, 48_000)
    samples = {
        "zeros": white * 0,
        "white": white,
        "rumble": np.convolve(white, 0.98 ** np.arange(300)),
        "hum": np.sin(np.arange(48_000) * 2 * np.pi * 100 / 16_000) * 0.1 + white / 10,
        "click": white / 100 + (np.arange(48_000) == 9000),
    }[kind]
    for text in ("这是大师", "a1"):
        result = detector.detect(samples, text, 16_000)
        assert (result.status, result.score) == ("no-speech", None)


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [([], 16_000, "empty"), ([0, np.nan], 16_000, "NaN"), ([0.0] * 3000, 1, "limit is 35")],
)
def test_unusable_samples_fail_with_the_cause(detector, samples, rate, message):
    result = detector.detect(np.array(samples), "好", rate)
    assert result.status == "failed"
    assert message in result.message


def test_samples_come_as_rows_columns_or_integers(detector, phrase):
    samples, text = phrase
    for given in (
        np.stack([samples] * 2),
        np.stack([samples] * 2).T,
        (samples * 3e4).astype("int16"),
    ):
        assert errors(detector.detect(given, text, 16_000)) == PLANTED["retroflex"]


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="unknown device 'gpu'"):
        Detector(device="gpu")
    with pytest.raises(InputError, match="unknown feedback language 'fr'"):
        Detector(feedback="fr")


@pytest.mark.parametrize(("name", "most_eer"), [("sentences", 12), ("accented", 22)])
def test_accuracy_on_a_sample_of_the_development_sets(detector, corpora, name, most_eer):
    trials = corpora / f"zh-dev-{name}" / "trials.tsv"
    utterances = list(read_corpus(trials))[:150]
    reference = read_reference(trials, detector.grammar)
    reference = {utterance.id: reference[utterance.id] for utterance in utterances}
    evaluation = evaluate(detector.detect_utterances(utterances), reference)
    assert evaluation.unusable == 0
    assert evaluation.segments.overall.eer < most_eer


def test_swapped_prompts_are_off_script_and_true_ones_are_not(detector, corpora):
    true = list(read_corpus(corpora / "zh-dev-sentences" / "utterances.tsv"))[:50]
    swapped = [replace(a, text=b.text) for a, b in zip(true, true[7:] + true[:7], strict=True)]
    assert {result.status for result in detector.detect_utterances(true)} == {"ok"}
    assert sum(r.status == "off-script" for r in detector.detect_utterances(swapped)) >= 48


def test_an_accent_is_not_off_script_under_a_grammar_that_lacks_its_rules(detector, corpora):
    accented = read_corpus(corpora / "zh-dev-accented" / "trials.tsv")
    results = Detector(detector.model, Grammar()).detect_utterances(accented)
    assert {result.status for result in results} == {"ok"}


def test_lhotse_cuts_are_judged_in_order(detector, demo):
    cuts = []
    for name, phrase in demo.items():
        cut = lhotse.Recording.from_file(phrase["audio"], name).to_cut().with_id(name)
        segment = lhotse.SupervisionSegment(name, name, 0, cut.duration, text=phrase["text"])
        cuts.append(lhotse.utils.fastcopy(cut, supervisions=[segment]))
    found = [(result.id, errors(result)) for result in detector.detect_cuts(lhotse.CutSet(cuts))]
    assert found == [(n, errors(detector.detect(p["audio"], p["text"]))) for n, p in demo.items()]
    assert found[1] == ("retroflex", PLANTED["retroflex"])


@pytest.mark.parametrize("name", ["banana", "cuda:99", "meta"])
def test_a_loaded_model_does_not_stay_on_the_cpu_when_another_device_is_asked_for(detector, name):
    with pytest.raises(InputError, match="device"):
        Detector(detector.model, device=name)


def test_an_upload_is_judged_as_its_file(detector, demo):
    path, text = demo["retroflex"]["audio"], demo["retroflex"]["text"]
    with path.open("rb") as file:
        results = [detector.detect(upload, text) for upload in (path.read_bytes(), file)]
    assert [result.words for result in results] == [detector.detect(path, text).words] * 2
