"""`decode` as a k2 user meets it, and k2's own tools on what it gives."""

import copy
import math

import k2
import pytest
import torch

from k2mdd import (
    GraphCompiler,
    InputError,
    combine,
    decode,
    graph_loss,
    nbest,
    posteriors,
    save_lattice,
)
from k2mdd.search.decode import _MOST_CELLS
from tests.oracles import WHOLE, random_frames
from tests.synthetic import speak

TEXTS, SPOKEN = ["老师", "这是中文", "man1"], ["lao3 si1", "ze4 shi4 zhong1 wen2", "mang1"]


@pytest.fixture(scope="module")
def batch(detector):
    emissions = [speak(detector, spoken) for spoken in SPOKEN]
    graphs, dense = detector.compiler.compile(TEXTS), detector.compiler.dense(emissions)
    return emissions, graphs, dense, decode(graphs, dense)


def dense_of(frames):
    segments = torch.tensor([[n, 0, len(rows)] for n, rows in enumerate(frames)], dtype=torch.int32)
    return k2.DenseFsaVec(torch.nn.utils.rnn.pad_sequence(frames, batch_first=True), segments)


@pytest.mark.parametrize("cells", [1, 130, 10**6])
def test_any_graphs_meet_segments_in_any_order(device, cells, monkeypatch):
    monkeypatch.setitem(_MOST_CELLS, device, cells)
    frames = [random_frames(count, count, device) for count in (3, 9, 5, 9)]
    words = [[7], [9, 2, 2], [4, 1], [5]]
    for graphs, labels in [
        (k2.ctc_graph(words), words),
        (k2.ctc_graph(words[2:3])[0], words[2:3] * 4),
    ]:
        totals = decode(graphs.to(device), dense_of(frames), WHOLE).get_tot_scores(True, True)
        expected = [
            -torch.nn.functional.ctc_loss(
                rows[:, None].cpu(), torch.tensor([said]), [len(rows)], [len(said)], reduction="sum"
            ).item()
            for rows, said in zip(frames, labels, strict=True)
        ]
        assert totals.tolist() == pytest.approx(expected, abs=1e-3)


def test_what_k2_would_get_wrong_is_refused():
    frames, graph = random_frames(4, 0), k2.ctc_graph([[1]])
    dense, spoilt = dense_of([frames]), graph.clone()
    spoilt.scores = spoilt.scores + math.nan
    for arguments, message in [
        (
            (k2.ctc_graph([[frames.shape[1]]]), dense),
            "label 34, but the scores have columns 0 to 33",
        ),
        ((graph, dense_of([frames.index_fill(1, torch.tensor(20), math.nan)])), "scores hold NaN"),
        ((graph, dense_of([frames.index_fill(1, torch.tensor(20), math.inf)])), "scores hold NaN"),
        ((spoilt, dense), "weights hold NaN"),
        ((k2.ctc_graph([[1], [2]]), dense), "2 graphs for 1 segments"),
        ((graph, frames), "takes a k2.Fsa and a k2.DenseFsaVec"),
        ((graph, dense, 0), "beam must be"),
        ((graph, dense, math.nan), "beam must be"),
    ]:
        with pytest.raises(InputError, match=message):
            decode(*arguments)
    with pytest.raises(InputError, match="graphs that a GraphCompiler made"):
        posteriors(decode(graph, dense))
    for call in (posteriors, lambda frames: nbest(frames, 1)):
        with pytest.raises(InputError, match="graphs that a GraphCompiler made"):
            call(frames)


def test_a_lattice_does_not_depend_on_its_batch(detector, batch):
    emissions, *_, lattices = batch
    compiler = detector.compiler
    for number, text in enumerate(TEXTS):
        alone = decode(compiler.compile([text]), compiler.dense([emissions[number]]))
        assert torch.equal(alone.labels, lattices[number].labels)
        assert_same(posteriors(alone), [posteriors(lattices)[number]])


def assert_same(found, expected):
    assert [[e[:-1] for e in row] for row in found] == [[e[:-1] for e in row] for row in expected]
    chances = ([error.probability for row in rows for error in row] for rows in (found, expected))
    assert next(chances) == pytest.approx(next(chances), rel=1e-4)


def test_lattices_may_be_picked_repeated_and_made_by_k2_itself(detector, batch):
    emissions, graphs, _, lattices = batch
    calibration = detector.model.calibration
    every, best = posteriors(lattices, calibration), nbest(lattices, 2)
    order = torch.tensor([2, 0, 2], dtype=torch.int32)
    assert_same(posteriors(k2.index_fsa(lattices, order), calibration), [every[n] for n in order])
    assert_same(posteriors(lattices[1], calibration), every[1:2])
    picked = nbest(k2.index_fsa(lattices, order), 2)
    assert [row[0].spoken for row in picked] == [best[n][0].spoken for n in order]
    longest_first = torch.tensor([1, 0, 2], dtype=torch.int32)
    dense = detector.compiler.dense([emissions[n] for n in longest_first])
    theirs = k2.intersect_dense(k2.index_fsa(graphs, longest_first), dense, lattices.beam)
    assert_same(posteriors(theirs), [posteriors(lattices)[n] for n in longest_first])


def test_k2s_best_path_sampler_and_drawing_name_the_sounds(batch, tmp_path):
    *_, lattices = batch
    best = k2.shortest_path(lattices, True)
    said = [best.aux_labels_sym[n] for n in best[0].aux_labels.tolist() if n > 0]
    assert said == ["l", "a", "u", "s", "ii"]
    assert [" ".join(row[0].spoken) for row in nbest(best, 3)] == SPOKEN
    sampled = k2.Nbest.from_lattice(lattices, 10)
    assert sampled.shape.dim0 == 3
    assert [lattices.aux_labels_sym[n] for n in sampled.fsa[0].aux_labels.tolist() if n > 0] == said
    assert "s:s/" in k2.to_dot(lattices[0]).source


def test_no_call_changes_its_arguments(detector, tmp_path):
    def state(fsas):
        tensors = {k: v.tolist() for k, v in fsas.as_dict().items() if torch.is_tensor(v)}
        legend = fsas.legend.to_dict()
        tables = [{k: v.tolist() for k, v in legend[t].items()} for t in ("choices", "steps")]
        return sorted(fsas.as_dict()), tensors, legend["described"], tables

    compiler, emissions = GraphCompiler(detector.model), [speak(detector, s) for s in SPOKEN]
    for frames in emissions[0].streams.values():
        frames.requires_grad_()
    kept, graphs = copy.deepcopy(emissions), compiler.compile(TEXTS, miscues=True)
    dense = compiler.dense(emissions)
    before, scores = state(graphs), dense.scores.clone()
    lattices = decode(graphs, dense)
    decoded, calibration = state(lattices), detector.model.calibration
    first = posteriors(lattices, calibration)
    nbest(lattices, 3), nbest(lattices[1], 3), graph_loss(graphs, dense, graphs)
    combine([lattices, lattices], calibrations=[calibration] * 2)
    save_lattice(lattices, tmp_path / "all.pt"), save_lattice(lattices[1], tmp_path / "one.pt")
    assert (state(graphs), state(lattices)) == (before, decoded)
    assert torch.equal(dense.scores, scores)
    for old, new in zip(kept, emissions, strict=True):
        assert all(torch.equal(old.streams[name], new.streams[name]) for name in old.streams)
    assert posteriors(lattices, calibration) == first
    (lattices.get_arc_post(True, True).exp() * (lattices.rule > 0)).sum().backward()
    assert emissions[0].streams["phones"].grad.any()
