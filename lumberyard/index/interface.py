"""What every open index offers, whether it is opened from its store or through a service."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn, Self

from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array
from lumberyard._util.garbage import only_young_collections
from lumberyard._util.progress import ProgressCallback
from lumberyard._util.shown import Shown
from lumberyard._util.text import counted
from lumberyard._util.times import Duration, Moment
from lumberyard.errors import InputError, LumberyardError
from lumberyard.index.questions import Questions
from lumberyard.index.series_list import SeriesList
from lumberyard.matches import Matches, NoteLogger
from lumberyard.numerics.bandpass import Band
from lumberyard.questions.answer import Answer
from lumberyard.questions.question import Question
from lumberyard.readers import Data, ReadOptions, Survey
from lumberyard.readers.files.paths import FilePath
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import Pattern, as_pattern, as_patterns, checked_values
from lumberyard.search.request.signature import takes_options
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.description import Difference, Info, Node, SeriesInfo
from lumberyard.snapshot.envelope import Envelope
from lumberyard.snapshot.global_run import Verdict
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.standing.queries import StandingQuery, add_query, list_queries, remove_query
from lumberyard.tags import Conditions, Where
from lumberyard.write.remove import Removal

PatternData = ArrayLike | FilePath | Survey | Pattern


def check_reading(data: Data, reading: dict[str, Any]) -> None:
    """Refuse bad options for reading, and any that come too late because the data is a survey, which has been read."""
    options = ReadOptions(**reading)
    if isinstance(data, Survey):
        for name, value in reading.items():
            if value is not None and getattr(options, name) != getattr(data.options, name):
                raise InputError(f"The data has been read already, so {name}= cannot apply. Give it to `survey`.")


class Index(Questions, Shown):
    """An open index, from `lumberyard.open` or `lumberyard.build`. Any number of threads may use it at once.

    Opened from a folder or HBase, it answers from the state that it opened, whatever other writers do, until it is
    refreshed or makes a change itself. Through a service, it answers from the newest state, and takes only appends.
    """

    def __init__(self, location: str) -> None:
        self._location = location
        self._notes = NoteLogger()

    # Searching

    @takes_options
    def search(self, pattern: PatternData, options: Options) -> Matches:
        """Return the windows nearest to a pattern, best first. By default: exactly, by z-normalised Euclidean distance.

        The pattern is an array, a table or the path of a file, with a column for each channel.
        """
        return self._notes.logged(self._search([as_pattern(pattern)], options)[0])

    @takes_options
    def search_many(self, patterns: Iterable[PatternData], options: Options) -> list[Matches]:
        """Return what `search` would for each pattern, but sooner than one by one. Their lengths may differ."""
        with only_young_collections():
            answers = self._search(as_patterns(patterns), options)
        return [self._notes.logged(answer) for answer in answers]

    @takes_options
    def search_like(self, name: str, start: Moment, stop: Moment, options: Options) -> Matches:
        """Search for what a series holds from `start` up to `stop`, leaving out that window and its exclusion zone.

        Here and wherever a stretch is named, `stop` may be a length instead: "+256" samples, or a time such as "+6s".
        """
        return self._notes.logged(self._search_like(name, start, stop, options))

    def bucket(self, pattern: PatternData, bits: int = 3, k: int | None = None) -> Matches:
        """Return the indexed entries that have the pattern's iSAX word, at `bits` a symbol, nearest first."""
        return self._notes.logged(self._bucket(as_pattern(pattern), bits, k))

    def _ask(self, question: Question) -> Any:
        answer = self._answer(question)
        answer.origin = self, question
        return self._notes.logged(answer)

    @abstractmethod
    def _answer(self, question: Question) -> Answer: ...

    @abstractmethod
    def _search(self, patterns: list[Pattern], options: Options) -> list[Matches]: ...

    @abstractmethod
    def _search_like(self, name: str, start: Moment, stop: Moment, options: Options) -> Matches: ...

    @abstractmethod
    def _bucket(self, pattern: Pattern, bits: int, k: int | None) -> Matches: ...

    # Reading and describing

    @abstractmethod
    def stretch(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> range:
        """Return the numbers of a series' samples from `start` up to `stop`."""

    @abstractmethod
    def read(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> Array:
        """Return a series' samples from `start` up to `stop`, in their own dtype. Those in a hole are NaN."""

    def pattern(self, name: str, start: Moment, stop: Moment, *, channels: Sequence[str] | None = None) -> Pattern:
        """Return a stretch as a pattern or a template. Unlike bare samples, it is fitted to series of other steps.

        With `channels`, the series is of the first channel, and each has a column, lined up as in a search.
        """
        samples = self.stretch(name, start, stop)
        if channels:
            values = self._read_channels(name, samples, Options(channels=channels))
        else:
            values = checked_values(self.read(name, samples.start, samples.stop))
        timeline = self.series_info(name).timeline
        return Pattern(values, timeline.eras(samples)[0][1].clock.step if timeline else None)

    @abstractmethod
    def _read_channels(self, name: str, samples: range, options: Options) -> Array: ...

    @abstractmethod
    def envelope(
        self, name: str, start: Moment | None = None, stop: Moment | None = None, columns: int = 1000
    ) -> Envelope:
        """Return the lowest and highest sample in each of up to `columns` equal parts of a stretch, for drawing it."""

    @abstractmethod
    def info(self) -> Info:
        """Return the index's settings and sizes."""

    def series(self, first_id: int = 0, *, where: Conditions | None = None) -> SeriesList:
        """Return an iterator over the series, or those with some tags, in order of id. It prints as a table."""
        conditions = None if where is None else Where.of(where) or None
        return SeriesList(self, first_id, conditions, self._series(first_id, conditions))

    @abstractmethod
    def _series(self, first_id: int, where: Where | None) -> Iterator[SeriesInfo]: ...

    @abstractmethod
    def series_info(self, name: str) -> SeriesInfo:
        """Return one series' id, the range of its samples, and its times."""

    @property
    @abstractmethod
    def version(self) -> str:
        """A text that differs for each state of the index."""

    @property
    def bandpass(self) -> Band | None:
        """The band, in Hz, that the series were filtered to."""
        return self.info().bandpass

    # Appending

    @abstractmethod
    def append(self, data: Data, *, progress: ProgressCallback | None = None, **reading: Any) -> Difference:
        """Extend the series that exist, and add the others. When this returns, the samples are stored durably.

        It takes the data and the keywords for reading that `build` takes. Samples with times go where they belong:
        those that are stored already are skipped, and different values for stored times are refused.
        """

    @abstractmethod
    def survey(self, data: Data, **reading: Any) -> Survey:
        """Read data as `append` would, and store nothing. `append` takes the result."""

    # Standing queries

    def add_standing_query(
        self,
        name: str,
        pattern: PatternData | None = None,
        *,
        like: tuple[str, Moment, Moment] | None = None,
        replace: bool = False,
        **options: Any,
    ) -> None:
        """Keep a pattern in the index, to be searched for in all that is appended from now on.

        `lumberyard.watching.StandingWatcher`, the command `watch` and the service report the matches.

        Args:
            like: Instead of a pattern: a series, with the start and the stop of a stretch of it.
            replace: Replace another query that has this name. Adding the same query again changes nothing.
            options: Those of `search` that say what matches. They must include `radius` or `min_correlation`.
        """
        if (pattern is None) == (like is None):
            raise InputError("Give either a pattern or like=(series, start, stop).")
        if like:
            pattern = self.pattern(*like)
            options |= {"filter_pattern": False} if self.bandpass else {}
        self._add_standing_query(StandingQuery(name, as_pattern(pattern), Options(**options)), replace)

    def _add_standing_query(self, query: StandingQuery, replace: bool) -> None:
        self.refresh()  # what other writers have appended is old too
        add_query(Searcher(self.snapshot), query, replace)

    def standing_queries(self) -> list[StandingQuery]:
        """Return the standing queries, in the order of their names."""
        return list_queries(self.snapshot.store.records)

    def remove_standing_query(self, name: str) -> None:
        """Remove a standing query. The matches that it has found are still delivered."""
        remove_query(self.snapshot.store.records, name)

    # Maintenance, which needs the store itself

    def remove(
        self,
        *names: str | Iterable[str],
        where: Conditions | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        before: Moment | None = None,
        older_than: Duration | None = None,
        dry_run: bool = False,
    ) -> Removal:
        """Remove whole series or, with any limit, a range of their samples. Returns what was taken from which.

        Args:
            names: Names or shell patterns of series. With a limit, the default is every series.
            where: Remove only from the series with these tags, such as {"dc": "d1"}.
            since: Remove from this time or sample on. A series whose end goes takes appends after what is left.
            until: Remove only before this one.
            before: The same as `until`.
            older_than: The same, as an age such as "30d".
            dry_run: Only work out what would be taken.
        """
        self._needs_the_store()

    def compact(self, progress: ProgressCallback | None = None) -> None:
        """Reclaim the space of removed samples, and merge small segments."""
        self._needs_the_store()

    def change_windows(
        self,
        add: Iterable[int | Duration] = (),
        drop: Iterable[int | Duration] = (),
        progress: ProgressCallback | None = None,
    ) -> None:
        """Build trees for more pattern lengths, or delete some. Answers do not change, only their speed."""
        self._needs_the_store()

    def accelerate(self, progress: ProgressCallback | None = None) -> list[Verdict]:
        """Build the global index for approximate search, or add what is new to it. Returns a verdict on each run."""
        self._needs_the_store()

    def drop_accelerators(self) -> None:
        """Delete the global index."""
        self._needs_the_store()

    def check(self, progress: ProgressCallback | None = None) -> list[str]:
        """Verify every checksum, summary and tree, and return a sentence for each fault."""
        self._needs_the_store()

    def nodes(self, max_depth: int | None = None) -> Iterator[Node]:
        """Yield the nodes of every tree, each before its children."""
        self._needs_the_store()

    def preload(self) -> None:
        """Read and verify every page now, so that no search is the first to touch one."""
        self._needs_the_store()

    def explore(self, height: int = 760) -> Any:
        """Serve the page on loopback until the index is closed, and return it for a notebook to show in a cell.

        The result's `url` opens it in a browser. This needs the `serve` extra.
        """
        self._needs_the_store()

    @property
    def snapshot(self) -> Snapshot:
        """The state that the index answers from. It is no part of the stable interface."""
        self._needs_the_store()

    def _needs_the_store(self) -> NoReturn:
        raise InputError(f"{self._location} is a service, which cannot do this. Use the index's own location.")

    # Refreshing and closing

    @abstractmethod
    def refresh(self) -> bool:
        """Move to the newest state of the index. Returns whether there was a newer one."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the index's files or connections. Files are unmapped once no `Matches` from them is left."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        try:
            info = self.info()
        except LumberyardError:
            return f"<Index at {self._location}, closed or out of reach>"
        windows = f"{'whole series of' if info.whole else 'windows'} {', '.join(map(str, info.windows)) or 'none'}"
        return f"<Index at {self._location}: {info.series:,} series, {counted(info.samples, 'sample')}, {windows}>"
