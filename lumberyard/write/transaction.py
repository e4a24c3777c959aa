"""Committing a change under the writer's lease, so that it happens entirely or not at all."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lumberyard._util.interrupts import interruptible
from lumberyard.errors import LumberyardError
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store
from lumberyard.store.manifest import Manifest, read_manifest

PATIENCE = 30.0  # seconds that a writer waits for another

Change = Callable[[Store, Snapshot], Manifest]  # writes blobs, and returns the manifest that names them


def new_key(kind: str) -> str:
    """Return an unused key for a blob of this kind."""
    return f"{kind}-{secrets.token_hex(8)}"


@interruptible
def commit(store: Store, change: Change, known: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Apply a change to the newest state, which may be later than `known`. Returns the states before and after."""
    read_manifest(store)  # or the lease would create a location that has been deleted
    with transaction(store):
        before = Snapshot.newest(store, known)
        manifest = change(store, before)
        if manifest == before.manifest:
            return before, before
        after = Snapshot(store, manifest, before)  # what cannot be opened is not published
        store.publish(after.content)
        return before, after


@contextmanager
def transaction(store: Store) -> Iterator[None]:
    """Hold the lease. Afterwards, whatever happened, drop the blobs that the published manifest does not name."""
    with store.lease(PATIENCE):
        _discard_leftovers(store)  # of a writer that was killed: the space may be needed now
        try:
            yield
        finally:
            _discard_leftovers(store)


def _discard_leftovers(store: Store) -> None:
    # Failing here loses nothing, and the next writer tries again. An unreadable manifest keeps all its blobs.
    with suppress(LumberyardError):
        content = store.read_manifest()
        in_use = () if content is None else Manifest.from_bytes(content, store).blobs()
        store.discard_all_but({blob.key for blob in in_use})
