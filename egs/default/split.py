"""Sets speakers aside for calibration: python split.py CORPUS_TABLE OUTPUT_FOLDER"""

import csv
import hashlib
import sys
from collections import Counter
from pathlib import Path


def main(table: Path, folder: Path) -> None:
    with table.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    clips = Counter(row["speaker"] for row in rows)
    # A quarter of the small speakers: many voices for calibration, at little cost to training.
    aside = {
        row["speaker"]
        for row in rows
        if row["source"] == "common-voice"
        and 5 <= clips[row["speaker"]] <= 40
        and hashlib.sha256(row["speaker"].encode()).digest()[0] % 4 == 0
    }
    root = table.parent.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    for name, is_aside in (("train", False), ("held-out", True)):
        lines = [
            f"{row['id']}\t{root / row['audio']}\t{row['speaker']}\t{row['text']}"
            for row in rows
            if (row["speaker"] in aside) == is_aside
        ]
        text = "\n".join(["id\taudio\tspeaker\ttext", *lines, ""])
        (folder / f"{name}.tsv").write_text(text, encoding="utf-8")
        print(f"{name}: {len(lines)} utterances")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
