"""Whether there was speech, and whether it was the prompt."""

from dataclasses import dataclass

import numpy as np

from k2mdd.emissions import CTC, PHONES, Emissions, Stream
from k2mdd.graphs.units import Kind
from k2mdd.result import Status
from k2mdd.search.evidence import Evidence

_LEAST_SPEECH_SECONDS = 0.09
_LEAST_EXPLAINED = 0.55
_LEAST_STRANGE_SOUNDS = 6  # more than one or two wrong syllables have


def speech_frames(emissions: Emissions) -> int:
    return int((emissions.streams[PHONES][:, 0] < np.log(0.5)).sum())


@dataclass
class Fit:
    """How much of an utterance's speech the prompt's own sounds account for."""

    stream: Stream
    speech: int  # frames
    explained: int = 0
    strange_sounds: int = 0

    def add(self, evidence: Evidence, index: int) -> None:
        rows = slice(evidence.batch.starts[index], evidence.batch.ends[index])
        kind, first = evidence.frame_kind[rows], evidence.frame_run[rows, 0]
        is_speech = (evidence.streams[PHONES][rows, 0] < np.log(0.5)).cpu().numpy()
        strange = (kind == Kind.UNNAMED) | (kind == Kind.INSERT)
        self.explained += int((is_speech & ~strange & (kind > Kind.LINK)).sum())
        self.strange_sounds += len(np.unique(first[strange]))

    def status(self, anything_read: bool) -> Status:
        least = 1 if self.stream.topology == CTC else self.stream.frames(_LEAST_SPEECH_SECONDS)
        if self.speech < least:
            return "no-speech"
        is_strange = self.explained < _LEAST_EXPLAINED * self.speech
        if is_strange and self.strange_sounds >= _LEAST_STRANGE_SOUNDS:
            return "off-script"
        return "ok" if anything_read or self.strange_sounds else "no-speech"
