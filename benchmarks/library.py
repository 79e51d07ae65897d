"""The library in a warm process, with one thread on the host."""

import argparse
import cProfile
import functools
import itertools
import pstats
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from grammars import many_rules, write_transducer

from k2mdd import Detector, GraphCompiler, combine, decode, graph_loss, nbest, posteriors
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data.audio import SAMPLE_RATE
from k2mdd.data.utterance import Utterance
from k2mdd.detector import torch

SMALL, LARGE, CORPUS = 12, 120, 300  # utterances
HOST_CORES = 16
ON_THE_DEVICE = "torch", "_k2", "onnxruntime"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def one_utterance(detector: Detector, utterances: list[Utterance]) -> None:
    takes = [(u.load_audio(), u.text, SAMPLE_RATE) for u in utterances]
    takes = sorted(takes, key=lambda take: abs(len(take[0]) - 3 * SAMPLE_RATE))[:20]
    length = statistics.fmean(len(samples) for samples, *_ in takes) / SAMPLE_RATE
    times = [seconds(functools.partial(detector.detect, *take)) for take in takes]
    print(f"one utterance of {length:.1f} s: {1000 * statistics.median(times):.0f} ms")


def throughput(detector: Detector, utterances: list[Utterance]) -> None:
    """On the CPU, the time inside torch, k2 and the network is what a GPU would take over."""

    def run() -> list[tuple[float, bytes]]:
        return [(r.duration or 0, r.to_json()) for r in detector.detect_utterances(utterances)]

    audio, whole = sum(duration for duration, _ in run()), seconds(run)
    print(
        f"{audio / 60:.0f} minutes on {detector.model.device}: {audio / whole:.0f} times real time"
    )
    if detector.model.device.type != "cpu":
        return
    with cProfile.Profile() as profile:  # which slows Python down, but not those libraries
        run()
    calls = pstats.Stats(profile).stats.items()  # type: ignore[attr-defined]
    device = sum(own for where, (*_, own, _, _) in calls if _is_on_the_device(*where))
    bound = HOST_CORES * audio / (whole - device)
    print(f"  {1 - device / whole:.0%} is host work: {bound:.0f} times with {HOST_CORES} cores")


def _is_on_the_device(file: str, line: int, name: str) -> bool:
    is_native = file == "~" or "onnxruntime" in file  # whose `run` hides its native call
    return is_native and any(library in file + name for library in ON_THE_DEVICE)


def layer(detector: Detector, utterances: list[Utterance]) -> None:
    model, texts = detector.model, [utterance.text for utterance in utterances]
    with tempfile.TemporaryDirectory() as folder:
        transducer = write_transducer(model.language, Path(folder))
        grammars = {
            "default": "default",
            "200 rules": many_rules(model.language),
            "FST": transducer,
        }
        compilers = {name: GraphCompiler(model, grammar) for name, grammar in grammars.items()}
    recordings = [utterance.load_audio() for utterance in utterances]
    with torch.no_grad():
        emissions = model.encode(recordings)

    def times(compiler: GraphCompiler, size: int) -> dict[str, float]:
        graphs, dense = compiler.compile(texts[:size]), compiler.dense(emissions[:size])
        calls = {
            "compile": lambda _: compiler.compile(texts[:size]),
            "dense": lambda _: compiler.dense(emissions[:size]),
            "decode": lambda _: decode(graphs, dense),
            "posteriors": posteriors,
            "nbest": lambda lattices: nbest(lattices, 5),
            "graph_loss": lambda _: graph_loss(graphs, dense),
            "combine": lambda lattices: combine([lattices, lattices]),
        }
        lattices = decode(graphs, dense)  # and each call gets a copy, since k2 keeps its sums
        return {n: seconds(functools.partial(call, lattices.clone())) for n, call in calls.items()}

    columns = [times(compiler, size) for compiler in compilers.values() for size in (SMALL, LARGE)]
    titles = [f"{name}, {size}" for name in compilers for size in (SMALL, LARGE)]
    print("| ms |", " | ".join(titles), "|\n" + "|---" * (len(titles) + 1) + "|")
    for name in columns[0]:
        print(f"| `{name}` |", " | ".join(f"{1000 * c[name]:.0f}" for c in columns), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="sentences, as any input of `detect`")
    parser.add_argument("--model", default="cmn")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    detector = Detector(arguments.model, device=arguments.device)
    utterances = list(itertools.islice(read_corpus(arguments.corpus), CORPUS))
    throughput(detector, utterances)
    one_utterance(detector, utterances)
    layer(detector, utterances[:LARGE])


if __name__ == "__main__":
    main()
