"""Trains a model from new weights, or from those of an earlier run."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch

from k2mdd.data.utterance import Utterance
from k2mdd.encoders.description import DESCRIPTION
from k2mdd.encoders.front_end import FrontEnd
from k2mdd.errors import InputError
from k2mdd.grammar import load_grammar
from k2mdd.lang import load_language
from k2mdd.models.model import Model
from k2mdd.output import locked_folder
from k2mdd.training.checkpoint import CHECKPOINT, load_checkpoint, load_network
from k2mdd.training.config import TrainConfig
from k2mdd.training.hardware import first_rank_first, join_ranks, rank, usual_workers
from k2mdd.training.identity import Identity
from k2mdd.training.learner import Learner
from k2mdd.training.loop import EVENTS, Loop, Validation
from k2mdd.training.source import Source, checked_aligner
from k2mdd.training.validation import changed_prompts, evenly, set_aside

_FITTING_CLIPS = 600  # for the ranges of the features, and the i-vector extractor
_log = logging.getLogger(__name__)


def train(
    utterances: Iterable[Utterance],
    folder: Path,
    config: TrainConfig,
    aligner: Model | None = None,
    feature_folder: Path | None = None,
    device: str = "cpu",
    start_from: Path | None = None,
    partner: tuple[Iterable[Utterance], Model] | None = None,
    workers: int | None = None,
) -> Model:
    """Train into `folder`, or go on from its checkpoint. Without an `aligner`, start flat.

    Under torchrun each rank takes an equal share of every batch.

    Args:
        start_from: an earlier run's folder. `fine_tune` starts from a model instead.
        partner: a second language's corpus and aligner.
        workers: processes that make batches; by default none on the CPU, and a few for a GPU.
    """
    if aligner is None and config.needs_frame_targets and not config.labels.realign_every:
        raise InputError("give a model to align with, or set labels.realign_every to start flat")
    if (partner is None) == bool(config.partner.language):
        raise InputError("[partner] in the settings goes with --partner and --partner-aligner")
    if config.anchor_weight:
        raise InputError("anchor_weight goes with a model to fine-tune")
    is_resumed = (folder / CHECKPOINT).exists()
    if start_from and not (is_resumed or (start_from / CHECKPOINT).is_file()):
        raise InputError(f"cannot start from {start_from}: it has no {CHECKPOINT}")
    front_end, language = FrontEnd(config.features), load_language(config.language)
    grammar = load_grammar(config.mmi.grammar, language.reference)
    if partner:  # before the first corpus's features are computed
        second = load_language(config.partner.language)
        checked_aligner(partner[1], second, front_end, partner[1].device)
    with claimed(folder, device) as chosen:
        storage = front_end, feature_folder or folder / "features", chosen
        with first_rank_first():
            sources = [Source(utterances, config.language, aligner, *storage)]
            if partner:
                sources.append(Source(partner[0], config.partner.language, partner[1], *storage))
        clips, validation = sources[0].clips, Validation()
        if config.validation.share:
            aside = set_aside(clips, config.validation.share).set_aside
            measured = evenly(aside, config.validation.utterances)
            trials = changed_prompts([clips[n] for n in measured], grammar)
            validation = Validation(aside, measured, trials, grammar)
            speakers = len({clips[n].speaker for n in aside})
            _log.info("setting aside %d utterances of %d speakers", len(aside), speakers)
        front_end.fit([clip.raw() for clip in clips[:: len(clips) // _FITTING_CLIPS + 1]])
        learner = Learner(config, front_end, sources, chosen)
        if start_from and not is_resumed:
            load_network(start_from / CHECKPOINT, learner.network)
        return complete(learner, sources, validation, folder, workers)


@contextlib.contextmanager
def claimed(folder: Path, device: str) -> Iterator[torch.device]:
    """Keeps other runs out of `folder`, and gives this rank's device."""
    if (folder / "model" / DESCRIPTION).exists() and not any(
        (folder / name).exists() for name in (CHECKPOINT, EVENTS)
    ):
        raise InputError(f"{folder} already holds a model; train into another folder")
    chosen = join_ranks(device)
    with contextlib.nullcontext() if rank() else locked_folder(folder):
        yield chosen


def complete(
    learner: Learner,
    sources: Sequence[Source],
    validation: Validation,
    folder: Path,
    workers: int | None,
    digests: Sequence[str] = (),
) -> Model:
    """Takes the steps that the folder's checkpoint lacks. `digests` identify further inputs."""
    data = [(source.key, source.aligner and source.aligner.network_id) for source in sources]
    identity = Identity.of(learner.config, [*data, *digests])
    if (folder / CHECKPOINT).exists():
        load_checkpoint(folder / CHECKPOINT, identity, learner, learner.optimisers)
    learner.model()  # refuses a scorer that the heads cannot serve, before any time is spent
    if int(learner.step) < learner.config.steps:
        workers = max(usual_workers(learner.device) if workers is None else workers, 0)
        Loop(learner, sources, validation, folder, identity, workers).run()
    elif not ((folder / "model" / DESCRIPTION).exists() or rank()):  # or it may be calibrated
        learner.model().save(folder / "model")
    return learner.model() if rank() else Model.load(folder / "model", learner.device)
