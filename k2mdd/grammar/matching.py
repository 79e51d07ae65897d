"""Finds where a grammar's rules apply in a prompt."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from k2mdd.errors import InputError
from k2mdd.grammar.expansion import Rewrites, Sounds, expand
from k2mdd.grammar.files import read_rules
from k2mdd.grammar.grammar import BUILT_IN, OTHER_READING, Grammar, Rule
from k2mdd.grammar.notation import parse_change
from k2mdd.grammar.patterns import Alphabet, RulePattern
from k2mdd.grammar.plans import WordPlan, plan_word
from k2mdd.lang import Edge, Language, Prompt, Reading, Word, load_language
from k2mdd.lang.language import Reader

_CACHED_PLANS = 20_000
_UNREADABLE = Reading((), None)

_Match = tuple[int, int, Sounds]  # rule, position in the word, the sounds matched


class WordList:
    """The `words` of a rule. A character also stands for its reading typed as pinyin."""

    def __init__(self, entries: Sequence[str], reader: Reader) -> None:
        self._entries, self._reader = entries, reader

    @functools.cached_property
    def _known(self) -> tuple[set[str], set[Reading]]:
        keys, readings = set(), set()
        for entry in self._entries:
            words = self._reader.read(entry).words
            if len(words) > 1:
                raise InputError(f"{entry!r} in a word list must be one syllable")
            spelling = self._reader.spell(words[0].readings[0])
            keys |= {words[0].key, spelling}
            if words[0].key == spelling:
                readings.add(words[0].readings[0])
        return keys, readings

    def __contains__(self, word: Word) -> bool:
        keys, readings = self._known
        return word.key in keys or (bool(word.readings) and word.readings[0] in readings)


class CompiledRule(NamedTuple):
    rule: Rule
    rewrites: Rewrites
    pattern: RulePattern
    words: WordList | None
    next_words: WordList | None


@functools.cache
def _standard(language: Language) -> tuple[Reader, list[Rule]]:
    _, rules = read_rules(language.data_file("grammar", "accepted"), language.code)
    return language.reader(), rules


class Matcher:
    def __init__(self, grammar: Grammar) -> None:
        self.language = load_language(grammar.language)
        self.table = self.language.attributes(grammar.attributes)
        self.reader, standard = _standard(self.language)
        self._alphabet = Alphabet(self.language)
        self._needs_word_edges = False
        words = [(Edge.SENTENCE, Reading(own, None)) for own in self.reader.inventory() or ()]
        self._every_word = self._write(words) if words else None
        compiled = {rule.name: self._compile(rule, is_users=True) for rule in grammar.rules}
        for rule in standard if grammar.standard_variants else ():
            if rule.name not in compiled:
                compiled[rule.name] = self._compile(rule, is_users=False)
        self.rules = sorted(compiled.values(), key=lambda entry: not entry.rule.accept)
        self.by_name = {name: entry.rule for name, entry in compiled.items()}
        self.rule_names = ["", *BUILT_IN, *compiled]  # arcs carry indexes into this
        self.rule_ids = {name: index for index, name in enumerate(self.rule_names)}
        accepted = {OTHER_READING, *(name for name, r in self.by_name.items() if r.accept)}
        self.accepts = [name in accepted for name in self.rule_names]
        self._plan = functools.lru_cache(_CACHED_PLANS)(self._make_plan)

    def plans(self, prompt: Prompt) -> list[WordPlan]:
        """One plan for each word. Words to which the same rules apply share theirs."""
        words = (self.reader.with_word_edges(prompt) if self._needs_word_edges else prompt).words
        matches: list[list[_Match]] = [[] for _ in words]
        self._match(words, 0, range(len(self.rules)), matches)
        if any(len({reading.tone for reading in word.readings}) > 1 for word in words):
            # A second reading has its own sandhi, and causes its own in the word before.
            sandhi = [n for n, e in enumerate(self.rules) if e.rule.accept and e.rewrites.on_tones]
            self._match(words, 1, sandhi, matches)
            matches = [sorted(set(found)) for found in matches]
        pairs = zip(words, matches, strict=True)
        return [self._plan(word.readings, tuple(found)) for word, found in pairs]

    def _match(
        self, words: Sequence[Word], choice: int, rules: Sequence[int], matches: list[list[_Match]]
    ) -> None:
        readings = [(word.readings or (_UNREADABLE,))[: choice + 1][-1] for word in words]
        written = self._write([(w.edge, r) for w, r in zip(words, readings, strict=True)])
        backward = written[::-1]
        places = [(n, at) for n, r in enumerate(readings) for at in range(-1, len(r.phones) + 1)]
        for index in rules:
            _, _, pattern, only, only_before = self.rules[index]
            for offset, sounds in pattern.find(written, backward):
                number, position = places[offset]
                if not words[number].readings or (only and words[number] not in only):
                    continue
                if not only_before or any(w in only_before for w in words[number + 1 : number + 2]):
                    matches[number].append((index, position, sounds))

    def _write(self, words: Sequence[tuple[Edge, Reading]]) -> str:
        return "".join([self._alphabet.word(*word) for word in words]) + self._alphabet.end

    def _make_plan(self, readings: tuple[Reading, ...], matches: tuple[_Match, ...]) -> WordPlan:
        found = (
            (self.rules[index].rule, self.rules[index].rewrites, position, sounds)
            for index, position, sounds in matches
        )
        return plan_word(readings, found, self.language)

    def _compile(self, rule: Rule, is_users: bool) -> CompiledRule:
        """The language's own rules need no checking."""
        table = self.table if is_users else self.language.attributes()
        only, only_before = (
            WordList(entries, self.reader) if entries else None
            for entries in (rule.words, rule.next_words)
        )
        try:
            change = parse_change(rule.change, self.language, table)
            rewrites = expand(change, table)
            pattern = RulePattern(change, rewrites, self._alphabet, table)
            if is_users and self._every_word:
                pattern.check_possible(self._every_word, rewrites.on_tones)
            if is_users:
                _ = only and only._known, only_before and only_before._known
        except InputError as error:
            where = f"{rule.origin}: " if rule.origin else ""
            raise InputError(f'{where}rule {rule.name!r}, "{rule.change}": {error}') from None
        options = (option for element in change.left + change.right for option in element.options)
        self._needs_word_edges |= any(option.edge == Edge.WORD for option in options)
        return CompiledRule(rule, rewrites, pattern, only, only_before)
