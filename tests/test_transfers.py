"""On a GPU the host waits for each value that it reads, so a batch may read only a few."""

import inspect
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

from k2mdd import Detector
from k2mdd.data import audio
from k2mdd.data.utterance import Utterance

READS = "cpu", "tolist", "item", "__bool__", "__int__", "__float__", "__index__"


@pytest.fixture
def reads(monkeypatch):
    """By the function of k2mdd that made them."""
    counts = Counter()

    def counted(read):
        def method(tensor):
            caller = inspect.currentframe().f_back
            counts[caller.f_code.co_name] += caller.f_globals["__name__"].startswith("k2mdd")
            return read(tensor)

        return method

    for name in READS:
        monkeypatch.setattr(torch.Tensor, name, counted(getattr(torch.Tensor, name)))
    return counts


def test_a_batch_reads_as_often_as_a_few_of_its_utterances(detector, demo, reads):
    as_on_a_gpu = Detector(
        replace(detector.model, encoder=replace(detector.model.encoder, int8=None))
    )
    takes = [(row["text"], audio.read_file(row["audio"])) for row in demo.values()]
    (text, samples), other = takes[0], takes[1][0]
    takes += [(text, np.tile(samples, 2)), (f"一{text}五", samples), (other, samples)]
    totals = []
    for copies in (1, 5):
        reads.clear()
        utterances = [Utterance("", text, (samples, 16000)) for text, samples in takes * copies]
        results = list(as_on_a_gpu.detect_utterances(utterances))
        totals.append(reads.total())
    assert len(results) == 40 and results[5].fluency.repeats and results[6].completeness < 100
    assert 0 < totals[0] == totals[1] <= 20, reads
