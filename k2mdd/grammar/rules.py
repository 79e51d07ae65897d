"""Rules and miscues, as users write them."""

from dataclasses import asdict, dataclass, field

from k2mdd.errors import InputError, unknown

# The names under which results report what no rule of a grammar describes.
CATCH_ALL = "catch-all"
OTHER_READING = "other-reading"
WRONG_READING = "wrong-reading"
OMITTED = "omitted-word"
STOPPED = "stopped-early"
REPEATED = "repeated-word"
INSERTED = "inserted-word"
BUILT_IN = (CATCH_ALL, OTHER_READING, WRONG_READING, OMITTED, STOPPED, REPEATED, INSERTED)

CATCH_ALL_PRIOR = 0.01
WRONG_READING_PRIOR = 0.03


def odds(prior: float) -> float:
    return prior / (1 - prior)


@dataclass(frozen=True)
class Rule:
    name: str
    change: str
    prior: float = 0.05
    accept: bool = False  # a valid variant, not an error
    # One text, or a text for each language.
    feedback: str | dict[str, str] | None = field(default=None, hash=False)
    words: tuple[str, ...] = ()  # apply in these words only
    next_words: tuple[str, ...] = ()  # apply before these words only
    origin: str = field(default="", compare=False)  # the file, for messages
    required: bool = False  # of an accepted change of tone: the unchanged tone is then an error
    symbols: str = ""  # "ipa" or "plain", where the change's own symbols should not decide
    # Sounds that the language lacks, each as attribute values with spaces between.
    sounds: dict[str, str] = field(default_factory=dict, hash=False)
    # From a file that k2mdd wrote, which must load even if the rule can never match.
    is_stored: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if not self.name.strip() or (self.name in BUILT_IN and self.name != WRONG_READING):
            raise InputError(f"a rule cannot be named {self.name!r}")
        for name in ("words", "next_words"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if self.symbols not in ("", "ipa", "plain"):
            raise unknown("set of symbols", self.symbols, ("ipa", "plain"))
        if not 0 < self.prior < 1:
            raise InputError(f"prior must lie between 0 and 1, not {self.prior}")

    def feedback_in(self, language: str) -> str | None:
        return self.feedback.get(language) if isinstance(self.feedback, dict) else self.feedback


@dataclass(frozen=True)
class Miscues:
    """The prior of each reading slip, at each word. 0 rules it out."""

    omit: float = 0.01
    repeat: float = 0.005
    insert: float = 0.002
    stop: float = 0.01

    def __post_init__(self) -> None:
        for name, prior in asdict(self).items():
            if not 0 <= prior < 1:
                raise InputError(f"miscues.{name} must be at least 0 and below 1, not {prior}")


NO_MISCUES = Miscues(0, 0, 0, 0)
