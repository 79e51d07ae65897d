"""Grammars as TOML files."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from k2mdd.errors import InputError
from k2mdd.grammar.grammar import CATCH_ALL_PRIOR, NO_MISCUES, Grammar, Miscues, Rule
from k2mdd.lang import load_language
from k2mdd.settings import check_version, from_mapping, read_toml

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Header:
    language: str | None = None
    version: int = FORMAT_VERSION
    description: str = ""
    include: tuple[str, ...] | str = ()
    catch_all: float | bool = True
    miscues: Miscues | bool = True
    standard_variants: bool = True
    attributes: str = "default"
    rule: None = None  # read apart; listed so that "rules" is corrected to it


def load_grammar(source: str | Path | Grammar, language: str = "cmn") -> Grammar:
    """A shipped grammar of `language` by name, or a TOML file."""
    if isinstance(source, Grammar):
        return source
    path = _locate(source, language, Path())
    header, rules = read_rules(path, language)
    try:
        return Grammar(
            rules,
            header.language or language,
            CATCH_ALL_PRIOR if header.catch_all is True else float(header.catch_all),
            {True: Miscues(), False: NO_MISCUES}[header.miscues]
            if isinstance(header.miscues, bool)
            else header.miscues,
            header.standard_variants,
            header.attributes,
            header.description,
        )
    except InputError as error:
        names_a_file = any(str(error).startswith(rule.origin) for rule in rules)
        raise InputError(str(error) if names_a_file else f"{path}: {error}") from None


def read_rules(
    path: Path, language: str, chain: tuple[Path, ...] = (), done: set[Path] | None = None
) -> tuple[_Header, list[Rule]]:
    """A file's own rules, then those of its includes that it does not redefine."""
    done = set() if done is None else done
    chain = (*chain, path.resolve())
    data = read_toml(path)
    try:
        check_version("the grammar", data.get("version", FORMAT_VERSION), FORMAT_VERSION)
        tables = data.pop("rule", [])
        header = from_mapping(_Header, data)
        if len(chain) > 1 and header.language not in (None, language):
            raise InputError(f"its language is {header.language!r}, not {language!r}")
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InputError("start each rule with [[rule]], in double brackets")
        rules = [_rule(table, number, path) for number, table in enumerate(tables, 1)]
        language = header.language or language
        names = (header.include,) if isinstance(header.include, str) else header.include
        includes = [_locate(name, language, path.parent) for name in names]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for other in includes:
        if other.resolve() in chain:
            cycle = " -> ".join(step.name for step in (*chain, other))
            raise InputError(f"{path}: its includes form a cycle: {cycle}")
        if other.resolve() not in done:
            done.add(other.resolve())
            taken = {rule.name for rule in rules}
            _, included = read_rules(other, language, chain, done)
            rules += [rule for rule in included if rule.name not in taken]
    return header, rules


def _rule(table: dict[str, Any], number: int, path: Path) -> Rule:
    try:
        return replace(from_mapping(Rule, table), origin=str(path))
    except InputError as error:
        raise InputError(f"rule {table.get('name', number)!r}: {error}") from None


def _locate(source: str | Path, language: str, folder: Path) -> Path:
    path, shipped = Path(source), load_language(language)
    if isinstance(source, str) and source in shipped.data_files("grammar"):
        return shipped.data_file("grammar", source)
    if path.suffix or len(path.parts) > 1 or (folder / path).is_file():
        return folder / path
    return shipped.data_file("grammar", str(source))


def grammar_to_toml(grammar: Grammar, notes: dict[str, str] | None = None) -> str:
    """A self-contained file. `notes` go above the rules that they name, as comments."""
    header = {"version": FORMAT_VERSION, **asdict(replace(grammar, rules=()))}
    del header["rules"]
    lines = [f"{key} = {_toml(value)}" for key, value in header.items() if value != ""]
    for rule in grammar.rules:
        note = (notes or {}).get(rule.name, "")
        lines += ["", *(f"# {line}" for line in note.splitlines()), "[[rule]]"]
        values = asdict(replace(rule, origin=""))
        lines += [f"{key} = {_toml(value)}" for key, value in values.items() if value]
    return "\n".join(lines) + "\n"


def save_grammar(grammar: Grammar, path: str | Path, notes: dict[str, str] | None = None) -> None:
    Path(path).write_text(grammar_to_toml(grammar, notes), encoding="utf-8")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        keys = [key if key.isascii() and key.isalpha() else _toml(key) for key in value]
        pairs = (f"{key} = {_toml(item)}" for key, item in zip(keys, value.values(), strict=True))
        return "{ " + ", ".join(pairs) + " }"
    return json.dumps(value, ensure_ascii=False)
