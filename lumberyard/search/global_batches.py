"""Approximate searches for many whole series, which go through the global index together where they can."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.threads import free_cores, parallel_map
from lumberyard.global_index.margins import Margins, margins_for
from lumberyard.matches import Matches, Stats
from lumberyard.search.execution.metric import metric_for
from lumberyard.search.global_planner import recall_of, uses_global_index
from lumberyard.search.request.options import Options
from lumberyard.search.request.preparation import Request, batches_of
from lumberyard.search.scope.alignment import read_window
from lumberyard.search.scope.global_scope import GlobalScope, select_global
from lumberyard.search.scope.selection import Selector
from lumberyard.store import Traffic

_FEWEST_TOGETHER = 2
_MOST_TOGETHER = 2048
_MOST_VALUES = 1 << 21  # of the patterns of one task, and of the leaves or candidates that they choose


def answers_together(selector: Selector, requests: Sequence[Request]) -> dict[int, Matches]:
    """Return the answers to those requests that can be searched together, by their numbers."""
    snapshot = selector.snapshot
    # On a remote store, each search has its own scan limit, and the round trips take the time.
    if not (snapshot.settings.whole and snapshot.manifest.global_runs) or snapshot.store.is_remote:
        return {}
    answers: dict[int, Matches] = {}
    for numbers in batches_of(requests, snapshot, local_size=len(requests)):
        first = requests[numbers[0]]
        recall = recall_of(first.options)
        is_plain = first.options.time_budget is None and all(requests[number].source is None for number in numbers)
        if recall and is_plain and len(numbers) >= _FEWEST_TOGETHER and uses_global_index(first, snapshot):
            scope = select_global(selector, first.filters)
            if margins := _margins_of(scope, first.options, recall):
                widest = max(first.filters.length, *(int(math.exp(max(one))) for one in margins))
                count = -(-len(numbers) // max(min(_MOST_TOGETHER, _MOST_VALUES // widest), 1))
                count = min(-(-count // free_cores()) * free_cores(), len(numbers))
                tasks = [{number: requests[number] for number in numbers[task::count]} for task in range(count)]
                for own in parallel_map(partial(_answers, selector, scope, margins), tasks):
                    answers |= own
    return answers


def _margins_of(scope: GlobalScope, options: Options, recall: float) -> list[Margins]:
    """Return the margins of each part of the scope, or none if its runs alone cannot give the answers."""
    k = options.max_matches or 0
    margins = [margins_for(part.run.record.levels, recall, k, round(part.share, 2)) for part in scope.parts]
    if not (margins and all(margins)) or scope.rest(range(len(margins))).window_sets[0]:
        return []
    return list(filter(None, margins))


def _answers(
    selector: Selector, scope: GlobalScope, margins: Sequence[Margins], requests: Mapping[int, Request]
) -> dict[int, Matches]:
    from lumberyard.search.engines.global_index.batch import Batch  # whose kernels most programs never need

    batch = list(requests.values())
    options = batch[0].options
    traffic = Traffic()
    scope.empty.traffic.move_to(traffic)
    like = metric_for(batch[0].values, options, -math.inf)
    found = Batch([one.values for one in batch], like, options.max_matches or 0, traffic).search(scope, margins)
    all_ids, all_starts = divmod(found.global_offsets, selector.snapshot.series_spacing)
    recall = recall_of(options)

    def labels(ids: Ints, starts: Ints, ranks: slice) -> tuple[list[str], Array]:
        return selector.snapshot.labels_of(ids[ranks], starts[ranks])

    def read(series_id: int, start: int, length: int) -> Array:
        return read_window(selector.snapshot, None, series_id, start, length)

    answers = list[Matches]()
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
    return dict(compress(zip(requests, answers, strict=True), found.is_usable.tolist()))
