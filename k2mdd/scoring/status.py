"""Whether there was speech, and whether it was the prompt."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from k2mdd.arrays import Bools, Ints, spread
from k2mdd.emissions import CTC, Stream
from k2mdd.grammar import load_grammar
from k2mdd.grammar.matching import Matcher
from k2mdd.graphs.units import Kind
from k2mdd.result import Status
from k2mdd.search.evidence import Evidence

_LEAST_SPEECH_SECONDS = 0.09
_LEAST_EXPLAINED = 0.55
_LEAST_STRANGE_SOUNDS = 6  # more than one wrong syllable has
_BEYOND_DOUBT = 0.8  # a share that needs no second look
_BRIEF_SECONDS = 0.4
_LEAST_READ = 0.7  # of the words
_FEW_WORDS = 4
_NEARLY_ALL, _MANY_WORDS = 0.9, 8
_LENIENCE, _LEAST_EXPLAINED_IF_WHOLE = 0.75, 0.5
_POOR_MATCH = 0.2  # of the likeliest sound's posterior


@functools.lru_cache(16)
def _usual_errors(matcher: Matcher) -> Bools:
    """[expected, heard]: what the default grammar has and this one lacks.

    An accent must not make speech off-script just because a grammar has few rules.
    """
    labels = matcher.language.phone_labels
    table = np.zeros((len(labels) + 1, len(labels) + 1), dtype=bool)
    for rules in (load_grammar("default", matcher.language.reference).matcher, matcher):
        for entry in (entry for entry in rules.rules if not entry.rewrites.on_tones):
            for source, outputs in entry.rewrites.outputs.items():
                for output in (output for output in outputs if len(output) == len(source) == 1):
                    table[labels[source[0]], labels[output[0]]] = rules is not matcher
    if table.any():  # a vowel follows its consonant
        forms = [labels[form] for form in set(matcher.language.agreement.values())]
        table[np.ix_(forms, forms)] = True
    return table


def _due(evidence: Evidence, index: int) -> Ints:
    """The prompt's phone at each frame of one utterance, or 0."""
    sites, alignment, first = evidence.sites, evidence.alignment, evidence.frames.starts[index]
    site = np.arange(*np.searchsorted(sites.utterance, [index, index + 1]))
    site = site[sites.is_phone[site]]
    lengths = alignment.end[site] - alignment.start[site]
    due = np.zeros(evidence.frames.ends[index] - first, dtype=np.int64)
    due[spread(alignment.start[site] - first, lengths)] = sites.expected[site].repeat(lengths)
    return due


def background(evidence: Evidence, index: int) -> Bools:
    """Which frames of one utterance lie before or after the reading.

    A brief sound that is joined to the first or last word is the reader's own.
    """
    kind = evidence.alignment.kind[evidence.frames.starts[index] : evidence.frames.ends[index]]
    aside = np.zeros(len(kind), dtype=bool)
    if len(read := np.flatnonzero((kind > Kind.LINK) & (kind < Kind.REPEAT))):
        for outward in (np.arange(read[0])[::-1], np.arange(read[-1] + 1, len(kind))):
            is_extra = kind[outward] == Kind.INSERT
            is_brief = is_extra.sum() <= evidence.stream.frames(_BRIEF_SECONDS)
            is_beyond = np.logical_or.accumulate(is_extra) & ~(is_brief & is_extra[:1].any())
            aside[outward] = is_beyond | (kind[outward] == Kind.LINK)
    return aside


class Coverage(NamedTuple):
    """How much of some speech the prompt's own sounds account for."""

    explained: int = 0  # frames
    strange_sounds: int = 0  # on arcs that take any sound
    poor_sounds: int = 0  # with the words that were passed over
    matched: float = 0.0  # the summed posteriors of the aligned sounds
    attainable: float = 0.0  # and of the likeliest ones

    @property
    def share(self) -> float:
        return self.matched / (self.attainable or 1)


class Fit(NamedTuple):
    whole: Coverage = Coverage()
    reading: Coverage = Coverage()  # without the background
    background: int = 0  # frames of speech
    spoken: int = 0  # words
    wrong: int = 0  # frames

    @property
    def share(self) -> float:
        return self.reading.share

    @classmethod
    def total(cls, fits: Sequence["Fit"]) -> "Fit":
        wholes, readings, *counts = zip(cls(), *fits, strict=True)
        coverages = (Coverage(*map(sum, zip(*c, strict=True))) for c in (wholes, readings))
        return cls._make((*coverages, *map(sum, counts)))

    @classmethod
    def of(cls, evidence: Evidence, index: int) -> "Fit":
        alignment, stream, sites = evidence.alignment, evidence.stream, evidence.sites
        rows = slice(evidence.frames.starts[index], evidence.frames.ends[index])
        posteriors, kind = evidence.phone_posteriors[rows], alignment.kind[rows]
        first, is_speech = alignment.run[rows, 0], posteriors[:, 0] < 0.5
        label = (
            alignment.label[rows] if stream.speller else sites.names.phone_of[alignment.sound[rows]]
        )
        strange = (kind == Kind.UNNAMED) | (kind == Kind.INSERT)
        best = posteriors[:, 1:].max(axis=1) * is_speech
        aligned = (
            posteriors[np.arange(len(label)), label.clip(0, posteriors.shape[1] - 1)] * ~strange
        )
        if aligned @ is_speech < _BEYOND_DOUBT * best.sum() and not stream.speller:
            usual = _usual_errors(evidence.grammar.matcher)[_due(evidence, index)]
            aligned = np.maximum(aligned, (posteriors * usual).max(axis=1))
            strange &= aligned < 0.5
        explained = is_speech & ~strange & (kind > Kind.LINK)
        matched = np.where(kind == Kind.WILDCARD, best, aligned) * explained
        poor = (matched < _POOR_MATCH * best) & (alignment.label[rows] > 0)
        passed_over = int(alignment.miscues.span[alignment.miscues.utterance == index].sum())

        def coverage(counted: Bools) -> Coverage:
            sounds = (len(np.unique(first[frames & counted])) for frames in (strange, poor))
            counts = int(explained.sum()), next(sounds), next(sounds) + passed_over
            return Coverage(*counts, float(matched.sum()), float(best @ counted))

        aside, whole = background(evidence, index), coverage(np.ones_like(poor))
        reading = coverage(~aside) if aside.any() else whole
        spoken = int(sites.word_counts[index]) - passed_over
        wrong = int(((kind == Kind.ERROR) | (kind == Kind.UNNAMED)).sum())
        return cls(whole, reading, int((aside & is_speech).sum()), spoken, wrong)

    def status(self, stream: Stream, speech: int, words: int, least_share: float) -> Status:
        """`speech` is in frames, and `words` are all of the prompt's."""
        least = 1 if stream.topology == CTC else stream.frames(_LEAST_SPEECH_SECONDS)
        # Noise may pass for speech in a few frames, but not for any sound in particular.
        is_faint = self.whole.attainable < least - 1 and self.whole.share < _POOR_MATCH
        if speech < least or (is_faint and speech < 2 * least):
            return "no-speech"
        # Some words of any text can be found in other speech, so most of them must be,
        # and a few must be found without errors.
        is_read = self.spoken >= _LEAST_READ * words and self.reading.share >= least_share
        is_read &= words >= _FEW_WORDS or not self.wrong
        if is_read and self.reading.explained >= _LEAST_EXPLAINED * (speech - self.background):
            return "ok"
        # Noise spoils the fit, but only the right text has nearly all of its many words found,
        # or all of its few words with no other sound.
        is_whole = self.spoken >= max(_NEARLY_ALL * words, _MANY_WORDS)
        is_whole |= self.spoken == words and not (self.wrong or self.whole.strange_sounds)
        is_whole &= self.reading.explained >= _LEAST_EXPLAINED_IF_WHOLE * (speech - self.background)
        if is_whole and self.reading.share >= _LENIENCE * least_share:
            return "ok"
        whole = self.whole
        is_strange = whole.explained < _LEAST_EXPLAINED * speech
        if is_strange and whole.strange_sounds >= _LEAST_STRANGE_SOUNDS:
            return "off-script"
        if whole.share < least_share and whole.poor_sounds >= _LEAST_STRANGE_SOUNDS:
            return "off-script"
        if self.spoken or whole.strange_sounds:
            return "ok"
        # A path may pass over the spikes of another text as blanks, and so hold no sound at all.
        is_other_text = stream.topology == CTC and speech >= _LEAST_STRANGE_SOUNDS
        return "off-script" if is_other_text else "no-speech"
