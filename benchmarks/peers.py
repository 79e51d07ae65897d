"""Whole processes: k2mdd against the Montreal Forced Aligner, on the same WAV files and cores."""

import argparse
import os
import random
import shutil
from pathlib import Path

import soundfile
from timing import K2MDD, Cost, run

from k2mdd.corpus.inputs import read_corpus
from k2mdd.data.audio import SAMPLE_RATE
from k2mdd.lang import load_language

SENTENCES, TRAINING_SECONDS = 1200, 3600


def prepare(corpus: Path, work: Path) -> None:
    """The test sentences, other sentences for MFA to train on, and its dictionary."""
    reader, utterances = load_language("cmn").reader(), list(read_corpus(corpus))
    random.Random(0).shuffle(utterances)
    rows, entries, training = [], set(), 0.0
    for utterance in utterances:
        words = reader.read(utterance.text).words
        if len(words) < 6 or not all(word.readings for word in words):
            continue
        samples = utterance.load_audio()
        is_test = len(rows) < SENTENCES
        path = (
            work / ("test" if is_test else "train") / str(utterance.speaker) / f"{utterance.id}.wav"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, SAMPLE_RATE, "PCM_16")
        syllables = {reader.spell(w.readings[0]): w.readings[0].phones for w in words}
        path.with_suffix(".lab").write_text(" ".join(reader.spell(w.readings[0]) for w in words))
        entries |= {f"{name}\t{' '.join(phones)}\n" for name, phones in syllables.items()}
        rows += [f"{utterance.id}\t{path}\t{utterance.text}\n"] * is_test
        training += len(samples) / SAMPLE_RATE * (not is_test)
        if training >= TRAINING_SECONDS:
            break
    (work / "dictionary.txt").write_text("".join(sorted(entries)))
    (work / "test.tsv").write_text("id\taudio\ttext\n" + "".join(rows), "utf-8")


def report(what: str, slow: Cost, fast: Cost) -> None:
    print(f"{what}: {slow}; {fast}; {slow.seconds / fast.seconds:.2f} times", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="Mandarin sentences: three hours or more")
    parser.add_argument("work", type=Path, help="a folder for the WAV files and MFA's model")
    parser.add_argument("--mfa", default=shutil.which("mfa"), required=not shutil.which("mfa"))
    parser.add_argument("--scale", type=int, default=10, help="copies of the audio, for --jobs")
    parser.add_argument("--device", default="cpu", help="for k2mdd")
    parser.add_argument("--prepare-only", action="store_true")
    arguments = parser.parse_args()
    work, mfa = arguments.work.resolve(), Path(arguments.mfa).resolve()
    env = {
        **os.environ,
        "PATH": f"{mfa.parent}:{os.environ['PATH']}",
        "MFA_ROOT_DIR": str(work / "mfa"),
    }
    table, dictionary, model = work / "test.tsv", work / "dictionary.txt", work / "triphones.zip"
    if not table.exists():
        prepare(arguments.corpus, work)
    if not model.exists():
        settings = Path(__file__).with_name("mfa-triphones.yaml")
        run(
            mfa,
            "train",
            work / "train",
            dictionary,
            model,
            "--config_path",
            settings,
            "-j",
            2,
            "--clean",
            env=env,
        )
    if arguments.prepare_only:
        return

    header, *rows = table.read_text("utf-8").splitlines(keepends=True)
    hours = sum(soundfile.info(row.split("\t")[1]).duration for row in rows) / 3600
    on_device = [*K2MDD, "detect", "--device", arguments.device]
    detect = [*on_device, "-o", work / "results.jsonl", "--overwrite"]
    theirs = run(
        mfa,
        "align",
        work / "test",
        dictionary,
        model,
        work / "grids",
        "-j",
        2,
        "--clean",
        "--overwrite",
        env=env,
    )
    ours = run(*detect, table, "--jobs", 2)
    report(f"{hours:.2f} h, mfa align against k2mdd detect", theirs, ours)

    _, wav, text = rows[0].rstrip("\n").split("\t")
    one = (
        mfa,
        "align_one",
        wav,
        Path(wav).with_suffix(".lab"),
        dictionary,
        model,
        work / "one.TextGrid",
    )
    theirs = min(run(*one, env=env) for _ in range(3))
    ours = min(run(*on_device, wav, "--text", text) for _ in range(3))
    report("one file, mfa align_one against k2mdd detect", theirs, ours)

    copies = (f"{copy}-{row}" for copy in range(arguments.scale) for row in rows)
    (work / "large.tsv").write_text(header + "".join(copies), "utf-8")
    if arguments.scale:
        single, double = (run(*detect, work / "large.tsv", "--jobs", jobs) for jobs in (1, 2))
        report(f"{hours * arguments.scale:.1f} h, --jobs 1 against --jobs 2", single, double)


if __name__ == "__main__":
    main()
