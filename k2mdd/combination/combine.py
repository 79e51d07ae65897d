"""Joins several systems' lattices on the same prompts into one."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import k2
import numpy as np

from k2mdd.arrays import Array, Bools, Floats, Ints, distinct, totals
from k2mdd.combination.opinions import Opinion
from k2mdd.combination.realignment import realigned
from k2mdd.errors import InputError
from k2mdd.grammar.names import Names
from k2mdd.grammar.rules import CATCH_ALL
from k2mdd.graphs.sites import Sites
from k2mdd.scoring.calibration import Calibration
from k2mdd.search.alignment import Choice, best_paths
from k2mdd.search.decode import picked
from k2mdd.search.findings import Alternatives, Slips, check_same_prompts, passes_of
from k2mdd.search.method import MBR, ROVER, check_combination
from k2mdd.search.sausages import sausages

_VOTE_WEIGHT = 0.8  # in ROVER, against the confidence
_TINY = 1e-15
_MOVED = 1e-9  # the least odds of an error that only the realignment makes


class Merged(NamedTuple):
    lattices: k2.Fsa  # on the CPU
    choice: Choice  # their correct sounds
    slips: Slips


def combine(
    lattices: Sequence[k2.Fsa | Sequence[k2.Fsa]],
    weights: Sequence[float] | None = None,
    method: str = MBR,
    calibrations: Sequence[Calibration] | None = None,
) -> k2.Fsa:
    """One lattice for each utterance, from those of several systems.

    Args:
        lattices: for each system, what `posteriors` takes. All are for the same texts in the
            same order, and may differ in their frame rates, streams and grammars.
        weights: one for each system; equal by default.
        method: "mbr", "confusion-network" or "rover".
        calibrations: one for each system, to combine calibrated and not raw posteriors.

    Returns:
        An FsaVec on the first system's device, for `posteriors` and `nbest`. It has a choice of
        arcs at each place of the text, scored by their log posteriors, and its best path is the
        method's decision. Words are omitted as in the system with the largest weight. A system
        whose lattice is empty abstains, and the result is empty only if all are.
    """
    if isinstance(lattices, k2.Fsa) or not len(lattices):
        raise InputError("`combine` takes a list with the lattices of each system")
    shares = check_combination(method, weights, len(lattices))
    if calibrations and len(calibrations) != len(lattices):
        raise InputError(f"there are {len(lattices)} systems, but {len(calibrations)} calibrations")
    opinions = []
    for system, calibration in itertools.zip_longest(lattices, calibrations or ()):
        first, *further = passes = passes_of(system)
        if first.legend.in_windows:
            raise InputError("a system's first lattice must cover whole utterances")
        path, slips = best_paths([first])
        choice = Choice.of(path, slips, first.sites)
        errors = Alternatives.join([search.alternatives for search in passes]).averaged()
        opinions.append(Opinion.of([first], choice, slips, errors, calibration, further))
    # An empty lattice that was picked from a batch no longer knows its text.
    order = np.argsort(-np.array(shares), kind="stable").tolist()
    order = [n for n in order if opinions[n].has_path.any()] or order[:1]
    opinions, shares = [opinions[n] for n in order], [shares[n] for n in order]
    if len({opinion.sites.names.language.phones for opinion in opinions}) > 1:
        raise InputError("the lattices are not all of one language")
    check_same_prompts([opinion.sites for opinion in opinions])
    merged = merge(opinions, shares, method).lattices
    has_path = np.any([opinion.has_path for opinion in opinions], axis=0)
    if not has_path.all():
        merged = picked(merged, np.where(has_path, np.arange(len(has_path)), -1))
    return merged.to(opinions[0].passes[0].lattices.device)


def merge(opinions: Sequence[Opinion], shares: Sequence[float], method: str) -> Merged:
    """In each utterance, the first opinion that has a path leads."""
    sites = replace(opinions[0].sites, names=_united([o.sites.names for o in opinions]))
    opinions = [opinion.renumbered(sites) for opinion in opinions]
    has_path = np.array([opinion.has_path for opinion in opinions])
    choice = _led(opinions, has_path.argmax(0), sites)
    right = np.where(sites.is_tone & (choice.allowed == 0), sites.expected, choice.allowed)
    has_judged = np.array([opinion.has_judged for opinion in opinions])
    is_judged = has_judged.any(0) & choice.spoken[sites.word]
    says = _says(shares, has_judged)
    posterior = _pooled([o.probability for o in opinions], opinions, says, right, sites)
    if method == ROVER:
        votes = _pooled([o.is_vote for o in opinions], opinions, says, right, sites)
        posterior += _VOTE_WEIGHT * (votes - posterior)
    elif method == MBR:
        posterior = realigned(posterior, opinions, _says(shares, has_path), right, sites)
    odds = posterior / (posterior[np.arange(len(sites)), right, None] + _TINY)
    odds[np.arange(len(sites)), right] = odds[~is_judged] = 0
    slips = _pooled_slips(opinions, _says(shares, has_path), has_path.argmax(0), method)
    judged = replace(choice, allowed=right * is_judged)
    return Merged(sausages(sites, judged, _named(odds, opinions, sites), slips), choice, slips)


def _united(every: Sequence[Names]) -> Names:
    distortions = dict.fromkeys(change for names in every for change in names.distortions)
    rules = dict.fromkeys(rule for names in every for rule in names.rules)
    return Names(every[0].language, tuple(distortions), tuple(rules))


def _says(shares: Sequence[float], takes_part: Bools) -> Floats:
    """(systems, matters): the shares, among the systems that take part in each matter."""
    says = (np.array(shares)[:, None] + _TINY**2) * takes_part
    return np.asarray(says / np.where(takes_part.any(0), says.sum(0), 1))


def _led(opinions: Sequence[Opinion], leader: Ints, sites: Sites) -> Choice:
    """The choice of each utterance's `leader`, with the tones that only another has heard."""
    has_tone = np.array([opinion.choice.allowed > 0 for opinion in opinions])
    of_site = np.where(sites.is_tone, has_tone.argmax(0), leader[sites.utterance])
    of_word = leader.repeat(sites.word_counts)

    def taken(name: str, system: Ints) -> Array:
        return np.array([getattr(o.choice, name) for o in opinions])[system, np.arange(len(system))]

    return Choice(
        *(taken(name, of_word) for name in ("spoken", "omission")),
        *(taken(name, of_site) for name in ("allowed", "branch", "rule")),
    )


def _pooled(
    values: Sequence[Array], opinions: Sequence[Opinion], says: Floats, right: Ints, sites: Sites
) -> Floats:
    """(sites, sounds): the weighted mean of the `values` that the systems give their errors.

    Every accepted sound counts as the `right` one. A stream that cannot tell an error from that
    sound divides its trust between them as the other systems do.
    """
    tables = np.zeros((len(opinions), len(sites), len(sites.names.sounds)))
    can_tell = np.ones(tables.shape, dtype=bool)
    for table, told, value, opinion in zip(tables, can_tell, values, opinions, strict=True):
        place = opinion.errors.site, opinion.errors.sound
        np.add.at(table, place, value)
        told[:], told[place] = not opinion.is_partial, True
    if not can_tell.all():
        weights = says[:, :, None] * can_tell
        untold = ~can_tell * (weights * tables).sum(0) / weights.sum(0).clip(_TINY**2)
        trust = (1 - tables.sum(2, keepdims=True)).clip(0)
        tables += trust * untold / untold.sum(2, keepdims=True).clip(1)
    pooled: Floats = np.einsum("ks,kst->st", says, tables)
    pooled[np.arange(len(sites)), right] += (1 - pooled.sum(1)).clip(_TINY)
    return pooled


def _pooled_slips(opinions: Sequence[Opinion], says: Floats, leader: Ints, method: str) -> Slips:
    """Extra speech is weighed by all the systems, and an omission by the leader alone."""
    slips = Slips.join([opinion.slips for opinion in opinions])
    system = np.repeat(np.arange(len(opinions)), [len(opinion.slips) for opinion in opinions])
    extra = slips.posterior + _VOTE_WEIGHT * (method == ROVER) * (
        (slips.posterior > 0.5) - slips.posterior
    )
    omitted = slips.posterior * (system == leader[slips.utterance])
    shares = np.where(slips.is_omission, omitted, extra * says[system, slips.utterance])
    first, group = distinct(slips.utterance, slips.word, slips.rule)
    return replace(slips.select(first), posterior=totals(group, shares).clip(max=1))


def _named(odds: Floats, opinions: Sequence[Opinion], sites: Sites) -> Alternatives:
    """Each error keeps the rule and prior under which a system found it likeliest."""
    found = Alternatives.join([replace(o.errors, posterior=o.probability) for o in opinions])
    rising, origin = np.argsort(found.posterior), np.full(odds.shape, -1)
    origin[found.site[rising], found.sound[rising]] = rising
    # A distortion has a meaning only where a rule put it.
    is_distortion = np.arange(odds.shape[1]) >= sites.names.first_distortion
    site, sound = np.nonzero(np.where(origin >= 0, odds > 0, (odds > _MOVED) & ~is_distortion))
    defaults = (
        (found.rule, sites.names.rule_ids[CATCH_ALL]),
        (found.branch, -1),
        (found.log_prior, 0.0),
    )
    rule, branch, prior = (np.append(*pair)[origin[site, sound]] for pair in defaults)
    ratio, ones = np.log(odds[site, sound]) - prior, np.ones_like(site)
    return Alternatives(
        site, sound, rule, branch, prior, ratio, ones, np.zeros(len(site)), ones < 0
    )
