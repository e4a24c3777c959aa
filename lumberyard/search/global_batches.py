"""Approximate searches for many whole series, which go through the global index together where they can."""

import math
from collections.abc import Sequence
from functools import partial

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.threads import free_cores, parallel_map
from lumberyard.global_index.margins import Margins, margins_for
from lumberyard.matches import Matches, Stats
from lumberyard.search.execution.metric import metric_for
from lumberyard.search.global_planner import recall_of
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.alignment import read_window
from lumberyard.search.scope.global_scope import GlobalScope
from lumberyard.search.scope.selection import Selector
from lumberyard.store import Traffic

_FEWEST_TOGETHER = 2
_MOST_TOGETHER = 2048
_MOST_VALUES = 1 << 21  # of the patterns of one task, and of the leaves or candidates that they choose


def answers_together(selector: Selector, scope: GlobalScope, batch: Sequence[Request]) -> list[Matches | None]:
    """Return the answer to each request of a batch, or None for those that must be searched alone."""
    margins = _margins_of(selector, scope, batch)
    if not margins:
        return [None] * len(batch)
    widest = max(batch[0].filters.length, *(int(math.exp(max(one))) for one in margins))
    size = max(min(-(-len(batch) // free_cores()), _MOST_TOGETHER, _MOST_VALUES // widest), 1)
    tasks = [batch[first : first + size] for first in range(0, len(batch), size)]
    return [answer for part in parallel_map(partial(_answers, selector, scope, margins), tasks) for answer in part]


def _margins_of(selector: Selector, scope: GlobalScope, batch: Sequence[Request]) -> list[Margins]:
    """Return the margins of each part of the scope, or none if the batch needs more than its runs or a plain search."""
    options = batch[0].options
    recall = recall_of(options)
    # On a remote store, each search has its own scan limit, and the round trips take the time.
    suits = selector.snapshot.settings.whole and not scope.empty.is_remote and options.time_budget is None
    if not (suits and recall and len(batch) >= _FEWEST_TOGETHER) or any(one.source is not None for one in batch):
        return []
    k = options.max_matches or 0
    margins = [margins_for(part.run.record.levels, recall, k, round(part.share, 2)) for part in scope.parts]
    if not (margins and all(margins)) or scope.rest(range(len(margins))).window_sets[0]:
        return []
    return list(filter(None, margins))


def _answers(
    selector: Selector, scope: GlobalScope, margins: Sequence[Margins], batch: Sequence[Request]
) -> list[Matches | None]:
    from lumberyard.search.engines.global_index.batch import Batch  # whose kernels most programs never need

    options = batch[0].options
    traffic = Traffic()
    like = metric_for(batch[0].values, options, -math.inf)
    found = Batch([one.values for one in batch], like, options.max_matches or 0, traffic).search(scope, margins)
    all_ids, all_starts = divmod(found.global_offsets, selector.snapshot.series_spacing)
    recall = recall_of(options)

    def labels(ids: Ints, starts: Ints, ranks: slice) -> tuple[list[str], Array]:
        return selector.snapshot.labels_of(ids[ranks], starts[ranks])

    def read(series_id: int, start: int, length: int) -> Array:
        return read_window(selector.snapshot, None, series_id, start, length)

    answers = list[Matches | None]()
    rows = zip(batch, all_ids, all_starts, found.distances, found.correlations, found.work.tolist(), strict=True)
    for request, ids, starts, distances, correlations, (leaves, codes, candidates, size) in rows:
        stats = Stats(
            engine="global", accelerators="global", leaves=leaves, codes=codes, candidates=candidates, bytes_read=size
        )
        traffic.move_to(stats)
        answers.append(
            Matches(
                ids, starts, distances, correlations, request.values, normalized=True, exact=False, unseen_bound=0.0,
                factor=math.inf if distances[-1] else 1.0, stats=stats, notes=request.notes + scope.empty.notes,
                _labels=partial(labels, ids, starts), _read=read, is_pattern_filtered=request.is_filtered,
                expected_recall=recall,
            )
        )  # fmt: skip
    return [answer if is_usable else None for answer, is_usable in zip(answers, found.is_usable.tolist(), strict=True)]
