"""The extents of a workbook's sheets, which must be known before calamine loads them, and .ods files' merged cells."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

Cell = tuple[int, int]  # a row and a column, from 0
MergedCells = list[tuple[Cell, Cell]]  # the top left and the bottom right of each block

# The address of a cell that is not empty. A pattern that begins with plain letters is found twice as fast.
_ADDRESS = re.compile(rb"""r=(?<=\sr=)["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*+(?<!/)>""")
_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "
_VALUE_TYPE = "urn:oasis:names:tc:opendocument:xmlns:office:1.0 value-type"


class Extent(NamedTuple):
    """The rectangle from A1 that holds all of a sheet's values."""

    rows: int
    columns: int

    @property
    def corner(self) -> str:
        letters = ""
        number = self.columns
        while number:
            number, digit = divmod(number - 1, 26)
            letters = chr(ord("A") + digit) + letters
        return f"{letters}{self.rows}"


def xlsx_extents(archive: ZipFile) -> Iterator[Extent]:
    """Yield each sheet's extent. Sheets state one too, but it counts empty cells, and some writers get it wrong."""
    for name in archive.namelist():
        if re.search(r"(?i)sheet[^/]*\.xml$|worksheets/[^/]*\.xml$", name):
            with archive.open(name) as sheet:
                yield _xlsx_extent(sheet)


def _xlsx_extent(sheet: IO[bytes]) -> Extent:
    rows = columns = 0
    rest = b""
    while block := sheet.read(1 << 20):
        text = rest + block
        rest = text[-1024:]  # a tag may lie across two blocks
        if addresses := _ADDRESS.findall(text):
            letters, numbers = map(set, zip(*addresses, strict=True))
            rows = max(rows, *map(int, numbers))
            columns = max(columns, *map(_column_number, letters))
    return Extent(rows, columns)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))


class OdsExtent:
    """The extent and the merged cells of each sheet in an .ods file, by the sheet's name."""

    def __init__(self, archive: ZipFile) -> None:
        self.extents: dict[str, Extent] = defaultdict(lambda: Extent(0, 0))
        self.merged: dict[str, MergedCells] = defaultdict(list)
        self._sheet = ""
        self._rows = self._columns = 0  # so far, with the present row and cell
        parser = expat.ParserCreate(namespace_separator=" ")
        parser.StartElementHandler = self._add_element
        with archive.open("content.xml") as content:
            parser.ParseFile(content)

    def _add_element(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.removeprefix(_TABLE)
        if tag == "table":
            self._sheet = attributes.get(_TABLE + "name", "")
            self._rows = 0
        elif tag == "table-row":
            self._rows += int(attributes.get(_TABLE + "number-rows-repeated", 1))
            self._columns = 0
        elif tag in ("table-cell", "covered-table-cell"):
            row = self._rows - 1
            column = self._columns
            self._columns += int(attributes.get(_TABLE + "number-columns-repeated", 1))
            if _VALUE_TYPE in attributes or _TABLE + "formula" in attributes:
                self.extents[self._sheet] = Extent(self._rows, max(self.extents[self._sheet].columns, self._columns))
            if (height := int(attributes.get(_TABLE + "number-rows-spanned", 1))) > 1:
                self.merged[self._sheet].append(((row, column), (row + height - 1, column)))
