"""The functions that create, list, measure and drop indexes."""

import os
from collections.abc import Iterable

from lumberyard.encoding.basis import BasisKind
from lumberyard.errors import DamagedIndexError, LocationError
from lumberyard.index.interface import Index
from lumberyard.index.stored import StoredIndex
from lumberyard.snapshot.description import Info, describe
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.snapshot.space import Space, space_of
from lumberyard.store import Location, Store, folder_at, store_at
from lumberyard.store.folder.store import indexes_in
from lumberyard.store.manifest import Manifest, load_manifest, read_manifest
from lumberyard.write import transaction
from lumberyard.write.build import empty_settings, publish_new, with_page_size_for, with_segment_size


def create(
    location: Location,
    windows: Iterable[int] | None = None,
    *,
    basis: BasisKind = "fitted",
    zone: str | None = None,
    overwrite: bool = False,
    segment_samples: int | None = None,
) -> Index:
    """Make an index without series, which appends or a collector can fill, and open it. See `build`."""
    store = store_at(location)
    settings = with_page_size_for(store, empty_settings(windows, basis, zone))
    settings = with_segment_size(settings, segment_samples)
    publish_new(store, overwrite, lambda: Manifest(settings))
    return StoredIndex(store)


def list_indexes(place: str | os.PathLike[str]) -> list[str]:
    """Return the locations of the indexes in a folder, or behind the Thrift server at hbase://host:port."""
    text = os.fspath(place)
    if text.lower().startswith("hbase:"):
        from lumberyard.store.hbase.store import indexes_at

        return indexes_at(text)
    return indexes_in(folder_at(text, "hbase://host:port"))


def info_at(location: Location) -> Info:
    """Return what `Index.info` would, without the time that it takes to load the kernels."""
    return describe(Snapshot.newest(store_at(location)))


def space(location: Location) -> Space:
    """Return how many of an index's stored bytes are live, waiting to be deleted, and reclaimable by `compact`."""
    return space_of(Snapshot.newest(store_at(location)))


def drop_accelerators_at(location: Location) -> None:
    """Do what `Index.drop_accelerators` would, even if the index cannot be opened since one of their files is lost."""
    store = store_at(location)
    read_manifest(store)  # or the lease would create a location that does not exist
    with transaction.transaction(store):
        manifest = load_manifest(store)
        if (plain := manifest.without_accelerators()) != manifest:
            transaction.publish(store, plain)


def drop(location: Location) -> None:
    """Delete an index for good, even a damaged one. A folder keeps any files that are not the index's."""
    droppable(location).drop(transaction.PATIENCE)


def droppable(location: Location) -> Store:
    """Return the store at a location, if it holds an index or what is left of one."""
    store = store_at(location)
    try:
        store.read_manifest()
        is_index = store.holds_leftovers()  # a user's own file may have the manifest's name
    except DamagedIndexError:
        is_index = True
    if not is_index:
        raise LocationError(f"There is no index at {store.location}, so nothing was dropped. See 'lumberyard list'.")
    return store
