"""Searches speech whose phones people have rated, and sets the decision by their ratings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from k2mdd.arrays import Bools, Floats
from k2mdd.data.utterance import Utterance
from k2mdd.detector import Detector
from k2mdd.errors import InputError
from k2mdd.evaluation.metrics import best_threshold
from k2mdd.evaluation.ratings import Ratings, check_count
from k2mdd.graphs.sites import Sites
from k2mdd.result import Result
from k2mdd.scoring.calibration import Calibration
from k2mdd.scoring.judge import judge
from k2mdd.search.evidence import Evidence
from k2mdd.search.findings import Alternatives
from k2mdd.workbench.observations import nothing_usable


class RatedPhones(NamedTuple):
    """One search. `ratings` and `spoken` have a row for each of its phones."""

    sites: Sites
    found: Alternatives
    ratings: Floats  # NaN where there is none, or the utterance could not be judged
    spoken: Bools  # whether the phone's word was


def search_rated(
    detector: Detector, utterances: Iterable[Utterance], ratings: Ratings
) -> Iterator[tuple[Evidence, RatedPhones]]:
    """Each search that holds a rated phone. There is one at least."""
    searches: list[tuple[Evidence, list[tuple[Result, int]]]] = []
    causes, is_usable = Counter({"none has ratings": 0}), False
    for jobs in detector.of_own_network().encode(u for u in utterances if u.id in ratings):
        searches.clear()
        results = detector.finish(jobs, lambda *search: searches.append(search))
        causes.update(result.message for result in results if result.message)
        for evidence, places in searches:
            sites = evidence.sites
            counts = np.bincount(sites.utterance[sites.is_phone], minlength=len(places))
            due = np.concatenate(
                [_ratings_of(*place, n, ratings) for place, n in zip(places, counts, strict=True)]
            )
            if not np.isnan(due).all():
                is_usable, spoken = True, evidence.choice.spoken[sites.word[sites.is_phone]]
                yield evidence, RatedPhones(sites, evidence.alternatives, due, spoken)
    if not is_usable:
        raise nothing_usable(causes)


def _ratings_of(result: Result, first_word: int, count: int, ratings: Ratings) -> Floats:
    """Of the `count` phones of one excerpt."""
    sizes = [sum(bool(phone.expected) for phone in word.phones) for word in result.words]
    if sizes:
        check_count(result.id, ratings[result.id], sum(sizes))
    if result.status != "ok" or not any(word.heard for word in result.words):
        return np.full(count, np.nan)
    return np.array(ratings[result.id][sum(sizes[:first_word]) :][:count])


def wrong_phones(ratings: Floats, wrong_below: float) -> Bools:
    """Refuses ratings from which no decision can be learnt."""
    wrong = ratings < wrong_below
    if wrong.all() or not wrong.any():
        raise InputError(f"the ratings must lie both below {wrong_below:g} and from there up")
    return wrong


def with_best_threshold(
    calibration: Calibration, batches: Sequence[RatedPhones], wrong_below: float
) -> Calibration:
    """With the threshold on `p_error` that best finds, by F1, the phones rated `wrong_below`."""
    p_error = np.concatenate(
        [
            np.where(b.spoken, judge(b.found, b.sites, calibration).p_error[b.sites.is_phone], 1)
            for b in batches
        ]
    )
    due = np.concatenate([batch.ratings for batch in batches])
    wrong = wrong_phones(due[~np.isnan(due)], wrong_below)
    threshold = best_threshold(p_error[~np.isnan(due)], wrong)
    return replace(calibration, phones=replace(calibration.phones, threshold=threshold))
