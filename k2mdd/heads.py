"""Streams whose symbols are finer than phones or attributes, and the plain ones they imply."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import torch

from k2mdd.arrays import Array
from k2mdd.emissions import FINALS, IN_CONTEXT, ONSETS, PHONES, TONAL_PHONES, TONE, Stream
from k2mdd.errors import unknown
from k2mdd.lang import AttributeTable, Language

JOINT = "|"  # in "left|centre|right" and "vowel|tone"


def create_head(
    name: str, language: Language, table: AttributeTable, contexts: Iterable[str] = ()
) -> Stream:
    """A context-dependent head has the plain symbols first, for all unlisted `contexts`."""
    spelling = [PHONES, *table.streams]
    known = [*spelling, *(IN_CONTEXT + plain for plain in spelling)]
    known += [TONE, TONAL_PHONES, ONSETS] * bool(language.tones) + [FINALS] * bool(language.finals)
    if name not in known:
        raise unknown("head", name, known)
    if name == TONAL_PHONES:
        plain = Stream.create(PHONES, language, table)
        tonal = [vowel + JOINT + tone for vowel in language.vowels for tone in language.tones]
        symbols = (*plain.symbols[: len(language.consonants) + 1], *tonal)
    else:
        plain = Stream.create(name.removeprefix(IN_CONTEXT), language, table)
        fits = (unit for unit in contexts if set(unit.split(JOINT)) <= set(plain.symbols))
        symbols = (*plain.symbols, *(unit for unit in fits if unit.count(JOINT) == 2))
    return replace(plain, name=name, symbols=symbols, log_priors=(0.0,) * len(symbols))


@functools.cache
def context_labels(head: Stream) -> Array:
    """[left, centre, right]: the head's label, from those of its plain stream."""
    plain = {symbol: label for label, symbol in enumerate(head.symbols) if JOINT not in symbol}
    table = np.tile(np.arange(len(plain))[:, None], (len(plain), 1, len(plain)))
    for label in range(len(plain), len(head.symbols)):
        table[tuple(plain[symbol] for symbol in head.symbols[label].split(JOINT))] = label
    return table


@functools.cache
def tonal_labels(head: Stream) -> Array:
    """[phone, tone]: the label of a `TONAL_PHONES` head. A vowel with no tone has 0."""
    language = head.language
    table = np.zeros((len(language.phones) + 1, len(language.tones) + 1), dtype=np.int64)
    for label, symbol in enumerate(head.symbols[1:], 1):
        phone, _, tone = symbol.partition(JOINT)
        tones = language.tones.index(tone) + 1 if tone else slice(None)
        table[language.phone_labels[phone], tones] = label
    return table


@functools.cache
def _shares(head: Stream) -> dict[str, torch.Tensor]:
    """For each plain stream, how the head's symbols divide among its own."""
    size = len(head.symbols)
    if head.name.startswith(IN_CONTEXT):
        table = context_labels(head)
        shares = np.zeros((size, len(table)), dtype=np.float32)
        shares[table, np.arange(len(table))[:, None]] = 1
        np.fill_diagonal(shares, 1)
        return {head.name.removeprefix(IN_CONTEXT): torch.from_numpy(shares)}
    if head.name != TONAL_PHONES:
        return {}
    table = tonal_labels(head)
    phones, tones = torch.zeros(size, table.shape[0]), torch.zeros(size, table.shape[1])
    for phone, tone in np.argwhere(table[:, 1:]).tolist():
        phones[table[phone, tone + 1], phone] = tones[table[phone, tone + 1], tone + 1] = 1
    phones[0, 0] = tones[0, 0] = 1
    return {PHONES: phones, TONE: tones / tones.sum(1, keepdim=True)}


def implied_streams(heads: Mapping[str, Stream]) -> dict[str, Stream]:
    """The heads, the plain streams that they sum to, and phones if need be from attributes."""
    streams, first = dict(heads), next(iter(heads.values()))

    def plain(name: str) -> Stream:
        stream = Stream.create(name, first.language, first.table)
        return replace(stream, acoustic_scale=first.acoustic_scale, frame_shift=first.frame_shift)

    for head in heads.values():
        for name, shares in _shares(head).items():
            priors = (torch.tensor(head.log_priors).exp() @ shares).log()
            streams.setdefault(name, replace(plain(name), log_priors=tuple(priors.tolist())))
    return {PHONES: plain(PHONES)} | streams


def add_implied(frames: dict[str, torch.Tensor], streams: Mapping[str, Stream]) -> None:
    """Completes the heads' log-probabilities, (frames, symbols), to all of `streams`."""
    for head, log_probs in list(frames.items()):
        for name, shares in _shares(streams[head]).items():
            if name not in frames:
                frames[name] = (log_probs.exp() @ shares.to(log_probs.device) + 1e-30).log()
    if PHONES not in frames:
        spelling = [streams[name] for name in streams[PHONES].table.streams if name in frames]
        fit = [s.likelihoods(frames[s.name])[:, [0, *s.labels.values()]] for s in spelling]
        # Halved, since the streams repeat each other: three of four carry a consonant's place.
        frames[PHONES] = (torch.stack(fit).sum(0) / spelling[0].acoustic_scale / 2).log_softmax(1)
