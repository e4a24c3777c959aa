"""Tables as instruments and services export them. The files are our own, in the forms that those tools write."""

import csv
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import lumberyard
from lumberyard import InputError
from lumberyard._util.times import SECOND, duration_of

HOUR = "2026-03-14T10:00"


def values(count):
    return [21.5 + (7 * row % 11) / 4 for row in range(count)]


def rows(form, count, mark="."):
    """In a row: n is its number, t its time, x that number in microseconds, and a and b the values."""
    times = pd.date_range(HOUR, periods=count, freq="h")
    cells = ({"a": str(a).replace(".", mark), "b": str(-a).replace(".", mark)} for a in values(count))
    return "".join(
        form.format(n=n, t=times[n], x=n * 1e-6, u=times[n] + times.freq, **own) + "\n" for n, own in enumerate(cells)
    )


def beside(keys, text):
    lines = text.splitlines()
    return "".join(f"{key},{line}\n" for key, line in zip([*keys, *[",,"] * len(lines)], lines, strict=False))


def labview(mark, x_column):
    head = (
        "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDate\t2026/03/14\nTime\t09:59:00.25\n"
        "***End_of_Header***\t\n\t\nChannels\t2\t\t\nSamples\t8\t8\t\nDate\t2026/03/14\t2026/03/14\t\n"
        "Time\t10:00:00.0\t10:00:00.0\t\nX_Dimension\tTime\tTime\t\n"
        "X0\t0.0E+0\t0.0E+0\t\nDelta_X\t1.0E-6\t1.0E-6\t\n***End_of_Header***\t\t\t\n"
        "X_Value\ta\tb\tComment\n"
    )
    return lambda n: (head + rows(x_column + "\t{a}\t{b}", n)).replace(".", mark)


SCOPE = ["Record Length,2.5e+03,", "Sample Interval,1.0e-06,", "Trigger Point,1.25e+03,", ",,", "Source,CH1,"]
# Each form's text for a count of rows, its series' names, their first time, and their step.
FORMS = {
    "keys above values above the header": (
        lambda n: "Source,Location ID,City,Latitude,Longitude,Time Zone,Elevation,Local Time Zone,GHI Units,Version\n"
        "NSRDB,155561,-,40.53,-105.06,-7,1525,-7,w/m2,3.2\nYear,Month,Day,Hour,Minute,a,b\n"
        + rows("{t.year},{t.month},{t.day},{t.hour},0,{a},{b}", n),
        "a b", "2026-03-14T17:00", "1h"),
    "numbers above the header": (
        lambda n: "latitude,longitude,elevation,utc_offset_seconds,timezone\n52.5,13.4,38.0,3600,Europe/Berlin\n\n"
        "time,a,b\n" + rows("{t:%Y-%m-%dT%H:%M},{a},{b}", n), "a b", "2026-03-14T09:00", "1h"),
    "tabs above and prose below": (
        lambda n: "Latitude (decimal degrees):\t45.000\nElevation (m):\t250\nRadiation database:\tSARAH2\n\n\n"
        "Slope: 30 deg. \ntime,a,b\n" + rows("{t:%Y%m%d:%H%M},{a},{b}", n)
        + "\na: Irradiance (W/m2)\nb: 2-m air temperature\nInt: 1 means reconstructed\n\n(c) Union, 2001-2024\n",
        "a b", HOUR, "1h"),
    "a marked block": (
        lambda n: "-BEGIN HEADER-\nDates (month/day/year): 03/14/2026 through 03/15/2026\nLocation: Latitude  45.0   "
        "Longitude 8.0\nThe value for missing source data: -999\na     Temperature at 2 Meters (C)\n-END HEADER-\n"
        "YEAR,MO,DY,HR,a,b\n" + rows("{t.year},{t.month},{t.day},{t.hour},{a},{b}", n), "a b", HOUR, "1h"),
    "a logger's four rows": (
        lambda n: '"TOA5","North","CR1000","12345","CR1000.Std.32","CPU:x.CR1","1234","Hourly"\n'
        '"TIMESTAMP","RECORD","a","b"\n"TS","RN","Volts","Deg C"\n"","","Avg","Smp"\n' + rows('"{t}",{n},{a},{b}', n),
        "a b", HOUR, "1h"),
    "keys beside the data": (lambda n: beside(SCOPE, rows("{x:.9f},{a},", n)), "a", "1970", "1us"),
    "keys above a time without a unit": (
        lambda n: "Model,MSO54\nSample Interval,1e-06\nRecord Length,1000\nGating,0% to 100%\nAttenuation,10,10\n"
        "Label,,\nTIME,a,b\n" + rows("{x:e},{a},{b}", n), "a b", "1970", "1us"),
    "a step beside the units": (
        lambda n: "X,CH1,Start,Increment,\nSequence,Volt,-8.0e-06,1.0e-06\n" + rows("{n},{a},", n), "CH1", None, "1us"),
    "a step in a heading": (lambda n: "a,b,t0 = -6e-03, tInc = 1.0e-06,\n" + rows("{a},{b},,", n), "a b", None, "1us"),
    "numbered channels": (lambda n: "x-axis,1,2\nsecond,Volt,Volt\n" + rows("{x:e},{a},{b}", n), "1 2", "1970", "1us"),
    "a rate above one column": (lambda n: "Sample rate: 2 kHz\nvolts\n" + rows("{a}", n, ","), "a", None, "500us"),
    "no times, decimal commas": (labview(",", ""), "a b", HOUR, "1us"),
    "elapsed times, decimal commas": (labview(",", "{x:.6f}"), "a b", HOUR, "1us"),
    "elapsed times, decimal points": (labview(".", "{x:.6f}"), "a b", HOUR, "1us"),
    "notes to the right": (
        lambda n: "time,a,b,,Site,Berlin\n" + rows("{t},{a},{b},,,", n).replace(",,,\n", ",,Height,52.5\n", 1),
        "a b", HOUR, "1h"),
    "intervals": (
        lambda n: '"MTU (CET/CEST)","a"\n' + rows('"{t:%d.%m.%Y %H:%M} - {u:%d.%m.%Y %H:%M}","{a}"', n),
        "a", "2026-03-14T09:00", "1h"),
    "units in the cells": (lambda n: "Time,a,b\n" + rows("{t},{a} °C,{b}%", n), "a b", HOUR, "1h"),
    "units and decimal commas": (lambda n: "Zeit;a;b\n" + rows("{t};{a} kWh;€{b}", n, ","), "a b", HOUR, "1h"),
    "one column with a unit": (lambda n: "Boiler\n" + rows("{a} °C", n), "a", None, None),
    "one column, decimal commas and a title": (lambda n: "Run 7;B\nvolts\n" + rows("{a}", n, ","), "a", None, None),
    "levels": (
        lambda n: "Price,Close,Low\nTicker,AAA,AAA\nDate,,\n" + rows("{t},{a},{b}", n),
        "Close/AAA Low/AAA", HOUR, "1h"),
    "levels above an empty line": (
        lambda n: "Price,Close,Low\nTicker,AAA,AAA\n\nDate,,\n" + rows("{t},{a},{b}", n),
        "Close/AAA Low/AAA", HOUR, "1h"),
    "levels without names": (lambda n: ",x,x\n,p,q\n" + rows("{t},{a},{b}", n), "x/p x/q", HOUR, "1h"),
    "a row of sensors": (lambda n: "time,temp,rh\nSensor,s1,s1\n" + rows("{t},{a},{b}", n),
        "temp/s1 rh/s1", HOUR, "1h"),
    "groups above repeated headings": (
        lambda n: ",Boiler,,Chiller,\ntime,temp,flow,temp,flow\n,°C,l/s,°C,l/s\n" + rows("{t},{a},{b},{a},{b}", n),
        "Boiler/temp Boiler/flow Chiller/temp Chiller/flow", HOUR, "1h"),
    "counters and ids": (
        lambda n: "time,Scan No,a,Sensor No,b\n" + rows("{t},{n},{a},4,{b}", n), "a b", HOUR, "1h"),
    "keys and no header": (lambda n: "Gain,2\nOffset,0.5\n" + rows("{a},{b}", n), "a/0 a/1", None, None),
    "only numbers above": (lambda n: "lat,lon\n52.5,13.4\n\na,b\n" + rows("{a},{b}", n), "a b", None, None),
    "seconds": (lambda n: "Source,CH1\nSecond,a\n" + rows("{x:e},{a}", n), "a", "1970", "1us"),
    "slots": (lambda n: "Date,Time,a\n" + rows("{t:%Y-%m-%d},{t:%H:%M}-{u:%H:%M},{a}", n), "a", HOUR, "1h"),
    "a zone after each interval": (
        lambda n: "MTU,a\n" + rows("{t:%d.%m.%Y %H:%M} - {u:%d.%m.%Y %H:%M} (CET/CEST),{a}", n),
        "a", "2026-03-14T09:00", "1h"),
    "an id and a date in digits": (
        lambda n: "STATIONS_ID;MESS_DATUM;a;eor\n" + rows("44;{t:%Y%m%d%H};{a};eor", n), "a", HOUR, "1h"),
    "one row": (lambda n: "   " + "   ".join(f"{a:.7e}" for a in values(n)) + "\n", "a", None, None),
}  # fmt: skip


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8", newline="")
        return tmp_path / name

    return save


def read(data, **options):
    return {one.name: np.asarray(one.values).tolist() for one in lumberyard.survey(data, **options).series}


@pytest.mark.parametrize("count", [8, 40, 300])
@pytest.mark.parametrize("form", FORMS)
def test_an_export_needs_no_option(saved, form, count):
    text, names, first, step = FORMS[form]
    surveyed = lumberyard.survey(saved(text(count)))
    assert [one.name for one in surveyed.series] == names.split()
    for number, (series, outline) in enumerate(zip(surveyed.series, surveyed.outlines(), strict=True)):
        assert np.asarray(series.values).tolist() == [value * (-1) ** number for value in values(count)]
        assert outline.step == (step and duration_of(step) / SECOND)
        assert (outline.first == np.datetime64(first)) if first else not series.is_dated


@pytest.mark.parametrize("form", [form for form in FORMS if form != "one row"])
def test_double_spacing_changes_nothing(saved, form):
    """Python's csv module ends lines like this on Windows, unless the file was opened with newline=""."""
    text = FORMS[form][0](8)
    plain, spaced = saved(text), saved(text.replace("\n", "\r\r\n"), "a.txt")
    assert read(spaced) == read(plain)
    assert list(lumberyard.survey(spaced).outlines()) == list(lumberyard.survey(plain).outlines())


@pytest.mark.parametrize("delimiter", ["  ", "\t", ",", ";"])
def test_one_row_of_more_numbers_than_a_table_has_columns(saved, delimiter):
    assert read(saved(delimiter.join(map(str, values(300_000))) + "\n")) == {"a": values(300_000)}


def test_an_empty_cell_of_a_long_row_is_a_missing_sample(saved):
    np.testing.assert_array_equal(read(saved("1.5,,2.5," * 2000 + "\n"))["a"], [1.5, np.nan, 2.5] * 2000)


def test_a_marker_that_the_file_states(saved):
    text = "The value for missing source data: -999\ntime,a\n2026-03-14,-999\n2026-03-15,2.5\n"
    np.testing.assert_array_equal(read(saved(text))["a"], [np.nan, 2.5])


def test_an_empty_row_for_the_hour_that_the_clocks_skipped(saved):
    text = "Time (CET/CEST),a\n2026-03-29 01:00,1\n2026-03-29 02:00,\n2026-03-29 03:00,2\n"
    (outline,) = lumberyard.survey(saved(text)).outlines()
    assert (outline.samples, outline.missing, outline.step) == (2, 0, 3600)
    assert outline.first == np.datetime64("2026-03-29T00:00")


def test_options_come_before_metadata(saved):
    surveyed = lumberyard.survey(saved(labview(".", "")(8)), rate=5, start="2020-01-01")
    assert [(one.step, str(one.first)[:10]) for one in surveyed.outlines()] == [(Fraction(1, 5), "2020-01-01")] * 2


@pytest.mark.parametrize("names", [None, ["kind", "place"]])
@pytest.mark.parametrize("index", [None, "when"])
def test_pandas_levels_are_named_alike_in_memory_and_in_a_file(saved, names, index):
    columns = pd.MultiIndex.from_product([["temp", "flow"], ["north", "south"]], names=names)
    frame = pd.DataFrame(np.reshape(values(32), (8, 4)), pd.date_range(HOUR, periods=8, name=index), columns)
    assert read(saved(frame.to_csv())) == read(frame)


def test_a_workbook_with_metadata_and_merged_headings(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Sample rate", 50, "Hz"])
        sheet.write_row(1, 0, ["Gain", 2, 2, 2])
        sheet.merge_range(3, 0, 3, 1, "Left")
        sheet.merge_range(3, 2, 3, 3, "Right")
        sheet.write_row(4, 0, ["heel", "toe", "heel", "toe"])
        for row, value in enumerate(values(8), 5):
            sheet.write_row(row, 0, [value] * 4)
    assert read(tmp_path / "a.xlsx") == dict.fromkeys(["Left/heel", "Left/toe", "Right/heel", "Right/toe"], values(8))
    assert lumberyard.survey(tmp_path / "a.xlsx").series[0].rate == 50


TIMED = rows("{t},{a}", 8)
RIGHT = {"a": values(8)}
TWICE = "2026-10-25 02:00,1\n2026-10-25 02:30,2\n" * 3


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ("time,a\n" + rows("{t},{a}", 8, ","), "line 2: the rows have 3 cells.*--decimal ,", {"decimal": ","}, RIGHT),
        ("time,a\n2026-03-14,1,5\n2026-03-15,2,6\n", "--delimiter ,", {"delimiter": ","}, {"a": [1, 2], "a/1": [5, 6]}),
        ("a,b\n" + rows("{a},{b}", 2, ","), "--decimal ,", {"decimal": ","}, {"a": [21.5, 23.25],
         "b": [-21.5, -23.25]}),
        ("Temperature, °C\n" + rows("{a}", 8, ","), "one number or two.*--decimal ,", {"decimal": ","}, RIGHT),
        ("1,5\n2,5\n", "--decimal ,", {"decimal": ","}, {"a": [1.5, 2.5]}),
        ("1,5\n2,5\n3,5\n", "--delimiter ,", {"delimiter": ","}, {"a/0": [1, 2, 3], "a/1": [5, 5, 5]}),
        ("kWh\n2,234.5\n1,345.25\n", r"--decimal \.", {"decimal": "."}, {"a": [2234.5, 1345.25]}),
        ("Zeit;a\n01.03.2024;995\n02.03.2024;1.005\n", "--decimal", {"decimal": ","}, {"a": [995, 1005]}),
        ('a,b\n"1,234",1\n"2,345",2\n', "--decimal", {"decimal": "."}, {"a": [1234, 2345], "b": [1, 2]}),
        ("100 200\n101 201\n102 202\n", "--delimiter space", {"delimiter": "space"},
         {"a/0": [100, 101, 102], "a/1": [200, 201, 202]}),
        ("a\n1:2\n3:4\n5:6\n", "--delimiter|no table", {"delimiter": ":", "header_row": 1}, {"a": [1, 3, 5],
         "a/1": [2, 4, 6]}),
        ("time,a\n" + "2026-01-01,Bad\n" * 5 + "2026-01-02,4\n", "'Bad'.*--missing", {"missing": "Bad"},
         {"a": [np.nan, 4]}),
        ("rate\n1000\na\n" + rows("{a}", 8), "line 3.*--header-row 3", {"header_row": 3}, RIGHT),
        ("time,x\n" + TIMED + "\ntime,a\n" + TIMED, "line 11.*'a' in place of 'x'.*--header-row 11",
         {"header_row": 11}, RIGHT),
        ("time,x\n" + rows("{t},{a}", 4) + "time,a,b\n" + rows("{t},{a},1", 8), "lines 2 to 5.*--header-row 6",
         {"header_row": 6}, RIGHT | {"b": [1] * 8}),
        ("time,x\n" + rows("{t},{a}", 1200) + "time,a\n" + TIMED, "--header-row 1202", {"header_row": 1202}, RIGHT),
        ("time,a,p\n" + rows("{t},{a},950 W", 8).replace("950 W", "1.2 kW", 1), "line 2.*'kW'.*--value-column",
         {"value_column": "a"}, RIGHT),
        ("time,a\n" + TIMED + "2026-13-45 00:00:00,\n", "line 10.*--missing",
         {"missing": "2026-13-45 00:00:00"}, RIGHT),
        ("date,time,a\n" + rows("{t:%Y-%m-%d},{t:%H:%M},{a}", 8) + "Total,,5\n", "'Total'.*--missing",
         {"missing": "Total"}, RIGHT),
        ("date,time,a\n" + rows("{t:%Y-%m-%d},{t:%H:%M},{a}", 8) + "2026-03-14,all,5\n", "'2026-03-14 all'.*--missing",
         {"missing": "2026-03-14 all"}, RIGHT),
        ("time,a\n" + rows("week {n},{a}", 8), r"--time-column \(or none\)", {"time_column": "none"}, RIGHT),
        ("time,a\n45362.25,1\n45362.5,2\n", "--date-format excel", {"date_format": "excel"}, {"a": [1, 2]}),
        ("time,a\n45362.25,1\n45362.5,2\n", "--date-format s", {"date_format": "s"}, {"a": [1, 2]}),
        ("time (s),a\n1773482400000,1\n1773482401000,2\n", "smaller unit.*--date-format", {"date_format": "ms"},
         {"a": [1, 2]}),
        ("time (Europe/Berlin),a\n" + TWICE, "fixed --zone and --duplicates", {"zone": "+01:00", "duplicates": "first"},
         {"a": [1, 2]}),
        ("x,a\n" + "1,No Data\n" * 1100 + "".join(f"1,{n}.5\n" for n in range(20)), "'No Data'.*--missing",
         {"missing": "No Data"},
         {"x": [1] * 1120, "a": [np.nan] * 1100 + [n + 0.5 for n in range(20)]}),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)  # fmt: skip
def test_following_a_message_gives_the_right_data(saved, text, message, options, expected):
    with pytest.raises(InputError, match=message):
        read(saved(text))
    np.testing.assert_equal(read(saved(text), **options), expected)


def test_the_text_files_of_known_faults(shared_data):
    folder = shared_data / "faults"
    with (folder / "expected.csv").open(encoding="utf-8") as file:
        cases = [row for row in csv.DictReader(file) if row["file"].endswith((".csv", ".lvm"))]
    assert len(cases) == 11
    for case in cases:
        surveyed = lumberyard.survey(str(folder / ("ha_*.csv" if case["file"].startswith("ha_") else case["file"])))
        names = [one.name for one in surveyed.series]
        place = names.index("Close/BBB" if "BBB" in case["series"] else case["series"])
        series, outline = surveyed.series[place], list(surveyed.outlines())[place]
        assert not {"X", "table"} & set(names), case
        assert (outline.samples, np.asarray(series.values)[0]) == (int(case["samples"]), float(case["first_value"])), (
            case
        )
        assert series.is_dated == bool(case["first_time"]), case
        assert not series.is_dated or outline.first == np.datetime64(case["first_time"][:-1]), case
        assert case["step"] in ("", "weekdays") or outline.step == duration_of(case["step"]) / SECOND, case


def day_of_sensor(saved, header, row, word, day):
    text = (
        header.format(w=word) + "\n" + "".join(f"2026-03-{day} 0{n}:00,{row.format(w=word, v=day)}\n" for n in range(4))
    )
    return saved(text, f"{word}{day}.csv")


# A header, a row, the series of two sensors that are built together, and those of a second sensor that is appended.
LABELLED = [
    ("last_changed,entity_id,state", "{w},{v}", ["p", "q"], ["p", "q"]),
    ("time,sensor,temp", "{w},{v}", ["p", "q"], ["temp", "q"]),
    (
        "time,Serial Number,room,lo,hi",
        "{w},{w}x,{v},{v}",
        ["p/lo", "p/hi", "q/lo", "q/hi"],
        ["lo", "hi", "q/lo", "q/hi"],
    ),
    ("time,tag,unit,value", "{w},{w}V,{v}", ["p", "q"], ["p", "q"]),
    ("_time,_value,_field,host", "{v},load,{w}", ["load/p", "load/q"], ["load", "load/q"]),
    ("Station ID: {w}\n\ntime,temp", "{v}", ["p", "q"], ["temp", "q"]),
]


@pytest.mark.parametrize(("header", "row", "together", "appended"), LABELLED)
def test_a_label_keeps_sensors_apart_and_their_days_together(saved, tmp_path, header, row, together, appended):
    paths = [day_of_sensor(saved, header, row, word, day) for word, day in zip("pqpq", range(10, 14), strict=True)]
    for names, built in [(together, 2), (appended, 1)]:
        index = lumberyard.build(tmp_path / str(built), paths[:built], [])
        for path in paths[built:]:
            index.append(path)
        found = {one.name: set(index.read(one.name)) & {10, 11, 12, 13} for one in index.series()}
        assert found == {name: {11, 13} if "q" in name else {10, 12} for name in names}


def test_tables_that_were_given_names_keep_them(tmp_path):
    def frame(sensor):
        return pd.DataFrame({"sensor": sensor, "lo": values(8), "hi": values(8)}, pd.date_range(HOUR, periods=8))

    index = lumberyard.build(tmp_path / "index", {"x": frame("p"), "y": frame("q")}, [])
    index.append(frame("r"), name="z")
    assert [one.name for one in index.series()] == ["x/lo", "x/hi", "y/lo", "y/hi", "z/lo", "z/hi"]


def test_a_label_that_may_or_may_not_name_series(saved):
    paths = [day_of_sensor(saved, "time,Raum,temp", "{w},{v}", word, day) for word, day in [("p", 10), ("q", 11)]]
    with pytest.raises(InputError, match=r"--series-column 'Raum'.*--series-column none"):
        read(paths)
    assert read(paths, series_column="Raum") == {"p": [10] * 4, "q": [11] * 4}
    assert read(paths, series_column="none") == {"temp": [10] * 4 + [11] * 4}


@pytest.mark.parametrize("heading", ["status", "weekday", "batch_id"])
def test_a_circumstance_does_not_split_a_series(saved, heading):
    paths = [day_of_sensor(saved, f"time,{heading},temp", "{w},{v}", word, day) for word, day in [("p", 10), ("q", 11)]]
    assert read(paths) == {"temp": [10] * 4 + [11] * 4}
