import copy
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from k2mdd import Model
from k2mdd.data import audio
from k2mdd.encoders import trained
from tests.test_released import RELEASED


@pytest.fixture(scope="module")
def speech(demo):
    return [audio.read_file(phrase["audio"]) for phrase in demo.values()]


def quantised(model, speech):
    front_end = model.front_end
    inputs = torch.cat([front_end(front_end.extract(x, model.device)[0]) for x in speech])
    return replace(model, encoder=model.encoder.quantised(inputs))


@pytest.fixture(scope="module")
def exact():
    return Model.load(RELEASED / "model")


@pytest.fixture(scope="module")
def fast(exact, speech):
    return quantised(exact, speech)


def phones(model, speech):
    return model.encode(speech[:1])[0].streams["phones"]


def test_it_is_close_to_the_exact_network_and_keeps_its_id(exact, fast, speech, tmp_path):
    assert 0 < (phones(fast, speech).exp() - phones(exact, speech).exp()).abs().max() < 0.2
    assert fast.network_id == exact.network_id and fast.fingerprint != exact.fingerprint
    fast.save(tmp_path)
    assert torch.equal(phones(Model.load(tmp_path), speech), phones(fast, speech))
    exact.save(tmp_path)
    assert not (tmp_path / "int8.onnx").exists()


def test_the_outputs_are_the_same_in_any_batch_and_with_gradients(fast, speech):
    with torch.no_grad():
        together = fast.encode([np.tile(speech[1], 19)[: 16000 * 29], speech[0]])[1]
    assert torch.allclose(together.streams["phones"], phones(fast, speech), atol=1e-5)


def test_the_gradients_are_those_of_the_exact_network(exact, fast, speech):
    ours, theirs = (
        torch.autograd.grad(phones(m, speech)[:, 3].sum(), m.encoder.network.gather.conv.weight)[0]
        for m in (fast, exact)
    )
    assert theirs.abs().max() > 0 and torch.allclose(ours, theirs, atol=1e-4)


def test_weights_that_were_changed_are_not_passed_over(fast, speech, tmp_path):
    changed = replace(
        fast, encoder=replace(fast.encoder, network=copy.deepcopy(fast.encoder.network))
    )
    changed.encoder.network.heads.bias.data[5] += 50
    fast.save(tmp_path)
    weights = safetensors.torch.load_file(tmp_path / "weights.safetensors")
    weights["heads.bias"][5] += 50
    safetensors.torch.save_file(weights, tmp_path / "weights.safetensors")
    for model in (changed, Model.load(tmp_path)):
        assert (phones(model, speech).argmax(1) == 5).all()


def test_a_network_that_int8_would_spoil_stays_exact(exact, speech, monkeypatch):
    monkeypatch.setattr(trained, "_MOST_DIVERGENCE", 1e-9)
    assert quantised(exact, speech).encoder.int8 is None
