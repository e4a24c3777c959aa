"""Hive partitions: folders such as host=a/date=2026-03-01, which hold values that a table's files leave out."""

import os
import re
from collections.abc import Container
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import unquote

from lumberyard.readers.options import ReadOptions
from lumberyard.readers.tables.headings import is_value_heading

Partition = tuple[tuple[str, str], ...]  # keys and their values, from the outermost folder inwards

_NULL = "__HIVE_DEFAULT_PARTITION__"
_DATE = r"(19|20)\d\d(-\d\d(-\d\d([ T_-].*)?)?|[01]\d[0-3]\d(\d\d)?)"
# Keys that cut a series into pieces, by time or by how it was written.
_PIECES = (
    r"(.+_)?(date|datetime|time|timestamp|dt|ds|ts|ymd|year|yr|yyyy|quarter|month|mm|week|day|dd|doy|hour|hr|hh|minute)"
    r"|[ymdh]|yearmonth|yyyymm(dd)?|(.+_)?(batch|bucket|chunk|part|partition|shard)(_?id)?"
)


def partition_in(path: Path) -> Partition:
    """Return the key=value folders just above a file. They count wherever the user's path ends, so appends agree."""
    pairs = []
    for folder in reversed(Path(os.path.abspath(path)).parent.parts):  # noqa: PTH100
        if match := re.fullmatch(r"([^\W\d][\w .-]*)=([^=]*)", folder):
            pairs.append((match[1], "" if match[2] == _NULL else unquote(match[2])))
        elif not re.fullmatch(r"[\d-]+", folder):  # such as host=a/2026/03
            break
    return tuple(reversed(pairs))


def naming_keys(partition: Partition, options: ReadOptions) -> Partition:
    """Return the part of a partition that names series: what `series_column` lists, or else all but times."""
    if options.name_by_file:
        return ()
    if options.series_column:
        return tuple((key, value) for key, value in partition if key in options.series_column)
    return tuple((key, value) for key, value in partition if not _cuts_series(key, value))


def _cuts_series(key: str, value: str) -> bool:
    """Return whether a partition key only cuts series into pieces, as a date or a batch does, and names none."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", key).lower()
    is_date = re.fullmatch(_DATE, value) and not re.fullmatch(r"(.+_)?(id|serial|no|number)", words)
    return bool(is_date or (re.fullmatch(_PIECES, words) and (not value or re.search(r"\d", value))))


@dataclass(frozen=True)
class PartitionNames:
    """Names a partition's series. As a container, it holds the names in a file whose full names are stored."""

    partition: Partition
    file_name: str
    stored: Container[str]

    def full_name(self, name: str) -> str:
        """Return a/cpu for the column cpu in host=a, and just a for a column with a heading such as value."""
        values = [value or "(no name)" for _, value in self.partition]
        rest = f"{name}/".removeprefix(f"{self.file_name}/")  # the names of a partition's files mean nothing
        rest = rest.removeprefix(f"{'/'.join(values)}/")  # some writers repeat the partition in columns
        if not rest or is_value_heading(name):
            return "/".join(values)
        return "/".join([*values, rest[:-1]])

    def __contains__(self, name: object) -> bool:
        return self.full_name(str(name)) in self.stored


def day_of(partition: Partition) -> date | None:
    """Return the date that a partition stands for, if it stands for one."""
    values = {key.lower(): value for key, value in partition if _cuts_series(key, value)}
    from_parts = "-".join(values.get(key, "").zfill(2) for key in ("year", "month", "day"))
    for text in (from_parts, *values.values()):
        try:
            return date.fromisoformat(text)
        except ValueError:
            continue
    return None
