"""What `detect` returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Floats, Ints
from lumberyard.detection.scanning.choosing import Contenders
from lumberyard.detection.scope.sites import Site
from lumberyard.questions.answer import Answer, Texts, Times, column
from lumberyard.questions.lookups import labels_of
from lumberyard.snapshot.snapshot import Snapshot


@dataclass(eq=False, repr=False)
class Detections(Answer):
    """Each event once, in order of series and start."""

    labels: Texts = column("label")
    templates: Ints = column("template")  # the number of the best template among those of its label
    names: Texts = column("series")  # of the first channel, as are the start, the time and the id
    starts: Ints = column("start")
    times: Times = column("time")
    lengths: Ints = column("length")  # in the samples of that series, to whose step the template was fitted
    correlations: Floats = column("correlation")  # the weighted mean over the channels that have data
    thresholds: Floats = column("threshold")  # the correlation that it had to reach
    amplitudes: Floats = column("amplitude")  # the factor that makes the template fit best, by least squares
    channel_correlations: NDArray[np.object_] = column("channels")  # by series' name; None for one without data
    ids: Ints = column("id")


def detections_of(snapshot: Snapshot, labels: Sequence[str], found: Sequence[tuple[Site, Contenders]]) -> Detections:
    """Return the detections of all sites, in order of series and start."""
    nothing = np.empty(0, np.int64), np.empty(0)
    parts = [(*nothing[:1] * 4, *nothing[1:] * 3)]
    by_name: list[dict[str, float | None] | None] = []
    for site, chosen in found:
        ids, starts = _first_windows(snapshot, site, chosen)
        templates = np.array([detector.template for detector in site.detectors])[chosen.detectors]
        lengths = np.array([len(detector.patterns[0]) for detector in site.detectors])[chosen.detectors]
        parts.append((ids, starts, lengths, templates, chosen.correlations, chosen.thresholds, chosen.amplitudes))
        by_name += _channels_by_name(site, chosen)
    columns = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
    order = np.lexsort((columns[1], columns[0]))
    ids, starts, lengths, templates, correlations, thresholds, amplitudes = (array[order] for array in columns)
    names, times = labels_of(snapshot, ids, starts)
    channels = [
        by_name[row] or {name: value}
        for row, name, value in zip(order.tolist(), names, correlations.tolist(), strict=True)
    ]
    return Detections(
        labels=np.array(labels, object)[templates],
        templates=np.array(_numbers_among_equals(labels))[templates],
        names=names,
        starts=starts,
        times=times,
        lengths=lengths,
        correlations=correlations,
        thresholds=thresholds,
        amplitudes=amplitudes,
        channel_correlations=np.fromiter(channels, object),
        ids=ids,
    )


def _first_windows(snapshot: Snapshot, site: Site, chosen: Contenders) -> tuple[Ints, Ints]:
    """Return the id and the start of each detection's first channel, which may have no sample there."""
    if site.reference is None:
        return np.divmod(chosen.keys, snapshot.series_spacing)
    ids = np.array([detector.listings[0].first_id for detector in site.detectors])[chosen.detectors]
    shifts = np.array([shifts[:, 0] for shifts in site.shifts])
    epochs = site.epochs[:, 1].searchsorted(chosen.keys, "right")
    return ids, chosen.keys + shifts[chosen.detectors, epochs] - ids * snapshot.series_spacing


def _channels_by_name(site: Site, chosen: Contenders) -> list[dict[str, float | None] | None]:
    """Return each detection's correlations by series, or None for a plain one. A series' second channel is NAME#2."""
    if site.reference is None:
        return [None] * len(chosen.keys)
    headings = []
    for detector in site.detectors:
        names = [listing.name_of(listing.first_id) for listing in detector.listings]
        numbers = _numbers_among_equals(names)
        headings.append(
            [f"{name}#{number + 1}" if number else name for name, number in zip(names, numbers, strict=True)]
        )
    values = np.where(np.isnan(chosen.channel_correlations), np.array(None), chosen.channel_correlations).tolist()
    return [
        dict(zip(headings[number], row, strict=False))
        for number, row in zip(chosen.detectors.tolist(), values, strict=True)
    ]


def _numbers_among_equals(words: Sequence[str]) -> list[int]:
    """Return, for each word, how often it has come before."""
    counts = Counter[str]()
    numbers = []
    for word in words:
        numbers.append(counts[word])
        counts[word] += 1
    return numbers
