"""Making a new index."""

from collections.abc import Iterable, Sequence
from typing import get_args

import numpy as np

from lumberyard.encoding.basis import BasisKind
from lumberyard.errors import InputError, LocationError
from lumberyard.progress import Progress, ProgressCallback
from lumberyard.series import MIN_LENGTH, Series
from lumberyard.snapshot.catalogue import Listing
from lumberyard.store import Store
from lumberyard.store.manifest import Manifest, Settings
from lumberyard.tree.layout import MAX_WINDOW
from lumberyard.write.catalogue import write_catalogue
from lumberyard.write.segments import Piece, plan_segments, segment_work, write_segment
from lumberyard.write.transaction import transaction

DEFAULT_WINDOWS = (256,)


def choose_settings(series: Sequence[Series], windows: Iterable[int] | None, whole: bool, basis: str) -> Settings:
    if basis not in get_args(BasisKind):
        raise InputError(f"The basis is 'fitted' or 'paa', not {basis!r}.")
    if whole:
        lengths = sorted({one.values.shape[-1] for one in series})
        if len(lengths) > 1:
            raise InputError(
                f"Whole series must have one length, but these have from {lengths[0]} to {lengths[-1]} samples. "
                "Resample them, or index their windows instead."
            )
        if windows is not None and check_windows(windows) != tuple(lengths):
            raise InputError("Whole series are compared at their own length. Leave out the windows.")
        windows = lengths
    return Settings(check_windows(DEFAULT_WINDOWS if windows is None else windows), bool(whole), basis)


def check_windows(windows: Iterable[int]) -> tuple[int, ...]:
    lengths = list(windows) if isinstance(windows, Iterable) else [windows]
    for length in lengths:
        if not isinstance(length, int | np.integer) or not MIN_LENGTH <= length <= MAX_WINDOW:
            raise InputError(
                f"A window or a whole series has from {MIN_LENGTH} to {MAX_WINDOW:,} samples, not {length!r}."
            )
    return tuple(sorted({int(length) for length in lengths}))


def check_vacant(store: Store, overwrite: bool) -> None:
    if store.read_manifest() is not None:
        if not overwrite:
            raise LocationError(
                f"{store.location} already holds an index. Replace it with --overwrite (overwrite=True), "
                "or choose another location."
            )
    elif store.holds_other_data():
        raise LocationError(f"{store.location} holds something that is not an index. Choose a new or empty folder.")


def build_index(
    store: Store,
    series: Sequence[Series],
    settings: Settings,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
) -> None:
    listings, pieces, next_id = [], [], 0
    for one in series:
        listings.append(Listing(next_id, one.name, one.count if one.values.ndim == 2 else None))
        pieces.append(Piece(next_id, 0, np.atleast_2d(one.values) if settings.whole else one.values))
        next_id += one.count
    progress = Progress(segment_work(sum(one.values.size for one in series), settings), on_progress)

    check_vacant(store, overwrite)  # before the lease puts anything there
    with transaction(store):
        check_vacant(store, overwrite)
        segments = tuple(write_segment(store, settings, part, progress) for part in plan_segments(pieces, settings))
        catalogue = write_catalogue(store, settings, listings)
        store.publish(Manifest(settings, next_id, (catalogue,), segments).to_bytes())
