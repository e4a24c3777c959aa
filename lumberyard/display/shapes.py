"""Reading the samples behind the rows of an answer, from the index that gave it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.times import SECOND
from lumberyard.correlation.related import Related
from lumberyard.detection.detections import Detections
from lumberyard.discovery.questions.answers import Anomalies, Discords, Motifs, Regimes
from lumberyard.errors import LumberyardError
from lumberyard.index import Index
from lumberyard.questions.answer import Answer

Shapes = dict[str, Callable[[Any], Array]]  # for each heading, a function from a row to its samples

_REGIME_CONTEXT = 4  # windows on each side of a change


def origin_of(answer: Answer) -> tuple[Index, Any]:
    """Return the index that gave an answer, and the question that it was asked."""
    if answer.origin is None:
        raise LumberyardError("A copied or pickled answer has no samples. Open the index and ask it again.")
    return answer.origin


def shapes_of(answer: Answer) -> Shapes:
    """Return the stretches that show what each row of an answer has found."""
    match answer:
        case Discords() | Motifs():
            return {
                "shape": lambda row: read_window(answer, row.series, row.start, answer.length),
                "neighbor": lambda row: read_window(answer, row.neighbor_series, row.neighbor_start, answer.length),
            }
        case Anomalies():
            return {"shape": lambda row: read_window(answer, row.series, row.start, row.length)}
        case Regimes():
            span = _REGIME_CONTEXT * answer.length
            return {
                "before": lambda row: read_around(answer, answer.series, row.start - span, row.start)[1],
                "after": lambda row: read_around(answer, answer.series, row.start, row.start + span)[1],
            }
        case Detections():
            return {"shape": lambda row: read_around(answer, row.series, row.start, row.start + row.length)[1]}
        case Related():
            return {"shape": lambda row: read_related(answer, row.series, row.lag)}
    return {}


def read_window(answer: Answer, name: str, start: int, length: int) -> Array:
    """Return a window's samples, with a column for each channel if the question had several."""
    index, question = origin_of(answer)
    if not question.channels:
        return index.read(name, start, start + length)
    return index.pattern(name, start, start + length, channels=question.channels).values


def read_around(answer: Answer, name: str, start: int, stop: int) -> tuple[range, Array]:
    """Return the numbers and the values of those samples of a stretch that the series has."""
    index, _ = origin_of(answer)
    stored = index.stretch(name)
    first = min(max(start, stored.start), stored.stop)
    samples = range(first, max(min(stop, stored.stop), first))
    return samples, index.read(name, samples.start, samples.stop)


def read_related(answer: Related, name: str, lag: int) -> Array:
    """Return a series' samples over the times of the stretch that was asked about, shifted by a lag."""
    index, question = origin_of(answer)
    asked = index.stretch(question.name, question.start, question.stop)
    timeline = index.series_info(question.name).timeline
    other = index.series_info(name).timeline
    ends = np.array([asked.start, asked.stop])
    if timeline and other and answer.step:
        ends = other.samples_at(timeline.times_of(ends) + round(lag * answer.step * SECOND))
    else:
        ends += lag
    return read_around(answer, name, *ends.tolist())[1]
