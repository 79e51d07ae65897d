"""The columns of the dense scores, which are the labels of a graph's arcs."""

import functools
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch

from k2mdd.arrays import Ints
from k2mdd.emissions import FINALS, IN_CONTEXT, PHONES, TONE, Stream, attribute_streams
from k2mdd.grammar.expansion import Sounds
from k2mdd.grammar.names import NOTHING, Names, distortion_name
from k2mdd.graphs.units import EMPTY
from k2mdd.heads import context_labels

UNSPELT = -9  # in place of a label, for a sound that the streams cannot tell
NO_FINAL = 0
# A distorted vowel lies between two symbols, so a stream is at best divided about it. It gets
# this much log-likelihood at each frame, which was chosen on vowels with moved formants.
_BETWEEN_VOWELS = 2.0
_KEPT_ATTRIBUTE = -2.0  # the log-posterior below which a frame lacks one that a distortion keeps


class Columns:
    """A stream's symbols come first, then "any consonant" and "any vowel".

    For phones there follow a column for each vowel in each final, and one for each distortion of
    any of those. Where there are none, a context-dependent head's symbols follow instead.

    Attributes:
        streams: those whose frames go into the scores.
        symbols: the name of each column.
        finals: the number, from 1, of each final that has columns.
        labels: [final or NO_FINAL, sound]: the column of a sound.
        contexts: [left, centre, right]: the column of a symbol between two others, or None.
    """

    def __init__(
        self, streams: Mapping[str, Stream], name: str, finals_weight: float, names: Names
    ) -> None:
        self.stream = stream = streams[name]
        self.names, self.streams = names, {name: stream}
        self.symbols = [*stream.symbols, "any-consonant", "any-vowel"]
        self.finals: dict[Sounds, int] = {}
        self._finals_weight = finals_weight
        self._joint: list[tuple[int, int]] = []  # a phone's label and its final's
        self._distorted: list[tuple[int, int]] = []  # a column and a distortion
        spells_phones = name == PHONES and not stream.speller
        if spells_phones and finals_weight and FINALS in streams:
            self.streams[FINALS] = streams[FINALS]
            finals = streams[FINALS].symbols[len(stream.language.consonants) + 1 :]
            self.finals = {tuple(final.split()): n for n, final in enumerate(finals, 1)}
        self.labels = np.tile(self._plain_labels(), (len(self.finals) + 1, 1))
        for phones, final in self.finals.items():
            for phone in dict.fromkeys(phones):
                self.labels[final, names.sound_ids[phone]] = len(self.symbols)
                self.symbols.append(f"{phone}/{'-'.join(phones)}")
                self._joint.append((stream.labels[phone], len(stream.language.consonants) + final))
        self._judges = attribute_streams(streams) if spells_phones else []
        self._add_distortions()
        self.contexts: Ints | None = None
        if not (self._joint or self._distorted) and (head := streams.get(IN_CONTEXT + name)):
            self.streams[head.name] = head
            self.contexts = context_labels(head) + len(self.symbols)
            self.symbols += [IN_CONTEXT + symbol for symbol in head.symbols]

    def _plain_labels(self) -> Ints:
        stream, names = self.stream, self.names
        labels = np.full(len(names.sounds), UNSPELT)
        labels[NOTHING] = EMPTY
        spelt = stream.language.tones if stream.name == TONE else stream.language.phones
        for sound in () if stream.speller else spelt:
            labels[names.sound_ids[sound]] = stream.labels[sound]
        for number, change in enumerate(names.distortions, names.first_distortion):
            labels[number] = next(iter(distorted_labels(stream, *change)), UNSPELT)
        return labels

    def _add_distortions(self) -> None:
        names = self.names
        for index, (phone, values, name) in enumerate(names.distortions):
            judges = [s for s in self._judges if distorted_labels(s, phone, values, name)]
            self.streams |= {stream.name: stream for stream in self._judges if judges}
            plain = self.labels[:, names.sound_ids[phone]]
            for column in np.unique(plain).tolist() if judges else ():
                self.labels[plain == column, names.first_distortion + index] = len(self.symbols)
                self.symbols.append(distortion_name(self.symbols[column], name))
                self._distorted.append((column, index))

    def label(self, sound: int) -> int:
        """The column of a sound outside any known final."""
        return int(self.labels[NO_FINAL, sound])

    def scores(self, frames: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Scaled log-likelihoods, (rows, columns), from each stream's (rows, symbols)."""
        stream = self.stream
        scores = stream.scores(frames[stream.name])
        if self.contexts is not None:
            head = self.streams[IN_CONTEXT + stream.name]
            return torch.cat([scores, head.likelihoods(frames[head.name])], dim=1)
        if self._joint:
            finals = self.streams[FINALS].likelihoods(frames[FINALS])
            scores = torch.cat([scores, finals], dim=1) @ self._mixing.to(scores.device)
        if self._distorted:
            scores = torch.cat([scores, self._distorted_scores(scores, frames)], dim=1)
        return scores

    def _distorted_scores(
        self, scores: torch.Tensor, frames: Mapping[str, torch.Tensor]
    ) -> torch.Tensor:
        column, index = scores.new_tensor(self._distorted, dtype=torch.long).T
        distortions, stream = self.names.distortions, self.stream
        ratios = torch.stack([self._ratio(*sound, frames) for sound in distortions], 1)
        ratios = ratios[:, index]
        misfits = torch.stack([self._misfit(*sound[:2], frames) for sound in distortions], 1)
        ratios = ratios + misfits[:, index]
        is_vowel = scores.new_tensor([phone in stream.language.vowels for phone, *_ in distortions])
        return (
            scores[:, column] + ratios + is_vowel[index] * _BETWEEN_VOWELS * stream.acoustic_scale
        )

    @functools.cached_property
    def _mixing(self) -> torch.Tensor:
        """From the phones' scores and the finals' to the columns. It is faster than indexing."""
        plain, share = len(self.stream.symbols) + 2, self._finals_weight
        # The phones and the finals both begin with the pause and the consonants.
        pairs = {n: (n, n) for n in range(len(self.stream.language.consonants) + 1)}
        mixing = torch.eye(plain + len(self.streams[FINALS].symbols), plain + len(self._joint))
        for column, (phone, final) in (pairs | dict(enumerate(self._joint, plain))).items():
            mixing[:, column] = 0
            mixing[phone, column], mixing[plain + final, column] = 1 - share, share
        return mixing

    def _misfit(self, phone: str, values: str, frames: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """At most 0. Without it, u made [unrounded] would fit the frames of any unrounded vowel."""
        kept = [
            (frames[stream.name][:, stream.labels[phone]] - _KEPT_ATTRIBUTE) * stream.acoustic_scale
            for stream in self._judges
            for changed in [stream.table.changes(phone, values.split())]
            if changed.keys().isdisjoint(stream.table.streams[stream.name])
        ]
        return torch.stack([torch.zeros_like(frames[PHONES][:, 0]), *kept]).amin(0)

    def _ratio(
        self, phone: str, values: str, name: str, frames: Mapping[str, torch.Tensor]
    ) -> torch.Tensor:
        """How much the attribute streams favour a distortion at each frame.

        Streams that carry the same changed attributes are averaged, and the others add up.
        """
        ratios = defaultdict(list)
        for stream in self._judges:
            if labels := distorted_labels(stream, phone, values, name):
                likelihoods = stream.likelihoods(frames[stream.name])
                best = likelihoods[:, labels].amax(1)
                changed = stream.table.changes(phone, values.split()).keys()
                carried = frozenset(changed & stream.table.streams[stream.name])
                ratios[carried].append(best - likelihoods[:, stream.labels[phone]])
        means = (torch.stack(group).mean(0) for group in ratios.values())
        return sum(means, torch.zeros_like(frames[PHONES][:, 0]))


@functools.lru_cache(4096)
def distorted_labels(stream: Stream, phone: str, values: str, name: str) -> list[int]:
    """The labels that spell `phone` with other attribute values; none if the stream cannot tell.

    Where the stream has no symbol for a declared sound, they are those of the phones that have
    the values which it carries.
    """
    table = stream.table
    carried = [
        value
        for value in values.split()
        if table.attribute_of.get(value) in table.streams.get(stream.name, ())
    ]
    if not table.changes(phone, carried):
        return []
    symbol = table.symbol(stream.name, phone, table.describe(carried))
    if symbol in stream.symbols:
        return [stream.symbols.index(symbol)]
    members = table.members(carried) if name != values else []
    return sorted({stream.labels[member] for member in members})
