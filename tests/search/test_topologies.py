import itertools
import random
from dataclasses import replace
from types import SimpleNamespace

import k2
import pytest
import torch

from k2mdd import Emissions, GraphCompiler, decode
from k2mdd.emissions import CTC, PHONES
from k2mdd.heads import create_head, implied_streams
from k2mdd.search.method import Scorer
from tests.oracles import (
    LANGUAGE,
    STREAM,
    WHOLE,
    derivations,
    grammar_of,
    lattices_of,
    likelihood,
    random_case,
    random_frames,
)
from tests.oracles import PHONES as USED

CTC_STREAM = replace(STREAM, topology=CTC)


def total(lattices):
    return lattices.get_tot_scores(True, True).exp().item()


@pytest.mark.parametrize("seed", range(20))
def test_ctc_totals_equal_torchs_ctc_loss(seed, device):
    words, rules, grammar = random_case(random.Random(seed), 2, most_derivations=1000)
    frames = random_frames(12, seed)
    found = total(lattices_of(grammar, [" ".join(words)], [frames.to(device)], CTC_STREAM))
    expected = 0.0
    for sounds, chance, _ in derivations(words, rules):
        if "sil" not in sounds:  # CTC's blanks already cover every choice of pauses
            labels = torch.tensor([[STREAM.labels[sound] for sound in sounds]], dtype=torch.long)
            loss = torch.nn.functional.ctc_loss(
                frames[:, None].double(), labels, [12], [len(sounds)], reduction="sum"
            )
            expected += chance * float((-loss).exp())
    # Where a whole word may vanish, its two pauses meet, and blanks can be split between them.
    if all(rule.target for rule in rules):
        assert found == pytest.approx(expected, rel=1e-4, abs=0)
    else:
        assert found >= expected * (1 - 1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_the_canonical_ctc_alignment_is_that_of_k2s_own_graph(seed):
    frames, said = random_frames(20, seed), ["m", "a", "a", "nn", "l", "u"]
    lattices = lattices_of(grammar_of([]), ["ma1 an1 lu1"], [frames], CTC_STREAM)
    found = k2.shortest_path(lattices, True).labels.tolist()[:-1]
    labels = [[STREAM.labels[phone] for phone in said]]
    dense = k2.DenseFsaVec(frames[None], torch.tensor([[0, 0, 20]], dtype=torch.int32))
    theirs = k2.shortest_path(k2.intersect_dense(k2.ctc_graph(labels), dense, WHOLE), True)
    assert found == theirs.labels.tolist()[:-1]


@pytest.mark.parametrize("seed", range(5))
def test_the_canonical_ctc_alignment_is_torchaudios(seed):
    functional = pytest.importorskip("torchaudio.functional")
    if not hasattr(functional, "forced_align"):
        pytest.skip("this torchaudio has no forced_align")
    frames, said = random_frames(20, seed), ["m", "a", "a", "nn", "l", "u"]
    lattices = lattices_of(grammar_of([]), ["ma1 an1 lu1"], [frames], CTC_STREAM)
    labels = torch.tensor([[STREAM.labels[phone] for phone in said]], dtype=torch.int32)
    try:
        theirs, _ = functional.forced_align(frames[None], labels, blank=0)
    except RuntimeError as error:
        if "not compiled with it" not in str(error):
            raise
        pytest.skip("this torchaudio was built without forced_align")
    assert k2.shortest_path(lattices, True).labels.tolist()[:-1] == theirs[0].tolist()


@pytest.mark.parametrize("seed", range(10))
def test_context_dependent_totals_equal_brute_force(seed, device):
    rng = random.Random(seed)
    words, rules, grammar = random_case(rng, 2, most_derivations=500)
    triples = list(itertools.product(["sil", *USED], USED, ["sil", *USED]))
    units = ["|".join(triple) for triple in rng.sample(triples, 400)]
    head = create_head("tri-phones", LANGUAGE, LANGUAGE.attributes(), units)
    streams = {**implied_streams({head.name: head}), head.name: head, PHONES: STREAM}
    frames = {name: random_frames(8, seed, device, stream) for name, stream in streams.items()}
    model = SimpleNamespace(streams=streams, device=torch.device(device), scorer=Scorer())
    compiler = GraphCompiler(model, grammar)
    dense = compiler.dense([Emissions(frames, 0.03, 0.0, 0.24)])
    scores = torch.cat([frames[head.name], frames[PHONES][:, :1]], 1).double().cpu().numpy()
    expected = 0.0
    for sounds, chance, _ in derivations(words, rules):
        padded = ("sil", *sounds, "sil")
        names = ["|".join(padded[at : at + 3]) for at in range(len(sounds))]
        labels = [
            -1 if sound == "sil" else head.symbols.index(name if name in units else sound)
            for sound, name in zip(sounds, names, strict=True)
        ]
        expected += chance * likelihood(labels, scores)
    found = total(decode(compiler.compile([" ".join(words)]), dense, WHOLE))
    assert found == pytest.approx(expected, rel=1e-4, abs=0)
