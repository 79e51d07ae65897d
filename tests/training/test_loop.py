import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

from k2mdd import InputError, Model
from k2mdd.encoders.front_end import FrontEnd
from k2mdd.training import hardware, loop
from k2mdd.training.config import AugmentConfig, LabelConfig, TrainConfig
from k2mdd.training.examples import Examples
from k2mdd.training.identity import Identity
from k2mdd.training.learner import Learner
from k2mdd.training.store import Clip
from k2mdd.training.trainer import train
from k2mdd.training.validation import set_aside

CPU = torch.device("cpu")


@pytest.fixture
def run(corpus, detector, features, tmp_path):
    def train_into(name, config, **options):
        return train(corpus, tmp_path / name, config, detector.model, features, **options)

    return train_into


@pytest.fixture
def stepping(source, configured):
    """Makes a learner and a batch for it."""

    def make(lines=""):
        config = configured(lines)
        front_end, targets = FrontEnd(config.features), source.first_targets(LabelConfig())
        examples = Examples(source.clips, targets, AugmentConfig(), front_end, source.language)
        batch = examples.batch(3, np.random.default_rng(0))
        spans = batch.spans * config.uses_graphs
        return Learner(config, front_end, [source], CPU), batch._replace(spans=spans)

    return make


def weights(learner):
    return torch.cat([w.flatten().float() for w in learner.network.state_dict().values()])


@pytest.mark.parametrize(
    "lines", ["mmi.weight = 1\nvalidation.share = 0.2", "keep = 'average'"], ids=["best", "mean"]
)
def test_workers_and_a_break_leave_the_weights_as_they_are(lines, run, configured, interrupt_at):
    config = configured(f"{lines}\nbatch_seconds = 2\nsteps = 3")
    whole = run("whole", config)
    interrupt_at(2)
    with pytest.raises(KeyboardInterrupt):
        run("parts", config, workers=int(config.uses_graphs))
    assert run("parts", config).network_id == whole.network_id


def test_the_best_checkpoint_or_the_mean_of_the_last_is_kept(run, configured, monkeypatch):
    scores, seen = [], []

    def validate(self, measured, board):
        seen.append((self.learner.model(latest=True), self.learner.network.heads.bias.clone()))
        return scores.pop(0)

    monkeypatch.setattr(loop.Loop, "_validate", validate)
    config, scores[:] = configured("validation.share = 0.2\nbatch_seconds = 2"), [9, 3, 5] * 2
    assert run("best", config).network_id == seen[1][0].network_id != seen[2][0].network_id
    averaged = run("mean", replace(config, keep="average", average=2)).encoder.network.heads.bias
    assert torch.allclose(averaged, (seen[4][1] + seen[5][1]) / 2, atol=2e-4)  # as it is stored


def test_validation_speakers_are_measured_and_never_drawn(run, configured, caplog, monkeypatch):
    drawn, cut = {}, Examples._cut

    def noted(self, index, *span):
        drawn.setdefault(self._config.perturb, set()).add(self._clips[index][0].speaker)
        return cut(self, index, *span)

    monkeypatch.setattr(Examples, "_cut", noted)
    caplog.set_level(logging.INFO)
    run("run", configured("validation.share = 0.4\nsteps = 2\nsecondary = {tonal-phones = 1}"))
    assert (len(drawn[True]), len(drawn[False]), drawn[True] & drawn[False]) == (3, 2, set())
    (line,) = (text for text in caplog.messages if text.startswith("validation at step 2"))
    assert "EER" in line
    assert "loss" in line
    assert {record.name.split(".")[0] for record in caplog.records} == {"k2mdd"}


@pytest.mark.parametrize(
    ("speakers", "expected"),
    [("a" * 20, (5, False)), ("a" * 19 + "b", (5, False)), ("a" * 12 + "b" * 8, (8, True))],
)
def test_too_few_speakers_are_split_by_utterance(speakers, expected):
    clips = [Clip(None, speaker, None, str(n)) for n, speaker in enumerate(speakers)]
    aside, by_speaker = set_aside(clips, 0.25)
    assert (len(aside), by_speaker) == expected


@pytest.mark.parametrize("lines", ["", "mmi.weight = 1"])
def test_a_batch_with_nan_changes_nothing_and_many_end_the_run(stepping, lines):
    learner, batch = stepping(lines)
    broken = batch._replace(inputs=batch.inputs.index_fill(0, torch.tensor([9]), torch.nan))
    before = weights(learner)
    learner.learn(learner.network, [broken])
    assert torch.equal(weights(learner), before)
    learner.learn(learner.network, [batch])
    assert (learner.skipped, bool(weights(learner).isfinite().all())) == (0, True)
    assert not torch.equal(weights(learner), before)
    with pytest.raises(InputError, match="diverged"):
        for _ in range(10):
            learner.learn(learner.network, [broken])


def test_weights_too_large_to_store_are_never_written(run, configured, tmp_path):
    with pytest.raises(InputError, match="lower learning_rate"):
        run("run", configured("learning_rate = 1e8"))
    assert not (tmp_path / "run" / "model").exists()


def test_the_optimisers_get_a_clipped_gradient(stepping):
    norms = []
    for lines in ("", "clip_norm = 0.01"):
        learner, batch = stepping(lines)
        network = learner.network
        learner.optimisers[0].step = lambda network=network: norms.append(
            float(torch.cat([w.grad.flatten() for w in network.parameters()]).norm())
        )
        learner.learn(network, [batch])
    assert norms[0] > 1
    assert norms[1] == pytest.approx(0.01, rel=1e-3)


def test_forced_bfloat16_gives_nearly_the_same_losses(stepping):
    losses, types = [], []
    for precision in ("float32", "bfloat16"):
        learner, batch = stepping(f"precision = '{precision}'\nmmi.weight = 1")
        learner.network.heads.register_forward_hook(lambda _, __, out: types.append(out.dtype))
        losses.append({n: float(v) for n, v in learner.learn(learner.network, [batch]).items()})
        assert not learner.skipped
    assert types == [torch.float32, torch.bfloat16]
    assert losses[1] == pytest.approx(losses[0], rel=0.03)


def test_bfloat16_is_chosen_by_the_processors_flags(tmp_path):
    for flags, expected in (("avx2 avx512f", False), ("avx512f avx512_bf16", True)):
        (tmp_path / "cpuinfo").write_text(f"flags : {flags}\n")
        assert hardware.has_bfloat16(CPU, tmp_path / "cpuinfo") == expected


def test_each_rank_takes_the_gpu_of_its_number(monkeypatch):
    chosen = []
    for name, value in {"RANK": "5", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(hardware, "choose_device", torch.device)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    monkeypatch.setattr(hardware.distributed, "is_initialized", lambda: True)
    assert [hardware.join_ranks("cuda")] == chosen == [torch.device("cuda:1")]
    with pytest.raises(InputError, match="cannot share cuda:0"):
        hardware.join_ranks("cuda:0")


def test_the_aligner_moves_to_the_runs_device(source, detector):
    from k2mdd.training.source import checked_aligner

    model, device = Model(detector.model.encoder), torch.device("meta")
    aligner = checked_aligner(model, source.language, model.front_end, device)
    assert next(aligner.network.parameters()).device == aligner.device == device


def test_a_checkpoint_from_before_a_key_existed_is_the_same_run():
    old = Identity.from_version_1(
        "TrainConfig(steps=7, acoustic_scale=0.4, heads={'phones': 1.0, 'tone': 0.5}, network="
        "NetworkConfig(dilations=(1, 1, 0, 1, 0, 2, 0)), labels=LabelConfig(doubts='m.toml')) "
        "[('key', None)]"
    )
    config = TrainConfig(steps=7, heads={"phones": 1.0, "tone": 0.5})
    config = replace(config, labels=LabelConfig(doubts="/moved/m.toml"), precision="bfloat16")

    def differences(data=("key", None), **changes):
        return Identity.of(replace(config, **changes), [data]).differences(old)

    assert differences() == []
    assert differences(clip_norm=1.0, label_weight=2.0) == ["clip_norm", "label_weight"]
    assert differences(heads={"tone": 0.5, "phones": 1.0}) == ["heads"]
    assert "corpus" in differences(("other", None))[0]
