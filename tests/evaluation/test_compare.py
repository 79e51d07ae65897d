import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from k2mdd import load_grammar
from k2mdd.cli import main
from k2mdd.corpus.inputs import read_corpus
from k2mdd.demo import PHRASES
from k2mdd.encoders.trained import TrainedEncoder
from k2mdd.evaluation.bootstrap import differences, resampling_units
from k2mdd.evaluation.evaluate import evaluate
from k2mdd.evaluation.metrics import Case, Cases, measure
from k2mdd.evaluation.recognition import recognition_errors
from k2mdd.evaluation.reference import read_reference
from tests.synthetic import job

PLAN = """
[[system]]
name = "graphs"
[[system]]
name = "<gop>"
scorer = "gop"
[[system]]
name = "both"
model = ["shipped", "shipped"]
sweep = true
"""


def test_compare_agrees_with_evaluate_and_runs_each_network_once(
    detector, tmp_path, monkeypatch, capsys
):
    (tmp_path / "plan.toml").write_text(PLAN)
    command = [
        "compare",
        str(tmp_path / "plan.toml"),
        str(PHRASES),
        "--rounds",
        "20",
        "-o",
        str(tmp_path),
    ]
    assert (main(command), main([*command, "--tune-on", str(PHRASES)])) == (2, 2)
    assert "shares audio with the test corpus" in capsys.readouterr().err
    alone = evaluate(
        detector.detect_utterances(read_corpus(PHRASES)), read_reference(PHRASES, detector.grammar)
    )
    shutil.copytree(PHRASES.parent, tmp_path / "other")
    encode, calls = TrainedEncoder.encode, []
    monkeypatch.setattr(TrainedEncoder, "encode", lambda *given: calls.append(1) or encode(*given))
    assert main([*command, "--tune-on", str(tmp_path / "other" / PHRASES.name)]) == 0
    assert len(calls) == 2  # for tuning, and for the test
    figures = json.loads((tmp_path / "comparison.json").read_text())
    assert figures["systems"]["graphs"]["segments"]["overall"]["auc"] == alone.segments.overall.auc
    assert figures["systems"]["both"]["weights"] == [0.5, 0.5]
    assert figures["differences"]["both - graphs"]["f1"] == [0, 0, 0]
    assert "<gop>" in ElementTree.parse(tmp_path / "det.svg").getroot().itertext()


def test_the_bootstrap_draws_whole_speakers():
    speakers = [str(number // 50) for number in range(500)]
    name, unit = resampling_units(speakers, list(map(str, range(500))))
    assert (name, resampling_units(speakers[:100], speakers[:100])[0]) == ("speakers", "recordings")
    finds_all = Cases([Case(True, 1, True)] * 500)
    misses_one_speaker = Cases([Case(True, 1, speaker != "0") for speaker in speakers])
    # That speaker is drawn 0 times in 35 % of the rounds, and 4 or more times in 1.3 %.
    assert differences([finds_all], [misses_one_speaker], unit)["recall"] == (10, 0, 30)
    assert differences([finds_all], [misses_one_speaker], np.arange(500))["recall"].low > 7


def test_the_bootstrap_can_draw_seeds_too():
    good, bad = (Cases([Case(True, 1, finds)] * 20) for finds in (True, False))
    sides = [good, bad], [bad], np.arange(20)
    assert differences(*sides)["recall"] == (50, 50, 50)
    assert differences(*sides, draws_runs=True)["recall"] == (50, 0, 100)


def test_chens_accuracy_is_taken_at_the_threshold_of_the_eer():
    cases = [Case(False, p, False) for p in (0.1, 0.2, 0.3, 0.7)]
    cases += [
        Case(True, p, False, hit)
        for p, hit in ((0.25, True), (0.6, False), (0.8, True), (0.9, True))
    ]
    assert measure(cases).diagnostic_accuracy == 66.67


@pytest.mark.parametrize(
    ("protocol", "counts"), [("all", (5, 3)), ("chen", (3, 3)), ("duan", (1, 2))]
)
def test_each_protocol_counts_its_own_words(detector, tmp_path, protocol, counts):
    text, spoken = "ma1 ma1 sha1 pa1 ma1 ma1 la1 zha1", "ma1 ma1 sa1 ba1 ma1 ka1 la1 zha1"
    (tmp_path / "spoken.tsv").write_text(f"id\ttext\tspoken\ntest\t{text}\t{spoken}\n")
    reference = read_reference(tmp_path / "spoken.tsv", load_grammar("japanese-l1"))
    segments = evaluate(
        detector.finish([job(detector, text, spoken)]), reference, protocol
    ).segments
    assert (segments.overall.correct, segments.overall.wrong) == counts
    assert segments.by_rule["insufficient-retroflex"].wrong == 1


def test_duans_protocol_does_not_count_a_word_for_being_a_polyphone(detector, tmp_path):
    (tmp_path / "spoken.tsv").write_text("id\ttext\tspoken\ntest\t银行\tyin2 hang2\n", "utf-8")
    reference = read_reference(tmp_path / "spoken.tsv", load_grammar("japanese-l1"))
    assert reference["test"][1].possible[0] == {"wrong-reading"}
    results = detector.finish([job(detector, "银行", "yin2 hang2")])
    assert evaluate(results, reference, "duan").segments.overall.correct == 0


def test_free_recognition_counts_edits_in_each_stream(detector, monkeypatch):
    monkeypatch.setattr(detector, "encode", lambda _: [[job(detector, "pa1 ma1", "ba1 ma1")]])
    rates = recognition_errors(detector, [])
    assert (rates["phones"], rates["manner"], rates["place-height"]) == (25, 25, 0)
