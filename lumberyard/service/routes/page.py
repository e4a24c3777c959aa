"""The page's files, and the routes that only the page calls. They may change from one release to the next."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from lumberyard._util.arrays import Floats, Ints
from lumberyard.index import StoredIndex
from lumberyard.index.questions import HANDLERS
from lumberyard.search.request.options import Options
from lumberyard.service.execution.scheduler import Scheduler
from lumberyard.service.limits import Config
from lumberyard.service.routes.browsing import info_of
from lumberyard.service.routes.replies import json_reply
from lumberyard.snapshot.envelope import envelope_of
from lumberyard.snapshot.names import NameFinder
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.clock import LATEST, Timeline

Sample = Annotated[int | None, Query(ge=0, lt=2**61)]
Position = Annotated[float | None, Query(allow_inf_nan=False)]

_FILES = Path(__file__).parent.parent / "page"
_LISTED_NAMES = 50
_MILLISECOND = 10**6
_ROUNDING = 500  # nanoseconds, that a date may have lost as a number in JavaScript


def add_page_routes(router: APIRouter, index: StoredIndex, scheduler: Scheduler, config: Config) -> None:
    declarations = {"search": Options} | {handler.name: question for question, handler in HANDLERS.items()}
    constants = {
        "limits": {
            "pattern": config.max_pattern,
            "matches": config.max_matches,
            "samples": config.max_samples,
            "seconds": config.max_seconds,
        },
        "flags": {
            method: {name: option.flag for name, option in declaration.options().items()}
            for method, declaration in declarations.items()
        },
    }

    @lru_cache(maxsize=1)  # most appends add no series, so this outlives them
    def finder_for(next_id: int, series: int) -> NameFinder:
        return NameFinder(index.snapshot.catalogue)

    @router.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_FILES / "index.html")

    @router.get("/page/info", include_in_schema=False)
    async def info() -> Response:
        """What /info has, with the service's limits and the command line's flags."""
        return await scheduler.run(lambda: json_reply(info_of(index, config) | constants))

    @router.get("/page/names", include_in_schema=False)
    async def names(text: str = "") -> Response:
        def find() -> Response:
            finder = finder_for(index.snapshot.manifest.next_id, index.snapshot.catalogue.count)
            found = finder.find(text, _LISTED_NAMES)
            return json_reply({"names": found.names, "count": found.total})

        return await scheduler.run(find)

    @router.get("/page/chart", include_in_schema=False)
    async def chart(
        series: str,
        columns: Annotated[int, Query(ge=1, le=10_000)],
        start: Sample = None,
        stop: Sample = None,
        left: Position = None,
        right: Position = None,
    ) -> Response:
        """The envelope from sample `start` up to `stop`, or between two positions on the page's axis."""

        def trace() -> Response:
            snapshot = index.snapshot
            series_id, *samples = snapshot.stretch(series, start, stop)
            if left is not None and right is not None:
                samples = _samples_between(snapshot.timeline_of(snapshot.catalogue.listing_of(series_id)), left, right)
            return json_reply(_trace(snapshot, series_id, range(*samples), columns))

        return await scheduler.run(trace)

    router.mount("/page", StaticFiles(directory=_FILES))


def _samples_between(timeline: Timeline | None, left: float, right: float) -> list[int]:
    """Return the first sample at or after one position, and the one after the first at or after another."""
    ends = np.array([left, right]).clip(-LATEST // _MILLISECOND, LATEST // _MILLISECOND)
    if timeline:
        ends = timeline.samples_at((ends * _MILLISECOND).astype(np.int64) - _ROUNDING)
    return [int(np.ceil(ends[0])), int(np.ceil(ends[1])) + 1]


def _trace(snapshot: Snapshot, series_id: int, samples: range, columns: int) -> dict[str, Any]:
    """Return an envelope with its edges' positions on the axis, and the first gap in time after each column."""
    listing = snapshot.catalogue.listing_of(series_id)
    timeline = snapshot.timeline_of(listing)
    edges, lows, highs, _ = envelope_of(snapshot, series_id, samples.start, samples.stop, columns)
    trace = {"edges": edges, "lows": lows, "highs": highs}
    if timeline is None:
        return {**trace, "axis": "samples", "step": 1, "x": edges, "gaps": []}

    first, stop = snapshot.breaks.searchsorted(series_id * snapshot.series_spacing + edges[[0, -1]], "right")
    breaks = snapshot.breaks[first:stop] % snapshot.series_spacing
    next_columns, firsts = np.unique(edges.searchsorted(breaks), return_index=True)
    before, after = (_positions(timeline, breaks[firsts] - back).tolist() for back in (1, 0))
    gaps = zip(next_columns.tolist(), before, after, strict=True)
    return {
        **trace,
        "axis": "dates" if snapshot.calendar.has_dates(snapshot.axis_of(listing)) else "elapsed",
        "step": float(timeline.clock.step / _MILLISECOND),
        "x": _positions(timeline, edges),
        "gaps": [{"column": column, "left": left, "right": right} for column, left, right in gaps],
    }


def _positions(timeline: Timeline, samples: Ints) -> Floats:
    """Return the samples' times in milliseconds since 1970. A whole number of milliseconds stays whole."""
    whole, rest = np.divmod(timeline.times_of(samples), _MILLISECOND)
    return whole + rest / _MILLISECOND
