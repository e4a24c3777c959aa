"""An `Index` behind a service."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import orjson

from lumberyard._util.arrays import Array
from lumberyard._util.progress import ProgressCallback
from lumberyard._util.times import SECOND, Moment, iso_text
from lumberyard.client.calls import Service
from lumberyard.errors import InputError, LumberyardError
from lumberyard.index.interface import Index, check_reading
from lumberyard.index.questions import HANDLERS
from lumberyard.matches import KnownLabels, Matches, Stats
from lumberyard.questions.answer import Answer
from lumberyard.questions.packing import unpacked
from lumberyard.questions.question import Question
from lumberyard.readers import Data, ReadOptions, Survey, read_series
from lumberyard.readers.options import TIMING_OPTIONS
from lumberyard.search.request.options import DEFAULT_K, Options
from lumberyard.search.request.pattern import Pattern
from lumberyard.series import Series
from lumberyard.snapshot.description import Difference, Info, SeriesInfo
from lumberyard.snapshot.envelope import Envelope
from lumberyard.snapshot.samples import check_holes
from lumberyard.standing.queries import StandingQuery
from lumberyard.tags import Where
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.timing.moments import plain

_PATTERNS_A_CALL = 100
_SAMPLES_A_CALL = 250_000
_MATCHES_A_CALL = 500


class ServedIndex(Index):
    """An index that is reached over HTTP. It answers from the service's newest state, and takes only appends."""

    def __init__(self, location: str, token: str | None = None) -> None:
        self._connect(Service(location, token))
        self._version = self.version

    def _connect(self, service: Service) -> None:
        super().__init__(service.location)
        self._open_service: Service | None = service

    @property
    def _service(self) -> Service:
        service = self._open_service
        if service is None:
            raise LumberyardError(f"The index at {self._location} was closed. Open it again.")
        return service

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the address but not the token, which its reader takes from LUMBERYARD_TOKEN."""
        return object.__new__, (ServedIndex,), (self._location, self._version)

    def __setstate__(self, state: tuple[str, str]) -> None:
        """This calls nothing, because an error while a task is unpickled would hang a pool of processes."""
        location, self._version = state
        self._connect(Service(location, None))

    def _answer(self, question: Question) -> Answer:
        handler = HANDLERS[type(question)]
        read = partial(unpacked, handler.answer_type)
        answer = self._service.post_for_file(f"/{handler.name}", question.to_json(), read)
        if question.progress:
            question.progress(1.0)
        return answer

    def _search(self, patterns: list[Pattern], options: Options) -> list[Matches]:
        keywords = options.to_json()
        if len(patterns) == 1:
            reply = self._service.post("/search", _pattern(patterns[0]) | keywords)
            return [self._matches(reply, patterns[0], options)]
        answers = []
        longest = max((pattern.values.size for pattern in patterns), default=1)
        size = max(min(_PATTERNS_A_CALL, _SAMPLES_A_CALL // longest, _MATCHES_A_CALL // (options.k or DEFAULT_K)), 1)
        for part in (patterns[first : first + size] for first in range(0, len(patterns), size)):
            body = {"patterns": [_pattern(pattern) for pattern in part], **keywords}
            replies = self._service.post("/search/batch", body)["answers"]
            answers += [self._matches(answer, pattern, options) for answer, pattern in zip(replies, part, strict=True)]
        return answers

    def _search_like(self, name: str, start: Moment, stop: Moment, options: Options) -> Matches:
        like = {"series": name, "start": _moment(start), "stop": _moment(stop)}
        return self._matches(self._service.post("/search", {"like": like, **options.to_json()}), None, options)

    def _bucket(self, pattern: Pattern, bits: int, k: int | None) -> Matches:
        options = Options(k)
        body = {**_pattern(pattern), "bits": bits, "k": options.k}
        return self._matches(self._service.post("/bucket", body), pattern, options)

    def stretch(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> range:
        return _stretch(self._service, name, start, stop)[0]

    def read(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> Array:
        return _read(self._service, name, start, stop)

    def _read_channels(self, name: str, samples: range, options: Options) -> Array:
        reply = self._service.get(
            "/channels", series=name, start=samples.start, stop=samples.stop, channel=options.channels
        )
        return np.array(reply["values"], np.float64)

    def envelope(
        self, name: str, start: Moment | None = None, stop: Moment | None = None, columns: int = 1000
    ) -> Envelope:
        reply = self._service.get("/envelope", series=name, start=_moment(start), stop=_moment(stop), columns=columns)
        times = None if reply["times"] is None else np.array(reply["nanoseconds"], "datetime64[ns]")
        lows, highs = (np.array(reply[name], float) for name in ("lows", "highs"))
        return Envelope(np.array(reply["edges"]), lows, highs, times)

    def info(self) -> Info:
        reply = self._service.get("/info")
        reply |= {"windows": tuple(reply["windows"]), "bandpass": reply["bandpass"] and tuple(reply["bandpass"])}
        reply["accelerated"] = tuple(reply.get("accelerated", ()))
        return Info(**{field.name: reply[field.name] for field in fields(Info)})

    @property
    def version(self) -> str:
        return self._service.get("/info")["version"]

    def _series(self, first_id: int, where: Where | None) -> Iterator[SeriesInfo]:
        next_id: int | None = first_id
        while next_id is not None:
            reply = self._service.get("/series", first_id=next_id, where=where and json.dumps(where))
            yield from map(self._series_info, reply["series"])
            next_id = reply["next"]

    def series_info(self, name: str) -> SeriesInfo:
        return self._series_info(self._service.get("/series", name=name)["series"][0])

    def survey(self, data: Data, **reading: Any) -> Survey:
        info = self.info()
        options = ReadOptions.for_append(reading, info.zone, info.timing)
        return read_series(data, info.whole, options, _StoredNames(self), info.labels)

    def append(self, data: Data, *, progress: ProgressCallback | None = None, **reading: Any) -> Difference:
        check_reading(data, reading)
        surveyed = data if isinstance(data, Survey) else self.survey(data, **reading)
        series = {incoming.name: _new_samples(incoming) for incoming in surveyed.series}
        # The survey has settled the defaults, so the service must not apply them again.
        timing = dict.fromkeys(TIMING_OPTIONS, "none") | surveyed.options.timing()
        timing["resampled_to"] = timing.pop("resample")
        reply = self._service.post("/append", {"series": series, **timing}, is_repeatable=False)
        self._version = reply["version"]
        if progress:
            progress(1.0)
        return Difference(reply["samples"], range(*reply["new_ids"]), reply["skipped"])

    def _add_standing_query(self, query: StandingQuery, replace: bool) -> None:
        body = {"name": query.name, "replace": replace, **_pattern(query.pattern), **query.options.to_json()}
        self._service.post("/standing/add", body)

    def standing_queries(self) -> list[StandingQuery]:
        return [StandingQuery.from_dict(fields) for fields in self._service.get("/standing")["queries"]]

    def remove_standing_query(self, name: str) -> None:
        self._service.post("/standing/remove", {"name": name}, is_repeatable=False)

    def refresh(self) -> bool:
        known = self._version
        self._version = self.version
        return known != self._version

    def close(self) -> None:
        service = self._open_service
        self._open_service = None
        if service:
            service.close()

    def _series_info(self, entry: dict[str, Any]) -> SeriesInfo:
        service = self._service

        def anchors_near(column: int, low: int, high: int) -> Array:
            reply = service.get("/anchors", series=entry["name"], column=column, low=low, high=high)
            return np.array(reply["anchors"], np.int64).reshape(-1, 2)

        timeline = None
        if entry["clock"]:
            clock = Clock.from_json([entry["clock"][name] for name in Clock._fields])
            timeline = Timeline(clock, anchors_near)
        return SeriesInfo(entry["name"], entry["id"], range(entry["start"], entry["stop"]), timeline)

    def _matches(self, answer: dict[str, Any], asked: Pattern | None, options: Options) -> Matches:
        """Return a reply as `Matches`. The reply has the pattern only where it is not the one that was `asked`."""
        rows = answer["matches"]
        pattern = np.array(answer["pattern"]) if "pattern" in answer or asked is None else asked.values
        names = [row["series"] for row in rows]
        times = np.array([row["time"] and row["time"].removesuffix("Z") for row in rows], "datetime64[ns]")
        ids, starts = (np.array([row[name] for row in rows], np.int64) for name in ("id", "start"))
        distances, correlations = (np.array([row[name] for row in rows], float) for name in ("distance", "correlation"))
        sent = {(row["id"], row["start"]): row["samples"] for row in rows if "samples" in row}
        name_of = dict(zip(ids.tolist(), names, strict=True))
        service = self._service  # matches keep their samples after the index is closed

        def read(series_id: int, start: int, length: int) -> Array:
            if sent:
                return np.array(sent[series_id, start])
            return _read(service, name_of[series_id], start, start + length)

        unseen = answer.get("unseen_bound")
        factor = answer.get("factor", 1.0)
        lengths = np.array([row.get("length", len(pattern)) for row in rows], np.int64)
        return Matches(
            ids, starts, distances, correlations, pattern, options.normalize, answer["exact"],
            math.inf if unseen is None else unseen, math.inf if factor is None else factor,
            Stats(**answer["stats"]), tuple(answer.get("notes", ())), KnownLabels(names, times), read, lengths,
            answer.get("is_pattern_filtered", False), answer.get("expected_recall"),
        )  # fmt: skip


class _StoredNames:
    """The names of an index's series. Each is looked up when it is asked for."""

    def __init__(self, index: Index) -> None:
        self._index = index

    def __contains__(self, name: object) -> bool:
        with suppress(InputError):
            return bool(self._index.series_info(str(name)))
        return False

    def isdisjoint(self, names: Iterable[str]) -> bool:
        return not any(name in self for name in names)


def _stretch(service: Service, name: str, start: Moment | None, stop: Moment | None) -> tuple[range, int]:
    """Return the numbers of a stretch's samples, and how many of them lie in long holes."""
    reply = service.get("/stretch", series=name, start=_moment(start), stop=_moment(stop))
    return range(reply["start"], reply["stop"]), reply["absent"]


def _read(service: Service, name: str, start: Moment | None, stop: Moment | None) -> Array:
    """Return the samples of a stretch, in as many requests as it takes."""
    values, first = service.get_samples(series=name, start=_moment(start), stop=_moment(stop))
    if first is None:
        return values
    wanted, absent = _stretch(service, name, first - len(values), stop)  # `stop` may be a length from the start
    check_holes(len(wanted), len(wanted) - absent)
    parts = [values]
    while first is not None:
        values, first = service.get_samples(series=name, start=first, stop=wanted.stop)
        parts.append(values)
    return np.concatenate(parts)


def _pattern(pattern: Pattern) -> dict[str, Any]:
    """Return the fields that describe a pattern in a request."""
    body: dict[str, Any] = {"pattern": np.ascontiguousarray(pattern.values)}
    if pattern.step:
        body["step"] = float(pattern.step / SECOND)
    if len(pattern.headings) > 1:
        body["headings"] = pattern.headings
    if pattern.lags:
        body["pattern_lags"] = pattern.lags
    return body


def _new_samples(series: Series) -> dict[str, Any]:
    values = np.asarray(series.values)
    numbers = (values.view(np.uint8) if values.dtype == bool else values).tolist()
    return {
        "values": orjson.Fragment(json.dumps(numbers)) if np.isinf(values).any() else numbers,  # orjson writes null
        "dtype": values.dtype.name,
        "times": None if series.times is None else np.asarray(series.times).tolist(),
        "rate": series.rate and str(series.rate),
        "start": None if series.start is None else iso_text(series.start),
        "omits_repeats": series.omits_repeats,
        "begins_mid_step": series.begins_mid_step,
        "tags": dict(series.tags),
    }


def _moment(moment: Moment | None) -> int | str | None:
    return None if moment is None else plain(moment)
