"""A change happens entirely or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lumberyard.errors import LumberyardError
from lumberyard.store import Store
from lumberyard.store.manifest import load_manifest


def new_key(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(8)}"


@contextmanager
def transaction(store: Store) -> Iterator[None]:
    """Hold the lease. Afterwards, whatever happened, drop the blobs that the published manifest does not name."""
    with store.lease():
        _discard_leftovers(store)  # of a writer that was killed: the space may be needed now
        try:
            yield
        finally:
            _discard_leftovers(store)


def _discard_leftovers(store: Store) -> None:
    # Failing here loses nothing, and the next writer tries again. An unreadable manifest keeps all its blobs.
    with suppress(LumberyardError):
        is_empty = store.read_manifest() is None
        store.discard_all_but(set() if is_empty else {blob.key for blob in load_manifest(store).blobs()})
