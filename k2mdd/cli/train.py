import argparse
import logging
from dataclasses import replace
from pathlib import Path

from k2mdd.corpus.inputs import read_corpus
from k2mdd.runtime import choose_device, require_k2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", type=Path, help="lhotse cuts, or any input of `detect`")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="a folder; the model goes in its model/"
    )
    parser.add_argument("--config", type=Path, help="a TOML file of settings")
    parser.add_argument("--steps", type=int, help="overrides the number of steps")
    parser.add_argument(
        "--aligner",
        type=Path,
        help="the model that gives the frame targets (default: the shipped one, or a flat start "
        "if the settings have labels.realign_every)",
    )
    parser.add_argument("--features", type=Path, help="a folder of features to share among runs")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")


def run(arguments: argparse.Namespace) -> None:
    require_k2()
    from k2mdd.models.model import Model
    from k2mdd.training.config import TrainConfig
    from k2mdd.training.trainer import train

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    config = TrainConfig.load(arguments.config) if arguments.config else TrainConfig()
    if arguments.steps is not None:
        config = replace(config, steps=arguments.steps)
    choose_device(arguments.device)
    starts_flat = config.labels.realign_every and not arguments.aligner
    aligner = None if starts_flat else Model.load(arguments.aligner)
    corpus = read_corpus(arguments.corpus)
    train(corpus, arguments.output, config, aligner, arguments.features, arguments.device)
    print(f"the model is in {arguments.output / 'model'}")
