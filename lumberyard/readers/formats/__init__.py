"""One reader for each format. It takes a `Source`, and yields its `Series` in any order of rows."""

import codecs
import importlib
import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import NamedTuple

from lumberyard.errors import InputError
from lumberyard.readers.source import Source
from lumberyard.series import Series

Reader = Callable[[Source], Iterable[Series]]

ENTRY_POINTS = "lumberyard.readers"  # each is named after the suffix that it reads


class Format(NamedTuple):
    reader: str  # a module in this package, and a function in it
    suffixes: str
    beginning: bytes | None  # a pattern for its files' first bytes, for files without a suffix
    options: tuple[str, ...] = ()  # those of `_OWN_OPTIONS` that its reader takes

    @property
    def is_table(self) -> bool:
        return "value_column" in self.options


_COLUMNS = ("value_column", "time_column", "series_column", "date_format", "decimal")
_OWN_OPTIONS = (*_COLUMNS, "sheet", "encoding", "delimiter", "header_row")  # every format takes the other options
_TEXT = (*_COLUMNS, "encoding", "delimiter", "header_row")
# SEED begins with a data record, perhaps after blank noise records, or with a volume's header.
_SEED = rb"(\d{6} {42,}+)*+\d{6}[DRQM][ \0]|\d{6}V 0(0[58]|1[01])|MS\x03"
FORMATS = {
    "npy": Format("arrays.read_npy", ".npy", rb"\x93NUMPY", _COLUMNS),
    "npz": Format("arrays.read_npz", ".npz", None, _COLUMNS),
    "parquet": Format("frames.read_parquet", ".parquet .pq", rb"PAR1", _COLUMNS),
    "xlsx": Format("sheets.read_workbook", ".xlsx .xlsm .xlsb .xls .ods", None, (*_COLUMNS, "sheet", "header_row")),
    "wav": Format("signals.read_wav", ".wav", rb"(RIFF|RF64)....WAVE"),
    "wfdb": Format("signals.read_wfdb", ".hea", None),
    "edf": Format("signals.read_edf", ".edf .bdf", rb"(0 {7}|\xffBIOSEMI)[^\n]{160}\d\d\.\d\d\."),
    "miniseed": Format("seismic.read_miniseed", ".mseed .miniseed .ms .seed", _SEED),
    "sac": Format("seismic.read_sac", ".sac", rb".{304}([\6\7]\0\0\0|\0\0\0[\6\7]).{132,318}-12345"),
    "prometheus": Format("metrics.read_prometheus", ".json", rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', ("encoding",)),
    "opentsdb": Format("metrics.read_opentsdb", "", rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*put\s+\S+\s+\d", ("encoding",)),
    "ts": Format("archive.read_ts", ".ts", rb"([#%][^\n]*\n|\s)*@problem[nN]ame", ("encoding",)),
    "ucr": Format("archive.read_ucr", "", None, _TEXT),
    "csv": Format("delimited.read_delimited", ".csv .tsv .txt .dat .log .tab", None, _TEXT),
}
_BY_SUFFIX = {suffix: name for name, one in FORMATS.items() for suffix in one.suffixes.split()}
_CONTROL_BYTES = rb"[\x01-\x08\x0e-\x19]"  # a tenth of random bytes, and next to none of text
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def is_known(suffix: str) -> bool:
    return suffix in _BY_SUFFIX or suffix == ".zip" or suffix[1:] in _plugins()


def format_of(source: Source, suffix: str, is_named: bool) -> str:
    """Return the name of a file's format. A file that was only met in a folder needs a known suffix or beginning."""
    if chosen := source.options.input_format:
        if chosen not in FORMATS and chosen not in _plugins():
            raise InputError(f"There is no format {chosen!r}. Choose from {', '.join([*FORMATS, *_plugins()])}.")
        return chosen
    name = suffix[1:] if suffix[1:] in _plugins() else _BY_SUFFIX.get(suffix)
    if name not in (None, "csv"):
        return name
    with source.path.open("rb") as file:
        head = file.read(1 << 14)
    for known, candidate in FORMATS.items():
        if candidate.beginning and re.match(candidate.beginning, head, re.DOTALL):
            return known
    if name is None and not is_named:
        raise source.holds_nothing("is of no known format")
    if _is_binary(head, source.options.encoding):
        if suffix == ".dat":
            raise source.holds_nothing(
                "is a binary file of no known format. A WFDB record needs its header: put the .hea file that names it "
                "in the same folder. Save any other data as CSV, Parquet or .npy."
            )
        error = source.holds_nothing(
            "is a binary file of no known format. Save it as CSV, Parquet or .npy. If it is compressed, an archive or "
            f"one of {', '.join(list(FORMATS)[:9])}, give it the suffix that says so."
        )
        # A damaged file among a folder's CSV files is not passed over.
        raise InputError(str(error)) if name else error
    return "csv"


def _is_binary(head: bytes, encoding: str | None) -> bool:
    if head.startswith(_BYTE_ORDER_MARKS) or re.search("16|32", encoding or ""):  # wide letters hold any byte
        return False
    return len(re.findall(_CONTROL_BYTES, head)) > len(head) / 40 or bytes(4) in head[:64]


def reader_of(name: str) -> Reader:
    """Return the reader of a format, importing it if need be. A plugin comes before a built-in reader."""
    if name in _plugins():
        return _plugins()[name].load()
    module, function = FORMATS[name].reader.split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), function)


def warn_of_unused_options(source: Source, used: Iterable[str], what: str) -> None:
    """Warn of each option that was given but not `used`. That is no error, since it may be meant for other files."""
    unused = [name for name in _OWN_OPTIONS if name not in used and getattr(source.options, name) not in (None, ())]
    for name in unused:
        source.warn(f"--{name.replace('_', '-')} does not apply to {what}")


@cache
def _plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}
