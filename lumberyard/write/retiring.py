"""Keeping the blobs of replaced shelves for the readers that hold them, and deleting them afterwards."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from lumberyard.errors import DamagedIndexError
from lumberyard.store import Blob, Store
from lumberyard.store.base import Tenure
from lumberyard.store.manifest import Manifest, load_manifest
from lumberyard.store.shelves import Shelf, blobs_only_under

_FEW_BLOBS = 100  # are deleted under the lease. A sweep takes longer to find them, but deletes them after the lease.


def retire_shelves(store: Store, old: Manifest, new: Manifest) -> set[Blob]:
    """Return the blobs of the old manifest's shelves that must outlast the publishing of the new one."""
    root = old.segment_list.root
    if not (root and root.blob) or new.segment_list.has_shelves_of(old.segment_list):
        return set()
    must_wait = store.holds.retire({root.blob.key: root.to_json()})
    return blobs_only_under(store, root, new.segment_list.root)[0] if must_wait else set()


def release_shelves(store: Store, tenure: Tenure) -> None:
    """Delete what only those retired roots name that nobody holds. Many blobs are left to the sweep that follows."""
    retired = store.holds.retired()
    held = {key: root for key, root in retired.items() if store.holds.is_held(key)}
    if len(held) < len(retired):
        manifest = load_manifest(store)
        freed = _keys_only_under(store, [root for key, root in retired.items() if key not in held], manifest)
        freed -= _keys_only_under(store, held.values(), manifest)
        is_quick = len(freed) <= _FEW_BLOBS
        tenure.is_tidy &= is_quick
        store.holds.release(held, freed if is_quick else set())


def retired_keys(store: Store, manifest: Manifest) -> set[str]:
    """Return the keys of the blobs that retired roots name, and the manifest does not."""
    return _keys_only_under(store, store.holds.retired().values(), manifest)


def _keys_only_under(store: Store, roots: Iterable[Any], manifest: Manifest) -> set[str]:
    keys = set[str]()
    for root in roots:
        with suppress(DamagedIndexError):  # then no reader can use it either
            blobs, _ = blobs_only_under(store, Shelf.from_json(root), manifest.segment_list.root)
            keys.update(blob.key for blob in blobs)
    return keys
