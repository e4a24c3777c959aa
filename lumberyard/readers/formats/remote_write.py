"""The body of a Prometheus remote write, version 1: a WriteRequest in the wire format of Protocol Buffers.

A sender repeats all of a series' labels with each sample, so a general parser spends nearly all its time on text that
it has seen before. Here a kernel only finds where the fields lie, and the labels' bytes are looked up as they are.
"""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Bytes, Floats, Ints
from lumberyard._util.times import UNITS
from lumberyard.compiled.jit import helper, kernel
from lumberyard.errors import InputError
from lumberyard.tags import METRIC_KEY, metric_name
from lumberyard.timing.clock import LATEST

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5  # the wire types
# A field's key is its number and its wire type.
_TIME_SERIES = 1 << 3 | _BYTES  # in a WriteRequest
_LABEL, _SAMPLE, _HISTOGRAM = (number << 3 | _BYTES for number in (1, 2, 4))  # in a TimeSeries
_LABEL_NAME, _LABEL_VALUE = (number << 3 | _BYTES for number in (1, 2))
_SAMPLE_VALUE, _SAMPLE_TIME = 1 << 3 | _FIXED64, 2 << 3 | _VARINT
# The columns of a table of fields. A field begins at `_HEAD`. `_VALUE` is its number, or where its bytes begin.
_MESSAGE, _KEY, _HEAD, _VALUE, _STOP = range(5)

_MOST_LABEL_BYTES = 1 << 16  # of one series
_REMEMBERED_BYTES = 1 << 27  # of labels whose series' names are kept


class WriteRequest(NamedTuple):
    """The samples of a request that are valid, with a reason for each of the others."""

    names: list[str]  # of each TimeSeries. One may come more than once.
    series: Ints  # for each sample, its position in `names`
    times: Ints  # nanoseconds since 1970
    values: Floats  # a staleness marker is NaN
    refusals: list[str]


class RemoteWriteReader:
    """Reads requests, and remembers the name that each set of labels stands for. For one thread at a time."""

    def __init__(self) -> None:
        self._names: dict[bytes, str] = {}
        self._remembered_bytes = 0

    def read(self, body: bytes) -> WriteRequest:
        """Return the samples in a decompressed body. Metadata and exemplars are passed over."""
        data = np.frombuffer(body, np.uint8)
        top = _fields_in(data, np.array([[0, len(data)]]))
        time_series = top[top[:, _KEY] == _TIME_SERIES]
        fields = _fields_in(data, time_series[:, _VALUE:])
        names = self._names_of(body, len(time_series), fields[fields[:, _KEY] == _LABEL])

        samples = fields[fields[:, _KEY] == _SAMPLE]
        parts = _fields_in(data, samples[:, _VALUE:])
        milliseconds = _column(parts, _SAMPLE_TIME, len(samples))
        values = _column(parts, _SAMPLE_VALUE, len(samples)).view(np.float64)
        values[np.isnan(values)] = np.nan  # a staleness marker is a signalling NaN, which arithmetic complains of
        series = samples[:, _MESSAGE]

        has_name = np.fromiter(map(bool, names), bool, len(names))[series]
        has_time = (milliseconds > -LATEST // UNITS["ms"]) & (milliseconds < LATEST // UNITS["ms"])
        faults = {
            "A series needs labels, in UTF-8, each named once and up to 65,536 bytes in all.": ~has_name,
            "A time must be milliseconds since 1970, before the year 2262.": has_name & ~has_time,
            "Native histograms are not stored. Turn off send_native_histograms.": fields[:, _KEY] == _HISTOGRAM,
        }
        refusals = [reason for reason, is_at_fault in faults.items() for _ in range(np.count_nonzero(is_at_fault))]
        valid = has_name & has_time
        return WriteRequest(names, series[valid], milliseconds[valid] * UNITS["ms"], values[valid], refusals)

    def _names_of(self, body: bytes, count: int, labels: Ints) -> list[str]:
        """Return the name of each of `count` series, or "" if its labels are not valid."""
        edges = labels[:, _MESSAGE].searchsorted(np.arange(count + 1))
        starts = np.append(labels[:, _HEAD], 0)[edges[:-1]]
        stops = np.where(edges[1:] > edges[:-1], np.append(labels[:, _STOP], 0)[edges[1:] - 1], 0)
        texts = [body[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
        if self._remembered_bytes > _REMEMBERED_BYTES:
            self._names = {}
            self._remembered_bytes = 0
        try:
            return list(map(self._names.__getitem__, texts))
        except KeyError:
            self._learn(list(set(texts) - self._names.keys()))
            return list(map(self._names.__getitem__, texts))

    def _learn(self, texts: list[bytes]) -> None:
        """Work out the names that these runs of labels stand for."""
        content = b"".join(texts)
        data = np.frombuffer(content, np.uint8)
        edges = np.cumsum([0, *map(len, texts)])
        fields = _fields_in(data, np.column_stack([edges[:-1], edges[1:]]))
        labels = fields[fields[:, _KEY] == _LABEL]
        parts = _fields_in(data, labels[:, _VALUE:])
        columns = [
            _column(parts, key, len(labels), end) for key in (_LABEL_NAME, _LABEL_VALUE) for end in (_VALUE, _STOP)
        ]
        pairs: list[list[tuple[bytes, bytes]]] = [[] for _ in texts]
        for number, start, stop, value_start, value_stop in np.column_stack([labels[:, _MESSAGE], *columns]).tolist():
            pairs[number].append((content[start:stop], content[value_start:value_stop]))
        for text, own in zip(texts, pairs, strict=True):
            self._names[text] = _name_of(own) if len(text) <= _MOST_LABEL_BYTES else ""
        self._remembered_bytes += len(content)


def _name_of(pairs: list[tuple[bytes, bytes]]) -> str:
    """Return the name of the series with these labels, or "". As in Prometheus, an empty value is no label."""
    try:
        labels = {key.decode(): value.decode() for key, value in pairs}
    except UnicodeDecodeError:
        return ""
    if len(labels) < len(pairs) or "" in labels:
        return ""
    metric = labels.pop(METRIC_KEY, "")
    return metric_name(metric, {key: value for key, value in labels.items() if value})


def _column(fields: Ints, key: int, messages: int, column: int = _VALUE) -> Ints:
    """Return one field of each message. A field that is left out is 0."""
    own = fields[fields[:, _KEY] == key]
    values = np.zeros(messages, np.int64)
    values[own[:, _MESSAGE]] = own[:, column]
    return values


def _fields_in(data: Bytes, messages: Ints) -> Ints:
    """Return a row for each field of the messages, which are rows of (start, stop) in the data."""
    messages = np.ascontiguousarray(messages)
    count = _find_fields(data, messages, np.empty((0, 5), np.int64))
    if count < 0:
        raise InputError("The body is no WriteRequest of Prometheus's remote write 1.0. Check the sender.")
    fields = np.empty((count, 5), np.int64)
    _find_fields(data, messages, fields)
    return fields


@kernel
def _find_fields(data: Bytes, messages: Ints, fields: Ints) -> int:
    """Fill in as many rows of `fields` as there are. Returns the number of fields, or -1 if a message is malformed."""
    count = 0
    for message in range(len(messages)):
        position, stop = messages[message]
        while position < stop:
            head = position
            key, position = _varint(data, position, stop)
            wire_type = key & 7
            value = 0
            if wire_type == _VARINT:
                value, position = _varint(data, position, stop)
            elif wire_type == _BYTES:
                size, value = _varint(data, position, stop)
                position = value + size if 0 <= size <= stop else stop + 1
            elif wire_type == _FIXED64 and position + 8 <= stop:
                for byte in range(8):
                    value |= int(np.int64(data[position + byte])) << (8 * byte)
                position += 8
            else:
                position = position + 4 if wire_type == _FIXED32 else stop + 1
            if position > stop or key < 8:
                return -1
            if count < len(fields):
                for column, number in enumerate((message, key, head, value, position)):
                    fields[count, column] = number
            count += 1
    return count


@helper
def _varint(data: Bytes, position: int, stop: int) -> tuple[int, int]:
    """Return a number and the position after it, which is beyond `stop` if the number is cut short or too long."""
    number = 0
    for shift in range(0, 64, 7):
        if position >= stop:
            break
        byte = int(np.int64(data[position]))
        position += 1
        number |= (byte & 127) << shift
        if byte < 128:
            return number, position
    return 0, stop + 1
