import argparse
import json
from dataclasses import asdict
from pathlib import Path

from k2mdd.cli.table import format_table
from k2mdd.evaluation.evaluate import evaluate
from k2mdd.evaluation.reference import read_reference
from k2mdd.grammar import load_grammar
from k2mdd.result import read_results

_COLUMNS = {
    "correct": "correct",
    "wrong": "wrong",
    "eer": "EER",
    "auc": "AUC",
    "false_alarms": "false alarms",
    "recall": "recall",
    "precision": "precision",
    "f1": "F1",
    "diagnosis": "diagnosis",
    "brier_skill": "Brier skill",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, help="a results file of `detect`")
    parser.add_argument("reference", type=Path, help="a table with id, text and spoken")
    parser.add_argument("--grammar", default="default", help="names the kinds of error")
    parser.add_argument("--by-speaker", action="store_true", help="add a row for each speaker")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")


def run(arguments: argparse.Namespace) -> None:
    reference = read_reference(arguments.reference, load_grammar(arguments.grammar))
    evaluation = evaluate(read_results(arguments.results), reference)
    if arguments.json:
        print(json.dumps(asdict(evaluation), ensure_ascii=False))
        return
    rows: list[tuple[object, ...]] = [("", *_COLUMNS.values())]
    for name, part in (("segments", evaluation.segments), ("tones", evaluation.tones)):
        details = [
            *part.by_kind.items(),
            *(part.by_speaker.items() if arguments.by_speaker else ()),
        ]
        for title, metrics in [(name, part.overall), *((f"  {k}", m) for k, m in details)]:
            if metrics.correct or metrics.wrong:
                rows.append((title, *(getattr(metrics, column) for column in _COLUMNS)))
    print(format_table(rows))
    if evaluation.unusable:
        print(f"{evaluation.unusable} utterances have no usable result, and count as mistakes")
