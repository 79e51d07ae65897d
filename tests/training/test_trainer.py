import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import lhotse
import numpy as np
import pytest

from k2mdd import Detector, InputError
from k2mdd.cli import main
from k2mdd.corpus.inputs import read_corpus
from k2mdd.models.model import Model
from k2mdd.training import trainer
from k2mdd.training.config import TrainConfig
from k2mdd.training.targets import IGNORED, Targets, ignore_mergers


@pytest.fixture
def cuts(demo, tmp_path):
    made = []
    for name, phrase in demo.items():
        cut = lhotse.Recording.from_file(phrase["audio"], name).to_cut()
        segment = lhotse.SupervisionSegment(name, name, 0, cut.duration, text=phrase["spoken"])
        made.append(lhotse.utils.fastcopy(cut, supervisions=[segment]))
    lhotse.CutSet(made).to_file(tmp_path / "cuts.jsonl.gz")
    return tmp_path / "cuts.jsonl.gz"


def test_a_model_learns_its_training_data(cuts, settings, demo, tmp_path, device):
    settings.write_text(
        settings.read_text().replace("int8 = false", "")
        + "augment = { perturb = false, spliced = 0, isolated = 0 }"
    )
    out = tmp_path / "run"
    options = ["--config", str(settings), "--steps", "120", "--device", device]
    assert main(["train", str(cuts), "-o", str(out), *options]) == 0
    assert (out / "model" / "int8.onnx").exists()
    assert list((out / "tensorboard").glob("events.*"))
    detector, phrase = Detector(out / "model"), demo["aspiration"]
    right, wrong = (
        detector.detect(phrase["audio"], t) for t in (phrase["spoken"], "ta1 zai4 lai1 xi4")
    )
    assert right.words[2].score > 50 > wrong.words[2].score


def test_an_interrupted_flat_start_resumes_to_the_same_weights(
    cuts, settings, tmp_path, interrupt_at
):
    settings.write_text(settings.read_text() + "labels = { realign_every = 3 }")
    config = TrainConfig.load(settings)
    whole = trainer.train(read_corpus(cuts), tmp_path / "whole", config)
    interrupt_at(4)
    with pytest.raises(KeyboardInterrupt):
        trainer.train(read_corpus(cuts), tmp_path / "parts", config)
    assert Model.load(tmp_path / "parts" / "model").network_id != whole.network_id
    assert (
        trainer.train(read_corpus(cuts), tmp_path / "parts", config).network_id == whole.network_id
    )
    with pytest.raises(InputError, match=r"other settings or data \(seed\)"):
        trainer.train(read_corpus(cuts), tmp_path / "parts", replace(config, seed=1))


def test_a_finished_model_is_not_trained_over(cuts, settings, detector, tmp_path):
    detector.model.save(tmp_path / "run" / "model")
    with pytest.raises(InputError, match="already holds a model"):
        trainer.train(
            read_corpus(cuts), tmp_path / "run", TrainConfig.load(settings), detector.model
        )


def test_two_gloo_ranks_under_torchrun(cuts, settings, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    torchrun += ["--redirects=1", "--tee=1"]  # torch 1.13 fails on their defaults in Python 3.11
    with socket.create_server(("127.0.0.1", 0)) as free:
        torchrun += ["--master_addr=127.0.0.1", f"--master_port={free.getsockname()[1]}"]
    settings.write_text(settings.read_text() + "mmi.weight = 1\nvalidation.share = 0.2")
    train = ["-m", "k2mdd", "train", cuts, "--config", settings, "-o"]
    subprocess.run([*torchrun, *train, tmp_path / "two"], check=True, timeout=200)
    shutil.copytree(tmp_path / "two" / "features", tmp_path / "one" / "features")
    assert main([*map(str, train[2:]), str(tmp_path / "one")]) == 0
    two, one = (Model.load(tmp_path / name / "model") for name in ("two", "one"))
    # Each rank draws its own half of the batch, so the weights differ from one process's.
    assert two.network_id != one.network_id
    assert len(list((tmp_path / "two" / "tensorboard").iterdir())) == 1


def test_only_the_speaker_who_merges_loses_those_targets():
    def targets(heard):
        labels = np.array([[5, 1, 5], [5, 1, 5], [30, 1, 40]])
        return Targets(labels, np.array([[0, 3]]), [("lost-retroflex", 0, 2, heard)])

    aligned = [("merges", targets(n < 15)) for n in range(20)]
    aligned += [("careful", targets(n < 1)) for n in range(60)]
    ignore_mergers(aligned, 0.1)
    assert aligned[19][1].labels.tolist() == [[IGNORED, 1, IGNORED]] * 2 + [[30, 1, 40]]
    assert all(own.labels.min() > 0 for speaker, own in aligned if speaker == "careful")
