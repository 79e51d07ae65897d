"""The `k2mdd` command. Each subcommand is a module here with `add_arguments` and `run`."""

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from k2mdd import __version__
from k2mdd.errors import InputError
from k2mdd.runtime import OBJECTS_BETWEEN_COLLECTIONS, SetupError

_FIXES = {
    **dict.fromkeys(("torch", "k2", "lhotse", "scipy", "urllib3"), "k2mdd install-k2"),
    **{n: f"pip install {n}" for n in ("onnx", "onnxruntime", "sentencepiece", "transformers")},
    "pyopenjtalk": "pip install pyopenjtalk-plus",
}
_COMMANDS = {
    "demo": "find planted errors in a few bundled phrases",
    "detect": "find mispronunciations in one file or a corpus",
    "align": "align phones and syllables, without judging them",
    "export": "write results as TextGrids, CTM, CSV or lhotse cuts",
    "summary": "count errors by speaker, rule, sound or word, and compare groups or runs",
    "report": "write results as one HTML page",
    "evaluate": "score results against what was really spoken",
    "compare": "measure several systems on one corpus, with intervals",
    "grammar": "list, check, show, draw, audit, mine and fit error grammars",
    "encode": "store a corpus's emissions, so that other commands skip the network",
    "calibrate": "refit p_error and the decision for a model and grammar",
    "fit-ratings": "teach a model to rate phones as people did",
    "train": "train a model",
    "model": "import an icefall model, export one of ours, or test either",
    "install-k2": "install a matching torch and k2",
}


def program() -> int:
    """`main`, in a process of its own."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    code = main()
    gc.freeze()  # or the interpreter would walk all that was imported before it exits
    return code


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 if some utterance failed, or 2 for bad usage or unreadable input."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a terminal that lacks a character still gets a table
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser("k2mdd", description="Find and explain mispronunciations.")
    parser.add_argument("--version", action="version", version=f"k2mdd {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    try:
        for name, summary in _COMMANDS.items():
            command = commands.add_parser(
                name, help=summary, description=summary.capitalize() + "."
            )
            # Only the chosen command is imported, which keeps the start quick.
            if list(argv[:1]) == [name]:
                module = importlib.import_module(f"k2mdd.cli.{name.replace('-', '_')}")
                module.add_arguments(command)
        arguments = parser.parse_args(argv)
        return int(module.run(arguments) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except ModuleNotFoundError as error:
        if error.name not in _FIXES:
            raise
        print(f"k2mdd: {error.name} is not installed; run: {_FIXES[error.name]}", file=sys.stderr)
        return 2
    except (InputError, SetupError, OSError) as error:
        print(f"k2mdd: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
