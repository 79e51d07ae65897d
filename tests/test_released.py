"""Files that the first release wrote. They must open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest

from k2mdd import Detector, InputError, Model, load_grammar
from k2mdd.corpus.inputs import read_corpus
from k2mdd.corpus.run_record import RunRecord
from k2mdd.data.utterance import Utterance
from k2mdd.evaluation.plan import Plan
from k2mdd.models.composite import Combination
from k2mdd.models.loading import locate
from k2mdd.result import read_results
from k2mdd.workbench.calibrate import calibrate
from tests.synthetic import errors

RELEASED = Path(__file__).with_name("released")
SH_AS_S = [("师", "sh", "s", "insufficient-retroflex")]


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_results_keep_every_field():
    (result,) = read_results(RELEASED / "results.jsonl")
    assert holds(result.to_dict(), json.loads((RELEASED / "results.jsonl").read_bytes()))


def test_a_run_record_names_its_input():
    record = RunRecord.load(RELEASED / "results.jsonl")
    assert (record.input.path, record.utterances) == ("/data/released/corpus.tsv", 1)


def test_a_grammar_has_its_rules():
    rules = load_grammar(RELEASED / "grammar.toml").rules
    assert (len(rules), rules[-1].change, rules[-1].prior) == (6, "a -> [back] / _ nn", 0.1)


def test_a_plan_has_its_systems():
    plan = Plan.load(RELEASED / "plan.toml")
    assert [(entry.name, entry.scorer) for entry in plan.system] == [("graphs", ""), ("gop", "gop")]


def test_a_comparison_has_the_fields_that_are_written_today():
    from k2mdd.cli.compare import FORMAT_VERSION
    from k2mdd.evaluation.compare import Comparison

    stored = json.loads((RELEASED / "comparison.json").read_bytes())
    assert stored.pop("version") == FORMAT_VERSION
    assert list(Comparison(**stored).systems) == ["graphs", "gop"]


def test_stored_emissions_are_searched_without_their_audio_by_the_model_that_was_shipped(
    detector, demo, tmp_path
):
    (stored,) = read_corpus(RELEASED / "emissions.jsonl")
    spoken = Utterance("new", demo["correct"]["text"], demo["correct"]["audio"])
    detector.model.save(tmp_path)
    first, result, last = Detector(tmp_path).detect_utterances([spoken, stored, spoken])
    assert (errors(first), errors(result), errors(last)) == ([], SH_AS_S, [])
    assert [result] == list(Detector(*detector.model.earlier).detect_utterances([stored]))
    with pytest.raises(InputError, match="from another model"):
        calibrate(detector, [stored])


def test_a_model_folder_gives_the_verdict_that_it_gave(demo):
    (before,) = read_results(RELEASED / "model-results.jsonl")
    now = Detector(RELEASED / "model").detect(demo["retroflex"]["audio"], before.text)
    assert errors(now) == errors(before) == SH_AS_S
    assert [w.start for w in now.words] == pytest.approx([w.start for w in before.words], abs=0.031)


def test_a_fitted_calibration_becomes_a_slope_and_a_share_of_the_finals(tmp_path):
    """With the values, and the emissions, of the released Mandarin model."""
    description = json.loads((locate("cmn") / "earlier-0" / "model.json").read_bytes())
    released = json.loads((RELEASED / "model" / "model.json").read_bytes())
    phones = {"slope": 0.3381, "exponent": 1.0, "bias": -0.0286, "support": 1.3663}
    released["calibration"]["phones"] |= phones | {"threshold": 0.2512}
    description |= {key: released[key] for key in ("version", "calibration", "scorer")}
    (tmp_path / "model.json").write_text(json.dumps(description))
    model = Model.load(tmp_path)
    curve = model.calibration.phones
    assert (curve.slope, curve.threshold, model.scorer.finals_weight) == (1.7044, 0.2512, 0.8)
    (result,) = Detector(model).detect_utterances(read_corpus(RELEASED / "emissions.jsonl"))
    assert errors(result) == SH_AS_S


def test_a_combination_and_its_members_are_migrated(tmp_path):
    released = json.loads((RELEASED / "model" / "model.json").read_bytes())
    for member in "01":
        shutil.copytree(RELEASED / "model", tmp_path / member)
    header = {key: released[key] for key in ("version", "calibration", "scorer", "rated")}
    recipe = {"kind": "combination", "method": "rover", "weights": [0.75, 0.25]}
    (tmp_path / "model.json").write_text(json.dumps(header | recipe))
    model = Model.load(tmp_path)
    assert isinstance(model, Combination)
    assert (model.method, model.weights) == ("rover", (0.75, 0.25))
    assert model.members[1].fingerprint == Model.load(RELEASED / "model").fingerprint


def test_stored_emissions_of_a_recogniser_of_characters_follow_the_new_readings():
    """Its 行 and 差 have gained readings, and it takes the bytes of 吗 as blank."""
    detector = Detector(RELEASED / "characters" / "model")
    cuts = read_corpus(RELEASED / "characters" / "emissions.jsonl")
    wrong, right, in_bytes = detector.detect_utterances(cuts)
    assert errors(wrong) == SH_AS_S
    assert (right.status, errors(right)) == ("ok", [])
    assert "run `k2mdd encode` again" in in_bytes.message
