"""The training loop."""

import datetime
import logging
import os
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.distributed as distributed
import torch.nn.functional as F
from tensorboardX import SummaryWriter

from k2mdd.corpus.utterance import Utterance
from k2mdd.emissions import FINALS, PHONES, TONE, Stream
from k2mdd.errors import InputError
from k2mdd.grammar import Grammar, load_grammar
from k2mdd.lang import load_language
from k2mdd.models.model import DESCRIPTION, Model
from k2mdd.models.network import Network
from k2mdd.training.checkpoint import load_checkpoint, save_checkpoint
from k2mdd.training.config import TrainConfig
from k2mdd.training.examples import Examples
from k2mdd.training.optimiser import create_optimisers
from k2mdd.training.store import Clip, corpus_key, load_clips
from k2mdd.training.targets import COLUMNS, IGNORED, aligned_targets, even_targets

CHECKPOINT = "checkpoint.safetensors"
_LOG_EVERY = 50
_log = logging.getLogger(__name__)


def train(
    utterances: Iterable[Utterance],
    folder: Path,
    config: TrainConfig,
    aligner: Model | None = None,
    feature_folder: Path | None = None,
    device: str = "cpu",
) -> Model:
    """Train into `folder`, or go on from its checkpoint. Without an `aligner`, start flat.

    Under torchrun each rank takes an equal share of every batch.
    """
    if aligner is None and not config.labels.realign_every:
        raise InputError("give a model to align with, or set labels.realign_every to start flat")
    if (folder / "model" / DESCRIPTION).exists() and not (folder / CHECKPOINT).exists():
        raise InputError(f"{folder} already holds a model; train into another folder")
    if "RANK" in os.environ and not distributed.is_initialized():
        backend = "nccl" if device == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=datetime.timedelta(days=1))
        device = f"cuda:{os.environ['LOCAL_RANK']}" if device == "cuda" else device
    folder.mkdir(parents=True, exist_ok=True)
    corpus, language = list(utterances), load_language(config.language)
    trainer = _Trainer(config, torch.device(device))
    run = f"{config} {corpus_key(corpus)} {aligner and aligner.network_id}"
    if (folder / CHECKPOINT).exists():
        load_checkpoint(folder / CHECKPOINT, run, trainer, trainer.optimisers)
    # The first rank computes the features, and the others find them done.
    if trainer.rank:
        distributed.barrier()
    clips = load_clips(corpus, language, feature_folder or folder / "features")
    if trainer.ranks > 1 and not trainer.rank:
        distributed.barrier()
    trainer.run(clips, aligner, folder, run)
    return trainer.model(trainer.network, trainer.counts)


class _Trainer(torch.nn.Module):
    """A module, so that its state dict is all that a checkpoint needs beside the optimisers."""

    step: torch.Tensor
    counts: torch.Tensor
    aligner_counts: torch.Tensor

    def __init__(self, config: TrainConfig, device: torch.device) -> None:
        super().__init__()
        torch.manual_seed(config.seed)
        language = load_language(config.language)
        table = language.attributes(config.attributes)
        names = [PHONES, *([TONE] if language.tones else []), *table.streams]
        names += [FINALS] if language.finals and config.finals_weight else []
        self.config, self.device = config, device
        self.rank, self.ranks = 0, 1
        if distributed.is_initialized():
            self.rank, self.ranks = distributed.get_rank(), distributed.get_world_size()
        self.streams = {name: Stream.create(name, language, table) for name in names}
        self.sizes = {name: len(stream.symbols) for name, stream in self.streams.items()}
        self.network = Network(config.network, self.sizes)
        self.aligner = Network(config.network, self.sizes)  # the network at the last realignment
        self.register_buffer("step", torch.tensor(0))
        self.register_buffer("counts", torch.ones(sum(self.sizes.values())))
        self.register_buffer("aligner_counts", self.counts.clone())
        self.to(device)
        self.optimisers = create_optimisers(self.network, config.learning_rate, config.weight_decay)
        self.spellings = {
            name: torch.tensor([0, *map(self.streams[name].labels.get, language.phones)]).to(device)
            for name in table.streams
        }

    def model(self, network: Network, counts: torch.Tensor) -> Model:
        streams = {
            name: replace(
                stream,
                log_priors=tuple(round(p, 4) for p in (own / own.sum()).log().tolist()),
                acoustic_scale=self.config.acoustic_scale,
            )
            for (name, stream), own in zip(
                self.streams.items(), (counts + 1).split(list(self.sizes.values())), strict=True
            )
        }
        return Model(network.folded(), streams)

    def run(self, clips: list[Clip], aligner: Model | None, folder: Path, run: str) -> None:
        config, examples, began = self.config, None, time.monotonic()
        realign = config.labels.realign_every
        network: torch.nn.Module = self.network
        if self.ranks > 1:
            network = torch.nn.parallel.DistributedDataParallel(network)
        with SummaryWriter(str(folder / "tensorboard"), write_to_disk=not self.rank) as board:
            for step in range(int(self.step), config.steps):
                if realign and step and step % realign == 0:
                    self.aligner.load_state_dict(self.network.state_dict())
                    self.aligner_counts, examples = self.counts.clone(), None
                if examples is None:
                    if realign and step >= realign:
                        aligner = self.model(self.aligner, self.aligner_counts)
                    examples = self._examples(clips, aligner)
                losses = self._take_step(network, examples, step)
                self.step += 1
                is_last = step + 1 == config.steps
                if (step + 1) % _LOG_EVERY == 0 or is_last:
                    for name, loss in losses.items():
                        board.add_scalar(f"loss/{name}", loss.item(), step + 1)
                    shown = ", ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items())
                    _log.info("step %d, %.0f s: %s", step + 1, time.monotonic() - began, shown)
                if not self.rank and ((step + 1) % config.checkpoint_every == 0 or is_last):
                    self.model(self.network, self.counts).save(folder / "model")
                    save_checkpoint(folder / CHECKPOINT, run, self, self.optimisers)

    def _examples(self, clips: list[Clip], aligner: Model | None) -> Examples:
        labels, language = self.config.labels, self.config.language
        if aligner is None:
            return Examples(
                clips, [even_targets(c, self.streams) for c in clips], self.config.augment
            )
        doubts = load_grammar(labels.doubts or Grammar(language=language), language)
        targets = aligned_targets(clips, aligner, doubts, labels.doubt_margin)
        _log.info("aligned %d of %d utterances", sum(map(bool, targets)), len(clips))
        if not any(targets):
            raise InputError("every utterance is too short for its text")
        return Examples(clips, targets, self.config.augment)

    def _take_step(
        self, network: torch.nn.Module, examples: Examples, step: int
    ) -> dict[str, torch.Tensor]:
        config = self.config
        rng = np.random.default_rng([config.seed, step, self.rank])
        inputs, labels = examples.batch(config.batch_seconds / self.ranks, rng)
        targets = dict(zip(COLUMNS, labels.to(self.device).flatten(0, 1).unbind(1), strict=True))
        phones = targets[PHONES]
        for name, spelling in self.spellings.items():
            targets[name] = spelling[phones.clamp(min=0)].masked_fill(phones < 0, IGNORED)
        outputs = {n: frames.flatten(0, 1) for n, frames in network(inputs.to(self.device)).items()}
        losses = {name: F.nll_loss(outputs[name], targets[name]) for name in outputs}
        weights = {PHONES: 1.0, TONE: 1.0, FINALS: config.finals_weight}
        total = sum(weights.get(name, config.attribute_weight) * losses[name] for name in losses)
        for name in (name for name in COLUMNS if name in outputs and config.segment_weight):
            losses[f"whole-{name}"] = _segment_loss(outputs[name], targets[name])
            total = total + config.segment_weight * weights[name] * losses[f"whole-{name}"]
        total.backward()  # type: ignore[union-attr]
        # Warm up, hold, and fall to nothing, which does what averaging the weights would.
        rate = min((step + 1) / 40, 1.0, (config.steps - step) / (0.7 * config.steps))
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = config.learning_rate * rate
            optimiser.step()
            optimiser.zero_grad(set_to_none=True)
        counts = torch.cat([outputs[n].detach()[targets[n] >= 0].exp().sum(0) for n in outputs])
        if self.ranks > 1:
            distributed.all_reduce(counts)
        self.counts.mul_(0.99).add_(counts)
        return losses


def _segment_loss(log_probs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Cross-entropy of each sound's mean over its frames.

    Detection compares just these means, and a coda of one frame counts as much as a long vowel.
    """
    sounds, segment, frames = labels.unique_consecutive(return_inverse=True, return_counts=True)
    sums = log_probs.new_zeros(len(sounds), log_probs.shape[1]).index_add(0, segment, log_probs)
    spoken = sounds > 0
    loss = F.cross_entropy((sums / frames[:, None])[spoken], sounds[spoken], reduction="sum")
    return loss / spoken.sum().clamp(min=1)
