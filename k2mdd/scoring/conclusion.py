"""From the verdicts on an utterance's excerpts to its result."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import k2

from k2mdd.emissions import Emissions
from k2mdd.grammar.rules import STOPPED
from k2mdd.result import Result, WordResult
from k2mdd.scoring.audibility import WHISPERED, is_whispered, trouble
from k2mdd.scoring.explain import Explainer
from k2mdd.scoring.fluency import completeness, fluency
from k2mdd.scoring.status import Fit
from k2mdd.scoring.words import omitted_word, unjudged_word
from k2mdd.search.passage import Passage

_WHISPERED_FIT = 0.65  # of the usual limit, since a whisper lacks the voicing of many sounds
_TOO_SHORT = "the audio is too short for the text, and the grammar has no miscues"
_MESSAGES = {
    "no-speech": "no speech was found in the audio",
    "off-script": "the speech does not follow the text",
}


class Verdict(NamedTuple):
    """On one excerpt."""

    words: list[WordResult]  # none where no path fits its frames
    fit: Fit
    lattice: k2.Fsa | None


def conclude(
    result: Result,
    emissions: Emissions,
    passage: Passage,
    verdicts: Sequence[Verdict],
    least_fit: float,
    explainer: Explainer,
) -> Result:
    result = replace(result, audio=emissions.audio)
    words, speech = [word for verdict in verdicts for word in verdict.words], passage.speech
    if speech and not all(verdict.words for verdict in verdicts):
        return replace(result, status="failed", message=_TOO_SHORT)
    fit = Fit.total([verdict.fit for verdict in verdicts])
    least_fit *= _WHISPERED_FIT if is_whispered(emissions) else 1
    status = fit.status(passage.stream, speech, len(passage.words), least_fit)
    if status != "no-speech" and (cause := trouble(emissions, follows_text=status == "ok")):
        return replace(result, status="poor-audio", message=cause)
    if status != "ok":
        return replace(result, status=status, message=_MESSAGES[status])
    now = words[-1].end if words else 0.0
    words += [
        omitted_word(word, now, 1.0, STOPPED, explainer)
        if word.readings
        else unjudged_word(word, now, now)
        for word in passage.unread.words
    ]
    unreadable = ", ".join(word.text for word in words if word.expected is None)
    notes = [f"passed over, since it cannot be read aloud: {unreadable}"] * bool(unreadable)
    notes += [WHISPERED] * (is_whispered(emissions) and bool(passage.stream.language.tones))
    return replace(
        result,
        words=words,
        score=round(statistics.fmean(w.score for w in words if w.score is not None), 1),
        message="; ".join(notes) or None,
        completeness=completeness(words),
        fluency=fluency(words, passage.words, passage.stream.language),
    )
