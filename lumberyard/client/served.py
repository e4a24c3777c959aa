"""An `Index` behind a service."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from typing import Any

import numpy as np
import orjson

from lumberyard._util.arrays import Array
from lumberyard._util.progress import ProgressCallback
from lumberyard._util.times import SECOND, Moment, iso_text
from lumberyard.client.calls import Service
from lumberyard.errors import InputError
from lumberyard.index import Index
from lumberyard.matches import KnownLabels, Matches, Stats
from lumberyard.readers import Data, ReadOptions, Survey, read_series
from lumberyard.search.request.options import DEFAULT_K, Options
from lumberyard.search.request.pattern import Pattern
from lumberyard.series import Series
from lumberyard.snapshot.description import Difference, Info, SeriesInfo
from lumberyard.snapshot.envelope import Envelope
from lumberyard.snapshot.samples import check_holes
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.timing.moments import plain

_PATTERNS_A_CALL = 100
_SAMPLES_A_CALL = 250_000
_MATCHES_A_CALL = 500


class ServedIndex(Index):
    """It always answers from the service's newest state. Changes other than appends need the index's own location."""

    def __init__(self, location: str, token: str | None = None) -> None:
        self._connect(Service(location, token))
        self._version = self.version

    def _connect(self, service: Service) -> None:
        super().__init__(service.location)
        self._service = service

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the address but not the token, which its reader takes from LUMBERYARD_TOKEN."""
        return object.__new__, (ServedIndex,), (self._service.location, self._version)

    def __setstate__(self, state: tuple[str, str]) -> None:
        """This calls nothing, because an error while a task is unpickled would hang a pool of processes."""
        location, self._version = state
        self._connect(Service(location, None))

    def _search(self, given: list[Pattern], options: Options) -> list[Matches]:
        keywords = _keywords(options)
        answers = []
        if len(given) == 1:
            return [self._matches(self._service.post("/search", _pattern(given[0]) | keywords), given[0], options)]
        longest = max((one.values.size for one in given), default=1)
        size = max(min(_PATTERNS_A_CALL, _SAMPLES_A_CALL // longest, _MATCHES_A_CALL // (options.k or DEFAULT_K)), 1)
        for part in (given[first : first + size] for first in range(0, len(given), size)):
            body = {"patterns": [_pattern(one) for one in part], **keywords}
            found = self._service.post("/search/batch", body)["answers"]
            answers += [self._matches(answer, one, options) for answer, one in zip(found, part, strict=True)]
        return answers

    def _search_like(self, name: str, start: Moment, stop: Moment, options: Options) -> Matches:
        like = {"series": name, "start": _moment(start), "stop": _moment(stop)}
        return self._matches(self._service.post("/search", {"like": like, **_keywords(options)}), None, options)

    def _bucket(self, pattern: Pattern, bits: int, k: int | None) -> Matches:
        options = Options(k)
        body = {**_pattern(pattern), "bits": bits, "k": options.k}
        return self._matches(self._service.post("/bucket", body), pattern, options)

    def stretch(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> range:
        return self._stretch(name, start, stop)[0]

    def _stretch(self, name: str, start: Moment | None, stop: Moment | None) -> tuple[range, int]:
        """Return the numbers of a stretch's samples, and how many of them lie in long holes."""
        found = self._service.get("/stretch", series=name, start=_moment(start), stop=_moment(stop))
        return range(found["start"], found["stop"]), found["absent"]

    def read(self, name: str, start: Moment | None = None, stop: Moment | None = None) -> Array:
        values, first = self._service.get_samples(series=name, start=_moment(start), stop=_moment(stop))
        if first is None:
            return values
        wanted, absent = self._stretch(name, first - len(values), stop)  # `stop` may be a length from the start
        check_holes(len(wanted), len(wanted) - absent)
        parts = [values]
        while first is not None:
            values, first = self._service.get_samples(series=name, start=first, stop=wanted.stop)
            parts.append(values)
        return np.concatenate(parts)

    def envelope(
        self, name: str, start: Moment | None = None, stop: Moment | None = None, columns: int = 1000
    ) -> Envelope:
        found = self._service.get("/envelope", series=name, start=_moment(start), stop=_moment(stop), columns=columns)
        times = None if found["times"] is None else np.rint(np.array(found["times"]) * 1e6).astype("datetime64[ns]")
        lows, highs = (np.array(found[name], float) for name in ("lows", "highs"))
        return Envelope(np.array(found["edges"]), lows, highs, times)

    def info(self) -> Info:
        found = self._service.get("/info")
        found |= {"windows": tuple(found["windows"]), "bandpass": found["bandpass"] and tuple(found["bandpass"])}
        return Info(**{field.name: found[field.name] for field in fields(Info)})

    @property
    def version(self) -> str:
        return self._service.get("/info")["version"]

    def series(self, first_id: int = 0) -> Iterator[SeriesInfo]:
        next_id: int | None = first_id
        while next_id is not None:
            found = self._service.get("/series", first_id=next_id)
            yield from map(self._series_info, found["series"])
            next_id = found["next"]

    def series_info(self, name: str) -> SeriesInfo:
        return self._series_info(self._service.get("/series", name=name)["series"][0])

    def survey(self, data: Data, **reading: Any) -> Survey:
        info = self.info()
        options = ReadOptions(zone=reading.pop("zone", None) or info.zone, **reading)
        return read_series(data, info.whole, options, _StoredNames(self), info.labels)

    def append(self, data: Data, *, progress: ProgressCallback | None = None, **reading: Any) -> Difference:
        surveyed = data if isinstance(data, Survey) else self.survey(data, **reading)
        series = {one.name: _new_samples(one) for one in surveyed.series}
        holes = {name: str(one) for name in ("fill", "max_gap") if (one := getattr(surveyed.options, name)) is not None}
        found = self._service.post("/append", {"series": series, **holes}, is_repeatable=False)
        return Difference(found["samples"], range(*found["new_ids"]), found["skipped"])

    def refresh(self) -> bool:
        known = self._version
        self._version = self.version
        return known != self._version

    def close(self) -> None:
        self._service.close()

    def _series_info(self, one: dict[str, Any]) -> SeriesInfo:
        def anchors_near(column: int, low: int, high: int) -> Array:
            found = self._service.get("/anchors", series=one["name"], column=column, low=low, high=high)
            return np.array(found["anchors"], np.int64).reshape(-1, 2)

        timeline = one["clock"] and Timeline(
            Clock.from_json([one["clock"][name] for name in Clock._fields]), anchors_near
        )
        return SeriesInfo(one["name"], one["id"], range(one["start"], one["stop"]), timeline)

    def _matches(self, answer: dict[str, Any], given: Pattern | None, options: Options) -> Matches:
        rows = answer["matches"]
        pattern = np.array(answer["pattern"]) if "pattern" in answer or given is None else given.values
        names = [row["series"] for row in rows]
        times = np.array([row["time"] and row["time"].removesuffix("Z") for row in rows], "datetime64[ns]")
        ids, starts = (np.array([row[name] for row in rows], np.int64) for name in ("id", "start"))
        distances, correlations = (np.array([row[name] for row in rows], float) for name in ("distance", "correlation"))
        sent = {(row["id"], row["start"]): row["samples"] for row in rows if "samples" in row}
        name_of = dict(zip(ids.tolist(), names, strict=True))

        def read(series_id: int, start: int, length: int) -> Array:
            if sent:
                return np.array(sent[series_id, start])
            return self.read(name_of[series_id], start, start + length)

        unseen, factor = answer.get("unseen_bound"), answer.get("factor", 1.0)
        lengths = np.array([row.get("length", len(pattern)) for row in rows], np.int64)
        return Matches(
            ids, starts, distances, correlations, pattern, options.normalize, answer["exact"],
            math.inf if unseen is None else unseen, math.inf if factor is None else factor,
            Stats(**answer["stats"]), tuple(answer.get("notes", ())), KnownLabels(names, times), read, lengths,
        )  # fmt: skip


class _StoredNames:
    def __init__(self, index: Index) -> None:
        self._index = index

    def __contains__(self, name: object) -> bool:
        with suppress(InputError):
            return bool(self._index.series_info(str(name)))
        return False


def _pattern(given: Pattern) -> dict[str, Any]:
    extras: dict[str, Any] = {
        "step": given.step and float(given.step / SECOND),
        "headings": len(given.headings) > 1 and given.headings,
    }
    extras["pattern_lags"] = given.lags
    return {"pattern": np.ascontiguousarray(given.values), **{name: one for name, one in extras.items() if one}}


def _new_samples(series: Series) -> dict[str, Any]:
    values = np.asarray(series.values)
    numbers = (values.view(np.uint8) if values.dtype == bool else values).tolist()
    return {
        "values": orjson.Fragment(json.dumps(numbers)) if np.isinf(values).any() else numbers,  # orjson writes null
        "dtype": values.dtype.name,
        "times": None if series.times is None else np.asarray(series.times).tolist(),
        "rate": series.rate and str(series.rate),
        "start": None if series.start is None else iso_text(series.start),
    }


def _keywords(options: Options) -> dict[str, Any]:
    """JSON has no infinity. An open end of a range is null, and any other limit is just very large."""
    return {name: 1e300 if value == math.inf else value for name, value in options.given().items()}


def _moment(moment: Moment | None) -> int | str | None:
    return None if moment is None else plain(moment)
