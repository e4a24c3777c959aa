"""Sharing the cores among requests.

Every search starts in the quick lane, with a short time budget. One that needs longer starts again in the slow lane,
which has its own threads and a short queue. So however many slow ones come, a quick one waits for few.
"""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, TypeVar

from lumberyard.errors import LocationError
from lumberyard.index import Index
from lumberyard.matches import Matches
from lumberyard.service.limits import Refusal, Setup, overloaded
from lumberyard.service.metrics import Metrics
from lumberyard.threads import CORES, one_core

Result = TypeVar("Result")
Search = Callable[[float, bool], list[Matches]]  # takes a time budget, and whether it is the last attempt

_QUICK_SECONDS, _QUICK_REMOTE_SECONDS = 0.03, 0.3
_REMOTE_REFRESH = 0.1  # seconds between looks at a manifest that takes a round trip
_OUTAGE = 1.0  # seconds for which a failure of the store is passed on, so that a queue does not wait for it in turn


class Lanes:
    def __init__(self, index: Index, is_remote: bool, setup: Setup, metrics: Metrics) -> None:
        self._index, self._is_remote, self._setup, self._metrics = index, is_remote, setup, metrics
        waits = 4 if is_remote else 1  # threads that wait for the network use no core
        self._quick = ThreadPoolExecutor(CORES * waits, "quick")
        self._slow = ThreadPoolExecutor(max(CORES // 2, 1) * waits, "slow")
        self._in_hand = self._slow_in_hand = 0
        self._refreshed = 0.0
        self._outage: tuple[float, str] = -math.inf, ""  # when the store last failed, and how
        metrics.in_hand.set_function(lambda: self._in_hand)

    async def check_store(self) -> None:
        if self._is_remote:
            await asyncio.to_thread(self._refresh)

    async def run(self, work: Callable[[], Result]) -> Result:
        """Do some brief work, on the index's newest state."""
        return await self._in_lane(self._quick, work)

    async def search(
        self, search: Search, budget: float | None, reply: Callable[[list[Matches]], Result], is_slow: bool
    ) -> Result:
        """With a `budget` of the user's own, running out of time is no error."""
        most, began = self._setup.max_seconds, time.perf_counter()
        allowed = most if budget is None else min(budget, most)
        brief = min(_QUICK_REMOTE_SECONDS if self._is_remote else _QUICK_SECONDS, allowed)

        def attempt(seconds: float, is_last: bool) -> Any:
            start = time.perf_counter()
            answers = search(seconds, is_last)
            if all(answer.exact for answer in answers) or time.perf_counter() - start < seconds:
                return reply(answers)
            if is_last and (budget is None or budget > most):
                raise Refusal(
                    422,
                    f"The search needs over {most:g} seconds. Narrow it, give it a time_budget to get the best so far, "
                    "or raise --max-seconds.",
                )
            return reply(answers) if is_last else None

        def in_full() -> Result:
            if time.perf_counter() - began > 2 * most:
                raise overloaded()
            return attempt(allowed, True)

        if not is_slow and (result := await self.run(lambda: attempt(brief, brief == allowed))) is not None:
            return result
        if self._slow_in_hand >= max(self._setup.max_waiting // 4, 1):
            raise overloaded()
        self._metrics.slow.inc()
        self._slow_in_hand += 1
        try:
            return await self._in_lane(self._slow, in_full)
        finally:
            self._slow_in_hand -= 1

    async def _in_lane(self, lane: ThreadPoolExecutor, work: Callable[[], Result]) -> Result:
        if self._in_hand >= self._setup.max_waiting:
            raise overloaded()
        self._in_hand += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(lane, self._on_newest, work)
        finally:
            self._in_hand -= 1

    def _on_newest(self, work: Callable[[], Result]) -> Result:
        self._refresh()
        with one_core() if self._in_hand > 1 else nullcontext():
            return work()

    def _refresh(self) -> None:
        if not self._is_remote:
            self._index.refresh()
        elif time.monotonic() - self._outage[0] < _OUTAGE:
            raise LocationError(self._outage[1])
        elif time.monotonic() - self._refreshed > _REMOTE_REFRESH:
            try:
                self._index.refresh()
            except LocationError as error:
                self._outage = time.monotonic(), str(error)
                raise
            self._refreshed = time.monotonic()
