"""Runs many systems over one corpus, with each network and each search run once."""

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from k2mdd.data.audio import SAMPLE_RATE, Samples
from k2mdd.data.utterance import Utterance
from k2mdd.detector import Detector, Job
from k2mdd.emissions import Emissions
from k2mdd.encoders.encoder import Encoder
from k2mdd.encoders.joined import JoinedEncoder
from k2mdd.errors import InputError
from k2mdd.result import Result
from k2mdd.runtime import CPU_BATCH_SECONDS
from k2mdd.scoring.gather import EvidenceCache

_MOST_TRIALS = 512


def recording_of(utterance: Utterance) -> str:
    """Trials with different prompts may share their audio."""
    source = utterance.source
    if isinstance(source, Path):
        return str(source)
    if recording := getattr(source, "recording_id", None):
        return f"{recording} {source.start} {source.duration} {getattr(source, 'channel', '')}"
    return utterance.id


class TrialRunner:
    def __init__(self, detectors: Mapping[str, Detector]) -> None:
        self._detectors = detectors
        self.seconds = 0.0  # of audio, over all trials
        self.cost: Counter[str] = Counter()  # the processor time that each would take alone
        self._encoded: dict[tuple[str, bytes], tuple[list[Emissions], float]] = {}

    def run(self, utterances: Iterable[Utterance]) -> Iterator[dict[str, list[Result]]]:
        """Each system's results, batch by batch."""
        for trials, audio in self._batches(utterances):
            self._encoded.clear()
            cache, results = EvidenceCache(), {}
            heard = {
                name: samples for name, samples in audio.items() if not isinstance(samples, str)
            }
            spoken = sum(len(heard.get(recording_of(trial), ())) for trial in trials)
            self.seconds += spoken / SAMPLE_RATE
            for name, detector in self._detectors.items():
                encoders = [member.encoder for member in detector.model.members]
                encoded, cost = self._encode_each(encoders, list(heard.values()))
                emissions = {**audio, **dict(zip(heard, encoded, strict=True))}
                began, cache.saved_seconds = time.process_time(), 0.0
                jobs = [_job(detector, trial, emissions[recording_of(trial)]) for trial in trials]
                results[name] = detector.finish(jobs, cache=cache)
                self.cost[name] += time.process_time() - began + cache.saved_seconds  # type: ignore[assignment]
                self.cost[name] += cost * spoken / max(sum(map(len, heard.values())), 1)  # type: ignore[assignment]
            yield results

    def _batches(
        self, utterances: Iterable[Utterance]
    ) -> Iterator[tuple[list[Utterance], dict[str, Samples | str]]]:
        """With each recording's samples, or the reason why it has none."""
        trials: list[Utterance] = []
        audio: dict[str, Samples | str] = {}
        for name, group in itertools.groupby(utterances, recording_of):
            sharing = list(group)
            trials += sharing
            try:
                audio[name] = audio[name] if name in audio else sharing[0].load_audio()
            except InputError as error:
                audio[name] = str(error)
            is_full = sum(map(len, audio.values())) >= CPU_BATCH_SECONDS * SAMPLE_RATE
            if is_full or len(trials) >= _MOST_TRIALS:
                yield trials, audio
                trials, audio = [], {}
        if trials:
            yield trials, audio

    def _encode_each(
        self, encoders: Sequence[Encoder], recordings: Sequence[Samples]
    ) -> tuple[list[tuple[Emissions, ...]], float]:
        """Each recording's emissions from each encoder, and the processor time that they took."""
        parts, costs = zip(*(self._encode(e, recordings) for e in encoders), strict=True)
        return list(zip(*parts, strict=True)), sum(costs)

    @torch.no_grad()
    def _encode(
        self, encoder: Encoder, recordings: Sequence[Samples]
    ) -> tuple[list[Emissions], float]:
        if isinstance(encoder, JoinedEncoder):
            pairs, cost = self._encode_each(encoder.members, recordings)
            return [encoder.join(*pair) for pair in pairs], cost
        if (key := (encoder.network_id, encoder.rounding)) not in self._encoded:
            began = time.process_time()
            encoded = encoder.encode(recordings)
            self._encoded[key] = encoded, time.process_time() - began
        return self._encoded[key]


def _job(detector: Detector, trial: Utterance, emissions: Any) -> Job:
    result = Result(trial.id, "ok", trial.text, speaker=trial.speaker)
    if isinstance(emissions, str):
        return Job(result).failed(emissions)
    return detector.job_for(result, emissions)
