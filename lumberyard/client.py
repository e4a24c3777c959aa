"""Opening an index, which may be one that `lumberyard serve` offers."""

import http.client
import math
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from datetime import date
from functools import partial
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import numpy as np
import orjson

from lumberyard import errors
from lumberyard.arrays import Array
from lumberyard.bandpass import Band
from lumberyard.errors import InputError, LocationError
from lumberyard.index import Index
from lumberyard.matches import Matches, Stats
from lumberyard.progress import ProgressCallback
from lumberyard.readers import Data, Intake, ReadOptions, read_series
from lumberyard.search.options import DEFAULT_K, Options
from lumberyard.search.pattern import Given
from lumberyard.search.searcher import Searcher, Teller
from lumberyard.snapshot.description import Difference, Info, SeriesInfo
from lumberyard.snapshot.envelope import Envelope
from lumberyard.store import Location
from lumberyard.times import Moment, iso_text, nanoseconds
from lumberyard.timing.clock import Clock, Timeline, first_sample_at

TOKEN_VARIABLE = "LUMBERYARD_TOKEN"
_TIMEOUT, _LONGEST_IDLE = 300.0, 20.0  # seconds
_PATTERNS_A_CALL, _SAMPLES_A_CALL, _MATCHES_A_CALL = 100, 250_000, 500
_DEFAULTS = Options()


def open(location: Location, *, token: str | None = None) -> Index:
    """Open the index in a folder, at hbase://host:port/name, or behind a service at http://host:port."""
    if isinstance(location, str) and location.lower().startswith(("http://", "https://")):
        return ServedIndex(location, token)
    return Index(location)


class _Link:
    def __init__(self, connection: http.client.HTTPConnection) -> None:
        self.connection, self.used, self._pid = connection, time.monotonic(), os.getpid()
        weakref.finalize(self, connection.close)

    @property
    def is_fresh(self) -> bool:
        return self._pid == os.getpid() and time.monotonic() - self.used < _LONGEST_IDLE


class _Service:
    """Calls over one kept connection for each thread."""

    def __init__(self, location: str, token: str | None) -> None:
        try:
            parts = urlsplit(location)
            kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
            self._connect = partial(kind, parts.hostname or "", parts.port, timeout=_TIMEOUT)
            self._connect()
        except (ValueError, http.client.InvalidURL) as error:
            raise LocationError("That is no service's address. Write it like http://localhost:8642.") from error
        self._path = parts.path.rstrip("/")
        self.location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{self._path}"
        token = token or unquote(parts.password or "") or os.environ.get(TOKEN_VARIABLE)
        self._headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
        self._local = threading.local()

    def close(self) -> None:
        self._local = threading.local()

    def get(self, path: str, **query: Any) -> Any:
        return self.post(f"{path}?{urlencode({name: one for name, one in query.items() if one is not None})}", None)

    def post(self, path: str, body: Any, is_repeatable: bool = True) -> Any:
        content = None if body is None else orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        kept: _Link | None = getattr(self._local, "kept", None)
        is_kept = bool(kept and is_repeatable and kept.is_fresh)
        kept = kept if kept and is_kept else _Link(self._connect())
        link, self._local.kept = kept.connection, None
        try:
            link.request("GET" if body is None else "POST", self._path + path, content, self._headers)
            response = link.getresponse()
            status, answer = response.status, response.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            if is_kept and not isinstance(error, TimeoutError):  # the service may have been restarted
                return self.post(path, body)
            raise LocationError(
                f"Cannot reach {self.location}: {error}. Check that 'lumberyard serve' runs there."
            ) from error
        self._local.kept, kept.used = kept, time.monotonic()
        try:
            document = orjson.loads(answer)
            failure = None if status == 200 else getattr(errors, document["kind"], LocationError)(document["error"])
        except (ValueError, KeyError, TypeError):
            failure = LocationError(
                f"{self.location} answered {status}, and not as Lumberyard does. Check the address."
            )
        if failure:
            raise failure
        return document


class ServedIndex(Index):
    """It always answers from the service's newest state. Changes other than appends need the index's own location."""

    def __init__(self, location: str, token: str | None = None) -> None:
        self._service, self._teller, self._writing = _Service(location, token), Teller(), threading.Lock()
        self._version = self.version

    def _search(self, given: list[Given], options: Options) -> list[Matches]:
        keywords, answers = _keywords(options), []
        if len(given) == 1:
            return [self._matches(self._service.post("/search", _pattern(given[0]) | keywords), given[0], options)]
        longest = max((one.values.size for one in given), default=1)
        size = max(min(_PATTERNS_A_CALL, _SAMPLES_A_CALL // longest, _MATCHES_A_CALL // (options.k or DEFAULT_K)), 1)
        for part in (given[first : first + size] for first in range(0, len(given), size)):
            body = {"patterns": [_pattern(one) for one in part], **keywords}
            found = self._service.post("/search/batch", body)["answers"]
            answers += [self._matches(answer, one, options) for answer, one in zip(found, part, strict=True)]
        return answers

    def search_like(self, name: str, start: Moment, stop: Moment, k: int | None = None, **options: Any) -> Matches:
        chosen, like = Options(k, **options), {"series": name, "start": _moment(start), "stop": _moment(stop)}
        return self._matches(self._service.post("/search", {"like": like, **_keywords(chosen)}), None, chosen)

    def stretch(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> range:
        info = self.series_info(name)
        ends = zip((start, stop), (info.samples.start, info.samples.stop), strict=True)
        return range(*(own if end is None else first_sample_at(end, info.timeline, name) for end, own in ends))

    def read(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> Array:
        parts, first = [], _moment(start)
        while True:
            found = self._service.get("/samples", series=name, start=first, stop=_moment(stop))
            parts.append(np.array(found["values"], found["dtype"]))
            if (first := found["next"]) is None:
                return np.concatenate(parts)

    def envelope(
        self, name: str, start: Moment | None = None, stop: Moment | None = None, columns: int = 1000
    ) -> Envelope:
        found = self._service.get("/envelope", series=name, start=_moment(start), stop=_moment(stop), columns=columns)
        times = None if found["times"] is None else np.rint(np.array(found["times"]) * 1e6).astype("datetime64[ns]")
        return Envelope(
            np.array(found["edges"]), np.array(found["lows"], float), np.array(found["highs"], float), times
        )

    def info(self) -> Info:
        found = self._service.get("/info")
        found |= {"windows": tuple(found["windows"]), "bandpass": found["bandpass"] and tuple(found["bandpass"])}
        return Info(**{field.name: found[field.name] for field in fields(Info)})

    @property
    def version(self) -> str:
        return self._service.get("/info")["version"]

    @property
    def bandpass(self) -> Band | None:
        return self.info().bandpass

    def series(self, first_id: int = 0) -> Iterator[SeriesInfo]:
        next_id: int | None = first_id
        while next_id is not None:
            found = self._service.get("/series", first_id=next_id)
            yield from map(self._series_info, found["series"])
            next_id = found["next"]

    def series_info(self, name: str) -> SeriesInfo:
        return self._series_info(self._service.get("/series", name=name)["series"][0])

    def survey(self, data: Data, **reading: Any) -> Intake:
        zone = reading.pop("zone", None) or self.info().zone
        return read_series(data, self.info().whole, ReadOptions(zone=zone, **reading), _StoredNames(self))

    def append(self, data: Data, *, progress: ProgressCallback | None = None, **reading: Any) -> Difference:
        intake = data if isinstance(data, Intake) else self.survey(data, **reading)
        series = {
            one.name: {
                "values": np.asarray(one.values).tolist(),
                "dtype": one.values.dtype.name,
                "times": None if one.times is None else np.asarray(one.times).tolist(),
                "rate": one.rate and str(one.rate),
                "start": None if one.start is None else iso_text(one.start),
            }
            for one in intake.series
        }
        holes = {name: str(one) for name in ("fill", "max_gap") if (one := getattr(intake.options, name)) is not None}
        found = self._service.post("/append", {"series": series, **holes}, is_repeatable=False)
        return Difference(found["samples"], range(*found["new_ids"]), found["skipped"])

    def refresh(self) -> bool:
        known, self._version = self._version, self.version
        return known != self._version

    def close(self) -> None:
        self._service.close()

    def __repr__(self) -> str:
        return f"<Index at {self._service.location}>"

    @property
    def _searcher(self) -> Searcher:
        raise InputError(f"{self._service.location} is a service, which cannot do this. Use the index's own location.")

    def _series_info(self, one: dict[str, Any]) -> SeriesInfo:
        def marks_near(column: int, low: int, high: int) -> Array:
            found = self._service.get("/marks", series=one["name"], column=column, low=low, high=high)
            return np.array(found["marks"], np.int64).reshape(-1, 2)

        timeline = one["clock"] and Timeline(Clock(**one["clock"]), marks_near)
        return SeriesInfo(one["name"], one["id"], range(one["start"], one["stop"]), timeline)

    def _matches(self, answer: dict[str, Any], given: Given | None, options: Options) -> Matches:
        rows = answer["matches"]
        pattern = np.array(answer["pattern"]) if "pattern" in answer or given is None else given.values
        by_place: dict[tuple[int, ...], Any] = {(row["id"], row["start"]): row for row in rows}

        def label(*place: int) -> tuple[str, np.datetime64 | None]:
            row = by_place[place]
            return row["series"], row["time"] and np.datetime64(row["time"][:-1], "ns")

        def read(*place: int) -> Array:
            row = by_place[place]
            return (
                np.array(row["samples"])
                if "samples" in row
                else self.read(row["series"], place[1], place[1] + len(pattern))
            )

        ids, starts = (np.array([row[name] for row in rows], np.int64) for name in ("id", "start"))
        distances, correlations = (np.array([row[name] for row in rows], float) for name in ("distance", "correlation"))
        unseen, factor = answer.get("unseen_bound"), answer.get("factor", 1.0)
        matches = Matches(
            ids, starts, distances, correlations, pattern, options.normalize, answer["exact"],
            math.inf if unseen is None else unseen, math.inf if factor is None else factor,
            Stats(**answer["stats"]), tuple(answer.get("notes", ())), label, read,
        )  # fmt: skip
        self._teller.tell(matches.notes)
        return matches


class _StoredNames:
    def __init__(self, index: Index) -> None:
        self._index = index

    def __contains__(self, name: object) -> bool:
        with suppress(InputError):
            return bool(self._index.series_info(str(name)))
        return False


def _pattern(given: Given) -> dict[str, Any]:
    extras = {"step": given.step and float(given.step / 10**9), "headings": len(given.headings) > 1 and given.headings}
    return {"pattern": np.ascontiguousarray(given.values), **{name: one for name, one in extras.items() if one}}


def _keywords(options: Options) -> dict[str, Any]:
    """JSON has no infinity. An open end of a range is null, and any other limit is just very large."""
    keywords = {name: one for name, one in vars(options).items() if one != getattr(_DEFAULTS, name)}
    for name, one in keywords.items():
        if name in ("since", "until"):
            keywords[name] = _moment(one)
        elif one == math.inf:
            keywords[name] = 1e300
    return keywords


def _moment(moment: Moment | None) -> int | str | None:
    if isinstance(moment, date | np.datetime64):
        return iso_text(min(max(nanoseconds(moment), -(2**63) + 1), 2**63 - 1))
    return int(moment) if isinstance(moment, np.integer) else moment
