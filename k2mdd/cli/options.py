"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import Any

from k2mdd.errors import InputError


def add_detector_options(parser: argparse.ArgumentParser, grammar: bool = True) -> None:
    if grammar:
        parser.add_argument("--grammar", default="default", help="a shipped name or a TOML file")
    parser.add_argument("--model", type=Path, help="a model folder (default: the shipped one)")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--lexicon", type=Path, help="a file of words and their readings")


def detector_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `Detector` that the command has options for."""
    names = ("model", "grammar", "device", "feedback", "lexicon")
    return {name: getattr(arguments, name) for name in names if hasattr(arguments, name)}


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")


def refuse_existing(path: Path | None, overwrite: bool) -> None:
    if path is not None and path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or pass --overwrite")


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_planting_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        choices=["splice", "prompt"],
        default="splice",
        help="plant each error in the audio (default), or by changing the prompt",
    )
    parser.add_argument("--trials", type=positive, default=100, help="errors for each rule (100)")
    parser.add_argument("--limit", type=positive, default=1000, help="utterances sampled (1000)")
    parser.add_argument("--seed", type=int, default=0)


def planting_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("method", "trials", "limit", "seed")}
