"""The tables for real learners: python on_learners.py TABLES SPEECHOCEAN762 WORK

Every finished system in WORK judges the test split. Each one's threshold is that of its best F1 on
dev.tsv, whose speakers are from the training split.
"""

import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from k2mdd import Detector, Grammar, Model
from k2mdd.corpus.inputs import read_corpus
from k2mdd.evaluation.bootstrap import differences
from k2mdd.evaluation.metrics import Cases, best_threshold
from k2mdd.evaluation.ratings import read_ratings
from k2mdd.evaluation.trial_runner import TrialRunner
from k2mdd.models.system import System

GRAMMAR = Grammar(language="eng")  # on dev.tsv, named rules only did harm
WRONG_BELOW, ADULT, ROUNDS = 0.5, 18, 300
NETWORKS = {"DNN": "dnn", "MT": "mt", "ML": "ml", "ML+MT": "ml-mt"}
METHODS = {"MBR": "mbr", "confusion network": "confusion-network", "ROVER": "rover"}
CONTROL, RATES = "two MT seeds", ("eer", "auc", "f1")
CONTRASTS = [
    *((name, "DNN") for name in ("MT", "ML", "ML+MT")),
    *(("ML+MT", f"lattice, {name}") for name in METHODS),
    ("lattice, MBR", CONTROL),
    (CONTROL, "MT"),
]
MANNERS = "vowel", "stop", "fricative", "affricate", "nasal", "lateral", "approximant"


def systems(work: Path) -> Iterable[tuple[str, Detector]]:
    """Each by its name and seed, as in "MT/2"."""
    load = functools.cache(lambda run: Model.load(work / run / "model"))
    for seed in (1, 2, 3):
        every = {name: System(f"{run}-{seed}") for name, run in NETWORKS.items()}
        for name, method in METHODS.items():
            every[f"lattice, {name}"] = System((f"mt-{seed}", f"ml-{seed}"), method)
        every[CONTROL] = System((f"mt-{seed}", f"mt-{seed % 3 + 1}"))
        for name, system in every.items():
            runs = [system.model] if isinstance(system.model, str) else system.model
            if all((work / run / "done").exists() for run in runs):
                yield f"{name}/{seed}", Detector(system.assemble(load), GRAMMAR)


class Judged:
    """A table's phones, each with every system's `p_error`. An unusable result has 1 throughout."""

    def __init__(self, table: Path, detectors: dict[str, Detector]) -> None:
        ratings, utterances = read_ratings(table), list(read_corpus(table))
        read = next(iter(detectors.values())).reader.read
        words = (word for utterance in utterances for word in read(utterance.text).words)
        self.phone = np.array([phone for word in words for phone in word.readings[0].phones])
        self.speaker = np.array([u.speaker for u in utterances for _ in ratings[u.id]])
        self.wrong = np.concatenate([ratings[u.id] for u in utterances]) < WRONG_BELOW
        self.runner, self.unusable, found = TrialRunner(detectors), Counter(), defaultdict(list)
        for batch in self.runner.run(utterances):
            for name, results in batch.items():
                for result in results:
                    given = [p.p_error for w in result.words for p in w.phones if p.expected]
                    found[name] += given or [1.0] * len(ratings[result.id])
                    self.unusable[name] += not given
        self.p_error = {name: np.array(values) for name, values in found.items()}


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in row), "|")
    print(flush=True)


def main(tables: Path, corpus: Path, work: Path) -> None:
    detectors = dict(systems(work))
    dev, test = (Judged(tables / f"{split}.tsv", detectors) for split in ("dev", "test"))
    seeds, verdicts = defaultdict(list), {}
    for run, p_error in test.p_error.items():
        seeds[run.partition("/")[0]].append(run)
        flagged = p_error > best_threshold(dev.p_error[run], dev.wrong)
        verdicts[run] = np.c_[test.wrong, p_error, flagged, np.full(len(flagged), np.nan)]

    def cases(name: str, chosen: np.ndarray) -> list[Cases]:
        return [Cases(verdicts[run][chosen]) for run in seeds[name]]

    def mean(name: str, chosen: np.ndarray, rate: str) -> float:
        rates = [run.rates(np.ones(chosen.sum()))[rate] for run in cases(name, chosen)]
        return float(np.array(rates, dtype=float).mean())

    ages = dict(map(str.split, (corpus / "test/spk2age").read_text().splitlines()))
    is_adult = np.array([int(ages[speaker]) >= ADULT for speaker in test.speaker])
    everyone = np.ones_like(is_adult)
    show(
        ["System", "Seeds", "EER", "AUC", "F1", "Unusable", "Times real time"],
        (
            [
                name,
                len(runs),
                *(mean(name, everyone, rate) for rate in RATES),
                round(np.mean([test.unusable[run] for run in runs])),
                round(test.runner.seconds / np.mean([test.runner.cost[run] for run in runs])),
            ]
            for name, runs in seeds.items()
        ),
    )

    def gaps(pair: tuple[str, str], chosen: np.ndarray, rates: Sequence[str]) -> list[str]:
        speaker = np.unique(test.speaker[chosen], return_inverse=True)[1]
        sides = (cases(name, chosen) for name in pair)
        found = differences(*sides, speaker, ROUNDS, draws_runs=True)
        return ["{:+.1f} ({:+.1f} to {:+.1f})".format(*found[rate]) for rate in rates]

    columns = (everyone, ("eer", "f1")), (is_adult, ("eer",)), (~is_adult, ("eer",))
    show(
        ["Difference", "EER", "F1", "EER, adults", "EER, children"],
        (
            [" less ".join(pair), *(cell for column in columns for cell in gaps(pair, *column))]
            for pair in CONTRASTS
            if {*pair} <= {*seeds}
        ),
    )
    table = next(iter(detectors.values())).grammar.matcher.table
    kinds = {manner: np.isin(test.phone, table.members([manner])) for manner in MANNERS}
    kinds |= {"adults": is_adult, "children": ~is_adult}
    show(
        ["EER", *kinds],
        [
            ["phones rated wrong", *(test.wrong[chosen].sum() for chosen in kinds.values())],
            *([name, *(mean(name, chosen, "eer") for chosen in kinds.values())] for name in seeds),
        ],
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
