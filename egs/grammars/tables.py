"""Prints the tables of RESULTS.md.

usage: python tables.py audit CORPUS MODEL GRAMMAR...
       python tables.py recall CORPUS TRIALS...
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import Path

from scipy.stats import binomtest

from k2mdd import Detector
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data.utterance import Utterance
from k2mdd.evaluation.protocols import EVERY_WORD, Row, tabulate
from k2mdd.evaluation.reference import CORRECT, UNKNOWN, Reference, read_reference
from k2mdd.workbench.audit import audit

TRIALS = 50
UTTERANCES = {"cmn": 358, "eng": 150}
LEAST_ERRORS = 5  # of a rule in a labelled set


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        cells = (f"{c:.1f}" if isinstance(c, float) else "" if c is None else str(c) for c in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_audits(corpus: str, model: str, *grammars: str) -> None:
    header = "Rule", "Sites", "False alarms", "Trials", "Recall", "Named", "Control alarms", "EER"
    for grammar in grammars:
        detector = Detector(model, grammar)
        limit = UTTERANCES[detector.model.language.code]
        audits = audit(detector, read_corpus(Path(corpus)), trials=TRIALS, limit=limit)
        print(f"### {grammar}, for {detector.model.language.code}\n")
        print_table((*header, "Method", "Verdict"), map(astuple, audits))


def rule_of(row: Row) -> str:
    """Where a set does not say which tone was spoken, it is the only rule for the due tone."""
    followed, possible = row.truth.followed[row.tone], row.truth.possible[row.tone]
    if followed == UNKNOWN and row.tone and len(named := possible - {"wrong-reading"}) == 1:
        return next(iter(named))
    return followed


def own_speech(utterances: Iterable[Utterance], reference: Reference) -> list[Utterance]:
    """Each recording once, with the prompt in which it has the fewest errors."""

    def errors(utterance: Utterance) -> int:
        kinds = (truth.kind(tone) for truth in reference[utterance.id] for tone in (False, True))
        return sum(kind not in (CORRECT, UNKNOWN) for kind in kinds)

    return [*{u.source: u for u in sorted(utterances, key=errors, reverse=True)}.values()]


def print_recalls(corpus: str, *labelled: str) -> None:
    """The default grammar's audits, beside its recall of each rule's errors in labelled sets."""
    detector = Detector()

    def recalls(utterances: Iterable[Utterance]) -> dict[str, float | None]:
        return {row.rule: row.recall for row in audit(detector, utterances, trials=4 * TRIALS)}

    of_corpus, rows = recalls(read_corpus(Path(corpus))), []
    for path in map(Path, labelled):
        results = detector.detect_utterances(read_corpus(path))
        reference, language = read_reference(path, detector.grammar), detector.model.language
        of_own, found = recalls(own_speech(read_corpus(path), reference)), defaultdict(list)
        for row in tabulate(results, reference, EVERY_WORD, language)[0]:
            if row.case.wrong:
                found[rule_of(row)].append(row.case.flagged)
        for rule, planted in of_corpus.items():
            if len(flags := found[rule]) >= LEAST_ERRORS and planted is not None:
                span = binomtest(sum(flags), len(flags)).proportion_ci(method="wilson")
                recall = (
                    100 * sum(flags) / len(flags),
                    f"{100 * span.low:.0f} to {100 * span.high:.0f}",
                )
                rows.append((path.parent.name, rule, len(flags), *recall, of_own[rule], planted))
    audits = "Audit of the set", "Audit of the sentences"
    print_table(("Set", "Rule", "Errors", "Recall", "Its 95 % interval", *audits), rows)


if __name__ == "__main__":
    commands = {"audit": print_audits, "recall": print_recalls}
    if len(sys.argv) < 4 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
