"""Part of a recording, as Kaldi data directories and TextGrids give it."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from k2mdd.data import audio
from k2mdd.data.containers import PLACEHOLDER_BYTES, cut_short
from k2mdd.data.decoding import Channels, decode
from k2mdd.data.pipes import Pipe
from k2mdd.errors import InputError
from k2mdd.settings import open_input

_OVERSHOOT_SECONDS = 0.5  # how far a span may pass its audio, as in Kaldi's extract-segments


@dataclass(frozen=True)
class ArkEntry:
    """A WAV file inside a Kaldi archive, which wav.scp names as `path:offset`."""

    path: Path
    offset: int

    def read(self, start: float, end: float | None) -> tuple[Channels, int]:
        """As `decode` does for a file."""
        with open_input(self.path) as file:
            status = os.fstat(file.fileno())
            file.seek(self.offset)
            promised = int.from_bytes(file.read(8)[4:], "little") + 8
        place, size = f"{self.path} at byte {self.offset}", status.st_size - self.offset
        try:  # absolute, so that no name is taken for a command
            version = status.st_ino, status.st_size, status.st_ctime_ns
            wave = _archived_wave(f"{self.path.absolute()}:{self.offset}", version)
        except RuntimeError:
            raise InputError(f"there is no 16-bit WAV audio in {place}") from None
        if size < promised < PLACEHOLDER_BYTES:  # which the library only warns of
            raise cut_short(f"the audio in {place}", size / promised)
        rate = round(wave.sample_freq)
        span = slice(round(start * rate), None if end is None else round(end * rate))
        return wave.data.numpy()[:, span] / np.float32(1 << 15), rate


@functools.lru_cache(1)  # the library reads a whole recording, which has many segments
def _archived_wave(entry: str, version: tuple[int, ...]) -> Any:
    import kaldi_native_io

    return kaldi_native_io.read_wave(entry)


@dataclass(frozen=True)
class Segment:
    origin: Path | ArkEntry | Pipe
    recording_id: str
    start: float = 0.0  # in seconds
    end: float | None = None  # None for the end of the recording
    channel: int | None = None  # from 0; None to mix them

    @property
    def file(self) -> Path | None:
        if isinstance(self.origin, Pipe):
            return None
        return self.origin if isinstance(self.origin, Path) else self.origin.path

    @property
    def duration(self) -> float | None:
        return None if self.end is None else self.end - self.start

    def load_audio(self) -> audio.Samples:
        origin = self.origin.fetch() if isinstance(self.origin, Pipe) else self.origin
        read = origin.read if isinstance(origin, ArkEntry) else functools.partial(decode, origin)
        channels, rate = read(self.start, self.end)
        if (self.channel or 0) >= len(channels):
            raise InputError(f"the recording {self.recording_id!r} has no channel {self.channel}")
        if self.start and not channels.size:
            raise InputError(f"the utterance starts at {self.start:g} s, after its audio has ended")
        if self.end is not None:
            clip_span(self.start, self.end - self.start, self.start + channels.shape[1] / rate)
        return audio.to_mono(channels if self.channel is None else channels[self.channel], rate)


def clip_span(start: float, duration: float, available: float) -> tuple[float, float]:
    """The start and duration of the part that lies in the audio, which must be nearly all."""
    end = start + duration
    first, last = max(start, 0.0), min(end, available)
    if not (first < last and first - start + end - last <= _OVERSHOOT_SECONDS):
        raise InputError(
            f"the utterance runs from {start:g} to {end:g} s, in audio of {available:g} s"
        )
    return round(first, 8), round(last - first, 8)


def channels_of(item: Any) -> list[int]:
    """Of a lhotse cut or supervision."""
    return list(item.channel) if isinstance(item.channel, list | tuple) else [item.channel]
