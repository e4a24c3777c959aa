"""A file can be appended again and again while a logger writes it, wherever its last line is cut."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import lumberyard
from lumberyard.readers.formats import delimited

TIMES = [datetime(2026, 3, 1, 10, tzinfo=UTC) + timedelta(seconds=step) for step in range(60)]
VALUES = (np.random.default_rng(0).normal(size=(60, 2)).cumsum(axis=0) * 30 + [500, -500]).round(2).tolist()
# The header, and the lines for a time and two values.
LAYOUTS = {
    "wide.csv": ("time,a,b\n", "{time:%FT%TZ},{a},{b}\n"),
    "epochs.csv": ("time;a\r\n", "{epoch};{a}\r\n"),
    "time-last.csv": ("a,time\n", "{a},{epoch}\n"),
    "date-last.csv": ("a,time\n", "{a},{time:%F %T}\n"),
    "long.csv": ("time,sensor,value\n", "{time:%F %T},pump1,{a}\n{time:%F %T},pump12,{b}\n"),
    "name-last.csv": ("time,value,sensor\n", "{epoch},{a},inlet\n{epoch},{b},outlet\n"),
    "quoted.csv": ('"time","note","a"\n', '"{time:%F %T}","on, stable","{a}"\n'),
    "aligned.txt": ("time a\n", "{epoch}   {b:.18e}\n"),
    "collector.put": ("", "put cpu {epoch} {a} host=web\nput cpu {epoch} {b} host=db\n"),
}


def lines_of(name):
    header, form = LAYOUTS[name]
    rows = [form.format(time=time, epoch=int(time.timestamp()), a=a, b=b) for time, (a, b) in zip(TIMES, VALUES)]  # noqa: B905
    return [header, *rows]


def contents(index):
    return {
        one.name: (index.read(one.name).tolist(), index.series_info(one.name).timeline.time_of(0))
        for one in index.series()
    }


def saved(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("name", LAYOUTS)
def test_appending_at_every_cut_of_a_line_gives_the_finished_file(name, tmp_path):
    lines = lines_of(name)
    path = tmp_path / name
    options = {"input_format": "opentsdb"} if name.endswith(".put") else {}
    finished = contents(lumberyard.build(None, saved(path, "".join(lines)), [], **options))
    for cut in range(1, len(lines[50])):
        index = lumberyard.build(None, saved(path, "".join(lines[:50]) + lines[50][:cut]), [], **options)
        index.append(saved(path, "".join(lines)), **options)
        assert contents(index) == finished, lines[50][:cut]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_whole_last_line_needs_no_line_end(name, tmp_path, caplog):
    text = "".join(lines_of(name))
    options = {"input_format": "opentsdb"} if name.endswith(".put") else {}
    with_end = contents(lumberyard.build(None, saved(tmp_path / name, text), [], **options))
    assert contents(lumberyard.build(None, saved(tmp_path / name, text.rstrip()), [], **options)) == with_end
    assert "partly written" not in caplog.text


@pytest.mark.parametrize("last", ["9", "", "NA"])
def test_a_shorter_last_value_is_no_cut(last, tmp_path):
    text = "a,b\n" + "10.25,20.25\n" * 30 + f"7,{last}"
    assert lumberyard.build(None, saved(tmp_path / "log.csv", text), []).read("a")[-1] == 7


def test_a_line_that_is_left_out_is_named(tmp_path, caplog):
    lumberyard.survey(saved(tmp_path / "log.csv", "".join(lines_of("epochs.csv")) + "17723"))
    assert "left out the last line, '17723'" in caplog.text


def test_what_is_written_during_the_reading_is_left_for_the_next(tmp_path, monkeypatch):
    path = saved(tmp_path / "log.csv", "".join(lines_of("epochs.csv")))
    before = contents(lumberyard.build(None, path, []))
    find_layout = delimited.find_layout

    def with_a_logger(*arguments):
        with path.open("a") as log:
            log.write("1772")
        return find_layout(*arguments)

    monkeypatch.setattr(delimited, "find_layout", with_a_logger)
    assert contents(lumberyard.build(None, path, [])) == before


@pytest.mark.parametrize(
    ("stored", "rows", "start"),
    [
        ([5, 20], [5, 21], 0),  # not its first letters
        ([5, 9], [5, -934], 0),
        ([5, 0], [5, 57], 0),
        ([5, 934], [5, 9], 0),  # an older copy of the file
        ([9, 5], [934, 5], 0),  # not the last sample
        ([5, 9], [934, 6], 1),  # nothing shows that it is the same source
    ],
)
def test_other_differences_are_still_refused(stored, rows, start):
    index = lumberyard.build(None, {"a": stored}, [], rate=1, start=TIMES[0])
    with pytest.raises(lumberyard.InputError, match="has other values stored"):
        index.append({"a": rows}, start=TIMES[start])
    assert index.read("a").tolist() == stored
