"""Recordings that state their rate: WAV, WFDB and miniSEED."""

import struct
import warnings
from collections.abc import Iterator

import numpy as np

from lumberyard.extras import import_extra
from lumberyard.readers.source import Source
from lumberyard.series import Series
from lumberyard.times import exact_rate, nanoseconds, zone_named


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
    """Values are in the header's physical units."""
    wfdb = import_extra("wfdb", "wfdb")
    try:
        record = wfdb.read_record(source.path.absolute(), layout="expanded")
    except Exception as error:  # it raises plain Exception, among others
        raise source.error(f"it is not a whole WFDB record ({error}). Keep its files in one folder.") from error
    header, signals = record.metadata, record.signals
    zone = zone_named(source.options.zone) if source.options.zone else None
    start = nanoseconds(header.base_datetime, zone) if header.base_datetime else None
    leads = [signal.name or "" for signal in header.signals]
    for number, (lead, values, per_frame) in enumerate(
        zip(leads, signals.values, signals.samples_per_frame, strict=True)
    ):
        name = f"{source.name}/{lead}{'' if lead and leads.count(lead) == 1 else number}"
        yield Series(name, source.reading.scratch.keep_all(values), None, exact_rate(header.fs) * per_frame, start)


def read_miniseed(source: Source) -> Iterator[Series]:
    pymseed = import_extra("pymseed", "miniseed")
    try:
        traces = pymseed.MS3TraceList.from_file(str(source.path.absolute()), unpack_data=True)
        order = dict.fromkeys(record.sourceid for record in pymseed.MS3Record.from_file(source.path.absolute()))
    except (pymseed.PymseedError, ValueError) as error:
        raise source.error(f"it is not whole miniSEED ({error}). Fetch it again.") from error
    for trace in map(traces.get_traceid, order):
        name = ".".join(pymseed.sourceid2nslc(trace.sourceid))
        for segment in trace:
            if segment.sampletype == "t" or not segment.samprate:
                source.warn(f"ignored {name}, which is a log")
            else:
                values = source.reading.scratch.keep_all(segment.np_datasamples)
                yield Series(name, values, None, exact_rate(segment.samprate), segment.starttime)
