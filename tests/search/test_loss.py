import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from k2mdd import GraphCompiler, InputError, Model, graph_loss
from k2mdd.data.audio import read_file
from k2mdd.emissions import CTC
from k2mdd.search.decode import _MOST_CELLS
from tests.oracles import (
    STREAM,
    WHOLE,
    derivations,
    grammar_of,
    inputs_of,
    likelihood,
    random_case,
    random_frames,
)

CANONICAL = grammar_of([])


@pytest.mark.parametrize("cells", [1, 10**6])
def test_a_canonical_ctc_graph_has_torchs_gradients_and_its_loss_plus_the_pauses_priors(
    device, cells, monkeypatch
):
    monkeypatch.setitem(_MOST_CELLS, device, cells)
    texts, said = ["ma1", "ma1 an1 lu1"], ["m a", "m a a nn l u"]
    logits = torch.stack([random_frames(14, seed, device) for seed in (0, 1)]).requires_grad_()
    log_probs, lengths = logits.log_softmax(2), [9, 14]
    frames = [rows[:length] for rows, length in zip(log_probs, lengths, strict=True)]
    inputs = inputs_of(CANONICAL, texts, frames, replace(STREAM, topology=CTC))
    ours = graph_loss(*inputs, beam=WHOLE, reduction="none")
    labels = torch.tensor([STREAM.labels[p] for p in " ".join(said).split()], device=device)
    theirs = torch.nn.functional.ctc_loss(
        log_probs.transpose(0, 1), labels, lengths, [2, 6], reduction="none"
    )
    assert (ours - theirs).tolist() == pytest.approx(np.log(2) * np.array([2, 4]), abs=1e-4)
    found, expected = (
        torch.autograd.grad(x.sum(), logits, retain_graph=True)[0] for x in (ours, theirs)
    )
    assert torch.allclose(found, expected, atol=1e-4)
    mean = graph_loss(*inputs, beam=WHOLE, reduction="mean")
    assert mean.item() == pytest.approx(ours.sum().item() / 23)


@pytest.mark.parametrize("seed", range(4))
def test_mmi_and_its_slope_equal_brute_force(seed, device):
    words, rules, grammar = random_case(random.Random(seed), 2, most_derivations=200)
    frames, texts = random_frames(9, seed, device).requires_grad_(), [" ".join(words)]
    graphs, dense = inputs_of(CANONICAL, texts, [frames])
    loss = graph_loss(graphs, dense, inputs_of(grammar, texts, [frames])[0], WHOLE)
    loss.backward()

    def expected(scores):
        above, below = (
            sum(
                chance * likelihood([STREAM.symbols.index(s) for s in sounds], scores)
                for sounds, chance, _ in derivations(words, some)
            )
            for some in ([], rules)
        )
        return np.log(below / above)

    scores = frames.detach().double().cpu().numpy()
    step = np.random.default_rng(seed).normal(size=scores.shape)
    slope = (expected(scores + 1e-5 * step) - expected(scores - 1e-5 * step)) / 2e-5
    assert loss.item() == pytest.approx(expected(scores), abs=1e-4)
    assert (frames.grad.cpu().numpy() * step).sum() == pytest.approx(slope, abs=1e-3)


@pytest.mark.parametrize("is_mmi", [False, True])
def test_an_utterance_that_is_too_short_leaves_the_others_gradients_alone(is_mmi, device):
    def gradients(texts, lengths, **options):
        frames = [random_frames(n, n, device).requires_grad_() for n in lengths]
        graphs, dense = inputs_of(CANONICAL, texts, frames)
        wider = inputs_of("default", texts, frames, miscues=True)[0] if is_mmi else None
        loss = graph_loss(graphs, dense, wider, reduction="mean", **options)
        loss.backward()
        return loss.item(), [rows.grad for rows in frames]

    loss, (alone,) = gradients(["ma1"], [6])
    both, (short, fitting) = gradients(["fan1 lu1", "ma1"], [2, 6], zero_infinity=True)
    assert both == pytest.approx(loss)
    assert alone.any() and torch.allclose(alone, fitting) and not short.any()
    nothing, (short,) = gradients(["fan1 lu1"], [2], zero_infinity=True)
    assert nothing == 0 and not short.any()
    with pytest.raises(InputError, match="utterance 1, which has too few frames"):
        gradients(["ma1", "fan1 lu1"], [6, 2])


def test_a_step_on_the_shipped_network_lowers_the_loss(demo):
    model, phrase = Model.load(), demo["correct"]
    compiler, samples = GraphCompiler(model), read_file(phrase["audio"])
    graphs = compiler.compile([phrase["text"]])
    graphs.scores.requires_grad_()
    optimiser = torch.optim.SGD(model.encoder.network.parameters(), lr=1e-5)
    before = graph_loss(graphs, compiler.dense(model.encode([samples])))
    before.backward()
    optimiser.step()
    assert graph_loss(graphs, compiler.dense(model.encode([samples]))) < before
    assert graphs.scores.grad.min() < 0


def test_a_denominator_on_other_columns_and_an_unknown_reduction_are_refused(detector):
    graphs, dense = inputs_of(CANONICAL, ["ma1"], [random_frames(5, 0)])
    tones = GraphCompiler(detector.model, stream="tone").compile(["ma1"])
    with pytest.raises(InputError, match="mean other columns"):
        graph_loss(graphs, dense, tones)
    with pytest.raises(InputError, match="unknown reduction"):
        graph_loss(graphs, dense, reduction="average")
