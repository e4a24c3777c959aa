"""Long work beside other writers, such as a compaction. Only its last step takes the lease.

The work reads one state, which is pinned, and writes its blobs. What it returns is a *rebase*: a quick change that puts
those blobs into whatever state is the newest by then. That can be done since a stored segment's samples never change.
A writer can only take samples out of it, by removing them or by moving them to a new segment.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from lumberyard._util.interrupts import interruptible
from lumberyard.errors import LumberyardError
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store
from lumberyard.store.manifest import Manifest, SegmentRecord
from lumberyard.store.shelves import remembering_shelves
from lumberyard.write.transaction import Change, commit, tidy

Work = Callable[[Snapshot], Change]

_PATIENCE = 3600.0  # seconds. Finished work should not be thrown away because a large append has the lease.


@interruptible
def beside_writers(known: Snapshot, work: Work) -> Snapshot:
    """Do the work on the newest state, commit its rebase, and return the state after that."""
    store = known.store
    known = Snapshot.newest(store, known)  # or the pin could create a location that has been deleted
    with remembering_shelves(), _tidying_afterwards(store), store.pinned(writes=True) as confirm_pin:
        rebase = work(Snapshot.newest(store, known))

        def rebase_if_pinned(store: Store, newest: Snapshot) -> Manifest:
            confirm_pin()
            return rebase(store, newest)

        # So that under the lease no shelf is read, and no segment that the work had open is opened again.
        latest = Snapshot.newest(store)
        list(latest.manifest.segments)
        return commit(store, rebase_if_pinned, latest, _PATIENCE)[1]


@contextmanager
def _tidying_afterwards(store: Store) -> Iterator[None]:
    """Delete what the pin kept, and what was written in vain. If this fails, later writers delete it."""
    try:
        yield
    finally:
        with suppress(LumberyardError):
            tidy(store)


def with_records(manifest: Manifest, change: Callable[[SegmentRecord], SegmentRecord | None]) -> Manifest:
    """Return the manifest with each segment's record replaced by what `change` makes of it, or by none."""
    changes = [(old, new) for old in manifest.segments if (new := change(old)) != old]
    return replace(manifest, segments=manifest.segment_list.edited(changes))
