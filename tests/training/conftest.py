import pytest
import torch

from k2mdd.data.utterance import Utterance
from k2mdd.encoders.front_end import FeatureConfig, FrontEnd
from k2mdd.training import loop
from k2mdd.training.config import TrainConfig
from k2mdd.training.source import Source

SETTINGS = """
steps = 6
batch_seconds = 8
learning_rate = 0.02
checkpoint_every = 2
int8 = false
network = { front_channels = 4, channels = 32, dilations = [1], tone_channels = 8 }
"""


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "settings.toml").write_text(SETTINGS)
    return tmp_path / "settings.toml"


@pytest.fixture
def configured(settings):
    """Makes the tiny settings, with further lines of TOML."""

    def load(lines=""):
        settings.with_name("more.toml").write_text(lines)
        return TrainConfig.load(settings, settings.with_name("more.toml"))

    return load


@pytest.fixture
def interrupt_at(monkeypatch):
    """Makes runs stop just after the checkpoint of a step."""
    save = loop.save_checkpoint

    def arrange(step):
        def save_and_stop(path, identity, module, optimisers):
            save(path, identity, module, optimisers)
            if module.step == step:
                raise KeyboardInterrupt

        monkeypatch.setattr(loop, "save_checkpoint", save_and_stop)

    return arrange


@pytest.fixture(scope="session")
def corpus(demo):
    """The demo's phrases as they were spoken, each by a speaker of its name."""
    return [Utterance(name, p["spoken"], p["audio"], name) for name, p in demo.items()]


@pytest.fixture(scope="session")
def features(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.fixture(scope="session")
def source(corpus, detector, features):
    front_end = FrontEnd(FeatureConfig())
    return Source(corpus, "cmn", detector.model, front_end, features, torch.device("cpu"))
