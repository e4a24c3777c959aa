"""The route that appends series."""

from datetime import tzinfo

import numpy as np
from fastapi import APIRouter
from starlette.responses import Response

from lumberyard._util.arrays import Ints
from lumberyard._util.times import exact_rate, nanoseconds, zone_named
from lumberyard.errors import InputError
from lumberyard.index import StoredIndex
from lumberyard.readers import ReadOptions
from lumberyard.series import Series
from lumberyard.service.execution.writer import Writer
from lumberyard.service.routes.bodies import post
from lumberyard.service.routes.models import AppendRequest, NewSamples, Samples
from lumberyard.service.routes.replies import json_reply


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
