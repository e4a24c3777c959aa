"""ObsPy's `Trace` and `Stream` objects."""

from collections.abc import Iterator
from typing import Any

from lumberyard.readers.numbers import as_numbers
from lumberyard.readers.source import Source
from lumberyard.series import Series
from lumberyard.times import exact_rate

_NO_ID = "..."


def read_traces(source: Source, data: Any) -> Iterator[Series]:
    """Yield a series for each trace, named by its id. ObsPy's defaults for an id, a start and a rate mean none."""
    traces = [data] if hasattr(data, "stats") else list(data)
    for number, trace in enumerate(traces):
        name = trace.id
        if name == _NO_ID:
            name = source.name if len(traces) == 1 else f"{source.name}/{number}"
        if not trace.stats.sampling_rate:
            source.warn(f"ignored {name}, which is a log")
            continue
        start = trace.stats.starttime.ns or None
        has_rate = start is not None or trace.stats.sampling_rate != 1
        rate = exact_rate(trace.stats.sampling_rate) if has_rate else None
        yield Series(name, as_numbers(f"Trace {name!r}", trace.data), rate=rate, start=start)
