"""Prints the two tables of docs/adapting.md.

usage: python adapt.py tune SENTENCES WORK_FOLDER
       python adapt.py fit ACCENTED_FOLDER

SENTENCES is correctly read Mandarin. ACCENTED_FOLDER has utterances.tsv, whose labels miss errors,
and trials.tsv, which leaves the doubtful ones out.
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from k2mdd import Detector, Model
from k2mdd.cli.table import format_table
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data.utterance import Utterance
from k2mdd.evaluation.evaluate import evaluate
from k2mdd.evaluation.reference import read_reference
from k2mdd.training.tuning import fine_tune
from k2mdd.training.validation import set_aside
from k2mdd.workbench.calibrate import calibrate
from k2mdd.workbench.fit import fit

HEADER = "", "false alarms", "recall", "F1", "EER"


def tune(sentences: Path, work: Path) -> None:
    """Prompts get zh, ch and sh for z, c and s, so that every speaker seems to lack them."""
    detector, table, lines = Detector(), work / "merged.tsv", ["id\taudio\tspeaker\ttext\tspoken"]
    for take in read_corpus(sentences):
        if all(readings := [word.readings for word in detector.reader.read(take.text).words]):
            spoken = " ".join(detector.reader.spell(first) for first, *_ in readings)
            text = re.sub(r"\b(?!song)([zcs])(?!h)", r"\1h", spoken)  # there is no shong
            lines.append("\t".join(map(str, (take.id, take.source, take.speaker, text, spoken))))
    work.mkdir(parents=True, exist_ok=True)
    table.write_text("\n".join(lines), "utf-8")
    corpus, reference = list(read_corpus(table)), read_reference(table, detector.grammar)
    for name, labels in (("without-labels", None), ("with-labels", reference)):
        fine_tune(corpus, work / name, Model.load(), reference=labels, feature_folder=work)
    unheard = corpus
    for share in (0.3, 0.5):  # as fine-tuning divides them
        unheard = [unheard[n] for n in set_aside(unheard, share).set_aside]
    rows, truths = [HEADER], {take.id: reference[take.id] for take in unheard}
    for name in ("shipped", work / "without-labels/model", work / "with-labels/model"):
        found = evaluate(Detector(name).detect_utterances(unheard), truths).segments.overall
        rows.append((str(name), found.false_alarms, found.recall, found.f1, found.eer))
    print(format_table(rows), f"\n{found.wrong} errors in {len(unheard)} sentences")


def fit_halves(folder: Path) -> None:
    shipped, corpus = Detector(), list(read_corpus(folder / "utterances.tsv"))
    trials, labels = (
        read_reference(folder / f"{name}.tsv", shipped.grammar) for name in ("trials", "utterances")
    )
    ways: dict[str, Callable[[list[Utterance]], Detector]] = {
        "before": lambda half: shipped,
        "grammar fit": lambda half: Detector(grammar=fit(shipped, half).grammar),
        "with labels": lambda half: Detector(grammar=fit(shipped, half, labels).grammar),
        "calibrate": lambda half: Detector(calibrate(shipped, half, labels).model),
        "to 2 %": lambda half: Detector(calibrate(shipped, half, labels, 2).model),
    }
    rows = [(*HEADER, "F1 on all labels")]
    for name, adapted in ways.items():
        results = [
            result
            for half in (0, 1)
            for result in adapted(corpus[half::2]).detect_utterances(corpus[1 - half :: 2])
        ]
        sure, every = (evaluate(results, truth).segments.overall for truth in (trials, labels))
        rows.append((name, sure.false_alarms, sure.recall, sure.f1, sure.eer, every.f1))
    print(format_table(rows))


if __name__ == "__main__":
    commands = {"tune": tune, "fit": fit_halves}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*map(Path, sys.argv[2:]))
