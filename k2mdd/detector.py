"""The way in: audio and text to results."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import numpy.typing as npt

from k2mdd.runtime import batch_seconds, require_k2, split_on_overflow

require_k2()

import k2
import torch

from k2mdd.combination.evidence import combine_evidence
from k2mdd.data import audio
from k2mdd.data.utterance import Utterance
from k2mdd.emissions import PHONES, Emissions
from k2mdd.errors import InputError
from k2mdd.grammar import Grammar, load_grammar
from k2mdd.graphs.compiler import GraphCompiler, Lexicon
from k2mdd.lang import Prompt
from k2mdd.models.composite import Combination
from k2mdd.models.model import Model
from k2mdd.result import Result
from k2mdd.scoring.conclusion import Verdict, conclude
from k2mdd.scoring.explain import Explainer
from k2mdd.scoring.gather import EvidenceCache, gather_evidence
from k2mdd.scoring.judge import judge
from k2mdd.scoring.status import Fit
from k2mdd.scoring.words import WordWriter
from k2mdd.search.evidence import Evidence, Excerpt
from k2mdd.search.passage import Passage, PassageCutter
from k2mdd.search.screening import screen
from k2mdd.search.searcher import Searcher

_MOST_IN_A_BATCH = 512

LatticeHook = Callable[[str, k2.Fsa], None]


@dataclass(frozen=True)
class Job:
    """An utterance on its way to a result. One that has failed has no prompt or emissions.

    Attributes:
        result: what is known so far.
        emissions: those of each of the model's members.
    """

    result: Result
    prompt: Prompt | None = None
    emissions: tuple[Emissions, ...] = ()

    def failed(self, cause: object) -> "Job":
        return Job(replace(self.result, status="failed", message=str(cause)))


class _Task(NamedTuple):
    job: int
    part: int
    excerpts: tuple[Excerpt, ...]  # for each member


class Detector:
    """Finds and explains mispronunciations.

    Args:
        model: a model, its folder, or "eng". The default is the shipped Mandarin model.
        grammar: a shipped name, a TOML or OpenFST text file, a `k2.Fsa`, or a `Grammar`.
        device: "cpu", "cuda" or "cuda:N". The default is the model's own, or else the CPU.
        feedback: the language of the advice: "en", "zh", "ja", or one that the grammar has.
        lexicon: a lexicon file, or each word's readings.
        on_lattice: is given each utterance's id and its lattice of sounds, which has those of the
            further passes in the dict `passes`. A passage of more than 27 s gives several.
    """

    def __init__(
        self,
        model: Model | str | Path | None = None,
        grammar: Grammar | str | Path | k2.Fsa = "default",
        device: str | torch.device | None = None,
        feedback: str = "en",
        lexicon: Lexicon | None = None,
        on_lattice: LatticeHook | None = None,
    ) -> None:
        loaded = model if isinstance(model, Model) else Model.load(model)
        self.model = loaded if device is None else loaded.to(device)
        self.grammar = load_grammar(grammar, self.model.language.reference)
        self._searchers = [Searcher(member, self.grammar, lexicon) for member in self.model.members]
        self.compiler: GraphCompiler = self._searchers[0].compiler
        self.lexicon, self.reader = self.compiler.lexicon, self.compiler.reader
        self.on_lattice = on_lattice
        self._feedback, self._earlier = feedback, dict[str, Detector]()
        self._batch_seconds = batch_seconds(self.model.device)
        self._explainer = Explainer(self.grammar, feedback)
        self._cutter = PassageCutter(self.model.streams[PHONES], self.grammar)

    def detect(
        self,
        speech: str | Path | bytes | BinaryIO | npt.NDArray[Any] | torch.Tensor,
        text: str,
        sample_rate: int | None = None,
    ) -> Result:
        """Judge an audio file, its bytes, an open binary file, or samples at `sample_rate`.

        Unusable audio or text gives a result whose status is "failed".
        """
        if isinstance(speech, str | Path):
            utterance = Utterance(Path(speech).stem, text, Path(speech))
        elif isinstance(speech, bytes | bytearray | memoryview) or hasattr(speech, "read"):
            utterance = Utterance("utterance", text, speech)
        elif sample_rate is None:
            raise InputError("samples need their sample_rate")
        else:
            samples = speech.detach().cpu() if isinstance(speech, torch.Tensor) else speech
            utterance = Utterance("utterance", text, (np.asarray(samples), sample_rate))
        return next(self.detect_utterances([utterance]))

    def detect_emissions(
        self, emissions: Emissions | Sequence[Emissions], text: str, id: str = "utterance"
    ) -> Result:
        """Judge what `model.encode` gave for one recording, or an outside model's `emissions`."""
        return self.finish([self.job_for(Result(id, "ok", text), emissions)])[0]

    def detect_cuts(self, cuts: Iterable[Any]) -> Iterator[Result]:
        """One result for each supervision of each lhotse cut, lazily and in order."""
        from k2mdd.data.cuts import utterances_of_cuts

        return self.detect_utterances(utterances_of_cuts(cuts))

    def detect_utterances(self, utterances: Iterable[Utterance]) -> Iterator[Result]:
        """One result for each utterance, lazily and in order."""
        for jobs in self.encode(utterances):
            yield from self.finish(jobs)

    def encode(self, utterances: Iterable[Utterance]) -> Iterator[list[Job]]:
        """Batches of jobs with their prompts and emissions."""
        loaded: list[tuple[Job, audio.Samples | None]] = []
        seconds = 0.0
        for utterance in utterances:
            loaded.append(self._load(utterance))
            seconds += loaded[-1][0].result.duration or 0
            if seconds >= self._batch_seconds or len(loaded) >= _MOST_IN_A_BATCH:
                yield self._encoded(loaded)
                loaded, seconds = [], 0.0
        if loaded:
            yield self._encoded(loaded)

    def job_for(self, result: Result, emissions: Emissions | Sequence[Emissions]) -> Job:
        every = (emissions,) if isinstance(emissions, Emissions) else tuple(emissions)
        if len(every) != len(self._searchers):
            raise InputError(f"the model needs {len(self._searchers)} Emissions, not {len(every)}")
        result = replace(result, duration=round(every[0].duration, 3))
        try:
            return Job(result, self.reader.read(result.text), every)
        except InputError as error:
            return Job(result).failed(error)

    @torch.no_grad()
    def finish(
        self,
        jobs: Sequence[Job],
        on_evidence: Callable[[Evidence, list[tuple[Result, int]]], None] | None = None,
        cache: EvidenceCache | None = None,
    ) -> list[Result]:
        """Search and judge.

        Args:
            on_evidence: sees each search, with each excerpt's result and first word in that.
        """
        networks = [self._earlier_network(job) for job in jobs]
        if any(networks):
            shares = {
                name: iter(self._detector_of(name).finish(share, on_evidence, cache))
                for name in dict.fromkeys(networks)
                for share in [[job for job, n in zip(jobs, networks, strict=True) if n == name]]
            }
            return [next(shares[name]) for name in networks]
        planned = self._plan(jobs)
        tasks = [
            _Task(number, part, self._for_members(excerpt, job))
            for number, (job, passage) in enumerate(planned)
            for part, excerpt in enumerate(passage.excerpts if passage else ())
        ]
        verdicts: dict[tuple[int, int], Verdict] = {}
        searches = []
        search = functools.partial(self._search, cache)
        for whole in _groups(tasks, self._batch_seconds):
            for group, (evidence, found) in split_on_overflow(search, whole):
                verdicts |= zip((task[:2] for task in group), found, strict=True)
                searches += [(evidence, group)] * bool(on_evidence)
        results = []
        for number, (job, passage) in enumerate(planned):
            results.append(replace(job.result, language=self.model.language.reference))
            if passage:
                parts = [verdicts[number, part] for part in range(len(passage.excerpts))]
                deciding = self.model.calibration.least_fit, self._explainer
                results[-1] = conclude(results[-1], job.emissions[0], passage, parts, *deciding)
                for lattice in (part.lattice for part in parts if part.lattice is not None):
                    self.on_lattice(job.result.id, lattice)  # type: ignore[misc]
        for evidence, group in searches:
            places = [(results[t.job], planned[t.job][1].first_word(t.part)) for t in group]  # type: ignore[union-attr]
            on_evidence(evidence, places)  # type: ignore[misc]
        return results

    def of_own_network(self) -> "Detector":
        """One that refuses the emissions of earlier networks, on which nothing may be fitted."""
        detector = copy.copy(self)
        detector.model = replace(self.model, earlier=())
        return detector

    def _earlier_network(self, job: Job) -> str:
        return job.emissions[0].earlier if job.emissions and self.model.earlier else ""

    def _detector_of(self, network_id: str) -> "Detector":
        """For the emissions of one of the model's earlier networks, or else this one."""
        for model in self.model.earlier:
            if model.network_id == network_id and network_id not in self._earlier:
                settings = self.grammar, self.model.device, self._feedback, self.lexicon
                self._earlier[network_id] = Detector(model, *settings)
        detector = self._earlier.get(network_id, self)
        detector.on_lattice = self.on_lattice
        return detector

    def _load(self, utterance: Utterance) -> tuple[Job, audio.Samples | None]:
        """With the samples, if they are still to be encoded."""
        result = Result(utterance.id, "ok", utterance.text, speaker=utterance.speaker)
        try:
            if utterance.problem:
                raise InputError(utterance.problem)
            prompt = self.reader.read(utterance.text)
            if given := self.model.given_emissions(utterance):
                return Job(
                    replace(result, duration=round(given.duration, 3)), prompt, (given,)
                ), None
            samples = utterance.load_audio()
        except InputError as error:
            return Job(result).failed(error), None
        return Job(
            replace(result, duration=round(len(samples) / audio.SAMPLE_RATE, 3)), prompt
        ), samples

    def encode_samples(self, recordings: Sequence[audio.Samples]) -> list[tuple[Emissions, ...]]:
        """Each member's emissions for each recording, with no gradients."""
        with torch.no_grad():
            encoded = [member.encode(recordings) for member in self.model.members]
        return list(zip(*encoded, strict=True))

    def _encoded(self, loaded: Sequence[tuple[Job, audio.Samples | None]]) -> list[Job]:
        waiting = [samples for _, samples in loaded if samples is not None]
        parts = split_on_overflow(self.encode_samples, waiting)
        encoded = itertools.chain.from_iterable(emissions for _, emissions in parts)
        return [
            job if samples is None else replace(job, emissions=next(encoded))
            for job, samples in loaded
        ]

    def _plan(self, jobs: Sequence[Job]) -> list[tuple[Job, Passage | None]]:
        planned: list[tuple[Job, Passage | None]] = [(job, None) for job in jobs]
        live = {number: job for number, job in enumerate(jobs) if job.prompt and job.emissions}
        screened = (
            screen([job.emissions[member] for job in live.values()], searcher.streams)
            for member, searcher in enumerate(self._searchers)
        )
        for (number, job), *speech in zip(live.items(), *screened, strict=True):
            try:
                planned[number] = job, self._cut(job, speech)
            except InputError as error:
                planned[number] = job.failed(error), None
        return planned

    def _cut(self, job: Job, speech: Sequence[Any]) -> Passage:
        """`speech` is what `screen` found for each member."""
        assert job.prompt
        for searcher, found in zip(self._searchers, speech, strict=True):
            if isinstance(found, InputError):
                raise found
            searcher.check(job.prompt)
        return self._cutter.cut(job.prompt, job.emissions[0], speech[0])

    def _for_members(self, excerpt: Excerpt, job: Job) -> tuple[Excerpt, ...]:
        others = (emissions.during(excerpt.emissions) for emissions in job.emissions[1:])
        return excerpt, *(replace(excerpt, emissions=emissions) for emissions in others)

    def _search(
        self, cache: EvidenceCache | None, tasks: Sequence[_Task]
    ) -> tuple[Evidence, list[Verdict]]:
        model, gather = self.model, cache.gather if cache else gather_evidence
        excerpts = list(zip(*(task.excerpts for task in tasks), strict=True))
        evidence, *others = map(gather, self._searchers, excerpts)
        if isinstance(model, Combination):
            calibrations = [member.calibration for member in model.members]
            evidence = combine_evidence(
                [evidence, *others], calibrations, model.weights, model.method
            )
        judgement = judge(evidence.alternatives, evidence.sites, model.calibration)
        ratings = model.rater.rate(evidence, judgement.log_odds) if model.rater else None
        options = self._explainer, model.scorer.syllable_score, ratings
        written = WordWriter(excerpts[0], evidence, judgement, model.streams, *options).write()
        return evidence, [
            Verdict(
                words, Fit.of(evidence, index), evidence.lattice(index) if self.on_lattice else None
            )
            for index, words in enumerate(written)
        ]


def _groups(tasks: Iterable[_Task], seconds: float) -> Iterator[list[_Task]]:
    """Longest first, which spares k2's search a reordering."""
    group: list[_Task] = []
    filled = 0.0
    for task in sorted(tasks, key=lambda task: -len(task.excerpts[0].emissions)):
        group.append(task)
        filled += len(task.excerpts[0].emissions) * task.excerpts[0].emissions.frame_shift
        if filled >= 1.2 * seconds:
            yield group
            group, filled = [], 0.0
    if group:
        yield group
