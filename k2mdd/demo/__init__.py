"""A few phrases of real speech, most with one wrong syllable planted."""

from pathlib import Path

PHRASES = Path(__file__).with_name("phrases.tsv")
