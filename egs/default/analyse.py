"""Pitch ranges, reliability, neighbours, boundaries and swapped prompts.

usage: python analyse.py WORK_FOLDER TRIALS...   (after run.sh has written the results)
"""

import random
import statistics
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from k2mdd import Detector
from k2mdd.cli.table import format_table
from k2mdd.corpus.inputs import read_corpus
from k2mdd.data.audio import SAMPLE_RATE
from k2mdd.data.utterance import Utterance
from k2mdd.encoders import features
from k2mdd.evaluation.metrics import measure, percent
from k2mdd.evaluation.protocols import Row, tabulate
from k2mdd.evaluation.reference import Reference, read_reference
from k2mdd.result import Result, read_results

PITCH_RANGES = {"below 140 Hz": 0, "140 to 260 Hz": 140, "above 260 Hz": 260}


def by_pitch(detector: Detector, utterances: list[Utterance], rows: list[Row]) -> str:
    pitches, cases = defaultdict(list), defaultdict(list)
    for utterance in random.Random(0).sample(utterances, len(utterances)):
        if len(pitches[utterance.speaker]) < 300:
            ((frames, _),) = features.extract([utterance.load_audio()], detector.model.device)
            raw = frames.numpy()
            pitches[utterance.speaker] += np.exp(
                raw[raw[:, features.VOICING] > 0.45, features.LOG_PITCH]
            ).tolist()
    ranges = {
        s: [n for n, low in PITCH_RANGES.items() if statistics.median(own) >= low][-1]
        for s, own in pitches.items()
    }
    for row in rows:
        cases[ranges[row.speaker], row.tone].append(row.case)
    table = [
        (
            name,
            list(ranges.values()).count(name),
            *(measure(cases[name, tone]).eer for tone in (False, True)),
        )
        for name in PITCH_RANGES
        if name in ranges.values()
    ]
    return format_table([("median pitch", "speakers", "segment EER", "tone EER"), *table])


def neighbours(results: list[Result], reference: Reference, recordings: dict[str, object]) -> str:
    """The same words of the same audio, with and without a changed prompt beside them."""
    usable = [r for r in results if len(r.words) == len(reference[r.id])]
    wrong = {
        r.id: {
            n for n, t in enumerate(reference[r.id]) if {t.segment_kind, t.tone_kind} - set("0?")
        }
        for r in usable
    }
    clean = {recordings[r.id]: r for r in usable if not wrong[r.id]}
    pairs = [
        (result.words[n].error, clean[recordings[result.id]].words[n].error)
        for result in usable
        if recordings[result.id] in clean
        for n in {at + step for at in wrong[result.id] for step in (-1, 1)} - wrong[result.id]
        if 0 <= n < len(result.words)
    ]
    beside, alone = (percent(sum(own), len(pairs)) for own in zip(*pairs or [(0, 0)], strict=True))
    return f"{len(pairs)} neighbours of an error: {beside} % flagged, against {alone} % without it"


def boundaries(detector: Detector, syllables: list[Utterance]) -> str:
    rng, gaps = random.Random(0), defaultdict(list)
    for speaker in sorted({str(u.speaker) for u in syllables}):
        own = [utterance for utterance in syllables if utterance.speaker == speaker]
        for chosen in (rng.sample(own, 6) for _ in range(40)):
            parts = [utterance.load_audio() for utterance in chosen]
            text = " ".join(utterance.text for utterance in chosen)
            words = detector.detect(np.concatenate(parts), text, SAMPLE_RATE).words
            joins = np.cumsum([len(part) for part in parts]) / SAMPLE_RATE
            # Where a pause is found, the join should lie in it.
            gaps[speaker] += [
                max(0, a.end - join, join - b.start)
                for a, b, join in zip(words, words[1:], joins, strict=False)
            ]
    misses = {s: np.percentile(own, [50, 90]).round(3).tolist() for s, own in gaps.items()}
    return f"seconds by which joins are missed, at the median and at 90 %: {misses}"


def swapped(detector: Detector, utterances: list[Utterance]) -> str:
    own = list({utterance.source: utterance for utterance in utterances}.values())
    others = [
        replace(a, text=b.text)
        for a, b in zip(own, own[37:] + own[:37], strict=True)
        if a.text != b.text
    ]
    caught = sum(result.status != "ok" for result in detector.detect_utterances(others))
    return f"{caught} of {len(others)} swapped prompts are rejected"


def main(work: Path, *tables: Path) -> None:
    detector = Detector(work / "calibrated")
    for table in tables:
        results = list(read_results(work / f"results-{table.parent.name}.jsonl"))
        reference, utterances = read_reference(table, detector.grammar), list(read_corpus(table))
        rows, unusable = tabulate(results, reference, "all", detector.model.language)
        print(f"\n{table.parent.name}: {unusable} of {len(results)} true prompts are rejected")
        print(by_pitch(detector, utterances, rows))
        for name, tone in (("segments", False), ("tones", True)):
            bins = measure([row.case for row in rows if row.tone == tone]).reliability
            print(
                f"{name}, predicted/observed (cases):",
                *(f"{b.predicted:.3f}/{b.observed:.3f} ({b.cases})" for b in bins),
            )
        if max(map(len, reference.values())) == 1:
            print(
                boundaries(
                    detector, [u for u in utterances if reference[u.id][0][1:3] == ("0", "0")]
                )
            )
        else:
            print(neighbours(results, reference, {u.id: u.source for u in utterances}))
            print(swapped(detector, utterances))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
