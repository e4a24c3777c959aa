""".ods and .xls sheets, and workbooks that are small as files but huge in memory."""

import zipfile
from datetime import datetime

import numpy as np
import pytest
import xlsxwriter
import xlwt

import lumberyard
from lumberyard import InputError

NAMESPACES = " ".join(f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"' for x in ("office", "table", "text"))
EMPTY_ROWS = (
    '<table:table-row table:number-rows-repeated="1048000">'
    '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>'
)


def cell(value, kind="float", more=""):
    attribute = {"float": "value", "date": "date-value", "string": "string-value"}[kind]
    return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{value}" {more}/>'


def row(*cells):
    return f"<table:table-row>{''.join(cells)}</table:table-row>"


def write_ods(path, *rows):
    sheet = f'<office:spreadsheet><table:table table:name="Log">{"".join(rows)}</table:table></office:spreadsheet>'
    content = f"<office:document-content {NAMESPACES}><office:body>{sheet}</office:body></office:document-content>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    return path


def test_ods_with_merged_cells(tmp_path):
    rows = [row(*(cell(name, "string") for name in ("sensor", "time", "value")))]
    for sensor in "ab":
        names = [cell(sensor, "string", 'table:number-rows-spanned="3"'), *["<table:covered-table-cell/>"] * 2]
        rows += [row(name, cell(f"2026-03-01T10:0{x}:00", "date"), cell(x + 0.5)) for x, name in enumerate(names)]
    surveyed = lumberyard.survey(write_ods(tmp_path / "a.ods", *rows, EMPTY_ROWS))
    assert {x.name: np.asarray(x.values).tolist() for x in surveyed.series} == {x: [0.5, 1.5, 2.5] for x in "ab"}
    assert {(x.first, x.step) for x in surveyed.outlines()} == {(np.datetime64("2026-03-01T10:00", "ns"), 60)}


def test_a_public_ods_file(shared_data):
    path = shared_data / "formats" / "date.ods"
    with pytest.raises(InputError, match=r"line 3: '10:10:10' .* on line 1 has a date.*--time-column none"):
        lumberyard.survey(path)
    (series,) = lumberyard.survey(path, time_column="none").series
    assert np.asarray(series.values).tolist() == [15, 16, 17, 18]


@pytest.mark.slow
def test_a_stray_cell_far_from_the_data(tmp_path):
    def write_xlsx(stray):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, [1.5, 2.5, 4])
            sheet.write("Z1048576", stray, book.add_format({"bold": True}))
        return tmp_path / "a.xlsx"

    with pytest.raises(InputError, match=r"as far as Z1048576\. Delete"):
        lumberyard.survey(write_xlsx(1))
    assert np.asarray(lumberyard.survey(write_xlsx(None)).series[0].values).tolist() == [1.5, 2.5, 4]
    far_row = row('<table:table-cell table:number-columns-repeated="26"/>', cell(1))
    with pytest.raises(InputError, match="as far as AA1048002"):
        lumberyard.survey(write_ods(tmp_path / "a.ods", row(cell(1)), EMPTY_ROWS, far_row))


def test_xls(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Log")
    sheet.write(0, 0, "time")
    sheet.write(0, 1, "flow")
    for hour in range(1, 4):
        sheet.write(hour, 0, datetime(2026, 3, 1, hour), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm"))
        sheet.write(hour, 1, hour / 4)
    book.save(tmp_path / "a.xls")
    surveyed = lumberyard.survey(tmp_path / "a.xls")
    assert [(x.name, x.first, x.step) for x in surveyed.outlines()] == [("flow", np.datetime64("2026-03-01T01"), 3600)]
    assert np.asarray(surveyed.series[0].values).tolist() == [0.25, 0.5, 0.75]
