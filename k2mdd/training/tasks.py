"""The heads that a run trains, and each one's frame targets."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from k2mdd.arrays import Array
from k2mdd.emissions import (
    CTC,
    FINALS,
    HMM,
    IN_CONTEXT,
    ONSETS,
    PHONES,
    SILENCE,
    TONAL_PHONES,
    TONE,
    Stream,
)
from k2mdd.heads import JOINT, context_labels, create_head, tonal_labels
from k2mdd.lang import AttributeTable, Edge, Language
from k2mdd.training.store import Clip
from k2mdd.training.targets import COLUMNS, IGNORED

ATTRIBUTES = "attributes"  # stands for every stream of the attribute table


@dataclass(frozen=True)
class Task:
    head: Stream
    weight: float

    @property
    def plain_name(self) -> str:
        return self.head.name.removeprefix(IN_CONTEXT)

    def targets(self, labels: Array) -> Array:
        """From the labels of a run of frames, as in a `Batch`."""
        head, phones = self.head, labels[:, 0]
        if head.name in COLUMNS:
            return labels[:, COLUMNS.index(head.name)]
        if head.name == ONSETS:
            return labels[:, len(COLUMNS)]
        if head.name == TONAL_PHONES:
            tonal = tonal_labels(head)[phones.clip(min=0), labels[:, 1].clip(min=0)]
            return np.where((tonal == 0) & (phones != 0), IGNORED, tonal)
        plain = Stream.create(self.plain_name, head.language, head.table)
        targets = np.array([0, *plain.labels.values()])[phones.clip(min=0)]
        if head.name.startswith(IN_CONTEXT):
            begins = np.append(True, phones[1:] != phones[:-1])
            sounds = np.pad(targets[begins], 1)
            targets = context_labels(head)[sounds[:-2], sounds[1:-1], sounds[2:]][
                begins.cumsum() - 1
            ]
        return np.where(phones < 0, IGNORED, targets)


def default_weights(language: Language, topology: str = HMM) -> dict[str, float]:
    if topology == CTC:  # any other head would need an aligner
        return {PHONES: 1.0}
    weights = {
        PHONES: 1.0,
        TONE: bool(language.tones),
        ATTRIBUTES: 0.1,
        FINALS: bool(language.finals) / 2,
    }
    return {name: float(weight) for name, weight in weights.items() if weight}


def create_tasks(
    weights: Mapping[str, float],
    language: Language,
    table: AttributeTable,
    clips: Sequence[Clip],
    context_units: int,
) -> list[Task]:
    tasks = []
    for written, weight in weights.items():
        is_group = written.removeprefix(IN_CONTEXT) == ATTRIBUTES
        for name in (
            [written.replace(ATTRIBUTES, s) for s in table.streams] if is_group else [written]
        ):
            head = create_head(name, language, table)
            if name.startswith(IN_CONTEXT):
                head = create_head(name, language, table, _contexts(head, clips, context_units))
            tasks.append(Task(head, weight))
    return tasks


def _contexts(head: Stream, clips: Sequence[Clip], limit: int) -> list[str]:
    """The commonest symbols in context, taking a pause at each phrase's edge."""
    plain = Stream.create(head.name.removeprefix(IN_CONTEXT), head.language, head.table)
    symbol = {phone: plain.symbols[label] for phone, label in plain.labels.items()}
    said = []
    for word in (word for clip in clips for word in clip.prompt.words):
        said += [SILENCE] * (word.edge >= Edge.PHRASE) + [
            symbol[p] for p in word.readings[0].phones
        ]
    triples = zip(said, said[1:], [*said[2:], SILENCE], strict=False)
    counts = Counter(triple for triple in triples if triple[1] != SILENCE)
    return sorted(JOINT.join(triple) for triple, _ in counts.most_common(limit))
