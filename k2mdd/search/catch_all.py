"""The second pass: any other sound, none, or one more at each phone, in a window around it.

A window holds one phone or, where finals are scored, one initial or one whole final.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from k2mdd.arrays import Bools, Ints, starts_of
from k2mdd.emissions import CTC
from k2mdd.grammar.names import NOTHING
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.columns import NO_FINAL, Columns
from k2mdd.graphs.dense import dense_rows
from k2mdd.graphs.sites import Sites
from k2mdd.graphs.units import EMPTY, PAUSE, Choices, Kind, UnitGraphs
from k2mdd.graphs.windows import window_graphs
from k2mdd.search.alignment import Alignment, Choice
from k2mdd.search.candidates import agreement, candidates, catch_all_shares
from k2mdd.search.evidence import CATCH_ALL_PASS
from k2mdd.search.findings import Pass
from k2mdd.search.first_pass import Batch

# The beam caps the evidence for an error, and an unnamed one in a long final needs much.
_BEAM = 20.0
_NEIGHBOUR_SECONDS = 0.09
_MOST_PAUSE_SECONDS = 0.3  # on either side of a spelt word, in which another's symbols may lie
_UNKNOWN_FINAL_LOG_ODDS = -4.0  # of an error that makes a final which the language lacks
_PHONES_IN_A_CALL = 40_000  # since k2 numbers its graphs in 16 bits

_widened = functools.lru_cache(20_000)(WordPlan.widened)


def catch_all(
    batch: Batch, first: Sequence[Pass], choice: Choice, alignment: Alignment
) -> Iterator[Pass]:
    """`first` is the first pass. Each utterance's windows are all in one pass."""
    sites = batch.sites
    site = np.flatnonzero(sites.is_phone & choice.spoken[sites.word])
    if not batch.compiler.grammar.catch_all or not len(site):
        return
    call = (starts_of(np.bincount(sites.utterance[site])) // _PHONES_IN_A_CALL)[
        sites.utterance[site]
    ]
    for part in np.split(site, np.flatnonzero(np.diff(call)) + 1):
        if batch.compiler.stream.speller:
            yield _spelt_words(batch, np.unique(sites.word[part]), alignment)
        else:
            yield _phones(batch, part, first, choice, alignment)


def _phones(
    batch: Batch, site: Ints, first_pass: Sequence[Pass], choice: Choice, alignment: Alignment
) -> Pass:
    sites, columns, grammar = batch.sites, batch.compiler.columns, batch.compiler.grammar
    names, reach = sites.names, columns.stream.frames(_NEIGHBOUR_SECONDS)
    consonants = len(names.language.consonants)
    follows_initial = (sites.slot[site] == 3) & (sites.expected[site - 2] <= consonants)
    opens_window = (sites.slot[site] == 1) | follows_initial | (not columns.finals)
    window = opens_window.cumsum() - 1
    first, last = site[opens_window], site[np.roll(opens_window, -1)]
    start, end = alignment.start[first], alignment.end[last]
    left, right, opens, closes = _neighbours(batch, sites.utterance[first], start, end, alignment)
    held = np.full((len(first), (last - first).max() + 3), NOTHING)  # a column for each slot
    held[window, site - first[window] + 1] = choice.allowed[site]

    asked = np.flatnonzero(choice.allowed[site] != NOTHING)
    shares = catch_all_shares(grammar.catch_all, len(names.language.tones))
    found = candidates(site[asked], first_pass, choice, alignment, batch.frames, reach, shares)
    owner = np.append(np.arange(len(first)), window[asked][found.phone])
    place = np.append(first, site[asked][found.phone] + found.offset)
    is_error = np.arange(len(owner)) >= len(first)
    sound, sounds = np.append(choice.allowed[first], found.sound), held[owner]
    sounds[is_error, (place - first[owner] + 1)[is_error]] = found.sound
    labels, is_known = _labels(sounds, columns)
    # Where the due final has no label of its own, an error's must not have one either.
    labels = np.where(is_known[owner, None], labels, columns.labels[NO_FINAL][sounds])
    is_unnamed = np.append(np.zeros(len(first), bool), found.branch < 0)
    is_initial = held[:, 1] <= consonants
    makes_final = (sounds > consonants).any(1)
    is_strange = (makes_final == is_initial[owner]) | (makes_final & ~is_known & is_known[owner])
    is_strange &= is_unnamed & bool(columns.finals)
    log_prior = np.append(np.zeros(len(first)), found.log_prior)
    log_prior += _UNKNOWN_FINAL_LOG_ODDS * is_strange

    # The last vowel follows the consonant before it, as it does after a named rule.
    precedes_last = ~sites.is_tone[last + 2] & sites.is_tone[np.minimum(last + 4, len(sites) - 1)]
    neighbour = (alignment.sound[np.minimum(end, batch.frames.rows - 1)] * precedes_last)[owner]
    said_last = sounds[np.arange(len(sounds)), -1 - (sounds != NOTHING)[:, ::-1].argmax(1)]
    form = agreement(names)[said_last, neighbour]
    form = np.where(form == neighbour, NOTHING, form)[:, None]
    sounds, labels = np.hstack([sounds, form]), np.hstack([labels, _labels(form, columns)[0]])

    # A sound that is added to a final lasts as long as that does, and any other stands alone.
    column, is_added = place - first[owner] + 1, sites.slot[place] % 2 == 0
    stands_alone = is_added & ((sound <= consonants) & (column == 0) | (not columns.finals))
    slots = np.arange(sounds.shape[1])
    is_timed = np.where(stands_alone[:, None], slots == column[:, None], slots < slots[-1])
    by_length = np.argsort(opens - closes, kind="stable")
    rank, word = np.argsort(by_length), sites.word[place]
    ways = Choices.filled(
        rank[owner],
        label=EMPTY,
        kind=np.where(is_error, Kind.ERROR, Kind.CORRECT),
        word=word - sites.first_word[sites.utterance[place]],
        slot=sites.slot[place],
        contest=sites.slot[first][owner] - (sites.slot[place] % 2 == 0),
        sound=sound,
        rule=np.append(np.zeros_like(first), found.rule),
        branch=np.append(np.full_like(first, -1), found.branch),
        log_prior=log_prior,
        frames=np.where(stands_alone, reach, np.maximum(end - start, 1)[owner]),
        first_slot=sites.slot[first][owner],
        last_slot=sites.slot[first][owner],
    )
    order = np.flatnonzero(~(is_strange & np.append(np.zeros(len(first), bool), found.is_idle)))
    order = order[np.argsort(ways.graph[order], kind="stable")]
    graphs = window_graphs(
        left[by_length],
        right[by_length],
        ways.select(order),
        labels[order],
        sounds[order],
        is_timed[order],
    )
    utterances = sites.utterance[first][by_length]
    return _search(batch, graphs, utterances, opens[by_length], closes[by_length])


def _neighbours(
    batch: Batch, utterance: Ints, start: Ints, end: Ints, alignment: Alignment
) -> tuple[Ints, Ints, Ints, Ints]:
    """The labels on either side of each span, or EMPTY, and the rows of its window."""
    stream, frames = batch.compiler.stream, batch.frames
    has_left, has_right = start > frames.starts[utterance], end < frames.ends[utterance]
    before, after = start - 1, np.minimum(end, frames.rows - 1)
    left = np.where(has_left, alignment.label[before], EMPTY)
    right = np.where(has_right, alignment.label[after], EMPTY)
    reach, opens = stream.frames(_NEIGHBOUR_SECONDS), alignment.run[before, 0]
    is_spike = (stream.topology == CTC) & (left > PAUSE)  # which only its first frame shows
    opens = np.where(is_spike, opens, np.maximum(opens, start - reach))
    closes = np.minimum(alignment.run[after, 1], end + reach)
    return left, right, np.where(has_left, opens, start), np.where(has_right, closes, end)


def _labels(sounds: Ints, columns: Columns) -> tuple[Ints, Bools]:
    """The label of each sound, within the final of its row, and whether that final is known."""
    in_final = np.maximum.accumulate(sounds > len(columns.names.language.consonants), axis=1)
    keys, finals = _final_keys(columns)
    key = _key(sounds * in_final, columns)
    index = np.searchsorted(keys, key).clip(max=len(keys) - 1)
    final = np.where(keys[index] == key, finals[index], NO_FINAL)
    return columns.labels[final[:, None], sounds], final != NO_FINAL


def _key(sounds: Ints, columns: Columns) -> Ints:
    """One number for the sounds in each row, wherever nothing stands between them."""
    return np.asarray((sounds * len(columns.names.sounds) ** (sounds != NOTHING).cumsum(1)).sum(1))


@functools.lru_cache(16)
def _final_keys(columns: Columns) -> tuple[Ints, Ints]:
    ids = columns.names.sound_ids
    keyed = sorted(
        (int(_key(np.array([[ids[phone] for phone in phones]]), columns)[0]), final)
        for phones, final in columns.finals.items()
    )
    keys, finals = np.array([(0, NO_FINAL), *keyed]).T
    return keys, finals


def _spelt_words(batch: Batch, words: Ints, alignment: Alignment) -> Pass:
    """Each word's variants, with every single change that can be spelt, between its neighbours."""
    sites, compiler, frames = batch.sites, batch.compiler, batch.frames
    language, tone = sites.names.language, sites.tone[words]
    shares = catch_all_shares(compiler.grammar.catch_all, len(language.tones))
    plans = [sites.plans[word] for word in words.tolist()]
    alone = Sites([[_widened(plan, language, shares)] for plan in plans], sites.names)
    prompts = [batch.prompts[0]] * len(words)  # only miscues would read them
    units, choices = compiler.unit_graphs(prompts, alone, np.arange(len(words)))
    start, end, utterance = alignment.start[tone], alignment.end[tone], sites.utterance[tone]
    named = np.array([len(plan.branches) for plan in plans])[choices.graph]
    choices = replace(
        choices,
        word=(words - sites.first_word[utterance])[choices.graph],
        branch=np.where(choices.branch < named, choices.branch, -1),
    )
    reach = compiler.stream.frames(_MOST_PAUSE_SECONDS)
    before, after = np.maximum(start - 1, 0), np.minimum(end, frames.rows - 1)
    opens = np.where(alignment.label[before] == PAUSE, alignment.run[before, 0], start)
    closes = np.where(alignment.label[after] == PAUSE, alignment.run[after, 1], end)
    opens = opens.clip(np.maximum(start - reach, frames.starts[utterance]), start)
    closes = closes.clip(end, np.minimum(end + reach, frames.ends[utterance]))
    return _search(batch, (units, choices), utterance, opens, closes)


def _search(
    batch: Batch, graphs: tuple[UnitGraphs, Choices], utterances: Ints, opens: Ints, closes: Ints
) -> Pass:
    fsas = batch.compiler.to_k2(*graphs, batch.sites, utterances, in_windows=True)
    return Pass.search(CATCH_ALL_PASS, fsas, dense_rows(batch.scores, opens, closes), _BEAM)
