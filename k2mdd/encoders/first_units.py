"""Migrates the emissions that version 0.1.0 stored for a recogniser that spells words."""

import re
import unicodedata
from typing import NamedTuple, Self

import torch

from k2mdd.emissions import SILENCE
from k2mdd.encoders.pieces import WORD_START
from k2mdd.encoders.tokens import LEAST_LOG_PROB, OTHER_SPEECH, Tokens, is_han
from k2mdd.lang import Language

_BLANK = re.compile(r"<.*>|\[.*\]|sil|spn|nsn|sp|[|▁]", re.IGNORECASE)


class FirstUnits(NamedTuple):
    """That version pooled characters by other readings, and took fallback bytes as blank.

    Attributes:
        width: the number of its columns.
        columns: (2, pairs): a stored column, and a present label that it bears on.
        characters: those that have a token.
    """

    width: int
    columns: torch.Tensor
    characters: frozenset[str]

    @classmethod
    def of(cls, tokens: Tokens) -> Self:
        language, stored, columns = tokens.stream.language, {SILENCE: 0}, {}
        texts = [unicodedata.normalize("NFKC", name.lstrip(WORD_START)) for name in tokens.names]
        characters = frozenset(filter(is_han, texts) if language.code == "cmn" else ())
        readings = _readings(characters, language) if characters else {}
        for token, (name, text) in enumerate(zip(tokens.names, texts, strict=True)):
            if token and not _BLANK.fullmatch(name):
                units = readings.get(text) or [OTHER_SPEECH if characters else name]
                columns[token] = [stored.setdefault(unit, len(stored)) for unit in units]
        symbols = tokens.stream.symbols
        pairs = {(stored[unit], label) for label, unit in enumerate(symbols) if unit in stored}
        # A reading that is new was heard as its characters' default reading.
        pairs |= {
            (columns[token][0], label)
            for token, label in tokens.columns.T.tolist()
            if token in columns and symbols[label] not in stored
        }
        return cls(len(stored), torch.tensor(sorted(pairs)).T, characters)

    def migrated(self, log_probs: torch.Tensor, size: int) -> torch.Tensor:
        """From (frames, width) to (frames, size), on the same device."""
        stored, label = self.columns.to(log_probs.device)
        pooled = log_probs.new_zeros(len(log_probs), size)
        pooled.index_add_(1, label, log_probs[:, stored].exp())
        return pooled.log().clamp(LEAST_LOG_PROB, 0)


def _readings(characters: frozenset[str], language: Language) -> dict[str, list[str]]:
    from k2mdd.lang.cmn.first_release import first_readings  # which loads a dictionary
    from k2mdd.lang.cmn.pinyin import Pinyin

    pinyin = Pinyin(language)
    return {character: first_readings(character, pinyin) for character in characters}
