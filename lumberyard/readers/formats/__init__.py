"""One reader for each format. It takes a `Source`, and yields its `Series` in any order of rows."""

import importlib
import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from lumberyard.errors import InputError
from lumberyard.readers.source import Source
from lumberyard.series import Series

Reader = Callable[[Source], Iterable[Series]]

ENTRY_POINTS = "lumberyard.readers"  # each is named after the suffix that it reads
# A format's name; its reader; its suffixes; how its files begin, for those without a suffix.
_FORMATS = {
    "npy": ("arrays.read_npy", ".npy", rb"\x93NUMPY"),
    "npz": ("arrays.read_npz", ".npz", None),
    "parquet": ("frames.read_parquet", ".parquet .pq", rb"PAR1"),
    "xlsx": ("sheets.read_workbook", ".xlsx .xlsm .xlsb .xls .ods", None),
    "wav": ("signals.read_wav", ".wav", rb"(RIFF|RF64)....WAVE"),
    "wfdb": ("signals.read_wfdb", ".hea", None),
    "miniseed": ("signals.read_miniseed", ".mseed .miniseed .ms", rb"\d{6}[DRQM][ \0]|MS\x03"),
    "prometheus": ("metrics.read_prometheus", ".json", rb'\s*(\[\s*)?\{\s*"'),
    "opentsdb": ("metrics.read_opentsdb", "", rb"(\xef\xbb\xbf)?\s*put \S+ +\d"),
    "ts": ("archive.read_ts", ".ts", rb"([#%][^\n]*\n|\s)*@problem[nN]ame"),
    "ucr": ("archive.read_ucr", "", None),
    "csv": ("delimited.read_delimited", ".csv .tsv .txt .dat .log .tab", None),
}
_BY_SUFFIX = {suffix: name for name, (_, suffixes, _) in _FORMATS.items() for suffix in suffixes.split()}


def is_known(suffix: str) -> bool:
    return suffix in _BY_SUFFIX or suffix == ".zip" or suffix[1:] in _plugins()


def reader_for(source: Source, suffix: str, is_named: bool) -> Reader:
    """A file that was only met in a folder must have a known suffix or beginning."""
    name = source.options.input_format or (suffix[1:] if suffix[1:] in _plugins() else _BY_SUFFIX.get(suffix))
    if not source.options.input_format and name in (None, "csv"):
        with source.path.open("rb") as file:
            head = file.read(1 << 14)
        name = next((key for key, (*_, start) in _FORMATS.items() if start and re.match(start, head, re.S)), name)
        if name is None and not is_named:
            raise source.holds_nothing("is of no known format")
    if name in _plugins():
        return _plugins()[name].load()
    if name and name not in _FORMATS:
        raise InputError(f"There is no format {name!r}. Choose from {', '.join([*_FORMATS, *_plugins()])}.")
    module, function = _FORMATS[name or "csv"][0].split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), function)


@cache
def _plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}
