import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from k2mdd import InputError
from k2mdd.data import audio
from k2mdd.encoders.network import NetworkConfig, build_network, for_inference
from k2mdd.models.loading import locate
from k2mdd.models.model import Model

SHIPPED = locate("cmn")
SMALL = NetworkConfig(8, channels=16, dilations=(1, 2), tone_channels=8, tone_dilations=(3,))
DEEP = replace(SMALL, front_layers=3, inner_channels=12, tone_from=1)


def test_the_shipped_model_is_small_and_holds_no_pickle():
    files = {path.name: path.stat().st_size for path in SHIPPED.iterdir() if path.is_file()}
    assert set(files) == {"model.json", "weights.safetensors", "int8.onnx", "README.md"}
    assert sum(files.values()) < 8e6


def test_a_model_that_is_replaced_leaves_no_earlier_network_behind(detector, tmp_path):
    detector.model.save(tmp_path)
    assert (tmp_path / "earlier-0").is_dir()
    detector.of_own_network().model.save(tmp_path)
    assert not any(path.is_dir() for path in tmp_path.iterdir())


def test_a_saved_model_loads_the_same(detector, tmp_path):
    detector.model.save(tmp_path)
    again = Model.load(tmp_path)
    assert again.network_id == detector.model.network_id
    assert again.calibration == detector.model.calibration
    assert again.streams["tone"].log_priors == detector.model.streams["tone"].log_priors


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.update(version=99), "upgrade k2mdd"),
        (
            lambda data: data["streams"]["phones"]["symbols"].append("ü"),
            "phones symbols differ.* ü",
        ),
        (lambda data: data["network"].update(channels=8), "size mismatch"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tmp_path, damage, message):
    shutil.copytree(SHIPPED, tmp_path, dirs_exist_ok=True)
    data = json.loads((tmp_path / "model.json").read_text())
    damage(data)
    (tmp_path / "model.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match=message):
        Model.load(tmp_path)


@pytest.mark.parametrize("config", [SMALL, DEEP])
def test_no_input_reaches_further_than_the_stated_context(config):
    torch.manual_seed(0)
    inputs = torch.randn(1, 180, 69, requires_grad=True)
    outputs = build_network(config, 69, {"phones": 5, "tone": 3})(inputs)
    sum(frames[0, 30, 0] for frames in outputs.values()).backward()
    reached = inputs.grad[0].abs().sum(1).nonzero() // 3 - 30
    assert -reached.min() == reached.max() == config.context


@pytest.mark.parametrize("config", [SMALL, DEEP])
def test_folding_the_normalisation_changes_no_output(config):
    network = build_network(config, 69, {"phones": 5, "tone": 3}, {})
    inputs = torch.randn(2, 60, 69)
    network(inputs)
    plain, folded = network.eval()(inputs), for_inference(network)(inputs)
    assert all(torch.allclose(plain[name], folded[name], atol=1e-4) for name in plain)


def test_emissions_do_not_depend_on_the_batch(demo, device):
    model = Model.load(device=device)
    one, other = (audio.read_file(demo[name]["audio"]) for name in ("tone", "correct"))
    (alone,) = model.encode([one])
    # Long enough that `one` lies across two calls of the network.
    together = model.encode([np.tile(other, 19)[: 16000 * 29], one, other])[1]
    for name, frames in alone.streams.items():
        assert torch.allclose(frames, together.streams[name], atol=2e-3)
