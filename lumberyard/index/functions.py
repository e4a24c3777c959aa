"""The functions that make, copy and check an index at a location."""

from collections.abc import Iterable
from typing import Any

from lumberyard._util.progress import ProgressCallback
from lumberyard._util.times import Duration
from lumberyard.encoding.basis import BasisKind
from lumberyard.index.interface import Index, check_reading
from lumberyard.index.stored import StoredIndex
from lumberyard.numerics.bandpass import Band
from lumberyard.readers import Data, ReadOptions, Survey, read_series
from lumberyard.store import Location, Store, store_at
from lumberyard.store.manifest import Settings
from lumberyard.store.memory import MemoryStore
from lumberyard.write.build import build_index, check_vacant, choose_settings, with_page_size_for, with_segment_size
from lumberyard.write.check import find_damage
from lumberyard.write.copy import copy_index


def build(
    location: Location | None,
    data: Data,
    windows: Iterable[int | Duration] | None = None,
    *,
    whole: bool = False,
    basis: BasisKind = "fitted",
    bandpass: Band | None = None,
    overwrite: bool = False,
    segment_samples: int | None = None,
    progress: ProgressCallback | None = None,
    **reading: Any,
) -> Index:
    """Store series in a new index, and open it.

    Args:
        location: A folder that is new or empty, or hbase://host:port/name. None keeps the index in memory.
        data: A mapping from names to arrays, one array, a DataFrame, or the paths of files and folders.
        windows: The pattern lengths that get a tree, which makes them faster: in samples, or as durations such as
            "6s". The default is [256], or none for under 65,536 samples in memory.
        whole: Compare series whole. Each row of a matrix is one.
        basis: "fitted" learns the symbols from the data. "paa" is classic iSAX, with Gaussian breakpoints.
        bandpass: Store the series filtered to this band, in Hz.
        overwrite: Replace an index at the location. It keeps answering until the new one is complete.
        segment_samples: The most samples in a segment. The default is 67M. Tests lower it to get many segments.
        progress: Called with the share of the work that is done.
        reading: How to read the data, such as `rate` and `start` for arrays, or `zone`. See `ReadOptions`.
    """
    check_reading(data, reading)
    store = _new_store(location)
    check_vacant(store, overwrite)  # before a long read
    surveyed = data if isinstance(data, Survey) else survey(data, whole=whole, **reading)
    if location is None and windows is None and not whole and _is_small(surveyed):
        windows = ()
    settings = with_page_size_for(store, choose_settings(surveyed, windows, whole, basis, bandpass))
    build_index(store, surveyed, with_segment_size(settings, segment_samples), overwrite, progress)
    return StoredIndex(store)


def survey(data: Data, *, whole: bool = False, **reading: Any) -> Survey:
    """Read data as `build` would, and store nothing. The result has `outlines`, and `build` takes it as its data."""
    return read_series(data, whole, ReadOptions(**reading))


def copy(
    source: Location | Index,
    target: Location | None,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Index:
    """Copy an index to another location, in either store, and open the copy. A target of None is in memory."""
    store = _new_store(target)
    copy_index(source.snapshot.store if isinstance(source, Index) else store_at(source), store, overwrite, progress)
    return StoredIndex(store)


def check(location: Location, progress: ProgressCallback | None = None) -> list[str]:
    """Verify every checksum, summary and tree. Returns a sentence for each fault, even if the index does not open."""
    return find_damage(store_at(location), progress)


def _new_store(location: Location | None) -> Store:
    return MemoryStore() if location is None else store_at(location)


def _is_small(surveyed: Survey) -> bool:
    """Whether a scan is so quick that building a tree would take longer than most questions."""
    return sum(len(series.values) * series.count for series in surveyed.series) < Settings.tail_samples
