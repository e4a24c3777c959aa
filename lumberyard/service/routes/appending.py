"""The routes that store samples."""

from collections import Counter
from datetime import tzinfo
from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from pydantic import ValidationError
from starlette.responses import Response

from lumberyard._util.arrays import Ints
from lumberyard._util.times import exact_rate, nanoseconds, zone_named
from lumberyard.errors import InputError
from lumberyard.index import StoredIndex
from lumberyard.readers import ReadOptions
from lumberyard.series import Series
from lumberyard.service.execution.writer import Writer
from lumberyard.service.routes.bodies import post
from lumberyard.service.routes.models import AppendRequest, NewSamples, Point, Samples
from lumberyard.service.routes.replies import json_reply
from lumberyard.tags import metric_name
from lumberyard.write.ingest import points as library


def add_append_routes(router: APIRouter, index: StoredIndex, writer: Writer) -> None:
    @post(router, "/append")
    async def append(body: AppendRequest) -> Response:
        """Extend series, or add new ones: all of them or none. The answer comes once they are durable."""
        writer.check_writable()
        settings = index.snapshot.settings
        zone = zone_named(settings.zone or "UTC")
        series = [_series(name, one, zone) for name, one in body.series.items()]
        is_resampled = body.resampled_to is not None
        if is_resampled and body.resample is not None:
            raise InputError("Give resample for rows that are to be resampled, or resampled_to for means; not both.")
        timing = {"fill": body.fill, "max_gap": body.max_gap, "resample": body.resampled_to or body.resample}
        options = ReadOptions.for_append(timing, settings.zone, settings.timing)
        samples, new_ids, skipped = await writer.append(series, options, is_resampled)
        difference = {"samples": samples, "new_ids": [new_ids.start, new_ids.stop], "skipped": skipped}
        return json_reply({**difference, "version": index.version})

    @router.post("/api/put", status_code=204)
    async def put(request: Request, body: list[Point | Any] | Point | dict[str, Any]) -> Response:
        """Store points as OpenTSDB does, with ?summary and ?details. Good ones are stored even if others are not."""
        writer.check_writable(503)  # Telegraf drops its points after any 4xx, and keeps them after a 5xx
        items = body if isinstance(body, list) else [body]
        points = list[Point]()
        errors = list[dict[str, Any]]()
        for item in items:
            try:
                points.append(Point.model_validate(item))
            except ValidationError as error:
                fault = error.errors()[0]
                reason = ": ".join([*map(str, fault["loc"][:1]), fault["msg"]])
                errors.append({"datapoint": ascii(item)[:200], "error": reason})
        reasons = await writer.put(library.Points.of(map(_in_library_terms, points)))
        errors += [
            {"datapoint": points[position].model_dump(), "error": reason} for position, reason in reasons.items()
        ]
        counts = {"success": len(items) - len(errors), "failed": len(errors)}
        if "details" in request.query_params:
            return json_reply(counts | {"errors": errors}, 400 if errors else 200)
        if "summary" in request.query_params:
            return json_reply(counts, 400 if errors else 200)
        if errors:
            ((commonest, _),) = Counter(str(error["error"]) for error in errors).most_common(1)
            raise InputError(f"{len(errors)} of {len(items)} points were refused; ?details lists them. {commonest}")
        return Response(status_code=204)


def _series(name: str, samples: NewSamples | Samples, zone: tzinfo) -> Series:
    """Return the library's form of one series in a request to append."""
    if not isinstance(samples, NewSamples):
        samples = NewSamples.model_construct(values=samples)
    try:
        with np.errstate(over="raise"):
            values = np.array(samples.values, samples.dtype)
        times = None if samples.times is None else _as_nanoseconds(samples.times, zone)
    except (ValueError, TypeError, ArithmeticError) as error:
        raise InputError(
            f"Series {name!r} must be {samples.dtype} numbers, with times from 1678 to 2261: {error}"
        ) from error
    if values.dtype.kind != "f" and values.tolist() != samples.values:
        raise InputError(f"Series {name!r} has values that {samples.dtype} cannot hold. Leave out the dtype.")
    if times is not None and times.shape != values.shape:
        raise InputError(f"Series {name!r} has {len(values)} values and {len(times)} times. Give a time for each.")
    rate = None if samples.rate is None else exact_rate(samples.rate)
    start = None if samples.start is None else nanoseconds(samples.start, zone)
    return Series(
        name,
        values,
        times,
        rate,
        start,
        omits_repeats=samples.omits_repeats,
        begins_mid_step=samples.begins_mid_step,
        tags=tuple(samples.tags.items()),
    )


def _as_nanoseconds(times: list[int | str], zone: tzinfo) -> Ints:
    return np.array([time if isinstance(time, int) else nanoseconds(time, zone) for time in times], np.int64)


def _in_library_terms(point: Point) -> library.Point:
    milliseconds = round(point.timestamp * 1000 if point.timestamp < 2**32 else point.timestamp)
    return library.Point(metric_name(point.metric, point.tags), milliseconds * 10**6, point.value)
