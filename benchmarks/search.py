"""The k2 layer against the plain way to do the same in k2: python search.py CORPUS"""

import itertools
import sys
from pathlib import Path

import numpy as np
from timing import best_of

from k2mdd import Detector, GraphCompiler, decode, posteriors
from k2mdd.corpus.inputs import read_corpus
from k2mdd.detector import k2, torch
from k2mdd.emissions import PHONES, Emissions
from k2mdd.graphs.units import EMPTY
from k2mdd.search.decode import BEAM

SENTENCES = 64


def topology(size: int) -> k2.Fsa:
    """From frames to sounds, each lasting one frame or more. Labels are ours plus 1."""
    arcs = [
        f"{state} {label} {label} {label} 0" + (f"\n{state} {state} {state} 0 0" * (state == label))
        for state in range(size + 1)
        for label in range(1, size + 1)
    ]
    arcs += [f"{state} {size + 1} -1 -1 0" for state in range(size + 1)]
    lines = sorted("\n".join(arcs).splitlines(), key=lambda line: int(line.split()[0]))
    return k2.arc_sort(k2.Fsa.from_str("\n".join([*lines, str(size + 1)]), acceptor=False))


def grammar_of(compiler: GraphCompiler, text: str) -> k2.Fsa:
    """One sentence's rules, as an acceptor of sounds."""
    prompts = [compiler.reader.read(text)]
    units, _ = compiler.unit_graphs(prompts, compiler.sites(prompts), np.arange(1))
    label = np.where(units.label >= 0, units.label + 1, np.where(units.label <= EMPTY, 0, -1))
    columns = units.source, units.target, label, units.weight
    arcs = sorted(zip(*(column.tolist() for column in columns), strict=True))
    lines = [" ".join(map(str, arc)) for arc in arcs]
    fsa = k2.Fsa.from_str("\n".join([*lines, str(units.target.max())]))
    return k2.connect(k2.remove_epsilon(fsa))


def plain_search(sounds: k2.Fsa, frames: k2.Fsa, scores: torch.Tensor) -> k2.Fsa:
    """It stops at the arcs' posteriors, and does not gather them into errors."""
    graph = k2.arc_sort(k2.connect(k2.compose(frames, k2.arc_sort(sounds))))
    scores = torch.nn.functional.pad(scores, (1, 0), value=-1e9)
    dense = k2.DenseFsaVec(scores[None], torch.tensor([[0, 0, len(scores)]], dtype=torch.int32))
    lattice = k2.intersect_dense(k2.create_fsa_vec([graph]), dense, BEAM, 2**31 - 1, 2**31 - 1)
    lattice.get_arc_post(True, True)
    return lattice


def compare(
    name: str, compiler: GraphCompiler, texts: list[str], emissions: list[Emissions]
) -> None:
    frames = topology(len(compiler.columns.symbols))

    def batched() -> list[k2.Fsa]:
        lattices = decode(compiler.compile(texts), compiler.dense(emissions))
        posteriors(lattices)
        return [lattices]

    def one_at_a_time() -> list[k2.Fsa]:
        return [
            plain_search(grammar_of(compiler, text), frames, compiler.columns.scores(own.streams))
            for text, own in zip(texts, emissions, strict=True)
        ]

    ways = batched, one_at_a_time
    totals = [torch.cat([fsas.get_tot_scores(True, True) for fsas in way()]) for way in ways]
    ours, plain = (1000 * best_of(5, way) for way in ways)
    print(f"{name}: {ours:.0f} ms against {plain:.0f} ms, {plain / ours:.1f} times")
    print(f"  their log totals differ by at most {(totals[0] - totals[1]).abs().max():.3f}")


def main(corpus: Path) -> None:
    torch.set_num_threads(1)
    detector = Detector()
    sample = itertools.islice(read_corpus(corpus), SENTENCES)
    jobs = [job for jobs in detector.encode(sample) for job in jobs]
    texts, emissions = [job.result.text for job in jobs], [job.emissions[0] for job in jobs]
    compare("phones and finals", GraphCompiler(detector.model), texts, emissions)
    compare("phones alone", GraphCompiler(detector.model.streams[PHONES]), texts, emissions)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
