"""Filter banks and pitch, every 10 ms. Neither the level nor added silence changes them.

Utterances lie end to end, so the calls of torch grow with the audio and not with their number.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F

from k2mdd.arrays import spread, starts_of
from k2mdd.data.audio import SAMPLE_RATE, Samples

HOP = 160
SUBSAMPLING = 3  # feature frames in one frame of emissions
MELS = 64
VOICING, LOG_PITCH = MELS, MELS + 1  # the columns after the filter banks, before `normalise`
PITCH_INPUTS = 5  # and after it

_WINDOW, _FFT = 400, 512
_DECIMATION, _PITCH_WINDOW, _PITCH_FFT = 4, 184, 256
_LOWEST_PITCH, _HIGHEST_PITCH, _PITCHES = 60.0, 520.0, 72
_PITCH_STEP = math.log(_HIGHEST_PITCH / _LOWEST_PITCH) / (_PITCHES - 1)
_MARGIN = _PITCH_WINDOW * _DECIMATION // 2 + 32  # samples that a frame sees beyond itself
_GAP = 2 * _MARGIN // HOP  # frames between utterances
_BLOCK = {"cpu": 800, "cuda": 100_000}  # frames at a time, which on the CPU stay in the cache
_FLOOR = -15.0  # log energy of one band, below that of speech
_RIPPLES = torch.cos(torch.arange(1, 9)[:, None] * (torch.arange(MELS) + 0.5) * math.pi / MELS)
_RIPPLES *= (2 / MELS) ** 0.5
_USUAL_SHAPE = 0.7, -1.2, 0.6, -2.1, -1.5, -1.9, -1.2, -1.2  # in ripples, of read Mandarin


class _Utterances:
    """Which utterance each row belongs to."""

    def __init__(self, sizes: Sequence[int], device: torch.device) -> None:
        self.count = len(sizes)
        self.of_row = torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes)).to(device)

    def sum(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.new_zeros(self.count, *rows.shape[1:]).index_add_(0, self.of_row, rows)

    def spread(self, values: torch.Tensor) -> torch.Tensor:
        """Each utterance's value at each of its rows."""
        return values.index_select(0, self.of_row)


def extract(
    recordings: Sequence[Samples], device: torch.device
) -> list[tuple[torch.Tensor, float]]:
    """Raw features, (frames, MELS + 2), of 16 kHz audio, and the time at which they start."""
    frame = HOP * SUBSAMPLING
    # The frames are laid from the loudest sample, so leading silence does not move them.
    peaks = [_loudest(samples) for samples in recordings]
    leads = -np.array(peaks) % frame
    sizes = -(-(leads + [len(samples) for samples in recordings]) // frame) * SUBSAMPLING
    firsts = starts_of(sizes + _GAP)
    tape = np.zeros(int((sizes + _GAP).sum() + _GAP) * HOP, dtype=np.float32)
    for samples, peak, at in zip(recordings, peaks, firsts * HOP + _MARGIN + leads, strict=True):
        centred = np.subtract(samples, samples.mean(), out=tape[at : at + len(samples)])
        centred /= abs(samples[peak]) or 1
    audio, block = torch.from_numpy(tape).to(device), _BLOCK[device.type]
    raw, salience = (audio.new_empty(len(tape) // HOP - _GAP, n) for n in (MELS + 2, _PITCHES))
    for first in range(0, len(raw), block):
        rows = slice(first, first + block)
        raw[rows, :MELS], salience[rows] = _analyse(audio[first * HOP :][: (block + _GAP) * HOP])
    del tape, audio, centred  # an hour of audio is larger than all that follows
    gaps = torch.from_numpy(spread(firsts + sizes, np.full_like(sizes, _GAP))).to(device)
    energy = raw[:, :MELS].sum(1).index_fill_(0, gaps, 0)
    utterances = _Utterances((sizes + _GAP).tolist(), device)
    raw[:, :MELS].add_(1e-12).log_()
    raw[:, MELS:] = _track_pitch(salience.index_fill_(0, gaps, 0), energy, utterances)
    places = zip(firsts.tolist(), sizes.tolist(), leads.tolist(), strict=True)
    return [(raw[first : first + size], -lead / SAMPLE_RATE) for first, size, lead in places]


def _loudest(samples: Samples) -> int:
    extremes = sorted((int(samples.argmin()), int(samples.argmax())))  # with no copy
    return max(extremes, key=lambda at: abs(samples[at]))


def normalise(
    raw: torch.Tensor, equalised: bool = False, sizes: Sequence[int] = ()
) -> torch.Tensor:
    """The network's input, (frames, MELS + PITCH_INPUTS). Digital silence becomes all zeros.

    Args:
        sizes: the frames of each utterance, if `raw` holds several.
    """
    utterances = _Utterances(sizes or [len(raw)], raw.device)
    banks, voicing, log_pitch = raw[:, :MELS].exp(), raw[:, VOICING], raw[:, LOG_PITCH]
    energy = banks.sum(1) + 1e-20
    weight = _speech_weight(voicing, energy, utterances)
    level = utterances.spread(utterances.sum(weight * energy.log()).clamp(min=-9).exp())
    banks *= (math.exp(-_FLOOR) / level)[:, None]
    if equalised:
        banks *= utterances.spread(_equaliser(banks, energy / level, utterances))
    banks = banks.add_(1).log_().mul_(0.2)
    loudness = banks.mean(1)
    voicing = voicing * (loudness * 4).clamp(max=1)
    gate = ((voicing - 0.25) * 4).clamp(0, 1)
    usual = utterances.spread(utterances.sum(weight * log_pitch))
    relative = (log_pitch - usual).clamp(-0.9, 0.9) * 4
    is_inside = utterances.of_row[2:] == utterances.of_row[:-2]
    slope = (log_pitch[2:] - log_pitch[:-2]) * torch.minimum(gate[2:], gate[:-2]) * is_inside
    slope = F.pad(slope, (1, 1)).clamp(-0.08, 0.08) * 25
    absolute = (log_pitch - math.log(170)) * 2
    pitch = [voicing, relative * gate, slope, absolute * gate, loudness]
    return torch.cat([banks, torch.stack(pitch, dim=1)], dim=1)


def _equaliser(
    banks: torch.Tensor, relative_energy: torch.Tensor, utterances: _Utterances
) -> torch.Tensor:
    """For each utterance, each band's gain, which gives it the broad shape of the usual spectrum.

    It takes out much of the microphone and the voice. A syllable or two are left alone, since
    their shape is that of their sounds.
    """
    ripples = _RIPPLES.to(banks.device)
    weight = (relative_energy / (relative_energy + 0.02))[:, None]
    frames, summed = utterances.sum(weight), utterances.sum((banks + 1).sqrt_().mul_(weight))
    spectrum = 2 * (summed / frames.clamp(min=1e-6) + 1).log()
    # No matrix products, whose rounding would depend on the number of utterances.
    excess = (spectrum[:, None] * ripples).sum(2) - banks.new_tensor(_USUAL_SHAPE)
    trust = ((frames * HOP / SAMPLE_RATE - 0.5) / 1.5).clamp(0, 1)
    return (-trust * (excess[:, :, None] * ripples).sum(1)).clamp(-4, 4).exp()


def _speech_weight(
    voicing: torch.Tensor, energy: torch.Tensor, utterances: _Utterances
) -> torch.Tensor:
    """Weights that sum to 1 and fall on loud, voiced frames, so pauses and clicks count little."""
    weight = (voicing.clamp(min=0).square().square() + 1e-4) * energy.sqrt()
    return weight / utterances.spread(utterances.sum(weight) + 1e-20)


def _analyse(audio: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Filter banks, and the salience of each pitch. `audio` has a margin at either end."""
    window, mel, low_pass, pitch_window, lags = _constants(audio.device)
    frames = len(audio) // HOP - _GAP
    start = _MARGIN + (HOP - _WINDOW) // 2
    banks = _power(audio[start:].unfold(0, _FFT, HOP)[:frames] * window) @ mel
    thinned = (audio.unfold(0, len(low_pass), 16).contiguous() @ low_pass).flatten()
    start = (_MARGIN + HOP // 2 - 16) // _DECIMATION - _PITCH_WINDOW // 2
    windows = thinned[start:].unfold(0, _PITCH_WINDOW, HOP // _DECIMATION)[:frames]
    # Magnitudes, not powers, so that one strong harmonic cannot pass for the pitch.
    correlation = _power(windows * pitch_window, _PITCH_FFT).sqrt_() @ lags
    return banks, correlation[:, 1:] / (correlation[:, :1] + 1e-9)


def _power(frames: torch.Tensor, size: int = _FFT) -> torch.Tensor:
    squares = torch.view_as_real(torch.fft.rfft(frames, size)).square_()
    return squares[..., 0] + squares[..., 1]


def _track_pitch(
    salience: torch.Tensor, energy: torch.Tensor, utterances: _Utterances
) -> torch.Tensor:
    """Voicing and log pitch: each frame's peak, drawn to its neighbours' and the speaker's."""
    bins = torch.arange(_PITCHES, device=salience.device)
    wide = F.max_pool1d(F.pad(salience, (1, 1, 3, 3))[None], 3, 1)[0]
    support = salience + bins * (0.12 / _PITCHES)  # a period's multiples correlate too
    for at in (0, 1, 2, 4, 5, 6):
        support.add_(wide[at : at + len(salience)], alpha=0.25)
    del wide
    peak = support.max(1).indices
    weight = _speech_weight(salience.gather(1, peak[:, None])[:, 0], energy, utterances)
    counts = weight.new_zeros(utterances.count * _PITCHES)
    counts = counts.index_add_(0, utterances.of_row * _PITCHES + peak, weight).view(-1, _PITCHES)
    usual = (counts.cumsum(1) < 0.5).sum(1, keepdim=True)
    distance = ((bins - usual).abs() * _PITCH_STEP - 0.35).clamp(min=0)
    support.sub_(utterances.spread(1.5 * distance))
    best = support.max(1, keepdim=True).indices.clamp(1, _PITCHES - 2)
    below, peak, above = salience.gather(1, best + bins[:3] - 1).unbind(1)
    shift = (0.5 * (above - below) / (2 * peak - above - below).clamp(min=1e-3)).clamp(-1, 1)
    log_pitch = math.log(_LOWEST_PITCH) + (best[:, 0] + shift) * _PITCH_STEP
    return torch.stack([peak.clamp(0, 1), log_pitch], dim=1)


def mel_centres() -> npt.NDArray[np.float64]:
    """In hertz, with the outer edge of the first and last band at either end."""
    return 700 * np.expm1(np.linspace(np.log1p(40 / 700), np.log1p(7800 / 700), MELS + 2))


@functools.cache
def _constants(device: torch.device) -> tuple[torch.Tensor, ...]:
    hertz, edges = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE), mel_centres()
    mel = np.stack([np.interp(hertz, edges[n : n + 3], [0, 1, 0]) for n in range(MELS)], axis=1)
    pre_emphasis = np.abs(1 - 0.95 * np.exp(-2j * np.pi * hertz / SAMPLE_RATE)) ** 2
    window = np.pad(np.hanning(_WINDOW), (0, _FFT - _WINDOW))

    # Four outputs for each 16 samples, from the 48 around them.
    taps = np.sinc(np.arange(-16, 17) / 5) * np.hanning(33)
    low_pass = np.stack([np.pad(taps, (shift, 15 - shift)) for shift in (0, 4, 8, 12)], axis=1)

    hertz = np.fft.rfftfreq(_PITCH_FFT, _DECIMATION / SAMPLE_RATE)
    periods = np.append(0, np.exp(-np.arange(_PITCHES) * _PITCH_STEP) / _LOWEST_PITCH)
    band = np.interp(hertz, [40, 80, 1000, 1600], [0, 1, 1, 0])
    pitch_window = np.hanning(_PITCH_WINDOW)
    # The window itself lowers the correlation at long periods.
    fading = np.cos(np.pi * periods * SAMPLE_RATE / _DECIMATION / _PITCH_WINDOW / 2) ** 2
    lags = band[:, None] * np.cos(2 * np.pi * hertz[:, None] * periods) / fading
    constants = window, mel * pre_emphasis[:, None], low_pass, pitch_window, lags
    return tuple(torch.tensor(c, dtype=torch.float32, device=device) for c in constants)
