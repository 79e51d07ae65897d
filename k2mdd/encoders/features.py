"""Filter banks and pitch, every 10 ms. Neither the level nor added silence changes them."""

import functools
import math

import numpy as np
import numpy.typing as npt
import torch
import torch.nn.functional as F

from k2mdd.data.audio import SAMPLE_RATE

HOP = 160
SUBSAMPLING = 3  # feature frames in one frame of emissions
MELS = 64
VOICING, LOG_PITCH = MELS, MELS + 1  # the columns after the filter banks, before `normalise`
PITCH_INPUTS = 5  # and after it

_WINDOW, _FFT = 400, 512
_DECIMATION, _PITCH_WINDOW, _PITCH_FFT = 4, 184, 256
_LOWEST_PITCH, _HIGHEST_PITCH, _PITCHES = 60.0, 520.0, 72
_PITCH_STEP = math.log(_HIGHEST_PITCH / _LOWEST_PITCH) / (_PITCHES - 1)
_BLOCK = 1500  # frames at a time, which bounds memory and stays in the cache
_FLOOR = -15.0  # log energy of one band, below that of speech
_RIPPLES = torch.cos(torch.arange(1, 9)[:, None] * (torch.arange(MELS) + 0.5) * math.pi / MELS)
_RIPPLES *= (2 / MELS) ** 0.5
_USUAL_SHAPE = 0.7, -1.2, 0.6, -2.1, -1.5, -1.9, -1.2, -1.2  # in ripples, of read Mandarin


def extract(samples: npt.NDArray[np.float32], device: torch.device) -> tuple[torch.Tensor, float]:
    """Raw features, (frames, MELS + 2), of 16 kHz audio, and the time at which they start."""
    frame = HOP * SUBSAMPLING
    # The frames are laid from the loudest sample, so leading silence does not move them.
    peak = int(np.abs(samples).argmax())
    lead = -peak % frame
    frames = -(-(lead + len(samples)) // frame) * SUBSAMPLING
    margin = _PITCH_WINDOW * _DECIMATION // 2 + 32
    padded = np.zeros(frames * HOP + 2 * margin, dtype=np.float32)
    padded[margin + lead :][: len(samples)] = (samples - samples.mean()) / (abs(samples[peak]) or 1)
    audio = torch.from_numpy(padded).to(device)
    blocks = [
        _analyse(audio[first * HOP : min(first + _BLOCK, frames) * HOP + 2 * margin], margin)
        for first in range(0, frames, _BLOCK)
    ]
    banks, salience = (torch.cat(parts) for parts in zip(*blocks, strict=True))
    pitch = _track_pitch(salience, banks.sum(1))
    return torch.cat([(banks + 1e-12).log(), pitch], dim=1), -lead / SAMPLE_RATE


def normalise(raw: torch.Tensor, equalised: bool = False) -> torch.Tensor:
    """The network's input, (frames, MELS + PITCH_INPUTS). Digital silence becomes all zeros."""
    banks, voicing, log_pitch = raw[:, :MELS].exp(), raw[:, VOICING], raw[:, LOG_PITCH]
    energy = banks.sum(1) + 1e-20
    weight = _speech_weight(voicing, energy)
    level = (weight @ energy.log()).clamp(min=-9).exp()
    banks = banks * (math.exp(-_FLOOR) / level)
    if equalised:
        banks = banks * _equaliser(banks, energy / level)
    banks = banks.add_(1).log_().mul_(0.2)
    loudness = banks.mean(1)
    voicing = voicing * (loudness * 4).clamp(max=1)
    gate = ((voicing - 0.25) * 4).clamp(0, 1)
    relative = (log_pitch - weight @ log_pitch).clamp(-0.9, 0.9) * 4
    slope = F.pad((log_pitch[2:] - log_pitch[:-2]) * torch.minimum(gate[2:], gate[:-2]), (1, 1))
    absolute = (log_pitch - math.log(170)) * 2
    pitch = [voicing, relative * gate, slope.clamp(-0.08, 0.08) * 25, absolute * gate, loudness]
    return torch.cat([banks, torch.stack(pitch, dim=1)], dim=1)


def _equaliser(banks: torch.Tensor, relative_energy: torch.Tensor) -> torch.Tensor:
    """Each band's gain, which gives the speech the broad shape of the usual spectrum.

    It takes out much of the microphone and the voice. A syllable or two are left alone, since
    their shape is that of their sounds.
    """
    ripples = _RIPPLES.to(banks.device)
    weight = relative_energy / (relative_energy + 0.02)
    spectrum = 2 * (weight @ (banks + 1).sqrt() / weight.sum().clamp(min=1e-6) + 1).log()
    excess = ripples @ spectrum - banks.new_tensor(_USUAL_SHAPE)
    trust = ((weight.sum() * HOP / SAMPLE_RATE - 0.5) / 1.5).clamp(0, 1)
    return (-trust * (excess @ ripples)).clamp(-4, 4).exp()


def _speech_weight(voicing: torch.Tensor, energy: torch.Tensor) -> torch.Tensor:
    """Weights that sum to 1 and fall on loud, voiced frames, so pauses and clicks count little."""
    weight = (voicing.clamp(min=0) ** 4 + 1e-4) * energy.sqrt()
    return weight / (weight.sum() + 1e-20)


def _analyse(audio: torch.Tensor, margin: int) -> tuple[torch.Tensor, torch.Tensor]:
    window, mel, low_pass, pitch_window, lags = _constants(audio.device)
    frames = (len(audio) - 2 * margin) // HOP
    start = margin + (HOP - _WINDOW) // 2
    banks = _power(audio[start:].unfold(0, _FFT, HOP)[:frames] * window) @ mel
    thinned = (audio.view(-1, 16).unfold(0, 3, 1).transpose(1, 2).flatten(1) @ low_pass).flatten()
    start = (margin + HOP // 2 - 16) // _DECIMATION - _PITCH_WINDOW // 2
    windows = thinned[start:].unfold(0, _PITCH_WINDOW, HOP // _DECIMATION)[:frames]
    # Magnitudes, not powers, so that one strong harmonic cannot pass for the pitch.
    correlation = _power(windows * pitch_window, _PITCH_FFT).sqrt_() @ lags
    return banks, correlation[:, 1:] / (correlation[:, :1] + 1e-9)


def _power(frames: torch.Tensor, size: int = _FFT) -> torch.Tensor:
    squares = torch.view_as_real(torch.fft.rfft(frames, size)).square_()
    return squares[..., 0] + squares[..., 1]


def _track_pitch(salience: torch.Tensor, energy: torch.Tensor) -> torch.Tensor:
    """Voicing and log pitch: each frame's peak, drawn to its neighbours' and the speaker's."""
    bins = torch.arange(_PITCHES, device=salience.device)
    padded = F.pad(salience, (1, 1, 3, 3))
    wide = torch.maximum(torch.maximum(padded[:, :-2], padded[:, 2:]), padded[:, 1:-1])
    support = salience + 0.25 * sum(wide[at : at + len(salience)] for at in (0, 1, 2, 4, 5, 6))
    support = support + bins * (0.12 / _PITCHES)  # a period's multiples correlate too
    best = support.argmax(1, keepdim=True)
    weight = _speech_weight(salience.gather(1, best)[:, 0], energy)
    usual = (torch.bincount(best[:, 0], weight, _PITCHES).cumsum(0) < 0.5).sum()
    distance = ((bins - usual).abs() * _PITCH_STEP - 0.35).clamp(min=0)
    best = (support - 1.5 * distance).argmax(1, keepdim=True).clamp(1, _PITCHES - 2)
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
