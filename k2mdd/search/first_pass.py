"""The first pass: one graph for each sentence, with the grammar's named rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from k2mdd.arrays import Bools, spread, totals
from k2mdd.emissions import CTC, EmissionBatch
from k2mdd.graphs.compiler import GraphCompiler
from k2mdd.graphs.dense import dense_rows
from k2mdd.graphs.sentences import Leeway
from k2mdd.graphs.sites import Sites
from k2mdd.graphs.units import PAUSE, Kind
from k2mdd.lang import Prompt
from k2mdd.search.alignment import Choice, best_paths
from k2mdd.search.decode import BEAM
from k2mdd.search.durations import Timing, evened, has_syllables, omission_log_odds
from k2mdd.search.evidence import SOUNDS
from k2mdd.search.findings import Pass, Path

# Miscue branches make a graph six times as large. They are searched only where they may repay
# their prior: where "any sound" beats the best plain path by this much within `_STRETCH` seconds,
_UNEXPLAINED, _STRETCH = 4.5, 0.36
# where the likeliest sounds beat it by this much in a word with hardly more frames than phones,
_SQUEEZED = 4.5
# or where durations add this much to the omission of such a word, or of a longer one.
_SUSPECT_LOG_ODDS = 2.0, 4.5
_NEVER = -30.0  # log odds
_NEAR, _MOST_LOCAL = 2, 0.6  # words to either side, and their share of the utterance
_SHORTEST_FALSE_START = 0.36  # seconds
_MOST_OMITTED = 0.1  # of the words, in a reading that counts as whole


class Batch(NamedTuple):
    """Prompts with their frames, and `scores`, (rows, columns), in the compiler's labels."""

    compiler: GraphCompiler
    prompts: Sequence[Prompt]
    sites: Sites
    frames: EmissionBatch
    scores: torch.Tensor

    @classmethod
    def of(
        cls, compiler: GraphCompiler, prompts: Sequence[Prompt], sites: Sites, frames: EmissionBatch
    ) -> "Batch":
        return cls(compiler, prompts, sites, frames, compiler.columns.scores(frames.streams))

    def search(
        self,
        name: str,
        beam: float = BEAM,
        only: Bools | None = None,
        leeway: Leeway | None = None,
    ) -> Pass:
        chosen = np.arange(len(self.prompts)) if only is None else np.flatnonzero(only)
        graphs = self.compiler.compile_sites(self.prompts, self.sites, chosen, leeway)
        dense = dense_rows(self.scores, self.frames.starts[chosen], self.frames.ends[chosen])
        return Pass.search(name, graphs, dense, beam)

    def timed(self, path: Path) -> Path:
        """`path`, with boundaries between syllables that the search could not place."""
        return evened(path) if has_syllables(self.frames, self.compiler.stream) else path


class FirstPass(NamedTuple):
    """In each, every utterance has one lattice."""

    aligning: tuple[Pass, ...]
    deciding: tuple[Pass, ...]


def first_pass(batch: Batch) -> FirstPass:
    plain, stream = batch.search(SOUNDS), batch.compiler.stream
    path = batch.timed(plain.path)
    timing = Timing.of(path, batch.sites, batch.frames.starts, stream)
    omission = omission_log_odds(timing, batch.sites, batch.frames, stream)
    suspects = omission > np.where(timing.is_squeezed, *_SUSPECT_LOG_ODDS)
    words = _unexplained_words(path, batch, timing, suspects)
    unexplained = np.logical_or.reduceat(words, batch.sites.first_word)
    if not unexplained.any():
        return FirstPass((plain,), (plain,))
    wide = _with_miscues(batch, unexplained, Leeway(words, omission))
    if (doubted := _doubted_omissions(wide, batch.sites)).any():
        again = np.logical_or.reduceat(doubted, batch.sites.first_word)
        closed = Leeway(words, np.where(doubted, _NEVER, omission))
        wide = [*(search.only(~again) for search in wide), *_with_miscues(batch, again, closed)]
    # The plain lattice decides if it can hold what was heard. "Any sound" is only worth the
    # difference where a catch-all goes on to name it.
    path = Path.join([search.path for search in wide])
    needed = path.kind >= Kind.OMIT
    needed |= (path.kind == Kind.UNNAMED) & bool(batch.compiler.grammar.catch_all)
    is_wide = _have(path, needed, batch) | (unexplained & ~_have(plain.path, slice(None), batch))
    deciding = plain.only(~is_wide), *(search.only(is_wide) for search in wide)
    return FirstPass((plain.only(~unexplained), *wide), deciding)


def _doubted_omissions(passes: Sequence[Pass], sites: Sites) -> Bools:
    """The words that a best path omits, though most paths omit neither them nor a neighbour."""
    path, slips = best_paths(passes)
    choice, is_omitted = Choice.of(path, slips, sites), np.zeros(len(sites.plans), dtype=bool)
    is_omitted[spread(sites.first_word[path.utterance] + path.word, path.span)] = True
    instead = np.convolve(choice.omission * ~is_omitted, np.ones(3))[1:-1]
    return np.asarray(is_omitted & (choice.omission + instead < 0.5))


def _with_miscues(batch: Batch, utterances: Bools, leeway: Leeway) -> list[Pass]:
    """Much extra speech may be a false start. That counts if the whole text follows it."""
    wide, stream = batch.search(SOUNDS, only=utterances, leeway=leeway), batch.compiler.stream
    path = wide.path
    extra = totals(
        path.utterance, (path.end - path.start) * (path.kind >= Kind.REPEAT), len(utterances)
    )
    suspected = extra >= stream.frames(_SHORTEST_FALSE_START)
    if not (suspected.any() and batch.compiler.grammar.miscues.repeat):
        return [wide]
    again = batch.search(SOUNDS, only=suspected, leeway=Leeway(false_starts=True))
    omitted = totals(again.path.utterance, again.path.span, len(utterances))
    is_whole = suspected & (omitted <= _MOST_OMITTED * batch.sites.word_counts)
    return [wide.only(~is_whole), again.only(is_whole)]


def _have(path: Path, rows: Bools | slice, batch: Batch) -> Bools:
    """Which utterances have some of those rows."""
    return np.isin(np.arange(len(batch.prompts)), path.utterance[rows])


def _unexplained_words(path: Path, batch: Batch, timing: Timing, suspects: Bools) -> Bools:
    """Those at or near which the plain path fits badly; all of an utterance that has many."""
    stream, frames, sites = batch.compiler.stream, batch.frames, batch.sites
    (rows, unit), scores = path.frames(frames.starts), batch.scores
    taken = scores[rows, path.label[unit]]
    if stream.topology == CTC:
        taken = torch.maximum(taken, scores[rows, PAUSE])
    anything = scores[:, [PAUSE, stream.any_consonant, stream.any_vowel]].amax(1)
    likeliest = scores[:, : stream.any_consonant].amax(1)
    rivals = torch.stack([anything, likeliest], dim=1)[rows, :]
    shortfall = np.full((len(scores), 2), _UNEXPLAINED + 1)  # stays where no path fits
    shortfall[rows] = (rivals - taken[:, None]).clamp(min=0).cpu().numpy()
    running = np.append(0, shortfall[:, 0].cumsum())
    limit = np.repeat(frames.ends, frames.ends - frames.starts)
    ahead = np.minimum(np.arange(len(limit)) + stream.frames(_STRETCH), limit)
    opens = running[ahead] - running[:-1] > _UNEXPLAINED
    is_bad = np.maximum.accumulate(ahead * opens) > np.arange(len(opens))

    size, word = len(sites.plans), (sites.first_word[path.utterance] + path.word)[unit]
    utterance = np.repeat(np.arange(len(frames.starts)), sites.word_counts)
    # A pause counts with the word after it, and the last one with the word before.
    word = np.minimum(word, (sites.first_word + sites.word_counts - 1)[path.utterance[unit]])
    in_word = path.site[unit] >= 0
    is_squeezed = timing.is_squeezed | (stream.topology == CTC)
    is_squeezed &= totals(word, shortfall[rows, 1] * in_word, size) > _SQUEEZED
    marked = is_squeezed | (totals(word, is_bad[rows] & (shortfall[rows, 0] > 0), size) > 0)
    marked |= suspects | ~_have(path, slice(None), batch)[utterance]
    for _ in range(_NEAR):
        joined = np.diff(utterance) == 0
        marked = (
            marked | np.append(marked[1:] & joined, False) | np.append(False, marked[:-1] & joined)
        )
    return np.asarray(
        marked | (totals(utterance, marked) > _MOST_LOCAL * sites.word_counts)[utterance]
    )
