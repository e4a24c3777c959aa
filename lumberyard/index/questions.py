"""The questions that an index answers beyond `search`. Each method here also becomes a route of the service."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, get_type_hints

from numba.core import event

from lumberyard._util.arrays import Floats
from lumberyard._util.interrupts import interruptible
from lumberyard.correlation.options import RelatedOptions
from lumberyard.correlation.related import Related
from lumberyard.detection.detections import Detections
from lumberyard.detection.request.options import DetectOptions, DistanceProfileOptions
from lumberyard.discovery.questions.answers import Anomalies, Discords, Motifs, Profile, RegimeStarts
from lumberyard.discovery.questions.options import (
    AnomalyOptions,
    DiscordOptions,
    MotifOptions,
    RegimeOptions,
    WindowOptions,
)
from lumberyard.index.first_use import CompilerWatch
from lumberyard.questions.answer import Answer
from lumberyard.questions.question import Question
from lumberyard.search.request.signature import with_keywords
from lumberyard.search.searcher import Searcher

Keywords = ParamSpec("Keywords")
Asked = TypeVar("Asked", bound=Question)
Owner = TypeVar("Owner")
Result = TypeVar("Result")


class Handler(NamedTuple):
    """How one kind of question is answered."""

    name: str  # of its method, its route and its command
    description: str
    function_name: str  # below this package. It is imported on first use, so that a search does not wait for it.

    @property
    def function(self) -> Callable[[Searcher, Any], Answer]:
        return resolve_name(f"lumberyard.{self.function_name}")

    @property
    def answer_type(self) -> type[Answer]:
        return _returned_by(self.function)


HANDLERS: dict[type[Question], Handler] = {}


def asks(
    question_type: Callable[Keywords, Asked], function_name: str
) -> Callable[[Callable[[Owner, Asked], Result]], Callable[Concatenate[Owner, Keywords], Result]]:
    """Return a decorator that gives a method a question's options as its parameters, and says what answers it."""
    declaration: Any = question_type

    def decorate(method: Any) -> Any:
        HANDLERS[declaration] = Handler(method.__name__, method.__doc__, function_name)
        return with_keywords(method, declaration)

    return decorate


@cache
def _returned_by(function: Callable[..., Answer]) -> type[Answer]:
    return get_type_hints(function)["return"]


@interruptible
def answer_to(question: Question, searcher: Searcher) -> Answer:
    """Return the answer. If compiling took the time that it was given, the question is asked again."""
    function = HANDLERS[type(question)].function
    while True:
        began = time.perf_counter()
        watch = CompilerWatch()
        with event.install_listener("numba:compile", watch):
            answer = function(searcher, question)
        if answer.exact or not watch.has_compiled:
            break
    answer.stats.seconds = time.perf_counter() - began
    if question.progress:
        question.progress(1.0)
    return answer


class Questions(ABC):
    """The part of `Index` that asks questions. Where one takes a number of samples, it also takes a time, as "6s"."""

    @asks(DiscordOptions, "discovery.questions.windows:answer_discords")
    def discords(self, options: DiscordOptions) -> Discords:
        """Return the windows whose nearest neighbours are farthest, exactly. Each overlaps no earlier one."""
        return self._ask(options)

    @asks(MotifOptions, "discovery.questions.windows:answer_motifs")
    def motifs(self, options: MotifOptions) -> Motifs:
        """Return the closest pairs of windows, exactly, each with its other occurrences. No two windows overlap."""
        return self._ask(options)

    @asks(WindowOptions, "discovery.questions.windows:answer_profile")
    def profile(self, options: WindowOptions) -> Profile:
        """Return the matrix profile of one series: the nearest neighbour of each of its windows, exactly."""
        return self._ask(options)

    @asks(AnomalyOptions, "discovery.anomalies.finding:answer_anomalies")
    def anomalies(self, options: AnomalyOptions) -> Anomalies:
        """Return the most unusual stretches, of lengths that are chosen from the data, ranked on one scale."""
        return self._ask(options)

    @asks(RegimeOptions, "discovery.regimes:answer_regimes")
    def regimes(self, options: RegimeOptions) -> RegimeStarts:
        """Return the n - 1 samples at which a series changes its behaviour, in order."""
        return RegimeStarts.of(self._ask(options))

    @asks(DetectOptions, "detection.pipeline:detect")
    def detect(self, options: DetectOptions) -> Detections:
        """Return a catalogue of the events that look like labelled templates: each once, with its best template."""
        return self._ask(options)

    @asks(DistanceProfileOptions, "detection.distance_profile:distance_profile")
    def distance_profile(self, options: DistanceProfileOptions) -> Floats:
        """Return the distance from a pattern to the window at each start of one series, from its first sample on."""
        return self._ask(options).distances

    @asks(RelatedOptions, "correlation.related:find_related")
    def related(self, options: RelatedOptions) -> Related:
        """Return the series that moved most with a stretch of one, with either sign, each at its best lag."""
        return self._ask(options)

    @abstractmethod
    def _ask(self, question: Question) -> Any:
        """Return the answer to a question, of the type that its handler names."""
