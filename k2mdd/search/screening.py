"""One look at a batch's emissions, so that a bad utterance fails alone and not with its batch."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from k2mdd.emissions import PHONES, EmissionBatch, Emissions, Stream, sum_over
from k2mdd.errors import InputError


def screen(every: Sequence[Emissions], streams: Mapping[str, Stream]) -> list[int | InputError]:
    """For each utterance its frames of speech, or else why it cannot be searched."""
    found: dict[int, int | InputError] = {}
    for number, emissions in enumerate(every):
        try:
            emissions.check_shapes(streams.values())
            if not len(emissions):
                raise InputError("the emissions have no frames")
        except InputError as error:
            found[number] = error
    if shaped := [number for number in range(len(every)) if number not in found]:
        batch = EmissionBatch.of([every[number] for number in shaped], streams)
        signs = [~frames.sum(1).isfinite() for frames in batch.streams.values()]
        signs.append(batch.streams[PHONES][:, 0] < math.log(0.5))
        counts = sum_over(torch.stack(signs, dim=1), batch.starts, batch.ends).astype(np.int64)
        for number, (*spoilt, speech) in zip(shaped, counts.tolist(), strict=True):
            name = next((name for name, count in zip(streams, spoilt, strict=True) if count), "")
            fault = InputError(f"the {name} emissions hold NaN or infinity")
            found[number] = fault if name else speech
    return [found[number] for number in range(len(every))]
