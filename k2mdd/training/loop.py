"""The steps of a run, with its log, validation and checkpoints."""

import itertools
import logging
import multiprocessing
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from tensorboardX import SummaryWriter
from torch.utils.data import DataLoader, Dataset

from k2mdd.detector import Detector
from k2mdd.encoders.front_end import FrontEnd
from k2mdd.encoders.trained import TrainedEncoder
from k2mdd.errors import InputError
from k2mdd.grammar import Grammar
from k2mdd.models.model import Model
from k2mdd.training.checkpoint import CHECKPOINT, save_checkpoint
from k2mdd.training.config import AVERAGE, BEST, AugmentConfig, LabelConfig, TrainConfig
from k2mdd.training.examples import Batch, Examples
from k2mdd.training.hardware import first_rank_first, rank, ranks
from k2mdd.training.identity import Identity
from k2mdd.training.learner import Learner, Losses
from k2mdd.training.source import Source
from k2mdd.training.targets import Targets, no_targets
from k2mdd.training.validation import Trial, measure_trials

EVENTS = "tensorboard"
_LOG_EVERY = 50
_VALIDATION_SECONDS = 240  # the most on which the loss is measured
_RANGE_BATCHES = 4  # that set the ranges of int8
_PLAIN = AugmentConfig(spliced=0, isolated=0, perturb=False)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Validation:
    """Of the first source, whose clips are given by their indexes."""

    set_aside: Sequence[int] = ()  # never trained on
    measured: Sequence[int] = ()  # those of them that give the loss
    trials: Sequence[Trial] = ()
    grammar: Grammar = field(default_factory=Grammar)
    includes_start: bool = False  # whether the weights before the first step may be the best


class _Steps(Dataset[list[Batch]]):
    """A batch of each source, which follows from the step and the rank alone."""

    def __init__(self, examples: Sequence[Examples], config: TrainConfig) -> None:
        self._examples, self._seed, self._rank = examples, config.seed, rank()
        self._seconds = config.batch_seconds / ranks() * np.array([1, config.partner.share])

    def __getitem__(self, step: int) -> list[Batch]:
        rng = np.random.default_rng([self._seed, step, self._rank])
        pairs = zip(self._examples, self._seconds, strict=False)
        return [examples.batch(seconds, rng) for examples, seconds in pairs]


@dataclass(frozen=True)
class Loop:
    learner: Learner
    sources: Sequence[Source]
    validation: Validation
    folder: Path
    identity: Identity
    workers: int

    def run(self) -> None:
        """From the learner's step to the last."""
        learner, config = self.learner, self.learner.config
        network, first = learner.network, int(learner.step)
        if ranks() > 1:
            network = torch.nn.parallel.DistributedDataParallel(network)
        realign = config.labels.realign_every or config.steps
        edges = [first, *range((first // realign + 1) * realign, config.steps, realign)]
        precision = "bfloat16" if learner.is_mixed else "float32"
        _log.info("steps %d to %d, on %s in %s", first + 1, config.steps, learner.device, precision)
        began, recent = time.monotonic(), list[Losses]()
        with SummaryWriter(str(self.folder / EVENTS), write_to_disk=not rank()) as board:
            for start, end in itertools.pairwise([*edges, config.steps]):
                if start and start % realign == 0:
                    learner.become_aligner()
                examples, measured = self._examples(is_realigned=start >= realign)
                if not (start or rank()) and self.validation.includes_start:
                    self._keep(measured, board)
                for batches in self._loader(examples, range(start, end)):
                    losses, step = learner.learn(network, batches), int(learner.step)
                    if learner.skipped:
                        _log.warning("step %d is skipped, as its gradient is not finite", step)
                    else:
                        recent.append(losses)
                    if step % _LOG_EVERY == 0 or step == config.steps:
                        title = f"step {step}, {time.monotonic() - began:.0f} s"
                        self._report(title, "loss", _means(recent), board)
                        recent.clear()
                    if not rank() and (step % config.checkpoint_every == 0 or step == config.steps):
                        self._checkpoint(examples[0], measured, board)
        if learner.kept and config.keep == BEST:
            _log.info("keeping the weights of step %d", learner.kept.step)

    def _loader(self, examples: Sequence[Examples], steps: range) -> Iterable[list[Batch]]:
        # Forked workers share the mapped features, where others would each get a copy.
        can_fork = self.workers and "fork" in multiprocessing.get_all_start_methods()
        return DataLoader(
            _Steps(examples, self.learner.config),
            batch_size=None,
            sampler=steps,
            num_workers=self.workers,
            collate_fn=list,
            multiprocessing_context="fork" if can_fork else None,
        )

    def _examples(self, is_realigned: bool) -> tuple[list[Examples], Batch | None]:
        """Those of each source, and the batch that gives the validation loss."""
        learner, config, (first, *partners) = self.learner, self.learner.config, self.sources
        front_end = FrontEnd(config.features)  # examples are made on the CPU
        front_end.load_state_dict(learner.front_end.state_dict())
        targets: list[Targets | None]
        if is_realigned:
            targets = first.realigned(learner.last_aligner(), config.labels)
        elif first.aligner or config.labels.realign_every:
            with first_rank_first():
                targets = first.first_targets(config.labels)
        else:
            targets = [no_targets(clip, front_end) for clip in first.clips]
        language = first.language if config.uses_graphs else None

        def examples_of(numbers: Iterable[int], augment: AugmentConfig) -> Examples | None:
            pairs = [(first.clips[n], targets[n]) for n in numbers if targets[n]]
            if not pairs:
                return None
            clips, aligned = zip(*pairs, strict=True)
            return Examples(clips, aligned, augment, front_end, language)

        trained_on = sorted(set(range(len(targets))) - set(self.validation.set_aside))
        if not (trained := examples_of(trained_on, config.augment)):
            raise InputError("no utterance is left to train on, beside those that are set aside")
        examples = [trained]
        for partner in partners:
            with first_rank_first():
                aligned = partner.first_targets(LabelConfig())
            examples.append(Examples(partner.clips, aligned, config.augment, front_end))
        measured = examples_of(self.validation.measured, _PLAIN)
        rows = sum(len(first.clips[n].features) for n in self.validation.measured)
        seconds = min(rows * front_end.row_shift, _VALIDATION_SECONDS)
        return examples, measured.batch(seconds, np.random.default_rng(0)) if measured else None

    def _checkpoint(self, examples: Examples, measured: Batch | None, board: SummaryWriter) -> None:
        learner = self.learner
        weights = learner.model(latest=True).encoder.network.parameters()  # type: ignore[attr-defined]
        if not all(weight.half().isfinite().all() for weight in weights):  # as they are stored
            raise learner.diverged()
        self._keep(measured, board)
        # The model first, since a last checkpoint says that the model is finished.
        self._model(examples).save(self.folder / "model")
        save_checkpoint(self.folder / CHECKPOINT, self.identity, learner, learner.optimisers)

    def _model(self, examples: Examples) -> Model:
        """As it is saved. Only the last has an int8 network."""
        model, config = self.learner.model(), self.learner.config
        if int(self.learner.step) < config.steps or not config.int8 or config.network.gaussians:
            return model
        assert isinstance(model.encoder, TrainedEncoder)
        seconds = _RANGE_BATCHES * config.batch_seconds
        encoder = model.encoder.quantised(examples.batch(seconds, np.random.default_rng(0)).inputs)
        if not encoder.int8:
            _log.info("the network stays in float32, since int8 changed its outputs too much")
        return replace(model, encoder=encoder)

    def _keep(self, measured: Batch | None, board: SummaryWriter) -> None:
        learner, config, step = self.learner, self.learner.config, int(self.learner.step)
        score = self._validate(measured, board) if self.validation.trials else 0.0
        left = -(-config.steps // config.checkpoint_every) - -(-step // config.checkpoint_every)
        if learner.kept and config.keep == BEST:
            learner.kept.offer(learner.network, learner.counts, score, step)
        elif learner.kept and config.keep == AVERAGE and step and left < config.average:
            learner.kept.add(learner.network, learner.counts)

    def _validate(self, measured: Batch | None, board: SummaryWriter) -> float:
        """The mean EER, or the loss if the trials hold no errors."""
        learner = self.learner
        losses = _means([learner.measure(measured)] if measured else [])
        detector = Detector(learner.model(latest=True), self.validation.grammar)
        metrics = measure_trials(detector, self.validation.trials)
        rates = {f"{kind} EER": m.eer for kind, m in metrics.items() if m.eer is not None}
        self._report(f"validation at step {int(learner.step)}", "validation", rates | losses, board)
        return float(np.mean(list(rates.values()))) if rates else losses.get("loss", 0.0)

    def _report(
        self, title: str, group: str, values: dict[str, float], board: SummaryWriter
    ) -> None:
        for name, value in values.items():
            tag = re.sub(r"[^-/\w.]", "_", name)  # or TensorBoard complains
            board.add_scalar(f"{group}/{tag}", value, int(self.learner.step))
        _log.info("%s: %s", title, ", ".join(f"{n} {value:.4g}" for n, value in values.items()))


def _means(steps: Sequence[Losses]) -> dict[str, float]:
    names = dict.fromkeys(name for losses in steps for name in losses)
    return {n: float(torch.stack([s[n] for s in steps if n in s]).mean()) for n in names}
