import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from k2mdd import Detector
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data import audio
from k2mdd.data.utterance import Utterance
from k2mdd.demo import PHRASES
from k2mdd.encoders.front_end import FrontEnd
from k2mdd.evaluation.plan import Plan
from k2mdd.models.loading import locate
from k2mdd.training.config import LabelConfig, TrainConfig
from k2mdd.training.examples import Examples
from k2mdd.training.learner import Learner
from k2mdd.training.source import Source
from k2mdd.training.trainer import train

EGS = Path(__file__).parents[2] / "egs"
SYSTEMS = sorted(EGS.glob("*/conf/systems/*.toml"))


def script(name):
    return runpy.run_path(str(EGS / name))["main"]


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda path: f"{path.parts[-4]}-{path.stem}")
def test_each_system_takes_a_step_at_the_papers_size(system, demo, tmp_path):
    config, cpu = TrainConfig.load(system.parents[1] / "full.toml", system), torch.device("cpu")
    # The four towers are alike, and one costs a quarter.
    config = replace(
        config, heads={"tri-manner": 1} if config.network.towers else config.heads, pretrain_steps=0
    )
    front_end = FrontEnd(config.features)
    corpora = {
        "cmn": read_corpus(PHRASES),
        "jpn": [Utterance("ja", "ごはん", demo["tone"]["audio"])],
    }
    codes = ["cmn", *filter(None, [config.partner.language])]
    sources = [Source(corpora[code], code, None, front_end, tmp_path, cpu) for code in codes]
    front_end.fit([torch.tensor(clip.features).float() for clip in sources[0].clips])
    learner, rng = Learner(config, front_end, sources, cpu), np.random.default_rng(0)
    examples = [
        Examples(s.clips, s.first_targets(LabelConfig()), config.augment, front_end)
        for s in sources
    ]
    first = next(learner.network.parameters())
    before, losses = (
        first.clone(),
        learner.learn(learner.network, [corpus.batch(1, rng) for corpus in examples]),
    )
    assert all(loss.isfinite() for loss in losses.values())
    assert len(losses) == len(learner.heads) + len(config.secondary) + len(config.partner.heads)
    assert not torch.equal(first, before)


@pytest.mark.parametrize("name", ["chen/gmm-tone", "chen/tdnn", "duan/mt"])
def test_reduced_systems_learn_and_detect_at_10_ms(name, detector, demo, tmp_path):
    paper, system = name.split("/")
    folder = EGS / paper / "conf"
    config = TrainConfig.load(
        folder / "full.toml", folder / "reduced.toml", folder / "systems" / f"{system}.toml"
    )
    network = replace(config.network, stride=1, channels=24)
    pretrain = 0 if network.gaussians else 3
    config = replace(
        config,
        steps=70,
        batch_seconds=4,
        network=network,
        pretrain_steps=pretrain,
        learning_rate=0.03,
    )
    corpus = [Utterance(name, p["spoken"], p["audio"]) for name, p in demo.items()]
    train(corpus, tmp_path, config, detector.model)
    result = Detector(tmp_path / "model").detect(demo["aspiration"]["audio"], "他在拍戏")
    assert result.words[2].phones[0].p_error > result.words[3].phones[0].p_error


def test_the_recipes_settings_and_plans_load():
    assert [len(Plan.load(EGS / n / "conf/plan.toml").system) for n in ("chen", "duan")] == [16, 18]
    names = "default/conf/final", "speechocean762/conf/tdnn", "speechocean762/conf/whisper"
    assert [TrainConfig.load(EGS / f"{name}.toml").language for name in names] == [
        "cmn",
        "eng",
        "eng",
    ]


def test_the_learners_tables_come_from_the_finished_systems(tmp_path, capsys):
    rows = [
        f"{speaker}\t{PHRASES.parent / 'correct.flac'}\t{speaker}\tso{{S OW}}\t{ratings}"
        for speaker, ratings in (("adult", "2 0"), ("child", "0 2"))
    ]
    for split in ("dev", "test"):
        (tmp_path / f"{split}.tsv").write_text(
            "\n".join(["id\taudio\tspeaker\ttext\tratings", *rows])
        )
    (tmp_path / "test").mkdir()
    (tmp_path / "test/spk2age").write_text("adult 30\nchild 7\n")
    for run in ("dnn-1", "mt-1", "ml-1"):
        shutil.copytree(locate("eng"), tmp_path / run / "model")
        if run != "ml-1":
            (tmp_path / run / "done").touch()
    script("duan/on_learners.py")(tmp_path, tmp_path, tmp_path)
    printed = capsys.readouterr().out
    assert "| MT less DNN | +0.0 (+0.0 to +0.0) |" in printed and "ML" not in printed


def test_speechocean762_is_read_with_its_own_scores(tmp_path):
    words = [
        {"phones": "W IY0", "phones-accuracy": [2.0, 1.8]},
        {"phones": ["G", "OW1"], "phones-accuracy": [0.4, 2.0]},
    ]
    (tmp_path / "resource").mkdir()
    (tmp_path / "resource/scores.json").write_text(json.dumps({"01": {"words": words}}))
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        for name, value in {"text": "WE GO", "wav.scp": "WAVE/01.WAV", "utt2spk": "7"}.items():
            (tmp_path / split / name).write_text(f"01\t{value}\n")
    script("speechocean762/prepare.py")(tmp_path, tmp_path / "out")
    assert (
        (tmp_path / "out/test.tsv")
        .read_text()
        .endswith("\t7\tWE{W IY0} GO{G OW1}\t2.0 1.8 0.4 2.0\n")
    )


@pytest.mark.parametrize("name", ["aishell", "thchs_30"])
def test_lhotses_recipes_give_cuts_that_detect_reads(name, detector, demo, tmp_path):
    soundfile.write(tmp_path / "take.wav", audio.read_file(demo["correct"]["audio"]), 16_000)
    root = tmp_path / ("data_aishell" if name == "aishell" else "data_thchs30")
    for split in ("train", "dev", "test"):
        folder = root / "wav" / split / "S1" if name == "aishell" else root / split
        folder.mkdir(parents=True)
        shutil.copy(tmp_path / "take.wav", folder / "A1_1.wav")
    transcript = (
        "transcript/aishell_transcript_v0.8.txt" if name == "aishell" else "data/A1_1.wav.trn"
    )
    (root / transcript).parent.mkdir()
    (root / transcript).write_text("A1_1 " * (name == "aishell") + "我 学 中文\n", "utf-8")
    (root / transcript).with_suffix("").touch()
    script("prepare_cuts.py")(name, tmp_path, tmp_path / "cuts")
    (result,) = detector.detect_utterances(read_corpus(tmp_path / "cuts/train.jsonl.gz"))
    assert [word.text for word in result.words] == list("我学中文")
