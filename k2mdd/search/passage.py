"""Cuts a long reading into excerpts, and settles how its numbers were read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from k2mdd.emissions import PHONES, Emissions, Stream
from k2mdd.grammar import Grammar, Miscues
from k2mdd.graphs.compiler import GraphCompiler
from k2mdd.graphs.sentences import Leeway
from k2mdd.graphs.units import Kind
from k2mdd.lang import Prompt, Word
from k2mdd.lang.prompt import Rewording
from k2mdd.search.decode import BEST_PATH_BEAM
from k2mdd.search.evidence import SOUNDS, Excerpt
from k2mdd.search.findings import Pass

# A search costs frames times words, so one excerpt is at most this long.
_MOST_SECONDS, _MOST_WORDS = 27, 400
# Seconds, words, and whether they must be read plainly, which is six times as quick to search.
# The last finds a lost place.
_LOOK_AHEADS = (9.6, 56, True), (9.6, 80, False), (24, _MOST_WORDS, False)
_PLAINLY_READ = 0.75  # of the words before a cut, and of the speech
_ANCHOR_WORDS = 3  # well-read words in a row that fix a place in the text
_LEAST_MATCH = 0.4  # of such a word's posteriors, against those of the likeliest sounds
_LONG_PAUSE_SECONDS = 3
_REWORDING_COST = 1.0


class _Span(NamedTuple):
    first_word: int
    end_word: int
    first_frame: int
    end_frame: int


class Passage(NamedTuple):
    excerpts: list[Excerpt]
    unread: Prompt  # the words after the last excerpt
    stream: Stream
    speech: int  # frames, with those that are in no excerpt

    @property
    def words(self) -> list[Word]:
        prompts = (*(excerpt.prompt for excerpt in self.excerpts), self.unread)
        return [word for prompt in prompts for word in prompt.words]

    def first_word(self, part: int) -> int:
        return sum(len(excerpt.plans) for excerpt in self.excerpts[:part])


class PassageCutter:
    def __init__(self, stream: Stream, grammar: Grammar) -> None:
        self._stream, self._grammar = stream, grammar
        # A skip cannot be undone, and a refrain must not pass for its next occurrence.
        canonical = Grammar(language=grammar.language, miscues=Miscues(omit=1e-7, stop=0.2))
        self._compiler = GraphCompiler(stream, canonical)
        self._plain = GraphCompiler(stream, replace(canonical, miscues=Miscues(omit=0, stop=0.2)))

    def cut(self, prompt: Prompt, emissions: Emissions, speech: int) -> Passage:
        """Speech that follows no part of the text, such as an introduction, is in no excerpt."""
        spans = list(self._spans(prompt, emissions))
        frames = [emissions.part(span.first_frame, span.end_frame) for span in spans]
        parts = [
            self._as_read(prompt.part(span.first_word, span.end_word), part)
            for span, part in zip(spans, frames, strict=True)
        ]
        unread = Prompt(prompt.text, prompt.words[spans[-1].end_word if spans else 0 :])
        plans = self._grammar.matcher.plans_in_parts([*parts, unread])
        neighbours = [(number > 0, number < len(parts) - 1) for number in range(len(parts))]
        excerpts = list(map(Excerpt, parts, plans, frames, neighbours))
        return Passage(excerpts, unread, self._stream, speech)

    def _spans(self, prompt: Prompt, emissions: Emissions) -> Iterator[_Span]:
        word, frame, most_frames = 0, 0, self._stream.frames(_MOST_SECONDS)
        while len(emissions) - frame > most_frames and word < len(prompt.words):
            for seconds, words, is_plain in _LOOK_AHEADS:
                window = emissions.part(frame, frame + self._stream.frames(seconds))
                if anchor := self._anchor(prompt.part(word, word + words), window, is_plain):
                    yield _Span(word, word + anchor[0], frame, frame + anchor[1])
                    word, frame = word + anchor[0], frame + anchor[1]
                    break
            else:
                frame += most_frames * 2 // 3
        if word < len(prompt.words):
            yield _Span(word, min(word + _MOST_WORDS, len(prompt.words)), frame, len(emissions))

    def _anchor(self, prompt: Prompt, window: Emissions, is_plain: bool) -> tuple[int, int] | None:
        """A word and the frame at which to cut before it: late in the window, best in a pause."""
        log_probs = window.streams[PHONES]
        if (log_probs.argmax(1) > 0).sum() < _ANCHOR_WORDS:
            return None
        compiler = self._plain if is_plain else self._compiler
        path = _search(compiler, [prompt], window, Leeway(only_omissions=is_plain)).path
        size, inside = len(prompt.words), path.select(path.site >= 0)
        rows, unit = inside.frames(np.zeros(1, dtype=np.int64))
        labels = inside.label[unit].clip(0, log_probs.shape[1] - 1)
        matched, likeliest = log_probs[rows, labels].exp(), log_probs[rows, 1:].amax(1).exp()
        surplus = (matched - _LEAST_MATCH * likeliest).cpu().numpy()
        clean = np.bincount(inside.word[unit], surplus, size) > 0
        clean[inside.word[inside.kind == Kind.UNNAMED]] = False
        ends = np.zeros(size, dtype=int)
        ends[inside.word] = inside.end
        sounds = path.start[path.label > 0]
        resumes = np.append(sounds, len(window))[np.searchsorted(sounds, ends)]
        usable = np.convolve(clean, np.ones(min(size, _ANCHOR_WORDS)))[:size]
        usable = (usable == min(size, _ANCHOR_WORDS)) & (
            ends < len(window) - self._stream.frames(0.6)
        )
        # However few words come before a long silence, they are all that it can cut off.
        usable |= clean & (resumes - ends > self._stream.frames(_LONG_PAUSE_SECONDS))
        for other in prompt.rewordings:
            usable[other.start : other.end - 1] = False
        if not usable.any():
            return None
        # Unless the next word is sure too, the cut could take a piece of it.
        pause = np.minimum(resumes - ends, self._stream.frames(0.18))
        safe = np.append(clean[1:], True) | (pause > self._stream.frames(0.09))
        merit = ends + 25 * pause + len(window) * safe
        best = int(np.where(usable, merit, -1).argmax())
        cut = int(ends[best] + resumes[best]) // 2
        if is_plain:
            explained = (clean[inside.word[unit]] & (rows < cut)).sum()
            speech = int((log_probs[:cut].argmax(1) > 0).sum())
            if min(clean[: best + 1].mean(), explained / max(speech, 1)) < _PLAINLY_READ:
                return None
        return best + 1, cut

    def _as_read(self, prompt: Prompt, emissions: Emissions) -> Prompt:
        if not prompt.rewordings:
            return prompt
        forms = [prompt, *(prompt.reworded([other]) for other in prompt.rewordings)]
        default, *others = self._fit(forms, emissions)
        best: dict[int, tuple[float, Rewording]] = {}
        for fit, other in zip(others, prompt.rewordings, strict=True):
            if fit > best.get(other.start, (default + _REWORDING_COST,))[0]:
                best[other.start] = fit, other
        return prompt.reworded([other for _, other in best.values()])

    def _fit(self, forms: Sequence[Prompt], emissions: Emissions) -> Iterator[float]:
        for first in range(0, len(forms), 16):
            lattices = _search(self._compiler, forms[first : first + 16], emissions, None).lattices
            yield from lattices.get_tot_scores(use_double_scores=True, log_semiring=True).tolist()


def _search(
    compiler: GraphCompiler, prompts: Sequence[Prompt], emissions: Emissions, leeway: Leeway | None
) -> Pass:
    graphs = compiler.compile_sites(
        prompts, compiler.sites(prompts), np.arange(len(prompts)), leeway
    )
    return Pass.search(SOUNDS, graphs, compiler.dense([emissions] * len(prompts)), BEST_PATH_BEAM)
