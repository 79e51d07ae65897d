import itertools

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from k2mdd.combination.bayes_risk import SymbolLattices, align, decode

SYMBOLS = 4


def paths(strings, chances):
    """A lattice whose paths share only their first and last node."""
    arcs, last = [], sum(len(string) - 1 for string in strings) + 1
    free = itertools.count(1)
    for string, chance in zip(strings, chances, strict=True):
        nodes = [0, *(next(free) for _ in string[1:]), last]
        for at, label in enumerate(string):
            arcs.append((nodes[at + 1], nodes[at], 2 * at + 1, label, 1 if at else chance))
    target, source, place, label, weight = map(np.array, zip(*sorted(arcs), strict=True))
    return SymbolLattices(source, target, place, label[None], weight[None])


def risk(hypothesis, strings, chances):
    bare = [[symbol for symbol in own if symbol] for own in (hypothesis, *strings)]
    return sum(p * Levenshtein.distance(bare[0], s) for s, p in zip(bare[1:], chances, strict=True))


def spaced(string):
    return np.array([[0, *itertools.chain.from_iterable((symbol, 0) for symbol in string)]])


@pytest.mark.parametrize("seed", range(30))
def test_expected_distance_and_the_decision_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    strings = [rng.integers(1, SYMBOLS, rng.integers(1, 4)).tolist() for _ in range(6)]
    chances, weights = rng.dirichlet(np.ones(3), 2), np.array([0.6, 0.4])
    systems = [paths(strings[:3], chances[0]), paths(strings[3:], chances[1])]
    start, every = spaced(strings[0]), (chances * weights[:, None]).ravel()
    distance, posterior = align(systems[0], start, SYMBOLS)
    assert distance[0] == pytest.approx(risk(strings[0], strings[:3], chances[0]), abs=1e-3)
    assert posterior.sum(2) == pytest.approx(1)
    best, _ = decode(systems, weights[:, None], start, SYMBOLS)
    assert risk(best[0].tolist(), strings, every) <= risk(strings[0], strings, every) + 1e-3


@pytest.mark.parametrize("seed", range(20))
def test_on_lattices_that_branch_and_join_the_distance_is_a_close_bound(seed):
    rng = np.random.default_rng(seed)
    label, weight = rng.integers(0, SYMBOLS, (3, 2)), rng.dirichlet(np.ones(2), 3)
    slot = np.arange(3).repeat(2)
    lattice = SymbolLattices(
        slot, slot + 1, 2 * slot + 1, label.reshape(1, -1), weight.reshape(1, -1)
    )
    strings = list(itertools.product(*label.tolist()))
    chances = [np.prod(own) for own in itertools.product(*weight)]
    hypothesis = rng.integers(1, SYMBOLS, 3).tolist()
    exact = risk(hypothesis, strings, chances)
    assert exact - 1e-3 <= align(lattice, spaced(hypothesis), SYMBOLS)[0][0] <= exact + 0.5


def test_the_consensus_may_be_a_string_that_no_lattice_holds():
    strings, chances = [[1, 2, 2], [1, 1, 3], [3, 2, 3]], [0.4, 0.3, 0.3]
    systems = [paths([string], [1]) for string in strings]
    best, _ = decode(systems, np.array(chances)[:, None], spaced(strings[0]), SYMBOLS)
    every = itertools.product(range(SYMBOLS), repeat=4)
    assert best[best > 0].tolist() == [1, 2, 3]
    assert risk([1, 2, 3], strings, chances) == min(risk(own, strings, chances) for own in every)
