import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from k2mdd.emissions import CTC, PHONES, Stream
from k2mdd.heads import create_head, implied_streams
from k2mdd.lang import load_language
from k2mdd.search.batch import Batch
from tests.oracles import PHONES as USED
from tests.oracles import alignments, derivations, random_case

LANGUAGE = load_language("cmn")
STREAM = Stream.create(PHONES, LANGUAGE, LANGUAGE.attributes())


def frames_for(stream, count, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(count, len(stream.symbols), generator=generator).log_softmax(1)


@pytest.mark.parametrize("seed", range(20))
def test_ctc_totals_equal_torchs_ctc_loss(seed, device):
    words, rules, grammar = random_case(random.Random(seed), most_words=2)
    stream, frames = replace(STREAM, topology=CTC), frames_for(STREAM, 12, seed)
    prompt = grammar.matcher.reader.read(" ".join(words))
    (total,) = Batch.create([prompt], [frames.to(device)], stream, grammar).search(1000)[1].totals()
    expected = 0.0
    for sounds, chance, _ in derivations(words, rules):
        if "sil" not in sounds:  # CTC's blanks already cover every choice of pauses
            labels = torch.tensor([[stream.labels[sound] for sound in sounds]], dtype=torch.long)
            loss = torch.nn.functional.ctc_loss(
                frames[:, None].double(), labels, [12], [len(sounds)], reduction="sum"
            )
            expected += chance * float((-loss).exp())
    # Where a whole word may vanish, its two pauses meet, and blanks can be split between them.
    if all(rule.target for rule in rules):
        assert np.exp(total) == pytest.approx(expected, rel=1e-4, abs=0)
    else:
        assert np.exp(total) >= expected * (1 - 1e-4)


@pytest.mark.parametrize("seed", range(15))
def test_context_dependent_totals_equal_brute_force(seed, device):
    rng = random.Random(seed)
    words, rules, grammar = random_case(rng, most_words=2)
    triples = list(itertools.product(["sil", *USED], USED, ["sil", *USED]))
    units = ["|".join(triple) for triple in rng.sample(triples, 400)]
    head = create_head("tri-phones", LANGUAGE, LANGUAGE.attributes(), units)
    streams = {**implied_streams({head.name: head}), PHONES: STREAM}
    frames = {name: frames_for(stream, 8, seed).to(device) for name, stream in streams.items()}
    prompt = grammar.matcher.reader.read(" ".join(words))
    batch = Batch.create([prompt], [frames[PHONES]], STREAM, grammar).on(PHONES, streams, frames)
    scores = torch.cat([frames[head.name], frames[PHONES][:, :1]], 1).double().cpu().numpy()
    expected = 0.0
    for sounds, chance, _ in derivations(words, rules):
        padded = ("sil", *sounds, "sil")
        names = ["|".join(padded[at : at + 3]) for at in range(len(sounds))]
        labels = [
            -1 if sound == "sil" else head.symbols.index(name if name in units else sound)
            for sound, name in zip(sounds, names, strict=True)
        ]
        expected += chance * sum(np.exp(score) for score, _ in alignments(labels, scores))
    assert np.exp(batch.search(1000)[1].totals()[0]) == pytest.approx(expected, rel=1e-4, abs=0)
