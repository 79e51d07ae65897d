"""Each site's probability of error, and the alternative that best explains it."""

from typing import NamedTuple

import numpy as np

from k2mdd.graphs.units import Array
from k2mdd.scoring.calibration import Calibration
from k2mdd.search.evidence import Evidence

_LIMIT = 30.0  # on log odds, so that a float still tells p_error from 1


class Judgement(NamedTuple):
    log_odds: Array  # of each alternative, calibrated
    p_error: Array  # of each site
    error: Array
    winner: Array  # the site's likeliest alternative, or -1


def odds_of(log_odds: Array) -> Array:
    return np.asarray(np.exp(log_odds.clip(-_LIMIT, _LIMIT)))


def judge(evidence: Evidence, calibration: Calibration) -> Judgement:
    sites, alternatives = evidence.sites, evidence.alternatives
    site = alternatives.site
    log_ratio = calibration.log_ratio(alternatives, evidence.frames, sites.is_tone[site])
    log_odds = alternatives.log_odds + log_ratio
    odds = np.bincount(site, odds_of(log_odds), len(sites))
    p_error = odds / (1 + odds)
    threshold = np.where(sites.is_tone, calibration.tones.threshold, calibration.phones.threshold)
    winner = np.full(len(sites), -1)
    rising = np.argsort(log_odds, kind="stable")
    winner[site[rising]] = rising
    return Judgement(log_odds, p_error, p_error > threshold, winner)
