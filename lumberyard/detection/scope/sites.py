"""Sites: the detectors that can see the same events, with the clocks of their series lined up."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard.detection.request.detectors import Detector
from lumberyard.search.scope.clocks import clock_offsets
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot


class Site(NamedTuple):
    """Detectors whose detections remove each other.

    The series that no network template uses are one site without a reference. Its keys are the windows' own global
    offsets, so the detections in two series are never near each other.
    """

    reference: Listing | None
    detectors: Sequence[Detector]
    epochs: Ints  # a set of intervals that covers all keys
    shifts: Sequence[Ints]  # for each detector, (epochs, channels): a window's global offset less the key
    allowed: Ints  # the global offsets of the windows that it may use


def find_sites(snapshot: Snapshot, detectors: Sequence[Detector]) -> list[Site]:
    """Return the sites. A plain detector also goes to each network's site, once for each series there."""
    plain = [detector for detector in detectors if not detector.listings]
    sites = []
    taken: list[int] = []
    for members in _connected([detector for detector in detectors if detector.listings]):
        listings = {listing.first_id: listing for detector in members for listing in detector.listings}
        members += [detector._replace(listings=[listing]) for detector in plain for listing in listings.values()]
        sites.append(_network(snapshot, sorted(members, key=lambda detector: detector.template), listings))
        taken += listings
    if plain:
        others = intervals.complement((np.array(taken, np.int64)[:, None] + np.arange(2)) * snapshot.series_spacing)
        plain = [detector._replace(separation=min(detector.separation, snapshot.max_length)) for detector in plain]
        sites.append(Site(None, plain, intervals.EVERYTHING, [np.zeros((1, 1), np.int64)] * len(plain), others))
    return sites


def _connected(detectors: Sequence[Detector]) -> list[list[Detector]]:
    """Group the detectors that share a series, directly or through others."""
    joined_to: dict[int, int] = {}

    def root_of(series_id: int) -> int:
        while series_id in joined_to:
            series_id = joined_to[series_id]
        return series_id

    for detector in detectors:
        first, *others = sorted({root_of(listing.first_id) for listing in detector.listings})
        joined_to |= dict.fromkeys(others, first)
    groups: dict[int, list[Detector]] = {}
    for detector in detectors:
        groups.setdefault(root_of(detector.listings[0].first_id), []).append(detector)
    return list(groups.values())


def _network(snapshot: Snapshot, detectors: Sequence[Detector], listings: dict[int, Listing]) -> Site:
    ((reference, _),) = Counter(detector.listings[0].first_id for detector in detectors).most_common(1)
    pairs = {(one.listings[0].first_id, listing.first_id) for one in detectors for listing in one.listings}
    borders, offsets = clock_offsets(snapshot, listings, reference, pairs)
    spacing = snapshot.series_spacing
    ends = np.concatenate([intervals.EVERYTHING[0, :1], borders + reference * spacing, intervals.EVERYTHING[0, 1:]])

    def shifts_of(detector: Detector) -> Ints:
        ids = [listing.first_id for listing in detector.listings]
        by_clock = np.column_stack([offsets[ids[0], series_id] for series_id in ids])
        return by_clock + (np.array(ids) - reference) * spacing + np.array(detector.lags)

    epochs = np.column_stack([ends[:-1], ends[1:]])
    return Site(listings[reference], detectors, epochs, list(map(shifts_of, detectors)), intervals.EVERYTHING)
