"""Spark's compact, check, copy and accelerate. Each is the library's own function, with its long part run as tasks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from lumberyard._util.progress import Progress, ProgressCallback
from lumberyard.index import Index, StoredIndex
from lumberyard.snapshot.global_run import Verdict
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.spark import tasks
from lumberyard.spark.segments import ClusterWriter
from lumberyard.store import Location, Store, store_at
from lumberyard.write import compact as compacting
from lumberyard.write.check import find_damage
from lumberyard.write.copy import copy_index
from lumberyard.write.transaction import free_retired

_TASKS_A_CORE = 16


def compact(location: Location, *, spark: Any = None, progress: ProgressCallback | None = None) -> None:
    """`Index.compact`, on a cluster. Tasks write the new segments, as they do in a build."""
    store = store_at(location)
    with tasks.reporting():
        compacting.compact(Snapshot.newest(store), partial(ClusterWriter, spark=tasks.ready(spark)), progress)
    free_retired(store)


def check(location: Location, *, spark: Any = None) -> list[str]:
    """`lumberyard.check`, on a cluster. A task checks one segment, and the driver the catalogue."""
    store = store_at(location)
    return find_damage(store, starmap=partial(_starmap, tasks.ready(spark)))


def copy(source: Location, target: Location, *, spark: Any = None, overwrite: bool = False) -> Index:
    """`lumberyard.copy`, on a cluster. A task copies one blob, so every executor must reach both locations."""
    stores = store_at(source), store_at(target)
    copy_index(*stores, overwrite, starmap=partial(_starmap, tasks.ready(spark)))
    return StoredIndex(stores[1])


def accelerate(location: Location, *, spark: Any = None) -> list[Verdict]:
    """`Index.accelerate`, on a cluster. Tasks encode the entries, and then write a share of the regions each.

    The entries pass between them through the index's own store, which so needs room for them twice for a while.
    """
    from lumberyard.accelerate import job

    return job.accelerate(Snapshot.newest(store_at(location)), partial(_starmap, tasks.ready(spark)))


class _Made(NamedTuple):
    """Stands for an argument that cannot be sent, and that each task makes for itself."""

    make: Callable[[], Any]


def _starmap(spark: Any, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Return what `itertools.starmap` would, from tasks."""

    def call(*arguments: Any) -> Any:
        return function(*(argument.make() if isinstance(argument, _Made) else argument for argument in arguments))

    sent = [[*map(_to_send, arguments)] for arguments in calls]
    partitions = min(len(sent), _TASKS_A_CORE * spark.sparkContext.defaultParallelism) or 1
    with tasks.reporting():
        return spark.sparkContext.parallelize(sent, partitions).map(tasks.as_task(call)).collect()


def _to_send(argument: Any) -> Any:
    if isinstance(argument, Store):
        return _Made(partial(tasks.store_in_task, argument.address))
    return _Made(Progress) if isinstance(argument, Progress) else argument
