"""Takes the kana of a Japanese table as its text, where it has them.

usage: python prepare.py TABLE OUTPUT_TABLE
"""

import csv
import sys
from pathlib import Path

from k2mdd.corpus.tables import read_table


def main(table: Path, output: Path) -> None:
    rows = [
        (
            row["id"],
            (table.parent / row["audio"]).resolve(),
            row["speaker"],
            row.get("kana") or row["text"],
        )
        for row in read_table(table, ["id", "audio", "speaker", "text"])
    ]
    with output.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([("id", "audio", "speaker", "text"), *rows])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
