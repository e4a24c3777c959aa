"""The options of the discovery questions. This module imports no NumPy, since the command line reads it."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from lumberyard.questions.question import Length, Question, kinds, option, required, shared
from lumberyard.tags import Conditions

if TYPE_CHECKING:
    from lumberyard._util.times import Moment

_LENGTH = kinds.Length(least=1), "LENGTH", "The samples in a window, or a time such as 6s. Whole series need none."
_COUNT = kinds.Integer(least=1), "-k N"


@dataclass(frozen=True, kw_only=True)
class PairOptions(Question):
    """Which windows are asked about, and which may be their neighbours."""

    series: str | Iterable[str] | None = shared("series", "Only the series that fit these names or shell patterns.")
    where: Conditions | None = shared("where", "Only the series with these tags: dc=d1, host=a,b or host=web*.")
    since: "Moment | None" = shared("since", "Ask about windows from this time, or sample:N, on.")
    until: "Moment | None" = shared("until", "Ask about windows that lie wholly before this time, or sample:N.")
    against: str | Iterable[str] | None = option(
        kinds.Names(), "--against GLOB", "Take neighbours from these series, not from those that are asked about."
    )
    past_only: bool = option(
        kinds.Switch(), "--past-only", "Take neighbours only from earlier in the same series.", default=False
    )
    channels: Sequence[str] | None = shared("channels", "The series of each channel. A * is the same text in each.")
    time_budget: float | None = shared("time_budget", "Stop after about this many seconds, with the best so far.")


@dataclass(frozen=True)
class WindowOptions(PairOptions):
    """The same for windows of one length. These are the options of `profile`."""

    length: "Length | None" = option(*_LENGTH)
    _: KW_ONLY
    exclusion: "Length | None" = option(
        kinds.Length(),
        "--exclusion N|DURATION",
        "Starts this near in one series are no neighbours. Default: a quarter window, or for motifs all of it.",
    )
    normalize: bool = shared("normalize")


@dataclass(frozen=True, kw_only=True)
class RankedOptions(WindowOptions):
    """The same for the questions that return only the first few windows of a ranking."""

    skip_flatlines: bool = option(
        kinds.Switch(), "--skip-flatlines", "Leave out the windows at dropouts and stuck values.", default=False
    )


@dataclass(frozen=True)
class DiscordOptions(RankedOptions):
    k: int = option(*_COUNT, "The most discords. Default: 5.", default=5)


@dataclass(frozen=True)
class MotifOptions(RankedOptions):
    k: int = option(*_COUNT, "The most motifs. Default: 3.", default=3)
    _: KW_ONLY
    radius: float | None = shared("radius", "How near an occurrence is. Default: twice the distance of the pair.")
    max_occurrences: int = option(
        kinds.Integer(), "--max-occurrences N", "The most to list for a motif, beyond its pair. Default: 100.", 100
    )


@dataclass(frozen=True)
class AnomalyOptions(PairOptions):
    k: int = option(*_COUNT, "The most anomalies. Default: 3.", default=3)
    _: KW_ONLY
    min_length: "Length | None" = option(
        kinds.Length(least=1), "--min-length N|DURATION", "The shortest window to try. Default: chosen from the data."
    )
    max_length: "Length | None" = option(
        kinds.Length(least=1), "--max-length N|DURATION", "The longest window to try. Default: chosen from the data."
    )


@dataclass(frozen=True)
class RegimeOptions(Question):
    name: str = required(kinds.Name(), "SERIES", "The series to divide.")
    n: int = option(kinds.Integer(least=1), "-n N", "The number of regimes. Default: 2.", default=2)
    _: KW_ONLY
    length: "Length | None" = option(
        kinds.Length(least=1), "--length N|DURATION", "The window: about one cycle. Default: chosen from the data."
    )
    since: "Moment | None" = shared("since", "Divide only the stretch from this time, or sample:N, on.")
    until: "Moment | None" = shared("until", "Divide only the stretch before this time, or sample:N.")
    normalize: bool = shared("normalize")
    channels: Sequence[str] | None = shared("channels", "The series of each channel, beginning with the one to divide.")
    time_budget: float | None = shared("time_budget", "Stop after about this many seconds, with the best so far.")
