"""The routes that describe the index and return its samples."""

import io
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Query
from pydantic import Json
from starlette.responses import Response

from lumberyard._util.arrays import Array
from lumberyard._util.text import as_moment
from lumberyard._util.times import iso_text
from lumberyard.errors import InputError
from lumberyard.index import StoredIndex
from lumberyard.service.execution.scheduler import Scheduler
from lumberyard.service.limits import Config, RequestError
from lumberyard.service.routes.replies import json_reply
from lumberyard.snapshot.description import SeriesInfo
from lumberyard.timing.clock import LATEST

Whole = Annotated[int, Query(gt=-(2**63), lt=2**63)]
Moment = Annotated[str | None, Query(description="A sample's number, or an ISO 8601 time")]

_LISTED = 1000  # series in one answer
_SEARCHED = 20_000  # series that are looked at for one answer


def add_browsing_routes(router: APIRouter, index: StoredIndex, scheduler: Scheduler, config: Config) -> None:
    def stretch(name: str, start: str | None, stop: str | None) -> range:
        return index.stretch(name, *(None if end is None else as_moment(end) for end in (start, stop)))

    @router.get("/info")
    async def info() -> Response:
        """What the index holds. Its `version` changes when it does."""
        return await scheduler.run(lambda: json_reply(info_of(index, config)))

    @router.get("/series")
    async def series(
        first_id: Annotated[int, Query(ge=0, lt=2**62)] = 0,
        limit: Annotated[int, Query(ge=1, le=_LISTED)] = _LISTED,
        containing: str = "",
        name: str | None = None,
        where: Annotated[Json[Any] | None, Query()] = None,
    ) -> Response:
        """The series from an id on, or the one with a name. `next` is the id to go on from. `where` is JSON."""

        def describe() -> Response:
            if name is not None:
                return json_reply({"series": [_described(index.series_info(name))], "next": None})
            listed = list[SeriesInfo]()
            for looked_at, info in enumerate(index.series(first_id, where=where), 1):
                if containing.casefold() in info.name.casefold():
                    listed.append(info)
                if len(listed) == limit or looked_at == _SEARCHED:
                    return json_reply({"series": [*map(_described, listed)], "next": info.id + 1})
            return json_reply({"series": [*map(_described, listed)], "next": None})

        return await scheduler.run(describe)

    @router.get("/stretch")
    async def numbers(series: str, start: Moment = None, stop: Moment = None) -> Response:
        """The numbers of a stretch's first sample and of the one after its last, and how many lie in long holes."""

        def find() -> Response:
            wanted = stretch(series, start, stop)
            info = index.series_info(series)
            inside = range(max(wanted.start, info.samples.start), min(wanted.stop, info.samples.stop))
            stored = np.diff(index.snapshot.held_by(info.id).clip(wanted.start, wanted.stop)).sum()
            return json_reply({"start": wanted.start, "stop": wanted.stop, "absent": len(inside) - int(stored)})

        return await scheduler.run(find)

    @router.get("/samples")
    async def samples(
        series: str, start: Moment = None, stop: Moment = None, format: Literal["json", "npy"] = "json"
    ) -> Response:
        """A stretch of a series, with null for a missing sample. If it is long, `next` is the start of the rest.

        An .npy file holds the samples as they are stored, and `next` is then the header Lumberyard-Next.
        """

        def read() -> Response:
            wanted = stretch(series, start, stop)
            end = min(wanted.stop, wanted.start + config.max_samples)
            values = index.read(series, wanted.start, end)
            rest = end if end < wanted.stop else None
            if format == "npy":
                headers = {} if rest is None else {"Lumberyard-Next": str(rest)}
                return Response(_as_npy(values), headers=headers, media_type="application/octet-stream")
            exact = values.astype(np.float64) if values.dtype.kind == "f" else values
            return json_reply({"start": wanted.start, "values": exact, "dtype": values.dtype.name, "next": rest})

        return await scheduler.run(read)

    @router.get("/envelope")
    async def envelope(
        series: str, start: Moment = None, stop: Moment = None, columns: Annotated[int, Query(ge=1, le=10_000)] = 1000
    ) -> Response:
        """The lowest and highest sample between each two `edges`.

        The edges' `times` are in milliseconds since 1970, and their `nanoseconds` are the same without rounding.
        """

        def reduce() -> Response:
            wanted = stretch(series, start, stop)
            extremes = index.envelope(series, wanted.start, wanted.stop, columns)
            nanoseconds = None if extremes.times is None else extremes.times.astype(np.int64)
            times = None if nanoseconds is None else nanoseconds / 1e6
            return json_reply({**extremes._asdict(), "times": times, "nanoseconds": nanoseconds})

        return await scheduler.run(reduce)

    @router.get("/channels", include_in_schema=False)
    async def channels(series: str, start: Whole, stop: Whole, channel: Annotated[list[str], Query()]) -> Response:
        """A stretch with a column for each channel, for the client's `pattern`."""

        def read() -> Response:
            config.check_pattern(len(index.stretch(series, start, stop)) * len(channel))
            return json_reply({"values": index.pattern(series, start, stop, channels=channel).values})

        return await scheduler.run(read)

    @router.get("/anchors", include_in_schema=False)
    async def anchors(series: str, column: Annotated[int, Query(ge=0, le=1)], low: Whole, high: Whole) -> Response:
        """The time anchors from `low` to `high`, in samples (column 0) or times (1), for the client's `Timeline`."""

        def read() -> Response:
            timeline = index.series_info(series).timeline
            ends = np.array([low, high]).clip(-LATEST, LATEST)
            if timeline is None:
                raise InputError(f"Series {series!r} has no times.")
            if np.ptp(timeline.samples_at(ends) if column else ends.astype(float)) > config.max_samples:
                raise RequestError(
                    422, f"An answer may have the times of {config.max_samples:,} samples. Ask for fewer."
                )
            return json_reply({"anchors": np.ascontiguousarray(timeline.anchors(column, ends)[1:])})

        return await scheduler.run(read)


def _as_npy(values: Array) -> bytes:
    """Return what `numpy.save` would write, for one copy of the samples in place of its three."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(values))
    return b"".join([header.getvalue(), values.data])


def info_of(index: StoredIndex, config: Config) -> dict[str, Any]:
    version = index.version  # first, so that the info is never older than its version
    return {**vars(index.info()), "version": version, "writable": config.writable}


def _described(series: SeriesInfo) -> dict[str, Any]:
    samples = series.samples
    timeline = series.timeline
    times = (
        [iso_text(timeline.time_of(end)) for end in (samples[0], samples[-1])] if timeline and samples else [None, None]
    )
    ends = {"start": samples.start, "stop": samples.stop, "from": times[0], "to": times[1]}
    clock = timeline and {**timeline.clock._asdict(), "earlier": [*map(list, timeline.clock.earlier)]}
    return {"name": series.name, "id": series.id, **ends, "clock": clock}
