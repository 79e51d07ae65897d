import random
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import lhotse
import numpy as np
import pytest
import scipy.signal

from k2mdd import Detector, Grammar, Rule, load_grammar
from k2mdd.cli import main
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data.utterance import Utterance
from k2mdd.demo import PHRASES
from k2mdd.evaluation.reference import read_reference
from k2mdd.models.model import Model
from k2mdd.workbench.audit import audit
from k2mdd.workbench.calibrate import calibrate
from k2mdd.workbench.fit import fit, fit_per_speaker
from k2mdd.workbench.formants import measure_formants, move_formants
from k2mdd.workbench.mine import mine
from k2mdd.workbench.moved_formants import FormantMover
from k2mdd.workbench.planting import Pair, trial_job
from k2mdd.workbench.splices import Splicer
from k2mdd.workbench.takes import read_takes
from tests.synthetic import job

SYLLABLES = "zha1 chi1 shu1 shan1 za1 sa1 ma1 ni1 na1 nu1 nao1 la1 ba1 pa1 ba4 ma4 gu1"


@pytest.fixture
def written_speech(monkeypatch):
    """Utterances whose `source` is what was said, and which are encoded by hand."""

    def encode(detector, utterances):
        jobs = [job(detector, u.text, u.source, u.id, u.speaker) for u in utterances]
        yield jobs

    monkeypatch.setattr(Detector, "encode", encode)

    def corpus(accent, count=40, speaker="a"):
        rng = random.Random(0)
        for number in range(count):
            words = rng.choices(SYLLABLES.split(), k=6)
            said = " ".join(accent(word, rng) for word in words)
            yield Utterance(f"{speaker}{number}", " ".join(words), said, speaker)

    return corpus


def southern(word, rng):
    if word == "ni1":
        return "li1"
    return word.replace("h", "") if rng.random() < 0.6 else word


def standard(word, rng):
    return word


def test_mine_generalises_over_attributes_and_finds_contexts(detector, written_speech):
    grammar, findings = mine(detector, written_speech(southern, 80))
    assert [rule.change for rule in grammar.rules] == ["[retroflex] -> [dental]", "n -> l / _ i"]
    assert findings[0].errors / findings[0].sites == pytest.approx(0.6, abs=0.1)
    assert findings[0].rule.prior == 0.5
    assert mine(detector, written_speech(standard)).findings == []


def test_fit_finds_each_speakers_rate_with_or_without_labels(detector, written_speech, tmp_path):
    corpus = [*written_speech(southern), *written_speech(standard, speaker="b")]
    table = tmp_path / "spoken.tsv"
    table.write_text(
        "id\ttext\tspoken\n" + "".join(f"{u.id}\t{u.text}\t{u.source}\n" for u in corpus)
    )

    def prior(fitted):
        return fitted.grammar.matcher.by_name["insufficient-retroflex"].prior

    for reference in (None, read_reference(table, detector.grammar)):
        assert prior(fit(detector, corpus, reference)) == pytest.approx(0.3, abs=0.07)
        speakers = fit_per_speaker(detector, corpus, reference)
        assert prior(speakers["b"]) < 0.07 < 0.45 < prior(speakers["a"])
        assert speakers["b"].sites["insufficient-retroflex"] == sum(
            u.text.count("h") for u in corpus if u.speaker == "b"
        )


def test_audit_by_changed_prompts_tells_an_audible_rule_from_one_with_no_token(
    detector, written_speech
):
    grammar = Grammar([Rule("audible", "p -> b"), Rule("unspoken", "g -> k")])
    audible, unspoken = audit(
        Detector(detector.model, grammar), written_speech(standard), "prompt", 10
    )
    assert (audible.trials, audible.recall, audible.named, audible.eer) == (10, 100, 100, 0)
    assert (audible.false_alarms, audible.control_alarms, audible.verdict) == (0, 0, "heard")
    assert (unspoken.sites > 0, unspoken.trials, unspoken.verdict) == (True, 0, "too few trials")


def test_audit_finds_trials_for_contexts_deletions_and_insertions(detector, written_speech):
    changes = "p -> b / _ a # [nasal]", "nn -> 0 / a _", "0 -> u / a _ #"
    grammar = Grammar([Rule(change, change) for change in changes])
    for row in audit(Detector(detector.model, grammar), written_speech(standard, 30), trials=3):
        assert (row.method, row.trials, row.recall, row.named) == ("prompt", 3, 100, 100)


def test_audit_calls_a_model_deaf_that_hears_both_sounds_alike(
    detector, written_speech, monkeypatch
):
    encode, labels = Detector.encode, detector.model.streams["phones"].labels

    def deafened(detector, utterances):
        for jobs in encode(detector, utterances):
            for streams in (each.emissions[0].streams for each in jobs):
                for frames in (streams["phones"], streams["finals"]):
                    both = [labels["n"], labels["l"]]
                    frames[:, both] = frames[:, both].amax(1, keepdim=True)
            yield jobs

    monkeypatch.setattr(Detector, "encode", deafened)
    deaf = Detector(detector.model, Grammar([Rule("n-as-l", "n -> l / _ a #", 0.2)]))
    (row,) = audit(deaf, written_speech(standard), trials=12)
    assert (row.method, row.verdict) == ("prompt", "deaf")


def test_audit_blames_splices_that_lose_a_sound_which_the_model_hears(
    detector, written_speech, monkeypatch
):
    """The splices here all come out as the prompt's own sounds."""

    def unchanged(splicer, site):
        take = site.take
        return Pair(False, site.word, [trial_job(take.prompt, take.emissions)] * 2)

    monkeypatch.setattr(Splicer, "pair", unchanged)
    hearing = Detector(detector.model, Grammar([Rule("p-as-b", "p -> b")]))
    (row,) = audit(hearing, written_speech(standard), "splice", 10)
    assert (row.eer, row.verdict) == (50, "bad trials")


def test_audit_splices_real_tokens_into_the_audio(detector, demo):
    corpus = [Utterance(name, p["spoken"], p["audio"], "voice") for name, p in demo.items()]
    splicing = Detector(detector.model, Grammar([Rule("x-as-t", "x -> t"), Rule("tone", "4 -> 1")]))
    result, _ = audit(splicing, corpus, "splice")
    assert (result.sites, result.trials, result.control_alarms, result.eer) == (3, 3, 0, 0)
    assert result.recall > 60


def test_audit_moves_formants_for_a_distorted_vowel(detector, demo):
    corpus = [Utterance(name, p["spoken"], p["audio"]) for name, p in demo.items()]
    backing = Detector(detector.model, Grammar([Rule("backed", "i -> [back]")]))
    (row,) = audit(backing, corpus)
    assert (row.method, row.trials > 0) == ("formants", True)
    mover = FormantMover(backing, read_takes(backing, corpus))
    back = detector.model.streams["place-backness"].symbols.index("back")
    pairs = filter(None, map(mover.pair, mover.sites()["backed"]))
    frames = [[j.emissions[0].streams["place-backness"] for j in pair.jobs] for pair in pairs]
    gains = [float(new[:, back].exp().sum() - old[:, back].exp().sum()) for new, old in frames]
    assert np.median(gains) > 0.3


def test_formants_move_where_they_are_sent_and_nowhere_else():
    formants, vowel = np.array([650.0, 1600.0, 2700.0]), (np.arange(8000) % 130 == 0) * 1.0
    for hertz in (*formants, 3600, 4500):
        radius, angle = np.exp(-np.pi * 90 / 16000), 2 * np.pi * hertz / 16000
        vowel = scipy.signal.lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], vowel)
    vowel = (vowel / np.abs(vowel).max()).astype(np.float32)
    found, wanted = measure_formants(vowel, 2000, 4000), formants * [1, 0.75, 1]
    moved = move_formants(vowel, 2000, 4000, found, wanted)
    assert found == pytest.approx(formants, rel=0.06)
    assert measure_formants(moved, 2300, 3700) == pytest.approx(wanted, rel=0.06)
    assert np.array_equal(moved[:1700], vowel[:1700])
    assert move_formants(vowel, 2000, 4000, found, found) == pytest.approx(vowel, abs=1e-4)
    assert measure_formants(np.zeros(8000, np.float32), 2000, 4000) is None


def test_calibration_sets_the_false_alarm_rate_on_real_speech(detector, corpora):
    corpus = list(read_corpus(corpora / "zh-dev-sentences" / "utterances.tsv"))[:40]
    model, counts = calibrate(detector, corpus, false_alarms=10, method="prompt", trials=10)
    assert counts["phones"][2]
    assert model.calibration.phones.slope != detector.model.calibration.phones.slope
    words = [word for result in Detector(model).detect_utterances(corpus) for word in result.words]
    rate = sum(any(phone.error for phone in word.phones) for word in words) / len(words)
    assert rate == pytest.approx(0.1, abs=0.015)


def test_calibration_from_few_labels_moves_only_the_threshold(detector, tmp_path):
    labels = ["--labels", str(PHRASES), "--false-alarms", "30"]
    assert main(["calibrate", str(PHRASES), *labels, "-o", str(tmp_path / "model")]) == 0
    new, old = Model.load(tmp_path / "model").calibration.phones, detector.model.calibration.phones
    assert new.threshold < old.threshold
    assert replace(new, threshold=old.threshold) == old


def test_stored_emissions_give_the_same_results_without_the_network(
    detector, tmp_path, monkeypatch
):
    shutil.copytree(PHRASES.parent, tmp_path / "corpus")
    (tmp_path / "corpus" / "tone.flac").unlink()
    table, stored = tmp_path / "corpus" / PHRASES.name, tmp_path / "emissions.jsonl.gz"
    direct = list(detector.detect_utterances(read_corpus(table)))
    assert main(["encode", str(table), "-o", str(stored)]) == 1
    assert main(["encode", str(table), "-o", str(stored)]) == 2
    assert next(iter(lhotse.load_manifest(stored))).load_emissions().ndim == 2
    monkeypatch.setattr(type(detector.model.encoder.network), "forward", None)
    assert list(detector.detect_utterances(read_corpus(stored))) == direct
    monkeypatch.setitem(vars(detector.model.encoder), "network_id", "another")
    assert "another model" in next(detector.detect_utterances(read_corpus(stored))).message


def test_mined_and_fitted_files_are_grammars(tmp_path):
    for action in ("mine", "fit"):
        assert main(["grammar", action, str(PHRASES), "-o", str(tmp_path / f"{action}.toml")]) == 0
    assert load_grammar(tmp_path / "mine.toml").language == "cmn"
    assert len(load_grammar(tmp_path / "fit.toml").rules) == len(load_grammar("default").rules)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_a_drawing_keeps_users_text_as_text(tmp_path):
    name = '<b>"x\\N'
    (tmp_path / "g.toml").write_text(f"[[rule]]\nname = '{name}'\nchange = 'm -> n'")
    options = ["--grammar", str(tmp_path / "g.toml"), "-o", str(tmp_path / "g.svg")]
    assert main(["grammar", "draw", "<ma1>", *options]) == 0
    assert {name, "<ma1>", "m", "n"} <= set(
        ElementTree.parse(tmp_path / "g.svg").getroot().itertext()
    )
