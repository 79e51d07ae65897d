"""A second opinion on each error, from the stream that hears a final as one sound.

A phone that was not said can hide in one frame of its neighbour, but a final cannot.
"""

import functools
from dataclasses import replace

import numpy as np

from k2mdd.emissions import Stream
from k2mdd.grammar.expansion import Sounds
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.units import EMPTY, Array, starts_of
from k2mdd.search.evidence import Alternatives, Evidence, sum_over

_NO_SUCH_PART = -1


def add_support(found: Alternatives, evidence: Evidence, stream: Stream) -> Alternatives:
    """`support` is the mean log-likelihood ratio of the parts changed; NaN if none is so said."""
    sites, size = evidence.sites, len(stream.language.phones) + 1
    tables = [_table(plan, stream) for plan in sites.plans]
    first_row = starts_of(np.array([len(table) for table in tables]))
    table, word = np.concatenate(tables), sites.word[found.site]
    variant = np.maximum.reduceat(sites.variant, sites.first)
    due = table[first_row + 1 + variant]  # of each word: its initial and its final
    branches = np.array([len(plan.branches) for plan in sites.plans])[word]
    edit = (found.site - sites.first[word]) * size + np.where(found.label == EMPTY, 0, found.label)
    said = table[first_row[word] + 1 + np.where(found.branch >= 0, found.branch, branches + edit)]

    start, end = sites.start[sites.tone], sites.end[sites.tone]
    has_initial = table[first_row, 0] > 0
    second = sites.end[np.minimum(sites.first + 1, len(sites) - 1)].clip(start, end)
    # An added initial would lie in the first half of the first vowel.
    initial_end = np.where(has_initial, second, (start + second + 1) // 2)
    opens = np.concatenate([start, np.where(has_initial, second, start)])
    closes = np.concatenate([initial_end, end])
    mean = sum_over(stream.likelihoods(evidence.streams[stream.name]), opens, closes)
    mean = (mean / np.maximum(closes - opens, 1)[:, None]).reshape(2, len(start), -1)
    # Where there is no initial, its frames are the final's.
    own, other = (np.where(parts > 0, parts, parts[:, 1:]) for parts in (due[word], said))
    initial, final = (mean[n, word, other[:, n]] - mean[n, word, own[:, n]] for n in (0, 1))
    support = initial * (said[:, 0] != due[word, 0]) + final
    is_known = (said != _NO_SUCH_PART).all(axis=1)
    support = np.where((due[word] != _NO_SUCH_PART).all(axis=1), support, 0)
    return replace(found, support=np.where(is_known, support, np.nan))


def _table(plan: WordPlan, stream: Stream) -> Array:
    """The initial and final of the word, of each branch, and of each change of one slot."""
    if stream not in plan.cache:
        whole = [_parts(own, stream) for own in (plan.phones, *(b.phones for b in plan.branches))]
        plan.cache[stream] = np.concatenate([whole, _edited(plan.phones, stream)], dtype=np.int16)
    table: Array = plan.cache[stream]
    return table


@functools.lru_cache(4096)
def _edited(phones: Sounds, stream: Stream) -> Array:
    language, rows = stream.language, []
    for slot in range(2 * len(phones) + 1):
        before, after = phones[: slot // 2], phones[(slot + 1) // 2 :]
        for sound in ((), *((phone,) for phone in language.phones)):
            said = before + sound + after
            rows.append(_parts(language.agreeing(said) if after else said, stream))
    return np.array(rows, dtype=np.int16)


def _parts(phones: Sounds, stream: Stream) -> tuple[int, int]:
    has_initial = bool(phones) and phones[0] in stream.language.consonants
    final = stream.labels.get(stream.language.final_of(phones), _NO_SUCH_PART)
    is_final = final > len(stream.language.consonants)
    return stream.labels[phones[0]] if has_initial else 0, final if is_final else _NO_SUCH_PART
