"""Appends. Those that arrive while one is being stored are stored together, since each commit waits for the disk."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from lumberyard.index import StoredIndex
from lumberyard.readers import ReadOptions, Survey
from lumberyard.readers.read import from_series
from lumberyard.series import Series
from lumberyard.service.limits import Config, RequestError, Semaphore
from lumberyard.service.metrics import Metrics
from lumberyard.snapshot.description import Difference
from lumberyard.write.ingest.points import Point


class _Put(NamedTuple):
    points: list[Point]
    reasons: Future[dict[int, str]]


class Writer:
    def __init__(self, index: StoredIndex, config: Config, metrics: Metrics) -> None:
        self._index = index
        self._config = config
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "writer")
        self._waiting: list[_Put] = []
        self._in_flight = Semaphore(config.max_waiting)

    def check_writable(self, status: int = 403) -> None:
        if not self._config.writable:
            raise RequestError(status, "This service is read-only. Start it with --writable.")

    async def append(self, series: list[Series], options: ReadOptions, is_resampled: bool) -> Difference:
        """Store all the series or none, and return what changed. Once this returns, the samples are durable."""
        with self._in_flight:
            stored = self._thread.submit(lambda: self._store(from_series(series, options, is_resampled)))
            return await asyncio.wrap_future(stored)

    async def put(self, points: list[Point]) -> dict[int, str]:
        """Store the points that can be stored. Returns why each other was refused, by its position in `points`."""
        with self._in_flight:
            put = _Put(points, Future())
            self._waiting.append(put)
            self._thread.submit(self._store_waiting)
            return await asyncio.wrap_future(put.reasons)

    def _store_waiting(self) -> None:
        """Store the points of all waiting requests in one commit, and answer each request."""
        waiting = [self._waiting.pop(0) for _ in range(len(self._waiting))]
        puts = [put for put in waiting if put.reasons.set_running_or_notify_cancel()]
        if not puts:
            return
        try:
            difference, reasons = self._index.append_points([point for put in puts for point in put.points])
        except Exception as error:
            for put in puts:
                put.reasons.set_exception(error)
            return
        self._metrics.appended.inc(difference.samples)
        first = 0
        for put in puts:
            positions = range(first, first + len(put.points))
            put.reasons.set_result(
                {position - first: reasons[position] for position in positions if position in reasons}
            )
            first = positions.stop

    def _store(self, surveyed: Survey) -> Difference:
        difference = self._index.append(surveyed)
        self._metrics.appended.inc(difference.samples)
        return difference
