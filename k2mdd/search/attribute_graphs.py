"""Duan et al.'s detection: each rule is decoded in the attribute streams that can tell it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from k2mdd.emissions import Stream, attribute_streams
from k2mdd.search.evidence import Alternatives, Evidence, Sites
from k2mdd.search.first_pass import FirstPass


def weigh_on_attributes(evidence: Evidence, streams: Mapping[str, Stream]) -> Alternatives:
    """An error that several streams can tell gets the mean of their log-likelihood ratios."""
    parts = []
    for stream in attribute_streams(streams):
        batch = evidence.batch.on(stream.name, streams, evidence.streams)
        own = Evidence(batch, evidence.streams, Sites(batch))
        FirstPass(own)
        parts.append(
            own.alternatives.select(own.sites.spoken[own.sites.word[own.alternatives.site]])
        )
    found = Alternatives.join(parts)
    keys = np.column_stack([found.site, found.branch, found.label])
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    mean = np.bincount(group.ravel(), found.ratio) / np.bincount(group.ravel())
    return replace(found.select(first), ratio=mean)
