"""No command that writes a model loses one."""

import pytest

from k2mdd import InputError, Model
from k2mdd.cli import main
from k2mdd.training import trainer
from tests.test_output import full_disk

SETTINGS = """
steps = 60
batch_seconds = 6
learning_rate = 0.02
network = { front_channels = 0, channels = 32, dilations = [1], tone_channels = 8 }
augment = { perturb = false, spliced = 0, isolated = 0 }
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, demo):
    folder = tmp_path_factory.mktemp("saving")
    (folder / "settings.toml").write_text(SETTINGS)
    rows = [f"{n}{id},{p['audio']},{p['spoken']}\n" for n in range(12) for id, p in demo.items()]
    (folder / "corpus.csv").write_text("id,audio,text\n" + "".join(rows), "utf-8")
    return folder


def train(inputs, run, *options):
    settings = ["--config", str(inputs / "settings.toml")]
    return main(["train", str(inputs / "corpus.csv"), "-o", str(run), *settings, *options])


def test_a_full_disk_leaves_the_old_model_whole(detector, tmp_path):
    detector.model.save(folder := tmp_path / "model")
    before, other = contents(folder), Model.load("eng")
    with pytest.raises(InputError, match=r"cannot write \S*model"), full_disk():
        other.save(folder)
    assert contents(folder) == before
    assert Model.load(folder).fingerprint == detector.model.fingerprint


def test_a_calibration_made_in_place_outlives_a_finished_run(inputs, tmp_path):
    assert train(inputs, tmp_path) == 0
    trained = Model.load(folder := str(tmp_path / "model"))
    calibrate = ["calibrate", str(inputs / "corpus.csv"), "--model", folder, "-o", folder]
    calibrate += ["--trials", "1"]
    assert main(calibrate) == 2
    assert main([*calibrate, "--overwrite"]) == 0
    calibrated = Model.load(folder)
    assert calibrated.network_id == trained.network_id
    assert calibrated.calibration != trained.calibration
    assert train(inputs, tmp_path) == 0
    assert Model.load(folder).fingerprint == calibrated.fingerprint


def test_a_second_run_on_one_folder_is_refused(inputs, tmp_path, monkeypatch, capsys):
    codes, loop = [], trainer.complete

    def loop_with_a_rival(*arguments, **options):
        monkeypatch.setattr(trainer, "complete", loop)
        codes.append(train(inputs, tmp_path, "--steps", "1"))
        return loop(*arguments, **options)

    monkeypatch.setattr(trainer, "complete", loop_with_a_rival)
    codes.append(train(inputs, tmp_path, "--steps", "1"))
    assert codes == [2, 0]
    assert f"another run is writing {tmp_path}" in capsys.readouterr().err
    assert Model.load(tmp_path / "model").language.code == "cmn"
