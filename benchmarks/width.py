"""Every feature through the command line, on a small input and on ten times as much.

usage: python width.py TRIALS WORK_FOLDER [SMALL_SIZE]
"""

import csv
import itertools
import sys
from pathlib import Path

import numpy as np
import soundfile
from grammars import many_rules, write_transducer
from timing import K2MDD, run

from k2mdd.corpus.tables import read_table
from k2mdd.data import audio
from k2mdd.grammar.files import grammar_to_toml
from k2mdd.lang import load_language

PLAN = '[[system]]\nname = "graphs"\n[[system]]\nname = "gop"\nscorer = "gop"\n'
TWO = "detect {table} -o {out} --model shipped --model shipped --combine"
COMMANDS = {
    "detect, table": "detect {table} -o {work}/results.jsonl",
    "detect, folder": "detect {work}/folder -o {out}",
    "detect, Kaldi": "detect {work}/kaldi -o {out}",
    "encode": "encode {table} -o {work}/cuts.jsonl.gz",
    "detect, stored emissions": "detect {work}/cuts.jsonl.gz -o {out}",
    "detect, one passage": "detect {work}/passage.tsv -o {work}/passage.jsonl",
    "detect, 200 rules": "detect {table} -o {out} --grammar {work}/rules.toml",
    "detect, FST": "detect {table} -o {out} --grammar {work}/errors.fst.txt",
    "align": "align {table} -o {work}/grids",
    "report": "report {work}/results.jsonl -o {work}/report.html",
    "summary": "summary {work}/results.jsonl --by speaker rule",
    "export": "export {work}/results.jsonl -o {work}/phones.csv",
    "evaluate": "evaluate {work}/results.jsonl {table}",
    "compare": "compare {work}/plan.toml {table}",
    **{f"combine, {way}": f"{TWO} {way}" for way in ("mbr", "confusion-network", "rover")},
    "grammar audit": "grammar audit {table} --trials 20",
    "grammar mine": "grammar mine {work}/cuts.jsonl.gz",
    "grammar fit": "grammar fit {work}/cuts.jsonl.gz",
}


def write_table(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter="\t")
        writer.writeheader()
        writer.writerows(rows)


def prepare(trials: Path, work: Path, size: int) -> float:
    """Returns the minutes of audio."""
    rows = [
        dict(row) for row in itertools.islice(read_table(trials, ["id", "audio", "text"]), size)
    ]
    recordings = [audio.read_file(trials.parent / row["audio"]) for row in rows]
    for name in ("folder", "kaldi"):
        (work / name).mkdir(parents=True, exist_ok=True)
    for row, samples in zip(rows, recordings, strict=True):
        row["audio"] = str(work / "folder" / f"{row['id']}.wav")
        soundfile.write(row["audio"], samples, audio.SAMPLE_RATE)
        Path(row["audio"]).with_suffix(".txt").write_text(row["text"], "utf-8")
    for name, column in (("wav.scp", "audio"), ("text", "text")):
        (work / "kaldi" / name).write_text(
            "".join(f"{r['id']} {r[column]}\n" for r in rows), "utf-8"
        )
    soundfile.write(work / "passage.wav", np.concatenate(recordings), audio.SAMPLE_RATE)
    write_table(
        work / "passage.tsv", [{"audio": "passage.wav", "text": "。".join(r["text"] for r in rows)}]
    )
    write_table(work / "table.tsv", rows)
    language = load_language("cmn")
    (work / "rules.toml").write_text(grammar_to_toml(many_rules(language)), "utf-8")
    write_transducer(language, work)
    (work / "plan.toml").write_text(PLAN)
    return sum(map(len, recordings)) / audio.SAMPLE_RATE / 60


def main(trials: Path, folder: Path, small: int) -> None:
    folders = [(folder / str(size)).resolve() for size in (small, 10 * small)]
    minutes = [prepare(trials, work, int(work.name)) for work in folders]
    print("| | " + " | ".join(f"{own:.0f} minutes" for own in minutes) + " |\n|---|---|---|")
    for name, command in COMMANDS.items():
        costs = []
        for work in folders:
            names = {"work": work, "table": work / "table.tsv", "out": work / "other.jsonl"}
            words = [word.format(**names) for word in command.split()]
            costs.append(run(*K2MDD, *words, *["--overwrite"] * ("-o" in words)))
        print(f"| {name} | {costs[0]} | {costs[1]} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 29)
