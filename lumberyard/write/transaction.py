"""Committing a change under the writer's lease, so that it happens entirely or not at all."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lumberyard._util.interrupts import interruptible
from lumberyard.errors import LumberyardError
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store
from lumberyard.store.base import Tenure, Turnover
from lumberyard.store.manifest import Manifest, Settings, read_manifest
from lumberyard.write.retiring import release_shelves, retire_shelves, retired_keys

PATIENCE = 30.0  # seconds that a writer waits for another

Change = Callable[[Store, Snapshot], Manifest]  # writes blobs, and returns the manifest that names them


def new_key(kind: str) -> str:
    """Return an unused key for a blob of this kind."""
    return f"{kind}-{secrets.token_hex(8)}"


@interruptible
def commit(store: Store, change: Change, known: Snapshot, patience: float = 0) -> tuple[Snapshot, Snapshot]:
    """Apply a change to the newest state, which may be later than `known`. Returns the states before and after."""
    read_manifest(store)  # or the lease would create a location that has been deleted
    with transaction(store, patience):
        before = Snapshot.newest(store, known)
        manifest = change(store, before)
        return before, before if manifest == before.manifest else publish(store, manifest, before)


def publish(store: Store, manifest: Manifest, before: Snapshot | None = None) -> Snapshot:
    """Publish a manifest under the lease, and return its state. Without the state `before`, it is a new index."""
    old = before.manifest if before else Manifest(manifest.settings)
    manifest = manifest.shelved(old, store, lambda page: store.write(new_key("shelf"), [page]))
    after = Snapshot(store, manifest, before)  # what cannot be opened is not published
    store.publish(after.content, _turnover(store, old, manifest) if before else _replacing_all(store, manifest))
    return after


@contextmanager
def transaction(store: Store, patience: float = 0) -> Iterator[Tenure]:
    """Hold the lease. Afterwards, whatever happened, drop the blobs that the published manifest does not name.

    A change that goes well deletes only what it replaced. A sweep of the whole store is for when one does not.
    Work that is costly to repeat can wait longer than usual for the lease, with more `patience`.
    """
    delete_leftovers = _nothing
    try:
        with store.lease(max(patience, PATIENCE)) as tenure:
            with suppress(LumberyardError):
                _sweep(store, tenure)()  # after a writer that was killed: the space may be needed now
            try:
                yield tenure
            finally:
                with suppress(LumberyardError):
                    release_shelves(store, tenure)
                    delete_leftovers = _sweep(store, tenure)
    finally:
        # Failing here loses nothing, and a later sweep tries again.
        with suppress(LumberyardError):
            delete_leftovers()


def tidy(store: Store) -> None:
    """Delete all blobs that nobody needs any more. The lease is held only to find them."""
    read_manifest(store)
    _clear_up(store, PATIENCE, sweeps=True)


def free_retired(store: Store) -> None:
    """Delete the shelved blobs that a change has left for readers, if those have moved on and no writer is at work."""
    with suppress(LumberyardError):
        if not all(map(store.holds.is_held, store.holds.retired())):
            _clear_up(store, 0, sweeps=False)


def _clear_up(store: Store, patience: float, sweeps: bool) -> None:
    with store.lease(patience) as tenure:
        tenure.is_tidy &= not sweeps
        release_shelves(store, tenure)
        delete_leftovers = _sweep(store, tenure)
    delete_leftovers()


def _sweep(store: Store, tenure: Tenure) -> Callable[[], None]:
    """Return a function that deletes the leftovers, if there may be any. An unreadable manifest keeps all blobs."""
    if not tenure.has_leftovers:
        return _nothing
    published = _published(store)
    return store.sweep({blob.key for blob in published.blobs()} | retired_keys(store, published))


def _turnover(store: Store, old: Manifest, new: Manifest) -> Turnover:
    added, dropped = new.changes_since(old, store)
    return Turnover(added, dropped - retire_shelves(store, old, new))


def _replacing_all(store: Store, manifest: Manifest) -> Turnover | None:
    """Return the turnover of a new index, or None if the one that it replaces cannot be read."""
    try:
        return _turnover(store, _published(store), manifest)
    except LumberyardError:
        return None


def _published(store: Store) -> Manifest:
    """Return the store's manifest, or an empty one if it has none."""
    content = store.read_manifest()
    return Manifest(Settings(())) if content is None else Manifest.from_bytes(content, store)


def _nothing() -> None:
    pass
