import numpy as np
import pytest
import torch

from k2mdd.data import audio
from k2mdd.encoders import features
from k2mdd.encoders.features import LOG_PITCH, MELS, VOICING, normalise


def extract(samples, device):
    return features.extract([samples], device)[0]


def voice(pitches, harmonics=range(1, 8)):
    phase = 2 * np.pi * np.cumsum(pitches) / 16000
    return sum(np.sin(n * phase) / n for n in harmonics).astype(np.float32)


@pytest.mark.parametrize("pitch", [85, 140, 230, 420])
def test_the_pitch_of_a_glide_is_tracked(pitch, device):
    pitches = np.linspace(pitch * 0.85, pitch * 1.15, 8000)
    raw, start = extract(voice(pitches), torch.device(device))
    times = start + (np.arange(len(raw)) + 0.5) / 100
    true = np.interp(times, np.arange(8000) / 16000, pitches)
    assert raw[8:-8, LOG_PITCH].exp().cpu().numpy() == pytest.approx(true[8:-8], rel=0.03)


def test_noise_is_less_voiced_than_a_voice():
    noise = np.random.default_rng(0).normal(size=8000).astype(np.float32)
    noisy, voiced = (extract(x, torch.device("cpu"))[0] for x in (noise, voice(np.full(8000, 200))))
    assert noisy[:, VOICING].median() < 0.25 < 0.5 < voiced[:, VOICING].median()


@pytest.mark.parametrize("samples", [np.zeros(1), np.zeros(9000), np.full(500, 0.3)])
def test_silence_becomes_zeros(samples):
    raw, _ = extract(samples.astype(np.float32), torch.device("cpu"))
    assert normalise(raw).abs().max() < 0.01


@pytest.mark.parametrize(("copies", "is_evened"), [(0, False), (4, True)])
def test_the_equaliser_takes_out_a_microphone_unless_the_speech_is_brief(demo, copies, is_evened):
    samples = audio.read_file(demo["correct"]["audio"])
    raw, _ = extract(np.tile(samples, copies) if copies else samples[:6000], torch.device("cpu"))
    tilted = raw.clone()
    tilted[:, :MELS] += torch.cos(2 * np.pi * (torch.arange(MELS) + 0.5) / MELS)
    gaps = [
        (normalise(raw, on) - normalise(tilted, on))[:, :MELS].mean(0).std() for on in (False, True)
    ]
    assert gaps[1] < gaps[0] / 2 if is_evened else gaps[1] == gaps[0]


def test_an_utterance_has_the_same_features_in_any_batch(demo, device):
    recordings = [audio.read_file(row["audio"]) for row in demo.values()]
    recordings += [np.zeros(700, np.float32), 1e-4 * recordings[0][:1000], recordings[1][::-1]]
    raws, starts = zip(*features.extract(recordings, torch.device(device)), strict=True)
    sizes = [len(raw) for raw in raws]
    together = normalise(torch.cat(raws), True, sizes).split(sizes)
    for samples, inputs, start in zip(recordings, together, starts, strict=True):
        raw, alone = extract(samples, torch.device(device))
        assert start == alone
        assert torch.allclose(inputs, normalise(raw, True), atol=1e-4)
