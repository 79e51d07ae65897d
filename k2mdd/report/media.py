"""A line's sound, spectrogram and pitch, small enough to embed."""

import base64
import io

import av
import numpy as np
import numpy.typing as npt
import torch
from PIL import Image

from k2mdd.data.audio import SAMPLE_RATE, Samples
from k2mdd.encoders import features
from k2mdd.report.lines import Line

# The least effort at a higher bit rate is many times as fast as the default.
_OPUS = {"compression_level": "0", "application": "lowdelay", "b": "32000"}
_RANGE = 12.0  # of log energy, from white to black: 52 dB
_LEAST_VOICING, _LEAST_PITCH_RANGE = 0.4, 0.7  # the latter is an octave
_LARGEST_PITCH_STEP = 0.15  # between frames; a larger one is the tracker's, not the voice's


def add_media(line: Line, samples: Samples) -> None:
    """`samples` is the whole utterance."""
    clip = samples[round(line.start * SAMPLE_RATE) : round(line.end * SAMPLE_RATE)]
    if len(clip) < 2 * features.HOP:
        return
    line.audio = _opus(clip)
    if not line.is_drawn:
        return
    ((raw, first),) = features.extract([clip], torch.device("cpu"))
    frames = raw.numpy()[round(-first * SAMPLE_RATE / features.HOP) :][: len(clip) // features.HOP]
    line.spectrogram = _spectrogram(frames[:, : features.MELS])
    _add_pitch(line, frames)


def _opus(clip: Samples) -> str:
    # Opus states its own delay, so every browser decodes it to the same times. MP3 does not.
    file, level = io.BytesIO(), 0.8 / max(float(np.abs(clip).max()), 1e-3)
    frame = av.AudioFrame.from_ndarray((clip * level)[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    with av.open(file, "w", format="ogg", options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, _OPUS, layout="mono", format="flt")
        container.mux([*stream.encode(frame), *stream.encode()])
    return base64.b64encode(file.getvalue()).decode()


def _spectrogram(banks: npt.NDArray[np.float32]) -> str:
    lightness = ((np.percentile(banks, 99.5) - banks) / _RANGE).clip(0, 1) ** 0.8
    file = io.BytesIO()
    Image.fromarray((255 * lightness.T[::-1]).astype(np.uint8)).save(file, "JPEG", quality=80)
    return base64.b64encode(file.getvalue()).decode()


def _add_pitch(line: Line, frames: npt.NDArray[np.float32]) -> None:
    """The path lies in a box of 1000 by 100, on a log scale."""
    loudness, pitch = frames[:, : features.MELS].max(1), frames[:, features.LOG_PITCH]
    is_loud = loudness > loudness.max() - 0.7 * _RANGE
    voiced = np.flatnonzero(is_loud & (frames[:, features.VOICING] > _LEAST_VOICING))
    breaks = (np.diff(voiced) > 1) | (np.abs(np.diff(pitch[voiced])) > _LARGEST_PITCH_STEP)
    runs = [run for run in np.split(voiced, np.flatnonzero(breaks) + 1) if len(run) >= 4]
    if not runs:
        return
    kept = pitch[np.concatenate(runs)]
    middle, half = (kept.max() + kept.min()) / 2, 0.6 * max(np.ptp(kept), _LEAST_PITCH_RANGE)
    x = 1000 * (np.arange(len(frames)) + 0.5) / len(frames)
    y = 50 - 50 * (pitch - middle) / half
    line.pitch = "".join("M" + " ".join(f"{x[n]:.1f},{y[n]:.1f}" for n in run) for run in runs)
    line.pitch_range = round(float(np.exp(middle - half))), round(float(np.exp(middle + half)))
