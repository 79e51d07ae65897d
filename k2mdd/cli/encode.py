import argparse
import sys
from pathlib import Path

from k2mdd.cli.options import add_overwrite_option, refuse_existing
from k2mdd.corpus.inputs import read_corpus
from k2mdd.errors import InputError
from k2mdd.runtime import choose_device, require_k2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", type=Path, help="any input of `detect`")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .jsonl.gz manifest")
    parser.add_argument("--model", type=Path, help="a model folder (default: the shipped one)")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    add_overwrite_option(parser)


def run(arguments: argparse.Namespace) -> int:
    refuse_existing(arguments.output, arguments.overwrite)
    if arguments.output.resolve() == arguments.corpus.resolve():
        raise InputError("the output would replace the corpus; choose another name")
    require_k2()
    from k2mdd.corpus.stored_emissions import store_emissions
    from k2mdd.models.model import Model

    model = Model.load(arguments.model, choose_device(arguments.device))
    problems = store_emissions(read_corpus(arguments.corpus), model, arguments.output)
    for problem in problems:
        print(f"failed: {problem}", file=sys.stderr)
    print(f"wrote {arguments.output}; {len(problems)} failed", file=sys.stderr)
    return int(bool(problems))
