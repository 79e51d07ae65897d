"""A corpus's features, computed once and mapped from disk."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from k2mdd.corpus.utterance import Utterance
from k2mdd.errors import InputError
from k2mdd.graphs.units import Array
from k2mdd.lang import Language, Prompt
from k2mdd.models import features

_LONGEST_SECONDS = 40
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Clip:
    prompt: Prompt
    speaker: str
    features: Array  # float16, before normalisation


def corpus_key(utterances: Iterable[Utterance]) -> str:
    digest = hashlib.sha256()
    for utterance in utterances:
        digest.update(utterance.fingerprint().encode())
    return digest.hexdigest()[:16]


def load_clips(utterances: list[Utterance], language: Language, folder: Path) -> list[Clip]:
    """The usable utterances. Features missing from `folder` are computed first."""
    key = corpus_key(utterances)
    index, values = folder / f"{key}.json", folder / f"{key}.float16"
    if not index.exists():
        folder.mkdir(parents=True, exist_ok=True)
        _log.info("computing the features of %d utterances", len(utterances))
        with values.open("wb") as file:
            sizes = [file.write(_features(utterance)) for utterance in utterances]
        index.with_suffix(".part").write_text(json.dumps(sizes))
        index.with_suffix(".part").replace(index)
    reader, clips, offset = language.reader(), [], 0
    stored = np.asarray(np.memmap(values, mode="r")) if values.stat().st_size else np.zeros(0)
    for utterance, size in zip(utterances, json.loads(index.read_text()), strict=True):
        frames, offset = stored[offset : offset + size], offset + size
        try:
            prompt = reader.read(utterance.text)
        except InputError as error:
            _log.warning("leaving out %s: %s", utterance.id, error)
            continue
        if size and all(word.readings for word in prompt.words):
            frames = frames.view(np.float16).reshape(-1, features.MELS + 2)
            clips.append(Clip(prompt, utterance.speaker or "", frames))
    if not clips:
        raise InputError("the corpus has no utterance with readable audio and text")
    _log.info("training on %d of %d utterances", len(clips), len(utterances))
    return clips


def _features(utterance: Utterance) -> bytes:
    try:
        samples = utterance.load_audio()
        if len(samples) > _LONGEST_SECONDS * features.SAMPLE_RATE:
            raise InputError(f"it is longer than {_LONGEST_SECONDS} s")
    except InputError as error:
        _log.warning("leaving out %s: %s", utterance.id, error)
        return b""
    return bytes(features.extract(samples, torch.device("cpu"))[0].half().numpy().tobytes())
