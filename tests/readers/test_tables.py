"""A table as people save it gives the clean table's series, or a message that names the cause and the option."""

import bz2
import gzip
import io
import logging
import lzma
import zipfile
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import lumberyard
from lumberyard import InputError

ROWS = 60
TIMES = [datetime(2024, 10, 11) + timedelta(hours=7 * row) for row in range(ROWS)]
PUMP, TEMP = np.random.default_rng(0).normal([[1500], [0]], [[800], [5]], (2, ROWS)).round(2).tolist()


def contents(data, **options):
    """Each series' name, values and times."""
    return {
        one.name: (np.asarray(one.values).tolist(), None if one.times is None else np.asarray(one.times).tolist())
        for one in lumberyard.survey(data, **options).series
    }


def nanoseconds(times):
    return np.array(times, "datetime64[ns]").astype(np.int64).tolist()


CLEAN = {"pump": (PUMP, nanoseconds(TIMES)), "temp": (TEMP, nanoseconds(TIMES))}


def table(header="time,pump,temp", row="{t:%Y-%m-%d %H:%M:%S},{a},{b}", rows=range(ROWS), change=str):
    """In a row: n and r are its number from 0 and 1, t the time, s seconds since 1970, and a and b the values."""
    seconds = [int(time.replace(tzinfo=UTC).timestamp()) for time in TIMES]
    lines = [change(row.format(n=n, r=n + 1, t=TIMES[n], s=seconds[n], a=PUMP[n], b=TEMP[n])) for n in rows]
    return "\n".join([header, *lines] if header else lines) + "\n"


def with_line(text, number, line):
    lines = text.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]]) + "\n"


def commas(line):
    return line.translate(str.maketrans(",.", ".,"))


ISO = "{t:%Y-%m-%dT%H:%M:%S}"
ORDINARY = {
    "clean": table(),
    "tabs": table().replace(",", "\t"),
    "bars": table().replace(",", "|"),
    "spaces after commas": table().replace(",", ", "),
    "aligned": table("# time   pump  temp", "  " + ISO + " {a:10} {b:8}"),
    "decimal commas": table("time;pump;temp", ISO + ";{a};{b}", change=commas),
    "decimal commas and tabs": table("time\tpump\ttemp", ISO + "\t{a}\t{b}", change=commas),
    "quoted decimal commas": table(row=ISO + '#"{a}"#"{b}"', change=commas).replace("#", ","),
    "thousands": table(row=ISO + ',"{a:,}",{b}'),
    "thousands points": table("time;pump;temp", ISO + ";{a:,};{b}", change=commas),
    "a BOM and CRLF": "\ufeff" + table().replace("\n", "\r\n"),
    "CR": table().replace("\n", "\r"),
    "no last line end": table().rstrip(),
    "a title": 'Plant "A, report\n\nExported,2024-01-01\nRate,7\n' + table(),
    "a padded title": "2024-01-01,,\n,,\n" + table(),
    "comments": "# by 3, 4\n# time, as UTC\n" + with_line(table(), 30, "# restarted, 1, 2, 3"),
    "a commented header": table("# time,pump,temp"),
    "a sep line": "sep=;\n" + table().replace(",", ";"),
    "units": table("time,pump,temp\n,l/s,°C"),
    "group names": table("when,Plant,Plant\ntime,pump,temp"),
    "a repeated header": with_line(table(), 30, "time,pump,temp"),
    "empty rows": with_line(with_line(table(), 2, ""), 9, "   ") + ",,\n\n",
    "a footer": table() + "End of report\n",
    "trailing delimiters": table().replace("\n", ",\n"),
    "quotes": table('"time","pump","temp"', '"' + ISO + '","{a}","{b}"'),
    "exponents": table(row=ISO + ",{a:e},{b:+e}"),
    "a typographic minus": table(row="{s},{a},{b}").replace("-", "\N{MINUS SIGN}"),
    "text": table("site,time,pump,note,temp", "Köln," + ISO + ',{a},"a, b\n{n}x",{b}'),
    "an inch mark": table("time,pump,temp,part", ISO + ',{a},{b},5" pipe'),
    "an index": table(",time,pump,temp", "{n}," + ISO + ",{a},{b}"),
    "ids": table("No.,time,pump,temp,device_id", "{n}," + ISO + ",{a},{b},77"),
    "the time last": table("pump,temp,when", "{a},{b}," + ISO),
    "date and time": table("Date,Time,pump,temp", "{t:%d.%m.%Y},{t:%H:%M},{a},{b}"),
    "time and date": table("pump,clock,day,temp", "{a},{t:%I:%M:%S %p},{t:%m/%d/%y},{b}"),
    "date and hour": table("date,hour,pump,temp", "{t:%Y-%m-%d},{t.hour},{a},{b}"),
    "parts": table("year,month,day,hour,pump,temp", "{t.year},{t.month},{t.day},{t.hour},{a},{b}"),
    "parts in any order": table("Day,Month,Year,Time,pump,temp", "{t.day},{t.month},{t.year},{t:%H%M},{a},{b}"),
    "day of the year": table("Year,DOY,Hour,Minute,pump,temp", "{t.year},{t:%j},{t.hour},0,{a},{b}"),
    "all digits": table("timestamp,pump,temp", "{t:%Y%m%d%H},{a},{b}"),
    "digits in two": table("date,time,pump,temp", "{t:%Y%m%d},{t:%H%M%S},{a},{b}"),
    "24:00": table().replace("2024-10-18 00:00:00", "2024-10-17 24:00"),
    "local and UTC": table("local time,UTC time,pump,temp", "{t:%Y-%m-%d} 01:00," + ISO + ",{a},{b}"),
    "a title as wide as the table": "Plant, Berlin, north\n" + table("when,pump,temp"),
    "R": table('"time" "pump" "temp"'.replace(" ", "\t"), "{r}\t" + ISO + "\t{a}\t{b}"),
    "aligned, with a space in the time": table("time pump temp", "{t:%Y-%m-%d %H:%M} {a} {b}"),
    "saved twice by pandas": table(",Unnamed: 0,time,pump,temp", "{n},{n}," + ISO + ",{a},{b}"),
    "epochs under any name": table("recorded,pump,temp", "{s:.18e},{a},{b}"),
    "compact dates": table("date,time,pump,temp", "{t:%Y%m%d},{t:%H:%M},{a},{b}"),
    "day first": table(row="{t:%d/%m/%Y %H:%M},{a},{b}"),
    "month first": table(row="{t.month}/{t.day}/{t:%Y} {t.hour}:00,{a},{b}"),
    "month names": table(row='"{t:%a, %d %b %Y %H:%M:%S} GMT",{a},{b}'),
    "midnight without a clock": table().replace(" 00:00:00", ""),
    "Z": table(row=ISO + ".000Z,{a},{b}"),
    "seconds": table(row="{s},{a},{b}"),
    "float seconds": table("ts,pump,temp", "{s}.0,{a},{b}"),
    "milliseconds": table("timestamp,pump,temp", "{s}000,{a},{b}"),
    "microseconds": table("created_at,pump,temp", "{s}000000,{a},{b}"),
    "nanoseconds": table(",pump,temp", "{s}000000000,{a},{b}"),
    "newest first": table(rows=range(ROWS)[::-1]),
    "shuffled": table(rows=np.random.default_rng(1).permutation(ROWS)),
    "repeated rows": table(rows=[*range(ROWS), 3, 4]),
    "long": table("series,time,value", "pump," + ISO + ",{a}\ntemp," + ISO + ",{b}"),
    "long, with no telling names": table("when,what,x,unit", ISO + ",temp,{b},C\n" + ISO + ",pump,{a},C"),
    "long, without a header": table("", "pump,{s},{a}\ntemp,{s},{b}"),
    "put lines": table("", "put pump {s} {a}\nput temp  {s}000 {b}"),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_file_needs_no_option(saved, form):
    assert contents(saved(ORDINARY[form])) == CLEAN


@pytest.mark.parametrize("form", ["clean", "long", "shuffled", "month first", "put lines", "empty rows", "thousands"])
def test_small_batches_on_disk_give_the_same(saved, form, small_batches):
    assert contents(saved(ORDINARY[form])) == CLEAN


@pytest.mark.parametrize(
    ("content", "cause", "options"),
    [
        (table("time,pump,temp\n,l,°C").encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (table().encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (table().encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (table() + "Total,5,6\n", "line 62: cannot read 'Total'.*--missing", {"missing": "Total"}),
        (table() + "2024-10-11 00:00:00,1,2\n", "line 2 and line 62.*--duplicates", {"duplicates": "first"}),
        (with_line(table(), 2, "2024-10-11 00:00:00,1,2"), "line 2 and line 3", {"duplicates": "last"}),
        (table(row="{t:%y-%m-%d %Hh},{a},{b}"), "line 2.*--date-format", {"date_format": "%y-%m-%d %Hh"}),
        (table("time,pump,temp,odd", ISO + ",{a},{b},{n}") + ISO.format(t=TIMES[-1]) + ",,,x\n",
         "line 62: cannot read 'x' in 'odd'.*--value-column", {"value_column": ["PUMP", 3]}),
    ],
)  # fmt: skip
def test_the_message_names_the_option_that_settles_it(saved, content, cause, options):
    with pytest.raises(InputError, match=cause):
        contents(saved(content))
    assert contents(saved(content), **options) == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no table"),
        ("time,pump\n", "holds no table"),
        ("time,state\n2024-01-01,on\n2024-01-02,off\n", "no column of numbers"),
        (with_line(table(), 2, "2024-10-10 00:00:00,about 3,1"), "line 2: cannot read 'about 3'"),
        (with_line(table(), 9, "2024-13-45 00:00:00,3,1"), "line 9: cannot read '2024-13-45 00:00:00'"),
        (with_line(table(), 9, "9999-01-01 00:00:00,3,1"), "line 9.*1678"),
        (with_line(table(), 9, "2024-01-01 00:00:00+01:00,3,1"), "line 9: some times have a zone"),
        (table(rows=[*range(ROWS)] * 40) + "2025-01-01,3,1,5\n", "line 2402: it has more than the 3 cells"),
        (table() + '2025-01-01,"3,1\n2025-01-02,3,1\n', "quote is not closed"),
        ('a,b\n"1,234",1\n"2,345",2\n', "line 2.*--decimal"),
        ("1,5\n2,5\n", "line 1: '1,5' could be one number or two"),
        ("2.234,5\n1.345,25\n", "one number or two.*--decimal ,"),
        ("kWh\n2,234.5\n1,345.25\n", r"one number or two.*--decimal \."),
        ("v\n\uff11\uff0e\uff15\n2\n3\n", "line 2: cannot read"),
        ("time,v\n45362.25,1\n45362.5,2\n", "line 2.*--date-format excel"),
        ("v\nabout 1.5\n2\n3\n", "line 2: cannot read 'about 1.5'"),
        ("Zeit;kWh\n01.03.2024;995\n02.03.2024;1.005\n", "--decimal"),
        ("t,a,b\n" + "1,2,No Data\n" * 1100 + "".join(f"1,2,{n}.5\n" for n in range(99)), "'No Data'.*--missing"),
        (",v\n0 days,1\n1 days,1\n2 days,1\nTotal,3\n", "line 5: cannot read 'Total'"),
        ("a,b,c\n" + "1,x,x\nx,2,x\nx,x,3\n" * 5, "no column of numbers"),
        ("about 1.5,2.5\n3.5,4.5\n5.5,6.5\n", "line 1: cannot read 'about 1.5'"),
        ("1\n2\nthree\n4\n", "line 3: cannot read 'three'"),
        ("x," * 140_000 + "\n" + "1," * 140_000, "over 131,072 columns"),
        ("1" * (1 << 24) + "1\n", "over 16,777,216 letters"),
        (b"\x80\x04\x95 a pickle", "a binary file of no known format"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_what_cannot_be_read_is_refused(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        contents(saved(content))


@pytest.mark.parametrize("marker", ["", "NA", "n/a", "NaN", "null", "-", "?", "#N/A", "#DIV/0!", " "])
def test_missing_values(saved, marker):
    values, _ = contents(saved(f"time,v\n2024-01-01,{marker}\n2024-01-02,2.5\n2024-01-03,{marker}\n"))["v"]
    np.testing.assert_array_equal(values, [np.nan, 2.5, np.nan])


def test_a_number_is_a_marker_only_on_request(saved, caplog):
    path = saved("v\n1\n-9999\n")
    assert contents(path)["a"][0] == [1, -9999]
    assert "--missing -9999" in caplog.text
    assert np.isnan(contents(path, missing=-9999)["a"][0][1])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (ORDINARY["repeated rows"], "left out 2 rows that repeat a time, from line 62"),
        (ORDINARY["a footer"], "1 row of text, from line 62"),
        (with_line(table(), 5, ",1,2"), "1 row with values but no time, from line 5"),
        (ORDINARY["text"], "ignored 'site', 'note'"),
        (ORDINARY["units"], "passed over line 2"),
        ("1\n2\n\n3\n", "1 empty row"),
        ("0\n5\n7\n", "if it is a heading, add --header-row 1"),
        ("0\n5.5\n7.0\n", "if it is a heading, add --header-row 1"),
        ("0,1,2\n5,6,7\n8,9,4\n", "took the 0,1,2 on the first line as data"),
        (ORDINARY["long"].replace("pump", "Pump.", 1), "'Pump.' and 'pump' look alike"),
    ],
)
def test_nothing_is_dropped_without_a_word(saved, caplog, content, said):
    caplog.set_level(logging.INFO, "lumberyard")
    contents(saved(content))
    assert said in caplog.text


def test_day_or_month_first(saved):
    early, late = saved("t,v\n01/02/2024,1\n03/02/2024,2\n", "1.csv"), saved("t,v\n13/02/2024,3\n", "2.csv")
    with pytest.raises(InputError, match=r"line 2: '01/02/2024' could have the day or the month first.*day-first"):
        contents(early)
    assert contents(early, date_format="month-first")["v"][1] == nanoseconds(["2024-01-02", "2024-03-02"])
    assert contents([early, late])["v"][1] == nanoseconds(["2024-02-01", "2024-02-03", "2024-02-13"])
    late.write_text("t,v\n03/13/2024,3\n")
    assert contents([early, late])["v"][1] == nanoseconds(["2024-01-02", "2024-03-02", "2024-03-13"])
    assert contents(saved("Date (DD/MM/YYYY),v\n01/02/2024,1\n"))["v"][1] == nanoseconds(["2024-02-01"])


@pytest.mark.parametrize("night", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize("order", [1, -1])
def test_daylight_saving(saved, night, minutes, order):
    times = [datetime.fromisoformat(night + "T00:00Z") + timedelta(minutes=minutes * row) for row in range(-9, 20)]
    rows = [(time.astimezone(ZoneInfo("Europe/Berlin")), number) for number, time in enumerate(times)][::order]
    expected = {"v": (list(range(29)), nanoseconds([time.replace(tzinfo=None) for time in times]))}
    for form, options in [("%z", {}), (" %Z", {}), ("", {"zone": "Europe/Berlin"})]:
        path = saved("time,v\n" + "".join(f"{time:%Y-%m-%d %H:%M{form}},{number}\n" for time, number in rows))
        assert contents(path, **options) == expected
    if "-10-" in night:
        with pytest.raises(InputError, match="--zone"):
            contents(path)


def test_a_time_that_the_clocks_skipped(saved):
    path = saved("time,v\n2024-03-31 01:30,1\n2024-03-31 02:30,2\n")
    with pytest.raises(InputError, match=r"line 3.*skipped 2024-03-31T02:30"):
        contents(path, zone="Europe/Berlin")
    assert contents(path, zone="+01:00")["v"][1] == nanoseconds(["2024-03-31T00:30", "2024-03-31T01:30"])


@pytest.mark.parametrize(
    ("content", "options", "times"),
    [
        ("t,v\n23:59:59.5,1\n00:00:00,2\n", {"start": "2024-05-01"}, ["2024-05-01T23:59:59.5", "2024-05-02"]),
        ("Time [ms],v\n0,1\n2.5,2\n", {}, ["1970-01-01", "1970-01-01T00:00:00.0025"]),
        ("t,v\n0,1\n2,2\n", {"date_format": "h", "start": "2024-05-01"}, ["2024-05-01", "2024-05-01T02"]),
        ("t,v\n0,1\n2,2\n", {}, None),
        ("v,due in\n1,5 days\n2,3 days\n", {}, None),
        ("date,v\n45362,1\n45362.25,2\n", {}, ["2024-03-11", "2024-03-11T06"]),
        ("date,v\n01/13/65,1\n01/13/05,2\n", {}, ["1965-01-13", "2005-01-13"]),
        ("Time (Europe/Berlin),v\n2024-01-01,1\n2024-07-01,2\n", {}, ["2023-12-31T23", "2024-06-30T22"]),
        ("Year,v\n1990,1\n1991,2\n", {}, ["1990", "1991"]),
        ("month,v\n1990-01,1\n1990-02,2\n", {}, ["1990-01", "1990-02"]),
        ("t,v\n2024-01-01 00:00:00.123456789,1\n2024-01-01 00:00:01,2\n", {},
         ["2024-01-01T00:00:00.123456789", "2024-01-01T00:00:01"]),
        ("time,v\n2024-01-02,1\n2024-01-01,2\n", {"time_column": "none"}, None),
    ],
)  # fmt: skip
def test_other_kinds_of_time(saved, content, options, times):
    assert list(contents(saved(content), **options).values()) == [([1, 2], times and nanoseconds(times))]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1.5\n-2\n4e1", {"a": [1.5, -2, 40]}),
        ("volts\n1,5\n-2\n3,25\n", {"a": [1.5, -2, 3.25]}),
        ("kWh\n2.234,5\n1.345,25\n", {"a": [2234.5, 1345.25]}),
        ("kWh\n1,234.5\n345.25\n", {"a": [1234.5, 345.25]}),
        ("volts\n7,5E-03\n2,25E-03\n", {"a": [0.0075, 0.00225]}),
        ("1,101.5\n2,102.5\n3,103.5\n", {"a/0": [1, 2, 3], "a/1": [101.5, 102.5, 103.5]}),
        ("1, 2, 3, 4\n", {"a": [1, 2, 3, 4]}),
        ("x,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("a,b\nmm,mm\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        (",101,102\n0,1,2\n1,3,4\n", {"101": [1, 3], "102": [2, 4]}),
        ("a;b\n" + "0;1\n" * 1100 + "0,2;1\n", {"a": [0] * 1100 + [0.2], "b": [1] * 1101}),
        ("PM2.5,0.3\n1.5,2.5\n3.5,4.5\n", {"PM2.5": [1.5, 3.5], "0.3": [2.5, 4.5]}),
        ("x,x\n1,2\n3,4\n", {"x": [1, 3], "x (2)": [2, 4]}),
        ("1.5 2\n3 4\n5 6\n", {"a/0": [1.5, 3, 5], "a/1": [2, 4, 6]}),
        (",0\n0,1.5\n1,2.5\n", {"a": [1.5, 2.5]}),
        ("0,1\n1.5,2\n3.5,4\n", {"0": [1.5, 3.5], "1": [2, 4]}),
        ("series,value\nb,1\na,2\nb,3\na,4\n", {"a": [2, 4], "b": [1, 3]}),
    ],
)
def test_tables_without_times(saved, content, expected):
    assert contents(saved(content)) == {name: (values, None) for name, values in expected.items()}


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_compression(saved, suffix):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("../in/a.csv", table())
        archive.writestr("in/a.csv", table())
    compress = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": lambda _: packed.getvalue()}[
        suffix
    ]
    assert contents(saved(compress(table().encode()), f"a.csv.{suffix}")) == CLEAN
    with pytest.raises(InputError, match="file is whole"):
        contents(saved(compress(table().encode())[:-30], f"a.csv.{suffix}"))


def test_a_bomb_is_refused(saved):
    with pytest.raises(InputError, match="over 200 times its size"):
        contents(saved(gzip.compress(b"0\n" * (1 << 21)) * 100, "a.csv.gz"))


def test_typed_tables(tmp_path):
    frame = pd.DataFrame({"pump": PUMP, "temp": TEMP, "note": "x"}, pd.DatetimeIndex(TIMES))
    long = (
        frame.rename_axis("time").reset_index().melt("time", ["pump", "temp"], "sensor").sample(frac=1, random_state=0)
    )
    wide = pl.DataFrame({"pump": PUMP, "at": TIMES, "temp": TEMP, "tags": [[1]] * ROWS})
    wide.write_parquet(tmp_path / "a [1].parquet")
    np.savez(tmp_path / "a.npz", when=np.array(TIMES, "datetime64[s]"), pump=PUMP, temp=TEMP)
    zoned = frame.tz_localize("UTC").tz_convert("Asia/Tokyo").convert_dtypes()
    mapping = {"pump": frame["pump"].rename("other"), "temp": frame[["temp"]]}
    for data in (
        frame,
        zoned,
        long,
        long.set_index(["sensor", "time"]),
        wide,
        wide.lazy(),
        mapping,
        *tmp_path.iterdir(),
    ):
        assert contents(data) == CLEAN
    assert contents(pd.Series([1, 2])) == contents(pl.Series([1, 2])) == {"series": ([1, 2], None)}
    assert lumberyard.survey(pl.DataFrame({"a": np.int16([1, 2])})).series[0].values.dtype == np.int16


def test_a_workbook(tmp_path):
    def save(*sheets):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
            book.add_worksheet("About").write_row(0, 0, ["version", 3])
            for name in sheets:
                sheet = book.add_worksheet(name)
                sheet.write(0, 1, "A title")
                for number, row in enumerate([["time", "pump", "temp"], *zip(TIMES, PUMP, TEMP, strict=True)]):
                    sheet.write_row(2 + number, 1, row)
        return tmp_path / "a.xlsx"

    assert contents(save("Data")) == CLEAN
    with pytest.raises(InputError, match="--sheet"):
        contents(save("May", "June"))
    assert contents(tmp_path / "a.xlsx", sheet="June") == contents(tmp_path / "a.xlsx", sheet=2) == CLEAN


def test_daily_files_become_one_series_a_column(saved, tmp_path, caplog):
    for day in range(6):  # each also has the next one's first row
        saved(table(rows=range(10 * day, min(10 * day + 11, ROWS))), f"logs/{5 - day}.csv")
    saved("Copyright 2024, the authors.\nDo as you like.", "logs/LICENSE.txt")
    saved("junk", "logs/.hidden.csv")
    assert contents(tmp_path / "logs") == contents(str(tmp_path / "l*" / "?.csv")) == CLEAN
    assert "LICENSE.txt: passed over" in caplog.text
    with pytest.raises(InputError, match="No file fits"):
        contents(str(tmp_path / "*.tsv"))


@pytest.mark.parametrize("rows", [range(0, ROWS, 2), range(1, ROWS, 2)])
def test_files_whose_times_clash(saved, rows):
    paths = [saved(table(rows=range(0, ROWS, 2)), "east.csv"), saved(table("time,pump", "{s},{b}", rows), "west.csv")]
    with pytest.raises(InputError, match="--name-by-file"):
        contents(paths)
    assert list(contents(paths, name_by_file=True)) == ["east/pump", "east/temp", "west"]


def test_duplicates_can_be_averaged_or_kept(saved):
    path = saved("time,v\n2024-01-01,1\n2024-01-01,\n2024-01-01,2\n2024-01-02,5\n")
    assert contents(path, duplicates="mean")["v"][0] == [1.5, 5]
    np.testing.assert_array_equal(contents(path, duplicates="keep")["v"][0], [1, np.nan, 2, 5])


def test_several_keys_and_values(saved):
    rows = "".join(f"2024-01-0{day},{site},{kind},{day},{-day}\n" for day in (1, 2) for site in "xy" for kind in "ab")
    found = contents(saved("time,site,kind,lo,hi\n" + rows))
    assert list(found) == [f"{site}/{kind}/{value}" for site in "xy" for kind in "ab" for value in ("lo", "hi")]
    assert found["y/a/hi"][0] == [-1, -2]


def test_sensors_that_are_not_in_step_are_not_mixed(saved):
    rows = "".join(f"2024-01-01 00:{minute:02},{'ab'[minute % 2]},{minute}\n" for minute in range(6))
    assert {name: one[0] for name, one in contents(saved("time,sensor,temp\n" + rows)).items()} == {
        "a": [0, 2, 4], "b": [1, 3, 5]
    }  # fmt: skip


def test_what_one_file_shows_holds_for_all(saved, tmp_path):
    header = "time;host;metric;kWh\n"
    both = "".join(f"2024-01-02;{host};{metric};1.002,5\n" for host in "ab" for metric in "xy")
    paths = [saved(header + "2024-01-01;a;x;1.001\n", "1.csv"), saved(header + both, "2.csv"), saved(header, "3.csv")]
    index = lumberyard.build(tmp_path / "index", paths)
    index.append(saved(header + "2024-01-03;a;x;7\n"))
    assert [one.name for one in index.series()] == ["a/x", "a/y", "b/x", "b/y"]
    assert index.read("a/x").tolist() == [1001, 1002.5, 7]


def test_other_times_that_pandas_holds():
    day, minutes = pd.Timestamp("2024-01-01"), pd.to_timedelta([1, 2], "min")
    expected = {"a": ([1, 2], nanoseconds(day + minutes))}
    assert contents(pd.DataFrame({"day": day, "time": minutes, "a": [1, 2]})) == expected
    assert contents(pd.Series([2, 1], [1704067320, 1704067260], name="a")) == expected


@pytest.mark.parametrize("step", ["250ms", "7h", "2D", "1001ns"])
@pytest.mark.parametrize("heading", [None, "elapsed", "offset"])
def test_a_timedelta_index_in_csv(saved, step, heading):
    index = pd.timedelta_range("-1D", periods=ROWS, freq=step, name=heading)
    path = saved(pd.DataFrame({"pump": PUMP}, index).to_csv())
    assert contents(path, start="2024-05-01") == {"pump": (PUMP, nanoseconds(pd.Timestamp("2024-05-01") + index))}


@pytest.mark.parametrize("step", ["M", "Q-MAR", "W", "15min"])
def test_a_period_index_in_parquet(tmp_path, step):
    index = pd.period_range("2024-01-01", periods=ROWS, freq=step)
    frame = pd.DataFrame({"pump": PUMP, "bin": pd.interval_range(0, ROWS)}, index)
    frame.to_parquet(tmp_path / "a.parquet")
    assert contents(tmp_path / "a.parquet") == contents(frame) == {"pump": (PUMP, nanoseconds(index.start_time))}


@pytest.mark.parametrize("policy", ["first", "last", "keep"])
def test_rows_in_no_order_over_several_files(saved, random, small_batches, policy):
    seconds = (1_700_000_000 + random.integers(0, 150, 400)).tolist()
    rows = sorted(zip(seconds[:100], range(100), strict=True)) + list(zip(seconds[100:], range(100, 400), strict=True))
    paths = [
        saved("time,v\n" + "".join(f"{time},{value}\n" for time, value in rows[first : first + 100]), f"{first}.csv")
        for first in range(0, 400, 100)
    ]
    expected = sorted(rows, key=lambda row: row[0])
    if policy != "keep":
        expected = sorted(dict(expected if policy == "last" else expected[::-1]).items())
    times, values = zip(*expected, strict=True)
    assert contents(paths, duplicates=policy) == {"v": (list(values), [time * 10**9 for time in times])}


def test_one_day_of_another_sensor_is_noticed_among_many(saved):
    def day(number, second):
        times = range(1_700_000_000 + 1000 * number + second, 1_700_000_000 + 1000 * (number + 1), 10)
        return saved("time,v\n" + "".join(f"{time},1\n" for time in times), f"{number}-{second}.csv")

    with pytest.raises(InputError, match="take turns"):
        contents([*(day(number, 0) for number in range(20)), day(7, 5)])


def test_a_tall_matrix_has_no_missing_samples_but_its_own(random):
    matrix = random.random((50, 8))
    matrix[40, 3] = np.nan
    (outline,) = lumberyard.survey(matrix, whole=True).outlines()
    assert (outline.series, outline.missing) == (50, 1)


def test_other_objects_of_pandas_and_numpy(tmp_path):
    class Measurements(pd.DataFrame):
        pass

    assert contents(Measurements({"pump": PUMP, "temp": TEMP}, pd.DatetimeIndex(TIMES))) == CLEAN
    np.testing.assert_array_equal(contents(pd.array([1, None, 3]))["series"][0], [1, np.nan, 3])
    records = np.array([(b"a", 1), (b"b", 2)] * 2, [("series", "S1"), ("value", "i4")])
    np.save(tmp_path / "a.npy", records)
    assert contents(tmp_path / "a.npy") == {"a": ([1, 1], None), "b": ([2, 2], None)}
    with pytest.raises(InputError, match="1678"):
        contents(pd.Series([1, 2], pd.period_range("1500-01", periods=2, freq="M")))


def test_times_that_begin_with_many_nulls():
    times = [None] * 5000 + [1_700_000_000 + second for second in range(50)]
    (series,) = lumberyard.survey(pl.DataFrame({"time": times, "value": np.arange(5050.0)})).series
    assert (series.values[:].tolist(), series.times[0]) == (list(range(5000, 5050)), 1_700_000_000 * 10**9)
