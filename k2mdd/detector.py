"""The way in: audio and text to results."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from k2mdd.runtime import choose_device, require_k2

require_k2()

import k2
import torch

from k2mdd import audio
from k2mdd.corpus.utterance import Utterance
from k2mdd.emissions import PHONES, Emissions
from k2mdd.errors import InputError
from k2mdd.grammar import Grammar, load_grammar
from k2mdd.grammar.grammar import STOPPED
from k2mdd.lang import Prompt
from k2mdd.lang.lexicon import read_lexicon
from k2mdd.models.model import Model
from k2mdd.result import Result, WordResult
from k2mdd.scoring.explain import Explainer
from k2mdd.scoring.judge import judge
from k2mdd.scoring.status import Fit, speech_frames
from k2mdd.scoring.words import WordWriter, omitted_word, unjudged_word
from k2mdd.search.evidence import Evidence
from k2mdd.search.gather import Excerpt, gather_evidence
from k2mdd.search.passage import PassageCutter

# Seconds of audio in one batch. On the CPU a larger one only falls out of the cache.
_BATCH_SECONDS = {"cpu": 150, "cuda": 1500}
_MOST_IN_A_BATCH = 512
_MESSAGES = {
    "no-speech": "no speech was found in the audio",
    "off-script": "the speech does not follow the text",
}

LatticeHook = Callable[[str, k2.Fsa], None]


@dataclass
class Job:
    """An utterance on its way to a result. One that has failed has no prompt or emissions."""

    result: Result
    prompt: Prompt | None = None
    emissions: Emissions | None = None


class Detector:
    """Finds and explains mispronunciations.

    Args:
        model: a model or its folder. The default is the shipped Mandarin model.
        grammar: a grammar, a TOML file, or the name of a shipped grammar.
        device: "cpu", "cuda" or "cuda:N".
        feedback: the language of the advice: "en", "zh" or "ja".
        lexicon: a lexicon file, or each word's readings.
        on_lattice: is given each first-pass lattice with its utterance's id. A passage of more
            than 27 s gives several, in order.
    """

    def __init__(
        self,
        model: Model | str | Path | None = None,
        grammar: Grammar | str | Path = "default",
        device: str = "cpu",
        feedback: str = "en",
        lexicon: Mapping[str, Sequence[str]] | str | Path | None = None,
        on_lattice: LatticeHook | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else Model.load(model, choose_device(device))
        stream = self.model.streams[PHONES]
        self.grammar = load_grammar(grammar, stream.language.code)
        self._check_grammar()
        if isinstance(lexicon, str | Path):
            lexicon = read_lexicon(Path(lexicon))
        self.lexicon = {
            word: [readings] if isinstance(readings, str) else list(readings)
            for word, readings in (lexicon or {}).items()
        }
        self.reader = stream.language.reader(self.lexicon)
        self.on_lattice = on_lattice
        self._explainer = Explainer(self.grammar, feedback)
        self._cutter = PassageCutter(stream, self.grammar)

    def detect(
        self,
        speech: str | Path | npt.NDArray[Any] | torch.Tensor,
        text: str,
        sample_rate: int | None = None,
    ) -> Result:
        """Judge one audio file, or an array of samples at `sample_rate`.

        Unusable audio or text gives a result whose status is "failed".
        """
        if isinstance(speech, str | Path):
            utterance = Utterance(Path(speech).stem, text, Path(speech))
        elif sample_rate is None:
            raise InputError("samples need their sample_rate")
        else:
            samples = speech.detach().cpu().numpy() if torch.is_tensor(speech) else speech  # type: ignore[union-attr]
            utterance = Utterance("utterance", text, (np.asarray(samples), sample_rate))
        return next(self.detect_utterances([utterance]))

    def detect_cuts(self, cuts: Iterable[Any]) -> Iterator[Result]:
        """One result for each supervision of each lhotse cut, lazily and in order."""
        from k2mdd.corpus.cuts import utterances_of_cuts

        return self.detect_utterances(utterances_of_cuts(cuts))

    def detect_utterances(self, utterances: Iterable[Utterance]) -> Iterator[Result]:
        """One result for each utterance, lazily and in order."""
        for jobs in self.encode(utterances):
            yield from self.finish(jobs)

    def encode(self, utterances: Iterable[Utterance]) -> Iterator[list[Job]]:
        """Batches of jobs with their prompts and emissions."""
        jobs: list[Job] = []
        waiting: list[tuple[Job, audio.Samples]] = []
        seconds = 0.0
        for utterance in utterances:
            job = Job(Result(utterance.id, "ok", utterance.text, speaker=utterance.speaker))
            jobs.append(job)
            try:
                loaded = self._load(utterance, job)
            except InputError as error:
                _fail(job, error)
            else:
                seconds += job.result.duration or 0
                waiting += [] if loaded is None else [(job, loaded)]
            if seconds >= _BATCH_SECONDS[self.model.device.type] or len(jobs) >= _MOST_IN_A_BATCH:
                yield self._encoded(jobs, waiting)
                jobs, waiting, seconds = [], [], 0.0
        if jobs:
            yield self._encoded(jobs, waiting)

    def finish(
        self,
        jobs: Sequence[Job],
        on_evidence: Callable[[Evidence, list[Result]], None] | None = None,
    ) -> list[Result]:
        """Search and judge. `on_evidence` sees each search, with the result of each excerpt."""
        work = [item for job in jobs if (item := self._plan(job))]
        queue = [(item, excerpt) for item in work for excerpt in item.excerpts]
        searches = []
        for group in _groups(queue, _BATCH_SECONDS[self.model.device.type]):
            evidence = self._search(group)
            if on_evidence:
                searches.append((evidence, [item.job.result for item, _ in group]))
        for item in work:
            self._conclude(item)
        for search in searches:
            on_evidence(*search)  # type: ignore[misc]
        return [job.result for job in jobs]

    def _load(self, utterance: Utterance, job: Job) -> audio.Samples | None:
        if utterance.problem:
            raise InputError(utterance.problem)
        job.prompt = self.reader.read(utterance.text)
        if utterance.has_emissions:
            from k2mdd.corpus.stored_emissions import load_emissions

            job.emissions = load_emissions(utterance.source, self.model)
            job.result.duration = round(job.emissions.duration, 3)
            return None
        samples = utterance.load_audio()
        job.result.duration = round(len(samples) / audio.SAMPLE_RATE, 3)
        return samples

    def _encoded(self, jobs: list[Job], waiting: list[tuple[Job, audio.Samples]]) -> list[Job]:
        encoded = self.model.encode([samples for _, samples in waiting])
        for (job, _), emissions in zip(waiting, encoded, strict=True):
            job.emissions = emissions
        return jobs

    def _plan(self, job: Job) -> "_Work | None":
        if job.prompt is None or job.emissions is None:
            return None
        try:
            job.emissions.check(list(self.model.streams.values()))
            excerpts, unread = self._cutter.cut(job.prompt, job.emissions)
        except InputError as error:
            _fail(job, error)
            return None
        return _Work(job, excerpts, unread, Fit(speech_frames(job.emissions)), [])

    def _search(self, group: list[tuple["_Work", Excerpt]]) -> Evidence:
        excerpts, streams = [excerpt for _, excerpt in group], self.model.streams
        lattices: dict[int, k2.Fsa] = {}
        keep = lattices.__setitem__ if self.on_lattice else None
        evidence = gather_evidence(excerpts, streams, self.grammar, keep)
        judgement = judge(evidence, self.model.calibration)
        written = WordWriter(excerpts, evidence, judgement, streams, self._explainer).write()
        for index, ((item, _), words) in enumerate(zip(group, written, strict=True)):
            item.fit.add(evidence, index)
            item.words += words
            item.fitted &= bool(words)
            if self.on_lattice and index in lattices:
                self.on_lattice(item.job.result.id, lattices[index])
        return evidence

    def _conclude(self, item: "_Work") -> None:
        result, words = item.job.result, item.words
        result.status = item.fit.status(any(word.heard for word in words))
        if not item.fitted and speech_frames(item.job.emissions):  # type: ignore[arg-type]
            _fail(item.job, "the audio is too short for the text, and the grammar has no miscues")
            return
        if result.status != "ok":
            result.message = _MESSAGES[result.status]
            return
        now = words[-1].end if words else 0.0
        for word in item.unread.words:
            if word.readings:
                spelling = self.reader.spell(word.readings[0])
                words.append(omitted_word(word, spelling, now, 1.0, STOPPED, self._explainer))
            else:
                words.append(unjudged_word(word, now, now))
        result.words = words
        result.score = round(statistics.fmean(w.score for w in words if w.score is not None), 1)
        if unread := [word.text for word in words if word.expected is None]:
            result.message = f"passed over, since it cannot be read aloud: {', '.join(unread)}"

    def _check_grammar(self) -> None:
        streams = self.model.streams.values()
        language = self.model.streams[PHONES].language.code
        if self.grammar.language != language:
            raise InputError(
                f"the grammar is for {self.grammar.language}, the model for {language}"
            )
        for entry in self.grammar.matcher.rules:
            for (phone,), changes in entry.rewrites.distortions.items():
                for attribute, value in changes:
                    if all(s.distorted(phone, attribute, value) is None for s in streams):
                        raise InputError(
                            f"rule {entry.rule.name!r}: the model's attribute streams have no "
                            f"symbol for {phone} made [{value}], so they cannot judge it"
                        )


@dataclass
class _Work:
    job: Job
    excerpts: list[Excerpt]
    unread: Prompt
    fit: Fit
    words: list[WordResult]
    fitted: bool = True


def _fail(job: Job, cause: object) -> None:
    job.result.status, job.result.message = "failed", str(cause)
    job.prompt = job.emissions = None


def _groups(
    queue: list[tuple[_Work, Excerpt]], seconds: float
) -> Iterator[list[tuple[_Work, Excerpt]]]:
    group: list[tuple[_Work, Excerpt]] = []
    filled = 0.0
    for entry in queue:
        group.append(entry)
        filled += len(entry[1].emissions) * entry[1].emissions.frame_shift
        if filled >= 1.2 * seconds:
            yield group
            group, filled = [], 0.0
    if group:
        yield group
