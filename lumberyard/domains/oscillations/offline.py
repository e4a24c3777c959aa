"""Finding the episodes in stored data, as opposed to a live feed."""

import logging
from typing import Any

from lumberyard._util.threads import parallel_map
from lumberyard._util.times import Moment, iso_text
from lumberyard.domains.oscillations.criteria import Criteria
from lumberyard.domains.oscillations.detector import Detector
from lumberyard.domains.oscillations.episodes import Episode
from lumberyard.domains.oscillations.recordings import Names, Recording, between, recordings_of
from lumberyard.errors import InputError
from lumberyard.index import Index
from lumberyard.readers import Data


def find_oscillations(
    data: Data | Index,
    *,
    series: Names = None,
    since: Moment | None = None,
    until: Moment | None = None,
    frequencies: tuple[float, float] | None = None,
    min_ratio: float | None = None,
    min_amplitude: float | None = None,
    min_correlation: float = Criteria.min_correlation,
    **reading: Any,
) -> list[Episode]:
    """Return the growing, sustained and damped oscillations in some series, in the order of their starts.

    Args:
        data: An open index, or anything that `lumberyard.build` takes.
        series: Names or shell patterns of the series to search.
        since: Search from this time or sample on...
        until: ...and before this one.
        frequencies: The lowest and the highest, in Hz. The default follows from each series' rate.
        min_ratio: The least amplitude, in multiples of the ambient level. The default is 4, without `min_amplitude`.
        min_amplitude: The least amplitude, in the series' unit.
        min_correlation: The lowest correlation of a window with its nearest pattern.
        reading: How to read the data, such as `rate` for arrays. See `ReadOptions`.
    """
    criteria = Criteria(frequencies, min_ratio, min_amplitude, min_correlation)
    recordings, calendar = recordings_of(data, series, reading)
    chosen = between(recordings, calendar, since, until)
    if (since, until) != (None, None) and not any(samples for _, samples in chosen):
        raise InputError(
            "No series has samples in that time. Check --since and --until; "
            f"times without a zone are in {calendar.zone or 'UTC'}."
        )

    def search(choice: tuple[Recording, range]) -> list[Episode]:
        recording, samples = choice
        detector = Detector(recording.name, recording.timeline, criteria, samples.start)
        detector.learn_ambient(recording.chunks, recording.samples.start)
        return [one for chunk in recording.chunks(samples) for one in detector.feed(*chunk)] + detector.finish()

    eras = [era for recording, samples in chosen for era in _searchable_eras(recording, samples, criteria)]
    found = [episode for episodes in parallel_map(search, eras) for episode in episodes]
    return sorted(found, key=lambda episode: (episode.start_time, episode.series, episode.frequency))


def _searchable_eras(recording: Recording, samples: range, criteria: Criteria) -> list[tuple[Recording, range]]:
    """Return each stretch of one step that has some of these samples, with the samples that it has.

    A stretch that is irregular, or whose rate cannot show the frequencies, is left out with a warning. If that leaves
    none, the series is refused.
    """
    searchable = []
    left_out = []
    for era in recording.eras():
        wanted = era.within(samples.start, samples.stop)
        if not wanted:
            continue
        try:
            era.check_regular()
            criteria.octaves(float(era.timeline.clock.rate), era.name)
            searchable.append((era, wanted))
        except InputError as error:
            left_out.append((wanted, error))
    if left_out and not searchable:
        raise left_out[0][1]
    for wanted, reason in left_out:
        first, last = (iso_text(recording.timeline.time_of(sample)) for sample in (wanted[0], wanted[-1]))
        logging.getLogger("lumberyard").warning("Left out the stretch from %s to %s. %s", first, last, reason)
    return searchable
