"""What the tokens of an icefall lang dir mean in a language."""

import functools
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from k2mdd.emissions import PHONES, SILENCE, Speller, Stream
from k2mdd.encoders.pieces import (
    BYTE_PIECES,
    FALLBACK_BYTE,
    PIECES,
    TOKENS,
    WORD_START,
    is_special,
    piece_writer,
    token_bytes,
)
from k2mdd.errors import InputError
from k2mdd.lang import Language, Reading
from k2mdd.lang.lexicon import read_lexicon

LEXICON = "lexicon.txt"
LANG_DIR_FILES = TOKENS, LEXICON, PIECES, BYTE_PIECES  # the network's id depends on this order
_KALDI_NOISES = ("sil", "spn", "nsn", "sp")
_WORD_EDGES = ("|", WORD_START)
_SUFFIX = re.compile(r"\d?(_[BIES])?$")  # stress or tone, and Kaldi's position
OTHER_SPEECH = "?"  # the unit of all tokens that write no syllable
LEAST_LOG_PROB = -60.0
_CACHED_READINGS = 200_000
_ENGLISH_SAMPLE = (
    "The quick brown fox jumps over the lazy dog. We think that they should have been there with "
    "their other friends, but most people like to stay at home and read good books in the evening."
)
_SAMPLE_WORDS = 500

_Spell = Callable[[Reading], Iterable[Sequence[str]]]  # every way to write it, in units


@dataclass(frozen=True)
class Tokens:
    stream: Stream
    names: Sequence[str]  # of the network's outputs
    columns: torch.Tensor  # (2, pairs): a token, and a label of the stream that it counts toward

    @property
    def size(self) -> int:
        return len(self.names)

    def pool(self, probabilities: torch.Tensor) -> torch.Tensor:
        """From (frames, tokens) to (frames, symbols of the stream), on the same device."""
        token, label = self.columns.to(probabilities.device)
        pooled = probabilities.new_zeros(len(probabilities), len(self.stream.symbols))
        return pooled.index_add_(1, label, probabilities[:, token])


def read_tokens(files: Mapping[str, bytes], language: Language) -> Tokens:
    """Phones, or else the pieces, letters, characters or lexicon that words can be spelt in."""
    names = _token_names(files[TOKENS])
    has_model = PIECES in files or BYTE_PIECES in files
    has_pieces = has_model or any(n.startswith(WORD_START) and n != WORD_START for n in names)
    sounds = {
        number: name
        for number, name in enumerate(names)
        if number and not is_special(name) and name not in _WORD_EDGES
        if has_pieces or name in language.phones or not _is_kaldi_noise(name)
    }
    phones = {number: _phone(name, language) for number, name in sounds.items()}
    if set(phones.values()) == set(language.phones) and not has_pieces:
        stream = Stream.create(PHONES, language, language.attributes())
        return _tokens(stream, names, {n: [str(phone)] for n, phone in phones.items()})
    if language.finals:
        tokens = _in_characters(files, names, sounds, language)
        tokens = tokens or _in_lexicon(files, names, sounds, language)
    elif has_pieces or _are_letters(sounds.values()):
        tokens = _in_words(files, names, sounds, language, has_pieces)
    else:
        tokens = None
    if tokens is None:
        missing = " ".join(phone for phone in language.phones if phone not in phones.values())
        extra = " ".join(sorted(sounds[n] for n, phone in phones.items() if not phone)[:40])
        raise InputError(
            f"{TOKENS} does not fit {language.code}: it lacks {missing or 'no phone'}, and has "
            f"{extra or 'nothing'} besides. Other units need {LEXICON} or {PIECES} beside it"
        )
    return tokens


def spell_sample(tokens: Tokens) -> float:
    """The share of some common words that the tokens can spell. Refuses tokens of no use."""
    language, speller = tokens.stream.language, tokens.stream.speller
    if speller is None:
        return 1.0
    texts = (content.decode(errors="ignore") for content in token_bytes(tokens.names))
    if language.finals and (runs := [t for t in texts if len(t) > 1 and all(map(is_han, t))]):
        raise InputError(
            f"{TOKENS} has pieces of several characters ({' '.join(runs[:10])}), which cannot be "
            "judged syllable by syllable; use a model whose pieces each lie within one character"
        )
    sample = _sample(language)
    lacking = [word for word, readings in sample.items() if not any(map(speller, readings))]
    share = 1 - len(lacking) / len(sample) if sample else 0.0
    # A recogniser may know few characters, but one that writes in letters can write most words.
    if share <= (0 if language.finals else 0.5):
        words = f"words such as {' '.join(lacking[:10])}" if lacking else "words"
        raise InputError(
            f"the tokens are not the phones of {language.code}, and cannot spell its {words}; "
            "check --language, and that the lang dir is this model's"
        )
    return share


def _sample(language: Language) -> dict[str, tuple[Reading, ...]]:
    if language.finals and language.reader_code:
        return {character: _syllables(character, language) for character in _everyday(40)}
    text = _ENGLISH_SAMPLE if language.reader_code == "eng" else ""
    if (lexicon := language.folder / LEXICON).is_file():
        text += " " + " ".join(list(read_lexicon(lexicon))[:_SAMPLE_WORDS])
    words = _reader(language).read(text).words if text else ()
    return {word.text: word.readings for word in words if word.readings}


def _lines(content: bytes, name: str) -> Iterator[tuple[int, list[str]]]:
    try:
        lines = enumerate(content.decode("utf-8-sig").splitlines(), 1)
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text; save it as UTF-8") from None
    return ((number, line.split()) for number, line in lines if line.strip())


def _token_names(content: bytes) -> list[str]:
    names: dict[int, str] = {}
    for number, fields in _lines(content, TOKENS):
        if len(fields) != 2 or not fields[1].isdecimal() or int(fields[1]) in names:
            raise InputError(f"{TOKENS}, line {number}: expected a token and an id of its own")
        if not re.fullmatch(r"#\d+", fields[0]):
            names[int(fields[1])] = fields[0]
    if not names or sorted(names) != list(range(len(names))):
        raise InputError(f"the ids in {TOKENS} must run from 0, the blank, with no gap")
    if not (is_special(blank := names[0]) or _is_kaldi_noise(blank) or blank in "-_|▁"):
        raise InputError(f"id 0 in {TOKENS} must be the blank or silence, not {blank!r}")
    return [names[number] for number in range(len(names))]


def _is_kaldi_noise(name: str) -> bool:
    return re.sub("_[BIES]$", "", name).lower() in _KALDI_NOISES


def _phone(name: str, language: Language) -> str | None:
    """Case counts only where the language needs it, as Japanese does for n and N."""
    bare = _SUFFIX.sub("", name)
    for form in (name, bare):
        if form in language.phone_labels:
            return form
    return next((phone for phone in language.phones if phone.lower() == bare.lower()), None)


def _are_letters(sounds: Iterable[str]) -> bool:
    lowered = {name.lower() for name in sounds}
    return lowered >= set(string.ascii_lowercase) and not any(
        len(name) > 1 and name.isascii() for name in lowered
    )


def _is_punctuation(content: bytes) -> bool:
    """A model that writes it does so where nothing is said. The apostrophe is part of a word."""
    text = content.decode(errors="replace")
    return "'" not in text and all(unicodedata.category(c)[0] == "P" for c in text)


def _tokens(stream: Stream, names: Sequence[str], members: Mapping[int, list[str]]) -> Tokens:
    pairs = [(n, 0) for n in range(len(names)) if n not in members]
    pairs += [(n, stream.labels[symbol]) for n, symbols in members.items() for symbol in symbols]
    return Tokens(stream, names, torch.tensor(pairs).T)


def _spelt(
    language: Language, names: Sequence[str], members: Mapping[int, list[str]], spell: _Spell
) -> Tokens:
    """`members` gives the units that each token of speech counts toward."""
    symbols = (SILENCE, *dict.fromkeys(unit for units in members.values() for unit in units))
    labels = {symbol: label for label, symbol in enumerate(symbols)}

    @functools.lru_cache(_CACHED_READINGS)
    def in_labels(reading: Reading) -> list[tuple[int, ...]]:
        known = (units for units in spell(reading) if units and all(u in labels for u in units))
        return list(dict.fromkeys(tuple(labels[unit] for unit in units) for units in known))

    speller: Speller = in_labels
    priors = (0.0,) * len(symbols)
    stream = Stream(PHONES, symbols, language, language.attributes(), priors, speller=speller)
    return _tokens(stream, names, members)


def _without_punctuation(tokens: Tokens) -> Tokens:
    """It counts as blank. Its symbols stay, so that stored emissions keep their columns."""
    contents = token_bytes(tokens.names)
    pairs = [(n, 0 if _is_punctuation(contents[n]) else to) for n, to in tokens.columns.T.tolist()]
    return Tokens(tokens.stream, tokens.names, torch.tensor(pairs).T)


def _in_words(
    files: Mapping[str, bytes],
    names: Sequence[str],
    sounds: Mapping[int, str],
    language: Language,
    has_pieces: bool,
) -> Tokens:
    """A reading is spelt as each word of the dictionary that sounds so."""
    contents = dict(zip(names, token_bytes(names), strict=True))
    unspoken = {*_WORD_EDGES, *(name for name in names if _is_punctuation(contents[name]))}
    written = b"".join(contents[s] for s in sounds.values() if not FALLBACK_BYTE.fullmatch(s))
    text = written.decode(errors="ignore")
    capitals, small = sum(map(str.isupper, text)), sum(map(str.islower, text))
    cases = [str.upper] if capitals > small else [str.lower, *[str.capitalize] * bool(capitals)]
    write = piece_writer(files, names, _lexicon(files) if has_pieces else {})

    def spell(reading: Reading) -> Iterator[Sequence[str]]:
        for word in _reader(language).words_with(reading):
            for case in cases:
                for units in write(case(word)):
                    yield [unit for unit in units if unit not in unspoken]

    members = {number: [name] for number, name in sounds.items()}
    return _without_punctuation(_spelt(language, names, members, spell))


def _in_characters(
    files: Mapping[str, bytes], names: Sequence[str], sounds: Mapping[int, str], language: Language
) -> Tokens | None:
    """One character writes a syllable, and all tokens that sound alike are one unit.

    A character that has no token is a run of units that each hold some of its bytes.
    """
    contents, members = token_bytes(names), {}
    ways: dict[Reading, list[Sequence[str]]] = defaultdict(list)
    parts: dict[str, str] = {}  # the unit of each token that is less than a character
    for number, name in sounds.items():
        try:
            readings = _syllables(contents[number].decode(), language)
        except UnicodeDecodeError:
            parts[name] = f"<0x{contents[number].hex().upper()}>"
            members[number] = [parts[name]]
            continue
        units = [_reader(language).spell(reading) for reading in readings]
        members[number] = list(dict.fromkeys(units)) or [OTHER_SPEECH]
        for reading, unit in zip(readings, units, strict=True):
            ways[reading] = [[unit]]
    if parts:
        lexicon = _lexicon(files)
        write = piece_writer(files, names, lexicon)
        for character in dict.fromkeys([*_everyday(72), *filter(is_han, lexicon)]):
            for pieces in write(character):
                run = [parts.get(piece, "") for piece in pieces if piece != WORD_START]
                for reading in _syllables(character, language) if all(run) else ():
                    ways[reading].append(run)
    if not ways:
        return None
    return _without_punctuation(_spelt(language, names, members, _with_bare_tones(ways)))


def _in_lexicon(
    files: Mapping[str, bytes], names: Sequence[str], sounds: Mapping[int, str], language: Language
) -> Tokens | None:
    """A reading is spelt as the lexicon most often spells the characters that have it."""
    if LEXICON not in files:
        return None
    votes: dict[Reading, Counter[tuple[str, ...]]] = defaultdict(Counter)
    unknown, known = set(), set(names)
    for word, spellings in _lexicon(files).items():
        unknown |= {unit for units in spellings for unit in units} - known
        for reading in _syllables(word, language)[:1]:
            votes[reading].update(map(tuple, spellings))
    if unknown or not votes:
        cause = f"tokens that {TOKENS} lacks: {' '.join(sorted(unknown)[:40])}"
        raise InputError(f"{LEXICON} has {cause if unknown else 'no entry of one character'}")
    ways = {reading: [counts.most_common(1)[0][0]] for reading, counts in votes.items()}
    members = {number: [name] for number, name in sounds.items()}
    return _spelt(language, names, members, _with_bare_tones(ways))


def _lexicon(files: Mapping[str, bytes]) -> dict[str, list[list[str]]]:
    entries = defaultdict(list)
    for _, (word, *units) in _lines(files.get(LEXICON, b""), LEXICON):
        entries[word].append(units)
    return entries


def _everyday(rows: int) -> str:
    """The characters of GB 2312, whose first 40 rows hold the common ones, and all 72 the rest."""
    codes = (bytes([0xB0 + row, cell]) for row in range(rows) for cell in range(0xA1, 0xFF))
    return "".join(filter(is_han, (code.decode("gb2312", "ignore") for code in codes)))


def is_han(text: str) -> bool:
    return len(text) == 1 and unicodedata.name(text, "").startswith("CJK")


@functools.lru_cache(_CACHED_READINGS)
def _syllables(text: str, language: Language) -> tuple[Reading, ...]:
    """The readings of one written character."""
    if not is_han(text):
        return ()
    try:
        word = _reader(language).read(text).words[0]
        return word.readings + word.wrong_readings
    except InputError:
        return ()


_reader = functools.cache(Language.reader)


def _with_bare_tones(spellings: Mapping[Reading, Sequence[Sequence[str]]]) -> _Spell:
    """A syllable with no tone given may be spelt with any."""
    ways: dict[Reading, list[Sequence[str]]] = defaultdict(list)
    for reading, spelt in spellings.items():
        for tone in {reading.tone, None}:
            ways[Reading(reading.phones, tone)] += spelt
    return lambda reading: ways.get(reading, ())
