"""The global index on a cluster. It belongs to no share, so any one process searches it before the rounds begin."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lumberyard.matches import Matches
from lumberyard.search.execution.top_k import Limit
from lumberyard.search.global_planner import uses_global_index
from lumberyard.search.pipeline import search_globally
from lumberyard.search.request.options import Options
from lumberyard.search.request.preparation import Request, batches_of
from lumberyard.search.scope.alignment import read_window
from lumberyard.search.scope.selection import Selector

_PATTERNS_A_TASK = 16

Task = tuple[list[Request], float]  # requests of one batch, and the seconds that are left of the time budget


def head_starts(
    map_tasks: Callable[[Callable[..., Any], Sequence[Task]], list[Any]],
    selector: Selector,
    requests: Sequence[Request],
    deadline: float,
) -> dict[int, Matches | Limit]:
    """Return, by number, the answer or else the first limit of each request that the global index can serve."""
    snapshot = selector.snapshot
    groups = [
        batch[first : first + _PATTERNS_A_TASK]
        for batch in batches_of(requests, snapshot)
        if uses_global_index(requests[batch[0]], snapshot)
        for first in range(0, len(batch), _PATTERNS_A_TASK)
    ]
    tasks = [([requests[number] for number in group], deadline - time.perf_counter()) for group in groups]
    read = partial(_read, selector)
    return {
        number: replace(outcome, _read=read) if isinstance(outcome, Matches) else outcome
        for group, outcomes in zip(groups, map_tasks(_search, tasks) if tasks else (), strict=True)
        for number, outcome in zip(group, outcomes, strict=True)
        if isinstance(outcome, Matches) or _leaves_nothing_out(requests[number].options)
    }


def _leaves_nothing_out(options: Options) -> bool:
    """Whether the shares are sure to find the windows that proved a limit. If not, it would shorten the answer."""
    return options.time_budget is None and (options.exact or options.recall is not None)


def _search(searcher: Any, task: Task) -> list[Matches | Limit]:
    requests, seconds_left = task
    outcomes = search_globally(searcher.selector, requests, time.perf_counter() + seconds_left)
    return [outcome if isinstance(outcome, Matches) else outcome.limit for outcome in outcomes]


def _read(selector: Selector, series_id: int, start: int, length: int) -> Any:
    return read_window(selector.snapshot, None, series_id, start, length)
