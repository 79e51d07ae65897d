"""Fits `_IF_LONGER` of search/durations.py: python fit_omissions.py MODEL SENTENCES CORPUS

SENTENCES is correctly read Mandarin that MODEL has not learnt from. CORPUS supplies slow speech:
single words, and isolated syllables that are joined. An unspoken syllable is added to each prompt.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.special

from k2mdd import Detector
from k2mdd.arrays import totals
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data.audio import Samples
from k2mdd.emissions import Emissions
from k2mdd.graphs.sentences import Leeway
from k2mdd.lang import Prompt, Word
from k2mdd.search.durations import Timing, evened, omission_signs
from k2mdd.search.evidence import SOUNDS, Excerpt
from k2mdd.search.searcher import Searcher

Trial = tuple[Prompt, Emissions, int]  # with the unspoken word's place, or -1
PHRASES, BATCH, BEAM = 250, 32, 20.0
OMITTED_SHARE = 0.015  # of the words that are not squeezed, as the fit weighs them
LABEL_NOISE = 0.001  # readers do omit words
rng = random.Random(0)


def slow_phrases(corpus: Path) -> Iterator[tuple[str, Samples]]:
    voices, words = defaultdict(list), []
    for utterance in read_corpus(corpus):
        if utterance.text.isascii():
            voices[utterance.speaker].append(utterance)
        elif len(utterance.text) <= 4:
            words.append(utterance)
    yield from ((word.text, word.load_audio()) for word in rng.sample(words, 2 * PHRASES))
    for _ in range(PHRASES):
        syllables = rng.sample(rng.choice(list(voices.values())), rng.randint(1, 4))
        yield " ".join(u.text for u in syllables), np.hstack([u.load_audio() for u in syllables])


def with_unspoken(prompt: Prompt, short: list[Word]) -> tuple[Prompt, int]:
    """With a syllable that hides easily: a short one, its neighbour again, or one that blends."""
    place = rng.randrange(len(prompt.words)) + 1
    before = prompt.words[place - 1]
    blending = [w for w in short if w.readings[0].phones[0] == before.readings[0].phones[-1]]
    added = rng.choice(rng.choice([short, blending or short, blending or [before]]))
    return Prompt("", (*prompt.words[:place], added, *prompt.words[place:])), place


def observed(searcher: Searcher, trials: list[Trial]) -> np.ndarray:
    """A row for each word that counts: if it is unspoken, the lattice's log odds, and its signs."""
    plans, stream = searcher.grammar.matcher.plans, searcher.compiler.stream
    batch = searcher.batch([Excerpt(prompt, plans(prompt), frames) for prompt, frames, _ in trials])
    sites, path = batch.sites, evened(batch.search(SOUNDS).path)
    timing = Timing.of(path, sites, batch.frames.starts, stream)
    slips = batch.search(SOUNDS, BEAM, leeway=Leeway()).slips
    slips = slips.select(slips.is_omission)
    word = sites.first_word[slips.utterance] + slips.word
    omitted = totals(word, slips.posterior, len(sites.plans))
    place = np.repeat([place for *_, place in trials], sites.word_counts)
    is_unspoken = np.arange(len(place)) - sites.first_word.repeat(sites.word_counts) == place
    signs = omission_signs(timing, sites, batch.frames, stream)
    rows = np.column_stack([is_unspoken, scipy.special.logit(omitted.clip(1e-12, 1 - 1e-9)), signs])
    return rows[(is_unspoken | (place < 0)) & ~timing.is_squeezed]


def fitted(rows: np.ndarray) -> np.ndarray:
    is_unspoken, offset, signs = rows[:, 0] > 0, rows[:, 1], rows[:, 2:]
    weight = OMITTED_SHARE * (~is_unspoken).sum() / is_unspoken.sum()

    def loss(weights: np.ndarray) -> float:
        p = LABEL_NOISE + (1 - 2 * LABEL_NOISE) * scipy.special.expit(offset + signs @ weights)
        return float(-weight * np.log(p[is_unspoken]).sum() - np.log(1 - p[~is_unspoken]).sum())

    return scipy.optimize.minimize(loss, np.zeros(signs.shape[1])).x


def observations(model: Path, sentences: Path, corpus: Path) -> np.ndarray:
    detector, trials = Detector(model), []
    searcher = Searcher(detector.model, detector.grammar)
    short = list(detector.reader.read("一 五 以 的 意 无 于 啊 了 是 个").words)
    takes = [(u.text, u.load_audio()) for u in read_corpus(sentences)]
    for text, samples in (*takes, *slow_phrases(corpus)):
        prompt = detector.reader.read(text).reworded([])
        if all(word.readings for word in prompt.words):
            frames = detector.encode_samples([samples])[0][0]
            trials.append((prompt, frames, -1))
            trials += [(p, frames, at) for p, at in (with_unspoken(prompt, short) for _ in "ab")]
    batches = (trials[first : first + BATCH] for first in range(0, len(trials), BATCH))
    return np.vstack([observed(searcher, batch) for batch in batches])


if __name__ == "__main__":
    print(tuple(fitted(observations(*map(Path, sys.argv[1:]))).round(2).tolist()))
