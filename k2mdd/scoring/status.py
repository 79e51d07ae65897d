"""Whether there was speech, and whether it was the prompt."""

from dataclasses import dataclass

import numpy as np

from k2mdd.emissions import CTC, PHONES, Emissions, Stream
from k2mdd.graphs.units import Kind
from k2mdd.result import Status
from k2mdd.search.evidence import Evidence

_LEAST_SPEECH_SECONDS = 0.09
_LEAST_EXPLAINED = 0.55
_LEAST_STRANGE_SOUNDS = 6  # more than one wrong syllable has
_POOR_MATCH = 0.2  # of the likeliest sound's posterior


def speech_frames(emissions: Emissions) -> int:
    return int((emissions.streams[PHONES][:, 0] < np.log(0.5)).sum())


@dataclass
class Fit:
    """How much of an utterance's speech the prompt's own sounds account for."""

    stream: Stream
    speech: int  # frames
    explained: int = 0
    strange_sounds: int = 0  # on arcs that take any sound
    poor_sounds: int = 0  # with the words that were passed over
    matched: float = 0.0  # the summed posteriors of the aligned sounds
    attainable: float = 0.0  # and of the likeliest ones

    @property
    def share(self) -> float:
        return self.matched / (self.attainable or 1)

    def add(self, evidence: Evidence, index: int) -> None:
        rows = slice(evidence.batch.starts[index], evidence.batch.ends[index])
        posteriors = evidence.streams[PHONES][rows].exp().cpu().numpy()
        kind, first = evidence.frame_kind[rows], evidence.frame_run[rows, 0]
        is_speech, label = posteriors[:, 0] < 0.5, evidence.frame_label[rows]
        strange = (kind == Kind.UNNAMED) | (kind == Kind.INSERT)
        own = is_speech & ~strange & (kind > Kind.LINK)
        self.explained += int(own.sum())
        self.strange_sounds += len(np.unique(first[strange]))
        best = posteriors[:, 1:].max(axis=1) * is_speech
        aligned = posteriors[np.arange(len(label)), label.clip(0, posteriors.shape[1] - 1)]
        matched = np.where(kind == Kind.WILDCARD, best, aligned) * own
        self.matched += float(matched.sum())
        self.attainable += float(best.sum())
        self.poor_sounds += len(np.unique(first[(matched < _POOR_MATCH * best) & (label > 0)]))
        self.poor_sounds += sum(miscue.span for miscue in evidence.miscues.get(index, ()))

    def status(self, anything_read: bool, least_share: float) -> Status:
        least = 1 if self.stream.topology == CTC else self.stream.frames(_LEAST_SPEECH_SECONDS)
        if self.speech < least:
            return "no-speech"
        is_strange = self.explained < _LEAST_EXPLAINED * self.speech
        if is_strange and self.strange_sounds >= _LEAST_STRANGE_SOUNDS:
            return "off-script"
        if self.share < least_share and self.poor_sounds >= _LEAST_STRANGE_SOUNDS:
            return "off-script"
        return "ok" if anything_read or self.strange_sounds else "no-speech"
