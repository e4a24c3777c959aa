"""Checking the window lengths that get trees, and adding or dropping some later."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lumberyard._util.progress import Progress, ProgressCallback
from lumberyard.errors import InputError
from lumberyard.series import MIN_LENGTH
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store
from lumberyard.store.manifest import Manifest
from lumberyard.tree.layout import MAX_WINDOW
from lumberyard.write.blobs.trees import with_trees


def check_windows(windows: Iterable[int] | int) -> tuple[int, ...]:
    """Return the lengths in order and without repeats. Refuse any that cannot have a tree."""
    lengths = list(windows) if isinstance(windows, Iterable) else [windows]
    for length in lengths:
        if not isinstance(length, int | np.integer) or not MIN_LENGTH <= length <= MAX_WINDOW:
            raise InputError(
                f"A window or a whole series has from {MIN_LENGTH} to {MAX_WINDOW:,} samples, not {length!r}."
            )
    return tuple(sorted({int(length) for length in lengths}))


def change_windows(
    store: Store,
    snapshot: Snapshot,
    add: Iterable[int],
    drop: Iterable[int],
    on_progress: ProgressCallback | None = None,
) -> Manifest:
    """Write trees for the added lengths, and return a manifest that has them and lacks the dropped ones."""
    settings = snapshot.settings
    added = set(check_windows(add))
    dropped = set(check_windows(drop))
    if settings.whole:
        raise InputError("Whole series are compared at their own length, so this index has no windows to change.")
    if absent := dropped - set(settings.windows):
        raise InputError(f"There is no window of {min(absent)} to drop. The index has {list(settings.windows)}.")
    new = sorted(added - (set(settings.windows) - dropped))
    settings = replace(settings, windows=tuple(sorted(set(settings.windows) - dropped | added)))
    progress = Progress(len(new) * sum(segment.record.length for segment in snapshot.segments), on_progress)
    records = []
    for segment in snapshot.segments:
        record = with_trees(store, settings, snapshot.uncached(segment), new, progress)
        trees = {window: blob for window, blob in record.trees.items() if window in settings.windows}
        learned = {window: kinds for window, kinds in record.accelerators.items() if window not in dropped}
        records.append(replace(record, trees=trees, accelerators=learned))
    return replace(snapshot.manifest, settings=settings, segments=tuple(records))
