"""Making a pattern comparable with the stored samples: its columns paired with channels, resampled, and filtered."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from lumberyard._util.arrays import Floats
from lumberyard._util.times import Moment, duration_text, exact_rate
from lumberyard.errors import InputError
from lumberyard.numerics.bandpass import Bandpass
from lumberyard.search.request import signal
from lumberyard.search.request.options import Options
from lumberyard.search.request.pairing import columns_for, default_channels
from lumberyard.search.request.pattern import MAX_LENGTH, Pattern
from lumberyard.search.scope.selection import Filters, Selector
from lumberyard.search.scope.steps import Sampling, samples_in
from lumberyard.series import MIN_LENGTH
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.tags import Where

_REMOTE_BATCH = 32  # patterns between two looks at the size of the page cache
_LOCAL_BATCH = 250  # so that queries die young. Many old objects would set off a full garbage collection.
_MAX_UPSAMPLING = 100  # more suggests a wrong unit of time, and makes up nearly all of the pattern
_MIN_RESAMPLED_LENGTH = 16  # a shorter version matches so well by chance that it would crowd out the longer ones


class Request(NamedTuple):
    """A pattern as it will be compared, and what it is compared with."""

    values: Floats
    options: Options
    filters: Filters
    source: int | None = None  # the global offset of the window that it was taken from, which is no match
    notes: tuple[str, ...] = ()  # what was done to it, for the answer to say
    is_filtered: bool = False  # whether it was passed through the index's band-pass


def prepare(
    pattern: Pattern, options: Options, selector: Selector, is_stored: Callable[[Request], bool]
) -> list[Request]:
    """Return the requests for a pattern: one, or one for each step if the series differ in theirs.

    `is_stored` tells whether the index holds a copy of a request's pattern. Such a pattern is left as it is.
    """
    snapshot = selector.snapshot
    request = _paired(pattern, options, snapshot)
    if durations := options.durations():
        samplings = selector.samplings(request.filters)
        lengths: dict[str, Any] = {name: samples_in(duration, samplings) for name, duration in durations.items()}
        request = request._replace(options=replace(options, **lengths))
    requests = [request]
    if pattern.step and options.resample_pattern:
        requests = _at_each_step(request, pattern.step, selector, is_stored)
    if _may_filter(options, snapshot) and pattern.source is None:
        requests = [_filtered(version, snapshot, is_stored) for version in requests]
    return requests


def prepare_all(
    patterns: Sequence[Pattern], options: Options, selector: Selector, is_stored: Callable[[Request], bool]
) -> list[list[Request]]:
    """Return what `prepare` does for each pattern. Bare arrays of one shape share all but their values."""
    may_filter = _may_filter(options, selector.snapshot)
    alike: dict[tuple[int, ...], tuple[Any, ...]] = {}  # the later fields of a request
    by_pattern = []
    for pattern in patterns:
        values, step, headings, lags, source = pattern
        if may_filter or step or headings or lags or source is not None:
            by_pattern.append(prepare(pattern, options, selector, is_stored))
            continue
        if values.shape not in alike:
            alike[values.shape] = prepare(pattern, options, selector, is_stored)[0][1:]
        by_pattern.append([Request(values, *alike[values.shape])])
    return by_pattern


def _may_filter(options: Options, snapshot: Snapshot) -> bool:
    return bool(snapshot.settings.bandpass if options.filter_pattern is None else options.filter_pattern)


def batches_of(requests: Sequence[Request], snapshot: Snapshot, local_size: int = _LOCAL_BATCH) -> Iterator[list[int]]:
    """Yield the requests' numbers, in batches that have the same options and filters."""
    if len(requests) == 1:
        yield [0]
        return
    size = _REMOTE_BATCH if snapshot.store.is_remote else local_size
    groups: dict[tuple[Filters, Options], list[int]] = defaultdict(list)
    for key, numbers in groupby(range(len(requests)), lambda one: (requests[one].filters, requests[one].options)):
        groups[key] += numbers  # hashing the key of each request would take longer than comparing it
    for group in groups.values():
        yield from (group[first : first + size] for first in range(0, len(group), size))


def _paired(pattern: Pattern, options: Options, snapshot: Snapshot) -> Request:
    """Return the request with the pattern's columns, and their own lags, in the order of the channels."""
    values = pattern.values
    channels = options.channels
    lags = pattern.lags
    notes: tuple[str, ...] = ()
    has_headings = len(pattern.headings) > 1
    if has_headings and not channels:
        channels = default_channels(pattern.headings, snapshot.catalogue)
    if has_headings and channels:
        columns = columns_for(channels, pattern.headings)
        values = values[:, columns] if len(columns) > 1 else values[:, columns[0]]
        lags = tuple(lags[column] for column in columns) if lags else ()
        paired = [(pattern.headings[column], channel) for column, channel in zip(columns, channels, strict=False)]
        if columns != sorted(columns) and any(heading != channel for heading, channel in paired):
            pairs = ", ".join(f"{heading!r} with {channel!r}" for heading, channel in paired)
            notes += (f"The pattern's columns were paired by their headings: {pairs}.",)
    if len(set(lags)) > 1 and not options.lags and not snapshot.settings.whole:
        lags = tuple(lag - lags[0] for lag in lags)
        notes += (f"The pattern's channels start at different times, so their lags are {list(lags)} samples.",)
    else:
        lags = tuple(options.lags or ())

    filters = Filters(
        length=len(values),
        channel_count=values.size // len(values),
        series=options.series,
        where=cast("Where | None", options.where),
        since=options.since,
        until=options.until,
        every=cast("int | str | None", options.every),  # as it is once checked
        period_origin=_period_origin(pattern, options, snapshot) if options.every else None,
        channels=channels,
        lags=lags,
    )
    return Request(values, options, filters, pattern.source, notes)


def _period_origin(pattern: Pattern, options: Options, snapshot: Snapshot) -> Moment | None:
    """Return where the periods of `every` count from: the pattern's source if it has one, or else `since`."""
    if pattern.source is None:
        return options.since
    series_id, start = divmod(pattern.source, snapshot.series_spacing)
    time = snapshot.label_of(series_id, start)[1]
    return start if time is None or isinstance(options.every, int) else time


def _at_each_step(
    request: Request, step: Fraction, selector: Selector, is_stored: Callable[[Request], bool]
) -> list[Request]:
    """Return a version of the request for each step that the series have. The one nearest the pattern's is first."""
    whole_length = selector.snapshot.settings.whole_length
    if len(request.values) == whole_length:
        return [request]
    samplings = selector.samplings(request.filters)
    unfitting = {sampling for sampling in samplings if not sampling.fits(step)}
    if not unfitting:
        return [request]
    # The step of a piece of an irregular series may be far from that of the whole.
    if request.source is None and not all(sampling.is_regular for sampling in unfitting) and is_stored(request):
        unfitting = {sampling for sampling in unfitting if sampling.is_regular}

    by_step = _group_by_step(samplings, unfitting, step)
    lengths = {new_step: signal.resampled_length(len(request.values), step / new_step) for new_step in by_step}

    def usable_steps(min_length: int) -> list[Fraction]:
        allowed = [whole_length] if whole_length else range(min_length, MAX_LENGTH + 1)
        return [
            new_step
            for new_step, length in lengths.items()
            if new_step == step or (length in allowed and step / new_step <= _MAX_UPSAMPLING)
        ]

    usable = usable_steps(_MIN_RESAMPLED_LENGTH) or usable_steps(MIN_LENGTH)[:1]
    left_out = [
        f"{duration_text(new_step)}, where it would have {length:,} samples"
        for new_step, length in lengths.items()
        if new_step not in usable
    ]
    cause = f"The pattern has a step of {duration_text(step)}, and cannot be brought to that of"
    if not usable:
        raise InputError(
            f"{cause} the series, {left_out[0]}. Check its times, or compare it sample for sample with "
            "--no-resample-pattern (resample_pattern=False)."
        )
    versions: list[Request] = []
    for new_step in usable:
        filters = request.filters._replace(samplings=frozenset(by_step[new_step]) if len(by_step) > 1 else None)
        version = request._replace(filters=filters)
        if new_step != step:
            version = _resampled(version, step, new_step, versions[0] if versions else None)
        versions.append(version)
    if left_out:
        note = f"{cause} some series, which were left out: {'; '.join(left_out[:3])}."
        versions[0] = versions[0]._replace(notes=(*versions[0].notes, note))
    return versions


def _group_by_step(
    samplings: Sequence[Sampling], unfitting: set[Sampling], step: Fraction
) -> dict[Fraction, list[Sampling]]:
    """Return the steps to compare a pattern at, nearest to its own first, each with the samplings that it serves."""
    fitting = [sampling for sampling in samplings if sampling not in unfitting]
    by_step = {step: fitting} if fitting else {}
    others = [(sampling.step, sampling) for sampling in samplings if sampling.step and sampling in unfitting]
    for other_step, sampling in sorted(others, key=lambda pair: abs(math.log(pair[0] / step))):
        new_step = next(filter(sampling.fits, by_step), other_step)
        by_step.setdefault(new_step, []).append(sampling)
    return by_step


def _resampled(request: Request, step: Fraction, new_step: Fraction, first: Request | None) -> Request:
    """Return the request for the series with another step. Options count the samples of the `first` version."""
    options = request.options
    filters = request.filters
    values = signal.resampled(request.values, step / new_step)
    scale = len(values) / len(first.values) if first else 1
    if first:
        options = replace(
            options,
            radius=options.radius and options.radius * math.sqrt(scale),
            exclusion=options.exclusion and round(options.exclusion_for(len(first.values)) * scale),
            dtw=options.dtw and round(options.band * scale),
        )
    lag_scale = Fraction(scale) if options.lags else step / new_step  # the pattern's own lags are in its own steps
    filters = filters._replace(length=len(values), lags=tuple(round(lag * lag_scale) for lag in filters.lags))
    note = (
        f"The pattern has a step of {duration_text(step)}, so it was resampled to {len(values):,} samples "
        f"for series with a step of {duration_text(new_step)}."
    )
    return Request(values, options, filters, request.source, (*request.notes, note))


def _filtered(request: Request, snapshot: Snapshot, is_stored: Callable[[Request], bool]) -> Request:
    """Return the request with its pattern band-passed, if that was asked for or the pattern is clearly unfiltered."""
    band = snapshot.settings.bandpass
    options = request.options
    if band is None or snapshot.settings.rate is None:
        raise InputError("This index was built without a band-pass, so there is none to apply to the pattern.")
    rate = exact_rate(snapshot.settings.rate)
    notes = request.notes
    if options.filter_pattern is None:
        if not signal.is_mostly_outside(request.values, band, rate, not options.normalize) or is_stored(request):
            return request
        notes += (
            f"The pattern's energy lies mostly outside the index's band of {band[0]:g} to {band[1]:g} Hz, "
            "so it was filtered as the series were.",
        )
    filtered = Bandpass(band, rate).apply(np.atleast_2d(request.values.T))
    return request._replace(values=filtered.T.reshape(request.values.shape), notes=notes, is_filtered=True)
