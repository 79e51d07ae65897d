"""Whether there was speech, and whether it was the prompt."""

import functools
from dataclasses import dataclass

import numpy as np

from k2mdd.emissions import CTC, PHONES, Emissions, Stream
from k2mdd.grammar import load_grammar
from k2mdd.grammar.matching import Matcher
from k2mdd.graphs.units import Array, Kind, spread
from k2mdd.result import Status
from k2mdd.search.evidence import Evidence

_LEAST_SPEECH_SECONDS = 0.09
_LEAST_EXPLAINED = 0.55
_LEAST_STRANGE_SOUNDS = 6  # more than one wrong syllable has
_BEYOND_DOUBT = 0.8  # a share that needs no second look
_POOR_MATCH = 0.2  # of the likeliest sound's posterior


def speech_frames(emissions: Emissions) -> int:
    return int((emissions.streams[PHONES][:, 0] < np.log(0.5)).sum())


@functools.lru_cache(16)
def _usual_errors(matcher: Matcher) -> Array:
    """[expected, heard]: what the default grammar has and this one lacks.

    An accent must not make speech off-script just because a grammar has few rules.
    """
    labels = matcher.language.phone_labels
    table = np.zeros((len(labels) + 1, len(labels) + 1), dtype=bool)
    for own in (load_grammar("default", matcher.language.code).matcher, matcher):
        for entry in (entry for entry in own.rules if not entry.rewrites.on_tones):
            for source, outputs in entry.rewrites.outputs.items():
                for output in (output for output in outputs if len(output) == len(source) == 1):
                    table[labels[source[0]], labels[output[0]]] = own is not matcher
    if table.any():  # a vowel follows its consonant
        forms = [labels[form] for form in set(matcher.language.agreement.values())]
        table[np.ix_(forms, forms)] = True
    return table


def _due(evidence: Evidence, index: int) -> Array:
    """The prompt's phone at each frame of one utterance, or 0."""
    sites, first = evidence.sites, evidence.batch.starts[index]
    own = np.arange(*np.searchsorted(sites.utterance, [index, index + 1]))
    own = own[sites.is_phone[own]]
    lengths = sites.end[own] - sites.start[own]
    due = np.zeros(evidence.batch.ends[index] - first, dtype=np.int64)
    due[spread(sites.start[own] - first, lengths)] = sites.expected[own].repeat(lengths)
    return due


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
        best = posteriors[:, 1:].max(axis=1) * is_speech
        aligned = posteriors[np.arange(len(label)), label.clip(0, posteriors.shape[1] - 1)]
        aligned = aligned * ~strange
        if aligned @ is_speech < _BEYOND_DOUBT * best.sum() and not self.stream.speller:
            usual = _usual_errors(evidence.batch.grammar.matcher)[_due(evidence, index)]
            aligned = np.maximum(aligned, (posteriors * usual).max(axis=1))
            strange &= aligned < 0.5
        own = is_speech & ~strange & (kind > Kind.LINK)
        self.explained += int(own.sum())
        self.strange_sounds += len(np.unique(first[strange]))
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
