"""EERs with one part of the recipe left out: python ablate.py WORK_FOLDER TRIALS..."""

import sys
from dataclasses import replace
from pathlib import Path

from k2mdd import Detector
from k2mdd.cli.table import format_table
from k2mdd.corpus.inputs import read_corpus
from k2mdd.evaluation.metrics import measure
from k2mdd.evaluation.protocols import tabulate
from k2mdd.evaluation.reference import read_reference
from k2mdd.evaluation.trial_runner import TrialRunner
from k2mdd.search.method import Scorer
from k2mdd.workbench.calibrate import calibrate


def main(work: Path, *tables: Path) -> None:
    whole = Detector(work / "calibrated")
    model, grammar = whole.model, whole.grammar

    def calibrated(detector: Detector) -> Detector:
        return Detector(
            calibrate(
                detector, read_corpus(work / "held-out.tsv"), method="prompt", trials=400
            ).model
        )

    without_finals = model.scored_by(Scorer(finals_weight=0))
    systems = {
        "whole recipe": whole,
        "first run only": calibrated(Detector(work / "first" / "model")),
        "first two runs only": calibrated(Detector(work / "second" / "model")),
        "float32 in place of int8": Detector(
            replace(model, encoder=replace(model.encoder, int8=None))
        ),
        "no stream of finals": calibrated(Detector(without_finals)),
        "no catch-all": Detector(model, replace(grammar, catch_all=0)),
        "GOP in place of graphs": Detector(model.scored_by(Scorer("gop"))),
    }
    figures = {name: [] for name in systems}
    for table in tables:
        reference, rows = read_reference(table, grammar), {name: [] for name in systems}
        for batch in TrialRunner(systems).run(read_corpus(table)):
            for name, results in batch.items():
                own = {result.id: reference[result.id] for result in results}
                rows[name] += tabulate(results, own, "all", model.language)[0]
        for name, own in rows.items():
            eers = (measure([row.case for row in own if row.tone == t]).eer for t in (False, True))
            figures[name].append(" / ".join(str(eer) for eer in eers if eer is not None))
    header = ["segments / tones", *(table.parent.name for table in tables)]
    print(format_table([header, *([name, *own] for name, own in figures.items())]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
