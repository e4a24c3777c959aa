"""Recordings that state their rate: WAV, WFDB and EDF."""

import re
import struct
import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from lumberyard._util.extras import import_extra
from lumberyard._util.times import SECOND, exact_rate, nanoseconds, zone_named
from lumberyard.readers.source import Source
from lumberyard.series import Series

_YEARS = range(1678, 2262)
_WFDB_GAP = "~"  # stands for a segment or a signal file that does not exist


def read_wav(source: Source) -> Iterator[Series]:
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings(record=True) as remarks:
            warnings.simplefilter("always")
            rate, samples = wavfile.read(source.path)
    except (ValueError, struct.error, UnboundLocalError) as error:
        raise source.error(f"it is not a whole WAV file of plain samples ({error}). Save it as PCM.") from error
    if any("EOF" in str(remark.message) for remark in remarks):
        source.warn("it ends sooner than its header says")
    for number, channel in enumerate(np.atleast_2d(samples.T)):
        name = source.name if samples.ndim == 1 else f"{source.name}/{number}"
        yield Series(name, source.reading.scratch.keep_all(channel), rate=exact_rate(rate))


def read_wfdb(source: Source) -> Iterator[Series]:
    """Yield each signal of a record, in the header's physical units."""
    wfdb = import_extra("wfdb", "wfdb")
    try:
        record = wfdb.read_record(source.path.absolute(), layout="expanded")
    except Exception as error:  # it raises plain Exception, among others
        raise source.error(f"it is not a whole WFDB record ({error}). Keep its files in one folder.") from error
    header = record.metadata
    signals = record.signals
    start = _start(source, header.base_datetime)
    leads = _distinct([signal.name or "" for signal in header.signals])
    for lead, values, per_frame in zip(leads, signals.values, signals.samples_per_frame, strict=True):
        rate = exact_rate(header.fs) * per_frame
        yield Series(f"{source.name}/{lead}", source.reading.scratch.keep_all(values), rate=rate, start=start)


def wfdb_headers_by_file(folder: Path) -> dict[str, list[Path]]:
    """Return the headers in a folder, by the name of each signal file that they list.

    The name is the first word of a signal's line. The wfdb extra is not used, since the folder may hold no record.
    """
    headers: dict[str, list[Path]] = {}
    for path in filter(Path.is_file, sorted(folder.glob("[!.]*.hea"))):
        for name in set(re.findall(r"(?m)^[ \t]*(\S+\.dat)\s", path.read_text("utf-8", "replace"))):
            headers.setdefault(name, []).append(path)
    return headers


def wfdb_parts(headers: Sequence[Path]) -> set[Path]:
    """Return the files that are read through these headers: signal files, segments, and second headers of a record."""
    if not headers:
        return set()
    wfdb = import_extra("wfdb", "wfdb")
    parsed = {}
    for path in headers:
        try:
            parsed[path] = wfdb.read_header(path.absolute())
        except Exception:  # `read_wfdb` will say what is wrong with it
            continue
    parts: set[Path] = set()
    records = set()
    # MIMIC has two headers for a record, and only one has a date.
    for path, header in sorted(parsed.items(), key=lambda item: item[1].base_date is None):
        segments = tuple(one for one in getattr(header, "segments", ()) if one.name != _WFDB_GAP)
        signals = tuple(getattr(header, "signals", None) or ())
        parts.update(path.parent / f"{segment.name}.hea" for segment in segments)
        parts.update(path.parent / signal.file_name for signal in signals)
        contents = (path.parent, segments, tuple((one.file_name, one.byte_offset, one.name) for one in signals))
        if contents in records:
            parts.add(path)
        records.add(contents)
    return parts


def read_edf(source: Source) -> Iterator[Series]:
    """Yield each signal of an EDF or BDF file, in physical units."""
    edfio = import_extra("edfio", "edf")
    with source.path.open("rb") as file:
        read = edfio.read_bdf if file.read(1) == b"\xff" else edfio.read_edf
    try:
        with warnings.catch_warnings(record=True) as remarks:
            warnings.simplefilter("always")
            recording = read(source.path, header_encoding="latin-1")  # units are often written with µ
            try:
                start = _start(source, recording.startdatetime)
            except edfio.AnonymizedDateError:
                start = _start(source, None)
            runs = _edf_runs(recording)
            signals = [(one, source.reading.scratch.keep_all(one.data)) for one in recording.signals]
    except (ValueError, IndexError, ArithmeticError, UnboundLocalError) as error:
        raise source.error(f"it is not a whole EDF or BDF file ({error}). Export it again.") from error
    for remark in remarks:
        source.warn(str(remark.message))
    if len(runs) > 1 and start is None:
        start = source.options.first_time() or 0
    for label, (signal, values) in zip(_distinct(recording.labels), signals, strict=True):
        # Labels are much the same for all patients, so several files are kept apart.
        is_bare = source.reading.is_stored(label) if source.reading.is_appending else source.is_alone
        name = label if is_bare else f"{source.name}/{label}"
        rate = exact_rate(signal.sampling_frequency)
        for first, stop, onset in runs:
            samples = values[first * signal.samples_per_data_record : stop * signal.samples_per_data_record]
            yield Series(name, samples, rate=rate, start=None if start is None else start + onset)


def _edf_runs(recording: Any) -> list[tuple[int, int, int]]:
    """Return the first record, the end and the onset in nanoseconds of each run of records without a pause."""
    count = recording.num_data_records
    if not recording.reserved.endswith("+D"):
        return [(0, count, 0)]
    # Each record's annotations begin with its onset. The library has no public way to them.
    annotations = recording._timekeeping_signal.digital.reshape(count, -1)
    onsets = [Fraction(re.split(b"[\x14\x15]", record.tobytes())[0].decode()) for record in annotations]
    duration = Fraction(str(recording.data_record_duration))
    firsts = [0, *(number for number in range(1, count) if onsets[number] != onsets[number - 1] + duration)]
    stops = [*firsts[1:], count]
    return [(first, stop, int((onsets[first] - onsets[0]) * SECOND)) for first, stop in zip(firsts, stops, strict=True)]


def _start(source: Source, local_time: datetime | None) -> int | None:
    """Return a header's time in nanoseconds, or None if it has none that can be stored."""
    if local_time is None:
        return None
    if local_time.year in _YEARS:
        return nanoseconds(local_time, zone_named(source.options.zone) if source.options.zone else None)
    if source.options.start is None:  # MIMIC moves its dates centuries ahead, to hide who the patients are
        source.warn("its date is outside the years 1678 to 2261, so times count from its beginning; see --start")
    return None


def _distinct(labels: Sequence[str]) -> list[str]:
    """Return the labels, with its number after each that is empty or repeated."""
    return [label if label and labels.count(label) == 1 else f"{label}{number}" for number, label in enumerate(labels)]
