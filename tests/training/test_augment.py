import numpy as np
import pytest
import torch

from k2mdd.data import audio
from k2mdd.encoders import features
from k2mdd.encoders.features import LOG_PITCH, MELS, VOICING
from k2mdd.encoders.front_end import FeatureConfig, FrontEnd
from k2mdd.training import augment
from k2mdd.training.config import AugmentConfig, LabelConfig
from k2mdd.training.examples import Examples


def raw_of(samples):
    return features.extract([samples], torch.device("cpu"))[0][0].numpy()


def test_talk_is_mixed_in_below_the_speech(source):
    clean, talker = source.clips[0].raw().numpy(), source.clips[1].features
    for seed in range(5):
        raw = clean.copy()
        augment.add_talk(raw, [talker], np.random.default_rng(seed))
        before, after = (np.exp(each[:, :MELS]).sum(1) for each in (clean, raw))
        ratio = 10 * np.log10(np.percentile(before, 85) / np.percentile(after - before, 85))
        assert 7 < ratio < 26


def test_clipping_moves_the_banks_as_clipping_the_audio_does(demo):
    samples = audio.read_file(demo["correct"]["audio"])
    limit = 0.2 * abs(samples).max()
    # The same peak in both, so that their frames and levels agree.
    clipped = samples.clip(-limit, limit)
    samples[0] = clipped[0] = 5 * limit * 1.01
    clean, real = raw_of(samples), raw_of(clipped)
    made = clean.copy()
    augment.clip_peaks(made, np.random.default_rng(2))
    loud = clean[:, :MELS].mean(1) > np.median(clean[:, :MELS].mean(1))
    changes = [(each - clean)[loud, :MELS].ravel() for each in (real, made)]
    assert np.corrcoef(changes)[0, 1] > 0.6


def test_a_child_has_a_higher_pitch_and_higher_formants():
    raw = np.zeros((30, MELS + 2), np.float32)
    raw[:, :MELS] = -0.05 * (np.arange(MELS) - 25) ** 2 + augment._WHITE
    raw[:, VOICING], raw[:, LOG_PITCH] = 0.2, np.log(120)
    augment.change_voice(raw, np.random.default_rng(0), 0, is_child=True)
    centres = features.mel_centres()[1:-1]
    assert 230 <= np.exp(raw[0, LOG_PITCH]) <= 440
    peak = (raw[0, :MELS] - augment._WHITE).argmax()
    assert centres[peak] / centres[25] == pytest.approx(1.36, abs=0.15)


@pytest.mark.parametrize("name", ["talk", "clipped", "children"])
def test_each_setting_changes_the_batches(source, name):
    targets, front_end = source.first_targets(LabelConfig()), FrontEnd(FeatureConfig())
    plain, changed = (
        Examples(source.clips, targets, config, front_end).batch(8, np.random.default_rng(0)).inputs
        for config in (AugmentConfig(), AugmentConfig(**{name: 1.0}))
    )
    assert changed.isfinite().all()
    assert not torch.equal(plain, changed)


def test_each_spliced_or_stretched_syllable_has_one_onset(source):
    targets = source.first_targets(LabelConfig())
    examples = Examples(
        source.clips, targets, AugmentConfig(), FrontEnd(FeatureConfig()), source.language
    )
    _, labels, spans = examples.batch(60, np.random.default_rng(0))
    onsets = [labels[span.start : span.end, -1] == 1 for span in spans]
    # The same token may be drawn twice in a row from so few, and is then one syllable.
    surplus = [
        len(span.prompt.words) - found.sum() for span, found in zip(spans, onsets, strict=True)
    ]
    assert min(surplus) == np.median(surplus) == 0 and len(spans) > 20
    assert (labels[labels[:, -1] == 1, 0] != 0).all()
