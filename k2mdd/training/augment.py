"""Changes of voice, room and microphone, made on features because that is cheap."""

import numpy as np
import scipy.signal

from k2mdd.graphs.units import Array
from k2mdd.models.features import LOG_PITCH, MELS, SUBSAMPLING, VOICING, mel_centres

SILENT = -27.0  # a filter bank of digital silence
_CENTRES = mel_centres()[1:-1]
_BANDS = np.arange(MELS)
_RIPPLES = np.cos(np.pi * np.arange(1, 7)[:, None] * _BANDS / MELS) / np.arange(1, 7)[:, None]
# White noise as the filter banks see it: their widths, times the pre-emphasis.
_WHITE = np.log(np.gradient(_CENTRES) * (1.9025 - 1.9 * np.cos(np.pi * _CENTRES / 8000)))


def stretch(raw: Array, labels: Array, factor: float) -> tuple[Array, Array]:
    """`factor` times as long. `labels` has a row for every SUBSAMPLING rows of `raw`."""
    frames = max(1, round(len(labels) * factor))
    rows = ((np.arange(frames * SUBSAMPLING) + 0.5) * len(labels) / frames).astype(int)
    return raw[rows], labels[rows[SUBSAMPLING // 2 :: SUBSAMPLING] // SUBSAMPLING]


def change_voice(raw: Array, rng: np.random.Generator) -> None:
    """A longer or shorter vocal tract, and another pitch level and range."""
    warp = np.exp(rng.uniform(-0.12, 0.16))
    # The top bands move less: much more, and one speaker's sh would be another's s.
    position = np.interp(_CENTRES / warp ** (1 - 0.5 * _BANDS / MELS), _CENTRES, _BANDS)
    lower = np.minimum(position.astype(int), MELS - 2)
    share = (position - lower).astype(np.float32)
    raw[:, :MELS] = raw[:, lower] * (1 - share) + raw[:, lower + 1] * share
    weight = raw[:, VOICING] ** 4 + 1e-6
    usual = weight @ raw[:, LOG_PITCH] / weight.sum()
    spread = np.exp(rng.uniform(-0.4, 0.25))
    raw[:, LOG_PITCH] = (
        (raw[:, LOG_PITCH] - usual) * spread + usual + rng.normal(np.log(warp), 0.08)
    )
    raw[:, VOICING] = np.minimum(raw[:, VOICING] * rng.uniform(0.75, 1.15), 1)


def change_room(raw: Array, rng: np.random.Generator) -> None:
    """Reverberation, noise, and a microphone's response."""
    power = np.exp(raw[:, :MELS])
    if rng.random() < 0.25:
        decay = np.exp(-0.138 / rng.uniform(0.1, 0.6))  # 60 dB in that many seconds
        tail = scipy.signal.lfilter([0, 0, 1 - decay], [1, -decay], power, axis=0)
        power += tail * rng.uniform(0.02, 0.4) * _fluctuation(len(raw), rng)
    if rng.random() < 0.5:
        speech = power.sum(1)
        noise = np.exp(noise_banks(len(raw), rng))
        noise *= np.percentile(speech, 85) / noise.sum(1).mean() * 10 ** rng.uniform(-4.5, -1.2)
        low = power[:, :24].sum(1)
        raw[:, VOICING] *= 0.25 + 0.75 * low / (low + noise[:, :24].sum(1) + 1e-20)
        power += noise
    response = rng.normal(0, 0.7, len(_RIPPLES)) @ _RIPPLES
    if rng.random() < 0.12:
        response -= np.clip(_BANDS - rng.uniform(48, MELS), 0, 4) * 3
    if rng.random() < 0.2:
        response -= np.maximum(rng.uniform(2, 8) - _BANDS, 0) * 0.8
    raw[:, :MELS] = np.log(power * np.exp(response).astype(np.float32) + np.exp(SILENT))


def noise_banks(frames: int, rng: np.random.Generator) -> Array:
    """Log filter banks of noise, from white to rumble, with a level that drifts."""
    colour = _WHITE - rng.uniform(-0.3, 2.2) * np.log(_CENTRES / 1000)
    colour += rng.normal(0, 0.7, len(_RIPPLES)) @ _RIPPLES
    drift = np.interp(np.linspace(0, 5, frames), range(6), rng.normal(0, rng.uniform(0, 1), 6))
    return np.asarray(colour + drift[:, None] + np.log(_fluctuation(frames, rng)), np.float32)


def mask_bands(inputs: Array, rng: np.random.Generator) -> None:
    """Replaces a few neighbouring bands of normalised features with their mean."""
    for _ in range(rng.integers(0, 3)):
        first = rng.integers(0, MELS - 2)
        bands = inputs[:, first : min(first + rng.integers(2, 9), MELS)]
        bands[:] = bands.mean()


def _fluctuation(frames: int, rng: np.random.Generator) -> Array:
    """The scatter of noise power between frames, which is less in wider bands."""
    scatter = np.linspace(0.9, 0.35, MELS, dtype=np.float32)
    return np.exp(rng.standard_normal((frames, MELS), dtype=np.float32) * scatter - scatter**2 / 2)
