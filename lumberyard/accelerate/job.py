"""Accelerating an index, beside other writers. Threads run its tasks, and so does Spark."""

from lumberyard._util.progress import ProgressCallback
from lumberyard.snapshot.description import Verdict
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.write.transaction import Change
from lumberyard.write.upkeep import beside_writers


def accelerate(known: Snapshot, on_progress: ProgressCallback | None = None) -> list[Verdict]:
    """Delete the accelerators that 0.1.0 trained for each tree, which no search reads."""

    def work(start: Snapshot) -> Change:
        return lambda store, newest: newest.manifest.without_accelerators()

    beside_writers(known, work)
    return []
