"""How correct readings fare in bad conditions: python conditions.py SENTENCES TALK [COUNT [NAME]]

SENTENCES is a table of correctly read sentences, and TALK a corpus of other people's speech.
The conditions are simulated. The codec needs the ffmpeg program. With NAME, only the clean
recordings and the conditions whose names hold it are measured.
"""

import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.signal
import soxr

from k2mdd import Detector, Result
from k2mdd.cli.table import format_table
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data.audio import SAMPLE_RATE, Samples, read_file

Condition = Callable[[Samples, Result], Samples]  # given the result on the clean recording
TALKERS = 6
rng = np.random.default_rng(0)


def level(samples: Samples) -> float:
    """Of the louder half, so that pauses do not count."""
    power = np.square(samples[: len(samples) // 320 * 320].reshape(-1, 320)).mean(1)
    return float(np.sqrt(power[power >= np.median(power)].mean()))


def mixed(samples: Samples, noise: Samples, decibels: float, margin: float = 0.0) -> Samples:
    padded = np.pad(samples, round(margin * SAMPLE_RATE))
    noise = np.resize(np.roll(noise, rng.integers(len(noise))), len(padded))
    return padded + noise * (level(samples) / noise.std() * 10 ** (-decibels / 20))


def reverberant(samples: Samples, seconds: float) -> Samples:
    times = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tail = rng.standard_normal(len(times)) * 10 ** (-3 * times / seconds)
    return scipy.signal.fftconvolve(samples, np.append(1, tail / np.linalg.norm(tail)))


def through_ffmpeg(samples: Samples, *options: str) -> Samples:
    command = ["ffmpeg", "-v", "error", "-f", "f32le", "-ar", str(SAMPLE_RATE), "-i", "-"]
    raw = samples.astype(np.float32).tobytes()
    return read_file(subprocess.check_output([*command, *options, "-"], input=raw))


def with_pauses(samples: Samples, result: Result, seconds: float, every: int) -> Samples:
    cuts = [round(word.end * SAMPLE_RATE) for word in result.words[every - 1 : -1 : every]]
    pause = np.zeros(round(seconds * SAMPLE_RATE), np.float32)
    return np.concatenate([part for piece in np.split(samples, cuts) for part in (piece, pause)])


def restarted(samples: Samples, result: Result, share: float) -> Samples:
    end = result.words[max(round(share * len(result.words)), 2) - 1].end
    return np.concatenate([samples[: round(end * SAMPLE_RATE)], np.zeros(4800), samples])


def whispered(samples: Samples) -> Samples:
    """Noise under each frame's smoothed spectrum, with less of the low frequencies."""
    spectrum = scipy.signal.stft(samples, nperseg=256)[2]
    envelope = scipy.signal.convolve(abs(spectrum), np.hanning(9)[:, None], "same")
    noise = scipy.signal.stft(rng.standard_normal(len(samples)), nperseg=256)[2]
    tilt = np.minimum(np.arange(len(envelope)) / 16, 1)[:, None]
    return scipy.signal.istft(envelope * noise * tilt, nperseg=256)[1]


def conditions(talk: Samples) -> dict[str, Condition]:
    white = rng.standard_normal(30 * SAMPLE_RATE)
    return {
        "clean": lambda x, _: x,
        "white noise, 15 dB down": lambda x, _: mixed(x, white, 15),
        "white noise, 0 dB down": lambda x, _: mixed(x, white, 0),
        "talk, 20 dB down": lambda x, _: mixed(x, talk, 20),
        "that talk, with 2 s before and after": lambda x, _: mixed(x, talk, 20, 2),
        "talk, 5 dB down": lambda x, _: mixed(x, talk, 5),
        "reverberation of 0.6 s": lambda x, _: reverberant(x, 0.6),
        "Opus at 8 kbit/s": lambda x, _: through_ffmpeg(x, "-b:a", "8k", "-f", "opus"),
        "telephone band": lambda x, _: soxr.resample(soxr.resample(x, 2, 1), 1, 2),
        "clipped, 30 dB too loud": lambda x, _: np.clip(x / abs(x).max() * 32, -1, 1),
        "slow: 1.6 times as long": lambda x, _: through_ffmpeg(
            x, "-af", "atempo=0.625", "-f", "wav"
        ),
        "halting: 0.7 s after every second syllable": lambda x, r: with_pauses(x, r, 0.7, 2),
        "a restart at halfway": lambda x, r: restarted(x, r, 0.5),
        "read twice": lambda x, r: restarted(x, r, 1),
        "child-like: every frequency times 1.35": lambda x, _: through_ffmpeg(
            x, "-af", "asetrate=21600,atempo=0.74", "-f", "wav"
        ),
        "whisper": lambda x, _: whispered(x),
    }


def row(name: str, results: list[Result]) -> list[object]:
    statuses = Counter(result.status for result in results)
    words = [word for result in results for word in result.words]
    shares = (round(100 * statuses[s] / len(results)) for s in ("ok", "off-script", "poor-audio"))
    flagged = round(100 * sum(word.error for word in words) / len(words), 1) if words else None
    return [name, *shares, flagged]


def main(sentences: Path, others: Path, count: str = "40", only: str = "") -> None:
    detector = Detector()
    distinct = {utterance.source: utterance for utterance in reversed([*read_corpus(sentences)])}
    chosen = random.Random(0).sample(list(distinct.values()), int(count))
    long_ones = [utterance for utterance in read_corpus(others) if len(utterance.text) > 12]
    voices = [utterance.load_audio() for utterance in random.Random(0).sample(long_ones, 48)]
    talkers = (np.concatenate([v / level(v) for v in voices[n::TALKERS]]) for n in range(TALKERS))
    talk = sum(np.resize(talker, 40 * SAMPLE_RATE) for talker in talkers)
    takes = [(u.load_audio(), u.text) for u in chosen]
    takes = [(x, text, detector.detect(x, text, SAMPLE_RATE)) for x, text in takes]
    rows = [["% of recordings", "judged", "off-script", "poor-audio", "% of words flagged"]]
    for name, change in conditions(talk).items():
        if name != "clean" and only not in name:
            continue
        changed = ((change(x, clean), text) for x, text, clean in takes if clean.words)
        rows.append(row(name, [detector.detect(x, text, SAMPLE_RATE) for x, text in changed]))
    others_texts = (text for _, text, _ in (*takes[1:], takes[0]))
    swapped = zip(takes, others_texts, strict=True)
    results = [detector.detect(x, text, SAMPLE_RATE) for (x, _, _), text in swapped]
    print(format_table([*rows, row("another sentence's prompt", results)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
