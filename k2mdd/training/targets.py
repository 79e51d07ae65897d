"""Frame targets: first spread evenly, then from a model's alignments."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from k2mdd.arrays import Array
from k2mdd.emissions import FINALS, PHONES, TONE, Emissions, Stream
from k2mdd.encoders.front_end import FrontEnd
from k2mdd.encoders.trained import TrainedEncoder
from k2mdd.grammar import Grammar
from k2mdd.grammar.plans import WordPlan
from k2mdd.graphs.compiler import GraphCompiler
from k2mdd.graphs.units import Kind
from k2mdd.lang import Language
from k2mdd.search.decode import BEST_PATH_BEAM, decode
from k2mdd.search.durations import evened
from k2mdd.search.evidence import SOUNDS
from k2mdd.search.findings import Pass
from k2mdd.training.store import Clip

IGNORED = -100
COLUMNS = PHONES, TONE, FINALS
_BATCH = 100
_PSEUDO_SITES = 10  # pulls the rate of a speaker with few words toward the corpus's

_log = logging.getLogger(__name__)


@dataclass
class Targets:
    labels: Array  # (frames, COLUMNS)
    words: Array  # (words, 2): first frame and end
    # Each place where a doubted rule applies: its name, the frames, and whether it was heard.
    sites: list[tuple[str, int, int, bool]] = field(default_factory=list)

    def ignore(self, start: int, end: int) -> None:
        """Takes out the phones in these frames, and the finals that they are part of."""
        self.labels[start:end, 0] = IGNORED
        word = self.labels[slice(*self.words[np.searchsorted(self.words[:, 1], start, "right")])]
        word[np.isin(word[:, 2], self.labels[start:end, 2]), 2] = IGNORED


def even_targets(clip: Clip, language: Language, front_end: FrontEnd) -> Targets:
    """The loud frames, shared out evenly among the phones."""
    loudness = front_end.loudness(clip.raw()).view(-1, front_end.rows_per_frame).mean(1).numpy()
    quiet, loud = np.percentile(loudness, [3, 90])
    speech = np.flatnonzero(loudness >= min(0.65 * quiet + 0.35 * loud, 0.6 * loud))
    readings = [word.readings[0] for word in clip.prompt.words]
    tones = {tone: label for label, tone in enumerate(language.tones, 1)}
    sounds = np.array(
        [
            (language.phone_labels[phone], tones.get(reading.tone or "", IGNORED), IGNORED)
            for reading in readings
            for phone in reading.phones
        ]
    )
    labels = np.zeros((len(loudness), len(COLUMNS)), dtype=np.int64)
    labels[speech] = sounds[np.arange(len(speech)) * len(sounds) // len(speech)]
    return Targets(labels, np.zeros((0, 2), dtype=np.int64))


def aligned_targets(
    clips: Sequence[Clip], model: TrainedEncoder, doubts: Grammar, doubt_margin: float
) -> list[Targets | None]:
    """None for a clip that is too short for its text."""
    compiler = GraphCompiler(model.streams[PHONES], doubts)
    targets = [
        aligned
        for first in range(0, len(clips), _BATCH)
        for aligned in _align(clips[first : first + _BATCH], model, compiler)
    ]
    ignore_mergers([(c.speaker, t) for c, t in zip(clips, targets, strict=True) if t], doubt_margin)
    return targets


def no_targets(clip: Clip, front_end: FrontEnd) -> Targets:
    """For CTC, which takes the whole utterance with its text."""
    frames = len(clip.features) // front_end.rows_per_frame
    return Targets(np.full((frames, len(COLUMNS)), IGNORED), np.zeros((0, 2), dtype=np.int64))


def without_doubted(targets: Targets, clip: Clip) -> Targets:
    """A doubted word teaches nothing, or the network would learn to forgive its error."""
    if not (len(targets.words) and (clip.doubted_phones or clip.doubted_tones)):
        return targets
    labels = targets.labels.copy()
    for words, columns in ((clip.doubted_phones, [0, 2]), (clip.doubted_tones, [1])):
        for word in words:
            labels[slice(*targets.words[word]), columns] = IGNORED
    return Targets(labels, targets.words)


@torch.no_grad()
def _align(
    clips: Sequence[Clip], model: TrainedEncoder, compiler: GraphCompiler
) -> list[Targets | None]:
    finer = model.front_end.rows_per_frame // model.config.stride
    outputs = [
        {name: frames[finer // 2 :: finer] for name, frames in streams.items()}
        for streams in model.run([clip.raw().to(model.device) for clip in clips])
    ]
    dense = compiler.dense([Emissions(streams, 0.0, 0.0, 0.0) for streams in outputs])
    graphs = compiler.compile([clip.prompt for clip in clips]).to(model.device)
    found = Pass.of(SOUNDS, decode(graphs, dense, BEST_PATH_BEAM))
    path = evened(found.path) if TONE in model.streams else found.path
    path = path.select(path.site >= 0)
    columns = path.word, found.sites.slot[path.site], path.branch, path.kind, path.label
    steps = np.column_stack([*columns, path.start, path.end])
    by_clip = np.split(steps, np.searchsorted(path.utterance, np.arange(1, len(clips))))
    return [
        _targets(rows.tolist(), plans, output, model.streams) if len(rows) else None
        for rows, plans, output in zip(
            by_clip, found.sites.plans_by_utterance, outputs, strict=True
        )
    ]


def _targets(
    steps: list[list[int]],
    plans: Sequence[WordPlan],
    output: dict[str, torch.Tensor],
    streams: dict[str, Stream],
) -> Targets:
    stream = streams[PHONES]
    labels = np.zeros((len(output[PHONES]), len(COLUMNS)), int)
    targets = Targets(labels, np.zeros((len(plans), 2), int))
    parts = {part: label for label, part in enumerate(stream.language.syllable_parts, 1)}
    tone_scores = output[TONE].cpu().numpy() if TONE in output else None
    by_word: list[list[list[int]]] = [[] for _ in plans]
    for step in steps:
        by_word[step[0]].append(step[1:])
    for number, (plan, word_steps) in enumerate(zip(plans, by_word, strict=True)):
        branches, said = plan.branches, plan.phones
        for slot, index, kind, label, start, end in word_steps:
            if index >= 0 and branches[index].accept:
                said = branches[index].phones
            elif index >= 0:
                label = (
                    IGNORED if kind == Kind.EXTRA else stream.labels[plan.phones[(slot - 1) // 2]]
                )
            targets.labels[start:end, 0] = label
        for index, branch in enumerate(branches):
            covered = [step for step in word_steps if 2 * branch.start < step[0] < 2 * branch.end]
            if covered and covered[-1][-1] > covered[0][-2] and not branch.accept:
                heard = covered[0][1] == index
                targets.sites.append((branch.rule, covered[0][-2], covered[-1][-1], heard))
        start, end = targets.words[number] = word_steps[0][-2], word_steps[-1][-1]
        phones = labels[start:end, 0]
        final = parts.get(stream.language.final_of(said), IGNORED)
        labels[start:end, 2] = np.where(phones <= len(stream.language.consonants), phones, final)
        due, variants = plan.tones_with(said)
        targets.labels[start:end, 1] = IGNORED
        if due and tone_scores is not None and end > start:
            tones = streams[TONE].labels
            fit = tone_scores[start:end].mean(0) - streams[TONE].log_priors
            choices = [(due, 1.0), *((v.tone, v.odds) for v in variants if v.accept)]
            tone, _ = max(choices, key=lambda pair: fit[tones[pair[0]]] + np.log(pair[1]))
            targets.labels[start:end, 1] = tones[tone]
    return targets


def ignore_mergers(aligned: list[tuple[str, Targets]], doubt_margin: float) -> None:
    """A speaker who merges two sounds would teach the network to forgive that error."""
    sites: Counter[tuple[str | None, str]] = Counter()
    heard: Counter[tuple[str | None, str]] = Counter()
    for speaker, targets in aligned:
        for rule, _, _, was_heard in targets.sites:
            for key in ((speaker, rule), (None, rule)):
                sites[key] += 1
                heard[key] += was_heard
    ignored: Counter[str] = Counter()
    for speaker, targets in aligned:
        for rule, start, end, _ in targets.sites:
            excess = (
                heard[speaker, rule] - sites[speaker, rule] * heard[None, rule] / sites[None, rule]
            )
            if excess / (sites[speaker, rule] + _PSEUDO_SITES) > doubt_margin:
                targets.ignore(start, end)
                ignored[rule] += 1
    for rule in sorted(rule for speaker, rule in sites if speaker is None):
        total = sites[None, rule]
        _log.info(
            "%s: heard at %d and ignored at %d of %d", rule, heard[None, rule], ignored[rule], total
        )
