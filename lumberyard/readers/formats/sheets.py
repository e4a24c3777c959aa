"""Workbooks. A sheet is written out as text, and then read like any other table."""

import csv
import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import Any
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineWorkbook

from lumberyard.readers.files.temporary import temporary_file
from lumberyard.readers.files.unpacking import spend, with_budget
from lumberyard.readers.formats.delimited import read_text_table
from lumberyard.readers.formats.sheet_extents import OdsExtent, xlsx_extents
from lumberyard.readers.source import Source
from lumberyard.series import Series

_CELL_BYTES = 48  # that each cell up to the furthest takes in memory, even if it is empty
_MAIN_SHARE = 0.9  # of a workbook's numbers. A sheet with more is the data, and the others are notes on it.


def read_workbook(source: Source) -> Iterator[Series]:
    source = with_budget(source)
    try:
        ods = _check_size(source) if zipfile.is_zipfile(source.path) else None
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            name = _chosen_sheet(source, workbook)
            rows = _rows(workbook, name, ods)
    except (CalamineError, ExpatError, UnicodeError) as error:
        remedy = "Save it again as .xlsx, with no password."
        raise source.error(f"it is not a whole workbook ({error}). {remedy}") from error
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    with temporary_file([text.getvalue().encode()]) as path:
        yield from read_text_table(replace(source, label=f"{source.label}, sheet {name}"), path, ",")


def _check_size(source: Source) -> OdsExtent | None:
    """Refuse a zipped workbook that would take too much memory. Return an .ods file's extents, or else None."""
    with zipfile.ZipFile(source.path) as archive:
        spend(source, sum(entry.file_size for entry in archive.infolist()), "Save the sheet as CSV.")
        ods = OdsExtent(archive) if "content.xml" in archive.namelist() else None
        extents = ods.extents.values() if ods else xlsx_extents(archive)
        for extent in extents:
            remedy = f"A sheet's cells reach as far as {extent.corner}. Delete any stray ones, or save it as CSV."
            spend(source, extent.rows * extent.columns * _CELL_BYTES, remedy)
    return ods


def _chosen_sheet(source: Source, workbook: CalamineWorkbook) -> str:
    """Return the name of the sheet that the user chose, or else of the one that holds nearly all the numbers."""
    names = workbook.sheet_names
    wanted = source.options.sheet
    if wanted is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        chosen = str(wanted) if str(wanted) in names else by_number.get(str(wanted))
        if chosen:
            return chosen
        raise source.error(f"it has no sheet {wanted!r}. Its sheets are {names}.")
    if len(names) == 1:
        return names[0]
    counts = {name: _count_numbers(workbook, name) for name in names}
    main = max(names, key=counts.__getitem__)
    used = [name for name in names if counts[name]]
    if counts[main] < _MAIN_SHARE * sum(counts.values()):
        raise source.error(f"sheets {used} all hold numbers. Choose one with --sheet.")
    if len(used) > 1:
        source.warn(f"read sheet {main!r}, and ignored {[name for name in used if name != main]}; see --sheet")
    return main


def _count_numbers(workbook: CalamineWorkbook, name: str) -> int:
    rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
    return sum(type(cell) in (int, float) for row in rows for cell in row)


def _rows(workbook: CalamineWorkbook, name: str, ods: OdsExtent | None) -> list[list[Any]]:
    """Return a sheet's rows. A cell that is merged downwards is repeated in each of its rows."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=not ods)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    merged_cells = ods.merged[name] if ods else sheet.merged_cell_ranges
    for (top, left), (bottom, _) in merged_cells:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        cell = datetime(1970, 1, 1) + cell
    if isinstance(cell, datetime | time):
        return cell.isoformat()
    return " ".join(str(cell).splitlines())  # so that a line's number is its row's
