"""Finds where a grammar's rules apply in a prompt."""

import functools
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from k2mdd.errors import InputError
from k2mdd.grammar.composition import Composer
from k2mdd.grammar.expansion import Rewrites, Sounds, expand
from k2mdd.grammar.names import Names
from k2mdd.grammar.notation import Change, parse_change
from k2mdd.grammar.patterns import Alphabet, RulePattern
from k2mdd.grammar.plans import Match, WordPlan, plan_word, with_transducer
from k2mdd.grammar.rule_files import read_rules
from k2mdd.grammar.rules import BUILT_IN, OTHER_READING, Rule, odds
from k2mdd.grammar.transducer import Transducer
from k2mdd.grammar.vocabulary import Option
from k2mdd.lang import AttributeTable, Edge, Language, Prompt, Reading, Word
from k2mdd.lang.language import Reader

_CACHED_PLANS = 20_000
_UNREADABLE = Reading((), None)

_log = logging.getLogger(__name__)


class _Match(NamedTuple):
    rule: int
    position: int  # in the word
    sounds: Sounds
    is_sure: bool = True  # it holds for either reading of the words


class WordList:
    """The `words` of a rule. A character also stands for its reading typed as pinyin."""

    def __init__(self, entries: Sequence[str], reader: Reader, heeds_star: bool) -> None:
        self._entries, self._reader = entries, reader
        self._heeds_star = heeds_star  # which marks a character that keeps its dictionary sound

    @functools.cached_property
    def _known(self) -> tuple[set[str], set[Reading]]:
        keys, readings = set(), set()
        for entry in self._entries:
            words = self._reader.read(entry).words
            if len(words) > 1:
                raise InputError(f"{entry!r} in a word list must be one syllable")
            spelling = self._reader.spell(words[0].readings[0])
            keys |= {words[0].character_key, spelling}
            if words[0].key == spelling:
                readings.add(words[0].readings[0])
        return keys, readings

    def __contains__(self, word: Word) -> bool:
        keys, readings = self._known
        key = word.key if self._heeds_star else word.character_key
        return key in keys or (bool(word.readings) and word.readings[0] in readings)


class CompiledRule(NamedTuple):
    rule: Rule
    rewrites: Rewrites
    pattern: RulePattern
    words: WordList | None
    next_words: WordList | None
    change: Change
    before_tones: tuple[str, ...] = ()  # as in `Match`

    @property
    def is_inner(self) -> bool:
        """Whether it is an error whose places in a word follow from that word's sounds."""
        has_lists = self.words or self.next_words
        return not (self.rule.accept or has_lists or self.pattern.sees_other_words)


@functools.cache
def _standard(language: Language) -> tuple[Reader, list[Rule]]:
    *_, rules = read_rules(language.data_file("grammar", "accepted"), language)
    return language.reader(), rules


class Matcher:
    def __init__(
        self,
        rules: Sequence[Rule],
        language: Language,
        table: AttributeTable,
        standard_variants: bool,
        transducer: Transducer | None,
        wrong_reading_prior: float,
    ) -> None:
        self.language, self.table = language, table
        self.reader, standard = _standard(language)
        self._alphabet = Alphabet(language)
        self._needs_word_edges = False
        self._wrong_reading_odds = odds(wrong_reading_prior)
        self.idle: list[InputError] = []  # about the stored rules that can never match
        inventory = self.reader.inventory() or []
        words = [(Edge.SENTENCE, Reading(phones, None)) for phones in inventory]
        self._every_word = self._write(words) if words else None
        compiled = {rule.name: self._compile(rule, is_users=True) for rule in rules}
        for rule in standard if standard_variants else ():
            if rule.name not in compiled:
                compiled[rule.name] = self._compile(rule, is_users=False)
        self.rules = sorted(compiled.values(), key=lambda entry: not entry.rule.accept)
        self.by_name = {name: entry.rule for name, entry in compiled.items()}
        self._searched = [*self.rules, *self._sandhi_by_ear()]
        # Most rules see one word only, and so are matched once for each reading.
        self._inner = [n for n, entry in enumerate(self._searched) if entry.is_inner]
        self._outer = [n for n, entry in enumerate(self._searched) if not entry.is_inner]
        self._inner_matches = functools.lru_cache(_CACHED_PLANS)(self._match_inside)

        self._composer = transducer and Composer(transducer, language)
        if self._composer:
            self._composer.check_size(inventory[::8] or [(p,) for p in language.phones * 2])
        errors = transducer.errors if transducer else {}
        distortions = (
            (phone, *change)
            for entry in self.rules
            for (phone,), changes in entry.rewrites.distortions.items()
            for change in changes
        )
        rule_names = dict.fromkeys(["", *BUILT_IN, *compiled, *errors])
        self.names = Names(language, tuple(dict.fromkeys(distortions)), tuple(rule_names))
        accepted = {OTHER_READING, *(name for name, r in self.by_name.items() if r.accept)}
        self.accepts = [name in accepted for name in self.names.rules]
        self._plan = functools.lru_cache(_CACHED_PLANS)(self._make_plan)
        self._with_transducer = functools.lru_cache(_CACHED_PLANS)(with_transducer)

    def plans(self, prompt: Prompt) -> list[WordPlan]:
        """One plan for each word. Words to which the same rules apply share theirs."""
        return self.plans_in_parts([prompt])[0]

    def plans_in_parts(self, parts: Sequence[Prompt]) -> list[list[WordPlan]]:
        """For the parts of one text. Rules and a transducer see across the cuts."""
        prompt = Prompt(parts[0].text, tuple(word for part in parts for word in part.words))
        words = (self.reader.with_word_edges(prompt) if self._needs_word_edges else prompt).words
        matches: list[list[_Match]] = [[] for _ in words]
        self._match(words, 0, self._outer, matches)
        if any(len({reading.tone for reading in word.readings}) > 1 for word in words):
            # A second reading has its own sandhi, and causes its own in the word before.
            sandhi = [n for n, e in enumerate(self.rules) if e.rule.accept and e.rewrites.on_tones]
            seconds: list[list[_Match]] = [[] for _ in words]
            self._match(words, 1, sandhi, seconds)
            matches = list(map(self._merged, matches, seconds))
        plans = [
            self._plan(word.readings, word.wrong_readings, tuple(found))
            for word, found in zip(words, matches, strict=True)
        ]
        cuts = [0, *itertools.accumulate(len(part.words) for part in parts)]
        plans = self._composed(plans, cuts)
        return [plans[start:end] for start, end in itertools.pairwise(cuts)]

    def _merged(self, first: list[_Match], second: list[_Match]) -> list[_Match]:
        """A change is required only if both readings call for it."""
        return [
            match._replace(is_sure=match in first and match in second)
            if self._searched[match.rule].rule.required
            else match
            for match in sorted({*first, *second})
        ]

    def _composed(self, plans: list[WordPlan], cuts: list[int]) -> list[WordPlan]:
        if not (self._composer and plans):
            return plans
        composed = self._composer.compose([plan.phones for plan in plans], cuts)
        return list(map(self._with_transducer, plans, composed, itertools.repeat(self.language)))

    def _sandhi_by_ear(self) -> Iterator[CompiledRule]:
        """Each accepted change of tone that depends on the next tone, freed of that condition."""
        any_tone = tuple(Option("tone", (tone,)) for tone in self.language.tones)
        for entry in self.rules:
            is_sandhi = entry.rule.accept and entry.rewrites.on_tones
            for next_tone, *rest in filter(None, entry.change.rights) if is_sandhi else ():
                if next_tone.has_only("tone"):
                    right = (next_tone._replace(options=any_tone), *rest)
                    freed = replace(entry.change, rights=(right,))
                    pattern = RulePattern(freed, entry.rewrites, self._alphabet)
                    tones = tuple(option.names[0] for option in next_tone.options)
                    yield entry._replace(pattern=pattern, before_tones=tones)

    def _match(
        self, words: Sequence[Word], choice: int, rules: Iterable[int], matches: list[list[_Match]]
    ) -> None:
        readings = [(word.readings or (_UNREADABLE,))[: choice + 1][-1] for word in words]
        written = self._write([(w.edge, r) for w, r in zip(words, readings, strict=True)])
        backward = written[::-1]
        places = [(n, at) for n, r in enumerate(readings) for at in range(-1, len(r.phones) + 1)]
        for index in rules:
            _, _, pattern, only, only_before, _, _ = self._searched[index]
            for offset, sounds in pattern.find(written, backward):
                number, position = places[offset]
                if not words[number].readings or (only and words[number] not in only):
                    continue
                if not only_before or any(w in only_before for w in words[number + 1 : number + 2]):
                    matches[number].append(_Match(index, position, sounds))

    def _match_inside(self, reading: Reading) -> list[_Match]:
        matches: list[_Match] = []
        self._match([Word("", "", (reading,), Edge.SYLLABLE)], 0, self._inner, [matches])
        return matches

    def _write(self, words: Sequence[tuple[Edge, Reading]]) -> str:
        return "".join([self._alphabet.word(*word) for word in words]) + self._alphabet.end

    def _make_plan(
        self,
        readings: tuple[Reading, ...],
        wrong_readings: tuple[Reading, ...],
        matches: tuple[_Match, ...],
    ) -> WordPlan:
        inner = self._inner_matches(readings[0]) if readings else ()
        found = (
            Match(entry.rule, entry.rewrites, position, sounds, entry.before_tones, is_required)
            for index, position, sounds, is_sure in sorted([*matches, *inner], key=lambda m: m.rule)
            for entry in [self._searched[index]]
            for is_required in [entry.rule.required and is_sure]
        )
        share = self._wrong_reading_odds / max(len(wrong_readings), 1)
        wrong = [(reading, share) for reading in wrong_readings if share]
        return plan_word(readings, found, wrong, self.language)

    def _compile(self, rule: Rule, is_users: bool) -> CompiledRule:
        """The language's own rules need no checking."""
        table = self.table if is_users else self.language.attributes()
        only, only_before = (
            WordList(entries, self.reader, rule.accept and (rule.required or not is_users))
            if entries
            else None
            for entries in (rule.words, rule.next_words)
        )
        where = f"{rule.origin}: " * bool(rule.origin) + f'rule {rule.name!r}, "{rule.change}"'
        try:
            change = parse_change(rule, self.language, table)
            rewrites = expand(change, self.language, table)
            if rule.required and not (rule.accept and rewrites.on_tones):
                raise InputError("`required` goes with `accept`, on a change of tone")
            if rule.required and max(map(len, rewrites.outputs.values())) > 1:
                raise InputError("a `required` change has one target for each tone")
            pattern = RulePattern(change, rewrites, self._alphabet)
            if is_users and (obstacle := pattern.obstacle(self._every_word)):
                if not rule.is_stored:
                    raise obstacle
                self.idle.append(InputError(f"{where}: {obstacle}"))
                _log.warning("%s", self.idle[-1])
            if is_users:
                _ = only and only._known, only_before and only_before._known
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        context = change.lefts[0] + change.rights[0]
        self._needs_word_edges |= any(o.edge == Edge.WORD for e in context for o in e.options)
        return CompiledRule(rule, rewrites, pattern, only, only_before, change)
