"""Emissions written by hand, so that a test knows exactly what was said."""

import torch

from k2mdd.detector import Job
from k2mdd.emissions import FINALS, ONSETS, PHONES, TONE, Emissions
from k2mdd.result import Result

FRAMES = 4  # for each phone


def speak(detector, spoken, sharpness=12.0):
    """`spoken` is pinyin syllables, and "." for a pause."""
    streams = detector.model.streams
    language = streams[PHONES].language
    rows = []
    for token in f". {spoken} .".split():
        if token == ".":
            rows += [dict.fromkeys(streams, 0)] * 6
            continue
        phones, tone = detector.reader.read(token).words[0].readings[0]
        for phone in phones:
            part = phone if phone in language.consonants else language.final_of(phones)
            symbols = {TONE: tone, FINALS: part}
            labels = {n: s.labels.get(symbols.get(n, phone), 0) for n, s in streams.items()}
            rows += [labels | {ONSETS: 2}] * FRAMES
        rows[-FRAMES * len(phones)] = rows[-FRAMES * len(phones)] | {ONSETS: 1}
    frames = {}
    for name, stream in streams.items():
        said = torch.tensor([row[name] for row in rows])
        logits = sharpness * torch.nn.functional.one_hot(said, len(stream.symbols))
        frames[name] = logits.log_softmax(1).to(detector.model.device)
    return Emissions(frames, 0.03, 0.0, len(rows) * 0.03)


def job(detector, text, spoken, name="test", speaker=None):
    result = Result(name, "ok", text, speaker=speaker)
    return Job(result, detector.reader.read(text), (speak(detector, spoken),))


def hear(detector, text, spoken):
    return detector.finish([job(detector, text, spoken)])[0]


def errors(result):
    """(word, expected, heard, rule) for everything flagged."""
    return [
        (word.text, part.expected, part.heard, part.rule)
        for word in result.words
        for part in (*word.phones, word.tone)
        if part and part.error
    ]
