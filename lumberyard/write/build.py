"""Making a new index, which is an append to an empty one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import get_args

from lumberyard._util.checks import whole_number
from lumberyard._util.garbage import only_young_collections
from lumberyard._util.interrupts import interruptible
from lumberyard._util.progress import ProgressCallback
from lumberyard._util.times import Duration, Rate, exact_rate
from lumberyard.encoding.basis import BasisKind
from lumberyard.errors import InputError, LocationError
from lumberyard.numerics.bandpass import Band
from lumberyard.readers import ReadOptions, Survey
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store
from lumberyard.store.manifest import Attachment, Manifest, Settings
from lumberyard.timing.clock import Clock
from lumberyard.write.append import append
from lumberyard.write.change_windows import check_windows
from lumberyard.write.ingest.planning import AppendPlan, plan_writes
from lumberyard.write.transaction import publish, transaction

DEFAULT_WINDOWS = (256,)
_REMOTE_PAGE_BYTES = 1 << 12


def choose_settings(
    surveyed: Survey, windows: Iterable[int | Duration] | None, whole: bool, basis: str, bandpass: Band | None = None
) -> Settings:
    """Check a build's options against its data, and return the settings that the index keeps for life."""
    _check_basis(basis)
    if whole:
        windows = _whole_lengths(surveyed, windows)
    lengths_with_trees = check_windows(DEFAULT_WINDOWS if windows is None else windows, _clocks_of(surveyed))
    rate = None if surveyed.options.rate is None else exact_rate(surveyed.options.rate)
    if bandpass is not None:
        clock = surveyed.options.numberer().as_new(surveyed.series[0]).clock
        if clock and clock.is_regular:
            rate = clock.rate
    return Settings(
        lengths_with_trees,
        bool(whole),
        basis,
        None if rate is None else str(rate),
        any(series.is_dated for series in surveyed.series),
        _check_band(bandpass, rate),
        surveyed.options.zone,
        surveyed.labels,
        surveyed.options.timing(),
    )


def empty_settings(windows: Iterable[int] | None, basis: str, zone: str | None) -> Settings:
    """Return the settings of an index without series. It is dated, as a collector's points are."""
    _check_basis(basis)
    lengths_with_trees = check_windows(DEFAULT_WINDOWS if windows is None else windows)
    return Settings(lengths_with_trees, basis=basis, is_dated=True, zone=ReadOptions(zone=zone).zone)


def with_first_data(snapshot: Snapshot, surveyed: Survey) -> Snapshot:
    """Return the snapshot to append to. If it has never had a series, it remembers of these what a build would."""
    settings = snapshot.settings
    if snapshot.manifest.next_id or not surveyed.series:
        return snapshot
    built = choose_settings(surveyed, settings.windows, settings.whole, settings.basis)
    remembered = {name: getattr(built, name) for name in ("rate", "is_dated", "zone", "labels", "timing")}
    return Snapshot(snapshot.store, replace(snapshot.manifest, settings=replace(settings, **remembered)))


def _clocks_of(surveyed: Survey) -> Iterator[Clock | None]:
    numberer = surveyed.options.numberer()
    for series in surveyed.series:
        yield numberer.as_new(series, whole=series.values.ndim == 2).clock


def _check_basis(basis: str) -> None:
    if basis not in get_args(BasisKind):
        raise InputError(f"The basis is 'fitted' or 'paa', not {basis!r}.")


def _whole_lengths(surveyed: Survey, windows: Iterable[int | Duration] | None) -> list[int]:
    """Return a list of the one length that whole series must share. Any `windows` must say the same."""
    numberer = surveyed.options.numberer()
    lengths = sorted({numberer.as_new(series, whole=True).numbering.stop for series in surveyed.series})
    if len(lengths) > 1:
        raise InputError(
            f"Whole series must have one length, but these have from {lengths[0]} to {lengths[-1]} samples. "
            "Resample them, or index their windows instead."
        )
    if windows is not None and check_windows(windows, _clocks_of(surveyed)) != tuple(lengths):
        raise InputError("Whole series are compared at their own length. Leave out the windows.")
    return lengths


def with_page_size_for(store: Store, settings: Settings) -> Settings:
    """Return the settings with a page size that suits the store.

    Over a network, each of a window search's many candidates costs a page, so pages are small. Whole series have few
    candidates.
    """
    return replace(settings, page_bytes=_REMOTE_PAGE_BYTES) if store.is_remote and not settings.whole else settings


def with_segment_size(settings: Settings, samples: int | None) -> Settings:
    """Return the settings with a lower cap on a segment, if one is given. A segment that is full always gets trees."""
    if samples is None:
        return settings
    samples = whole_number("segment_samples", samples, 1, Settings.segment_samples)
    return replace(settings, segment_samples=samples, tail_samples=min(settings.tail_samples, -(-samples // 2)))


def _check_band(band: Band | None, rate: Rate | None) -> Band | None:
    if band is None:
        return None
    if rate is None:
        raise InputError(
            "A band-pass is in Hz, so it needs the samples a second. Give them with --rate (rate=), or use --resample."
        )
    try:
        low, high = map(float, band)
    except (TypeError, ValueError) as error:
        raise InputError(f"A band-pass is two frequencies in Hz, such as (2, 15); not {band!r}.") from error
    return low, high


def check_vacant(store: Store, overwrite: bool) -> None:
    """Refuse a location that holds other data, or an index that may not be overwritten."""
    if store.read_manifest() is not None:
        if not overwrite:
            raise LocationError(
                f"{store.location} already holds an index. Add to it with 'append', replace it with --overwrite "
                "(overwrite=True), or choose another location."
            )
    elif store.holds_other_data():
        raise LocationError(f"{store.location} holds something that is not an index. Choose a new or empty one.")


@interruptible
@only_young_collections()
def build_index(
    store: Store,
    surveyed: Survey,
    settings: Settings,
    overwrite: bool = False,
    on_progress: ProgressCallback | None = None,
    attach: Callable[[], Attachment] | None = None,
) -> None:
    """Store the surveyed series as a new index.

    `attach` writes an application's own blobs, which are published in the same step as the series.
    """
    empty = Snapshot(store, Manifest(settings))
    # Refuse what can be refused before the lease puts anything there.
    plan = AppendPlan(empty, plan_writes(empty, surveyed))

    def write() -> Manifest:
        manifest = append(plan, on_progress=on_progress)
        return replace(manifest, attachment=attach() if attach else None)

    publish_new(store, overwrite, write)


def publish_new(store: Store, overwrite: bool, write: Callable[[], Manifest]) -> None:
    """Take the lease on a vacant location, and publish the manifest that `write` returns."""
    check_vacant(store, overwrite)
    with transaction(store):
        check_vacant(store, overwrite)  # again, since another writer may have had the lease first
        publish(store, write())
