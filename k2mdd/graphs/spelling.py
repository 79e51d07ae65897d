"""A word's branches, written in the symbols of one stream."""

from typing import NamedTuple

from k2mdd.emissions import TONE, Stream
from k2mdd.grammar.plans import Branch, Edit, WordPlan
from k2mdd.graphs.units import EMPTY
from k2mdd.lang import Reading


class SpeltBranch(NamedTuple):
    number: int  # in the plan's branches, or in its distortions
    branch: Branch
    labels: list[int]  # one for each edit


class Variant(NamedTuple):
    """One way to say a whole word, for a stream with a speller."""

    rule: str
    odds: float
    accept: bool
    branch: int  # in the plan's branches, or -1 for the dictionary's phones
    tone: str | None
    spellings: list[tuple[int, ...]]


def expected_labels(plan: WordPlan, stream: Stream) -> list[int]:
    if stream.speller:
        return list(variants_on(plan, stream)[0].spellings[0]) if plan.phones else []
    if stream.name != TONE:
        return [stream.labels[phone] for phone in plan.phones]
    return [stream.labels[plan.tone] if plan.tone else stream.any_vowel] if plan.phones else []


def branches_on(plan: WordPlan, stream: Stream) -> list[SpeltBranch]:
    """The branches that `stream` can tell from the expected sounds."""
    expected = expected_labels(plan, stream)
    kept: dict[tuple[int, ...], SpeltBranch] = {}
    for spelt in _every_branch(plan, stream):
        said = (label for label in spelt.labels if label != EMPTY)
        whole = (*expected[: spelt.branch.start], *said, *expected[spelt.branch.end :])
        if list(whole) != expected:
            kept.setdefault(whole, spelt)
    return list(kept.values())


def _every_branch(plan: WordPlan, stream: Stream) -> list[SpeltBranch]:
    if stream.name == TONE:
        return [
            SpeltBranch(number, branch, [stream.labels[tone.tone]])
            for number, tone in enumerate(plan.tones_with(plan.phones)[1])
            for branch in [Branch(*tone[:3], 0, 1, (Edit(1, None, not tone.accept),), ())]
        ]
    spelt = [
        SpeltBranch(number, own, [stream.labels[e.phone] if e.phone else EMPTY for e in own.edits])
        for number, own in enumerate(plan.branches)
    ]
    for number, (rule, odds, accept, position, attribute, value) in enumerate(plan.distortions):
        if (label := stream.distorted(plan.phones[position], attribute, value)) is not None:
            edits = (Edit(2 * position + 1, None, not accept),)
            branch = Branch(rule, odds, accept, position, position + 1, edits, plan.phones)
            spelt.append(SpeltBranch(number, branch, [label]))
    return spelt


def variants_on(plan: WordPlan, stream: Stream) -> list[Variant]:
    """Those that the stream's units can write and tell apart. The correct ones come first."""
    if (stream, "variants") not in plan.cache:
        assert stream.speller
        ways = [("", 1.0, True, -1, plan.phones)]
        ways += [
            (*branch[:3], number, branch.phones) for number, branch in enumerate(plan.branches)
        ]
        readings = []
        for rule, odds, accept, number, phones in ways:
            due, tones = plan.tones_with(phones)
            readings.append((rule, odds, accept, number, Reading(phones, due)))
            readings += [
                (tone.rule, odds * tone.odds, tone.accept, number, Reading(phones, tone.tone))
                for tone in (tones if accept and due else ())
            ]
        variants, taken = [], set()
        for rule, odds, accept, number, reading in sorted(readings, key=lambda way: not way[2]):
            if spellings := [own for own in stream.speller(reading) if own not in taken]:
                taken.update(spellings)
                variants.append(Variant(rule, odds, accept, number, reading.tone, spellings))
        plan.cache[stream, "variants"] = variants
    found: list[Variant] = plan.cache[stream, "variants"]
    return found
