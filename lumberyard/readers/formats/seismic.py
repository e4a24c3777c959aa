"""Seismograms: ObsPy's objects, and SAC and SEED files."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.extras import import_extra
from lumberyard._util.times import SECOND, exact_rate
from lumberyard.readers.files.temporary import temporary_file
from lumberyard.readers.numbers import as_numbers
from lumberyard.readers.source import Source
from lumberyard.series import Series

_NO_ID = "..."
_RATE_TOLERANCE = 1e-4  # rates that differ by a smaller share are one rate, as in libmseed
_TICK = 100_000  # nanoseconds: the unit of a miniSEED 2 record's time
_TICKS_A_SECOND = SECOND // _TICK
_SMALLEST_RECORD = 64  # bytes. Every miniSEED 2 record begins at a multiple of this.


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


def read_sac(source: Source) -> Iterator[Series]:
    obspy = import_extra("obspy", "sac")
    try:
        with source.path.open("rb") as file:  # ObsPy takes a path for a glob or a URL
            stream = obspy.read(file, format="SAC", check_compression=False)
    except Exception as error:  # it raises plain Exception, among others
        cause = str(error).partition("\n")[0]
        raise source.error(f"it is not a whole SAC file ({cause}). Save it as binary, evenly sampled.") from error
    return read_traces(source, stream)


@dataclass
class _Run:
    """Records of one channel that follow each other on one clock."""

    start: int
    rate: float
    records: list[Array]
    samples: int = 0

    def has_rate(self, rate: float) -> bool:
        return abs(rate / self.rate - 1) < _RATE_TOLERANCE

    def goes_on_at(self, time: int) -> bool:
        """Return whether the next sample is due at this time. A clock that drifts further starts a new run."""
        step = SECOND / self.rate
        return abs(time - self.start - self.samples * step) <= min(max(step / 100, _TICK), step / 4)


def read_miniseed(source: Source) -> Iterator[Series]:
    """Yield the runs of each channel, with channels in the file's order. Full SEED's other headers are passed over."""
    pymseed = import_extra("pymseed", "miniseed")
    channels: dict[str, list[_Run]] = {}
    bytes_read = 0
    try:
        with (
            _with_valid_times(source.path) as path,
            pymseed.MS3Record.from_file(path, unpack_data=True, skip_not_data=True) as records,
        ):
            for record in records:
                bytes_read += record.reclen
                _add_record(channels.setdefault(record.sourceid, []), record)
    except (pymseed.PymseedError, ValueError) as error:
        raise source.error(f"it is not whole miniSEED ({error}). Fetch it again.") from error
    if skipped := source.path.stat().st_size - bytes_read:
        source.warn(f"passed over {skipped:,} bytes that are no whole data records")
    for identifier, runs in channels.items():
        name = ".".join(pymseed.sourceid2nslc(identifier))
        if not runs:
            source.warn(f"ignored {name}, which is a log")
        for run in runs:
            values = source.reading.scratch.keep_all(np.concatenate(run.records))
            run.records.clear()
            yield Series(name, values, rate=exact_rate(run.rate), start=run.start)


def _add_record(runs: list[_Run], record: Any) -> None:
    # Each property of a record is slow to read, so each is read once.
    values = np.array(record.datasamples)  # a copy, since the next record overwrites these
    rate = record.samprate
    start = record.starttime
    is_text_or_empty = values.itemsize == 1
    if is_text_or_empty or not rate:
        return
    has_same_rate = bool(runs) and runs[-1].has_rate(rate)
    if not (has_same_rate and runs[-1].goes_on_at(start)):
        runs.append(_Run(start, runs[-1].rate if has_same_rate else rate, []))
    runs[-1].records.append(values)
    runs[-1].samples += len(values)


@contextmanager
def _with_valid_times(path: Path) -> Iterator[Path]:
    """Yield the file, or a mended copy if a digitiser wrote 10,000 ticks for a whole second, which libmseed refuses."""
    content = np.fromfile(path, np.uint8)
    heads = content[: len(content) // _SMALLEST_RECORD * _SMALLEST_RECORD].reshape(-1, _SMALLEST_RECORD)
    is_mended = False
    for order in "><":
        for row in np.flatnonzero(heads.view(f"{order}u2")[:, 14] == _TICKS_A_SECOND):
            head = heads[row].data
            layout = f"{order}HHBBBxH"
            if not (head[:6].tobytes().isdigit() and head[6] in b"DRQM"):
                continue
            year, day, hour, minute, second, _ = struct.unpack_from(layout, head, 20)
            time = datetime(year, 1, 1) + timedelta(day - 1, hours=hour, minutes=minute, seconds=second + 1)
            day = time.timetuple().tm_yday
            struct.pack_into(layout, head, 20, time.year, day, time.hour, time.minute, time.second, 0)
            is_mended = True
    if not is_mended:
        yield path.absolute()
        return
    with temporary_file([content.data]) as copy:
        yield copy
