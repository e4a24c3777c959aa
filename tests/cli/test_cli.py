import csv
import gzip
import io
import json
import sys

import numpy as np
import pytest
import signals

import lumberyard
from lumberyard._util.system import system
from lumberyard.cli.commands.demo_data import synthetic_heartbeat


@pytest.fixture
def values(run, random):
    values = signals.walk(random, 20_000)
    np.save("sensor.npy", values)
    np.savetxt("pattern.txt", values[5000:5128])
    built = run("build", "index", "sensor.npy", "--window", 128, "--window", 64)
    assert (built.stdout, "20,000 samples of 1 series" in built.stderr) == ("", True)
    return values


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["-k", 3, "--exclusion", 0], {"k": 3, "exclusion": 0}),
        (["--radius", 5], {"radius": 5}),
        (["--min-correlation", 0.9], {"min_correlation": 0.9}),
        (["--approximate"], {"exact": False}),
    ],
)
def test_json_is_the_librarys_answer(run, values, flags, options):
    answer = json.loads(run("query", "index", "pattern.txt", "--format", "json", *flags).stdout)
    expected = lumberyard.open("index").search(values[5000:5128], **options)
    found = [(match["series"], match["start"], match["distance"], match["time"]) for match in answer["matches"]]
    assert found == [("sensor", match.start, match.distance, None) for match in expected]
    assert (answer["exact"], answer["stats"]["engine"]) == (expected.exact, "tree")


def test_the_table_has_sparklines_and_explains_itself(run, values):
    result = run("query", "index", "pattern.txt", "--explain")
    _, pattern, best, *others = (line.split() for line in result.stdout.splitlines())
    assert best == ["1", "sensor", "5000", "0.0000", "1.0000", pattern[-1]]
    assert len(others) == 9
    assert {"▁", "█"} <= set(pattern[-1])
    assert all(word in result.stderr for word in ("tree", "leaves", "candidates", "bytes", "time"))


def test_info_shows_the_tree(run, values):
    assert "64, 128" in run("info", "index").stdout
    lines = run("info", "index", "--tree").stdout.split("window 128")[1].splitlines()[2:]
    assert sum(int(line.split()[1].replace(",", "")) for line in lines if line.endswith("leaf")) == 2485
    assert lines[0].split()[1:] == ["2,485"] + ["0/1"] * 16


@pytest.mark.slow
def test_whole_series_and_their_plot(run, random, tmp_path):
    rows = signals.walk(random, 6000).reshape(-1, 60)
    np.save("rows.npy", rows)
    np.save("row.npy", rows[42])
    run("build", "index", "rows.npy", "--whole", "--basis", "paa")
    assert (
        run("query", "index", "row.npy", "--format", "csv", "--plot", "a.svg")
        .stdout.splitlines()[1]
        .startswith("42,0,0.0")
    )
    assert "series id" in (tmp_path / "a.svg").read_text("utf-8")


def test_names_stay_text(run, tmp_path):
    lumberyard.build("index", {"=SUM(\x1b[2J$\\bad{$)": np.arange(99) % 7})
    np.save("pattern.npy", np.arange(7))
    assert "\\x1b" in run("info", "index").stdout
    assert "\\x1b" in run("query", "index", "pattern.npy", "--plot", "a.png").stdout
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    rows = csv.DictReader(io.StringIO(run("query", "index", "pattern.npy", "--format", "csv").stdout))
    assert next(rows)["series"].startswith("'=SUM(")


@pytest.mark.parametrize(
    ("installer", "command"),
    [("pip", [sys.executable, "-m", "pip", "install"]), ("uv", ["uv", "pip", "install", "--python", sys.executable])],
)
def test_a_missing_extra_names_its_install_command(run, values, monkeypatch, tmp_path, installer, command):
    (record := tmp_path / "site" / "lumberyard-1.dist-info").mkdir(parents=True)
    needs = ["numpy>=2", "ink<3,>=2; extra == 'plot'", "paper; extra == 'plot'", "glue; extra == 'shapes'"]
    (record / "METADATA").write_text("Name: lumberyard\n" + "".join(f"Requires-Dist: {need}\n" for need in needs))
    (record / "INSTALLER").write_text(f"{installer}\n")
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    cause, remedy = run("query", "index", "pattern.txt", "--plot", "a.png", fails=True).stderr.split("Run: ")
    assert "'plot' extra" in cause
    assert system.split_command(remedy) == [*command, "ink<3,>=2", "paper"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"", "holds no table"),
        ("a.npy", b"", "is empty"),
        ("a.npy", b"1\n2\n3\n4\n5\n6\n", "not a whole .npy"),
        ("a.txt", b"1\n2\nthree\n4\n", "line 3: cannot read 'three'"),
        ("a.txt", "1\n2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_files(run, values, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in run("build", "index", name, "--overwrite", fails=True).stderr
    assert cause in run("query", "index", name, fails=True).stderr
    assert lumberyard.open("index").info().samples == 20_000


def test_a_pickle_is_never_loaded(run, tmp_path):
    np.save("a.npy", np.array([1, {}], object))
    assert "not a whole .npy file of numbers" in run("build", "index", "a.npy", fails=True).stderr


def test_build_says_what_it_understood(run, tmp_path):
    rows = [f"2024-01-01 {hour:02}:00,{'' if hour == 3 else hour % 5},ok" for hour in range(24) if hour != 9]
    (tmp_path / "a.csv").write_text("\n".join(["time,=flow\x1b,state", *rows]))
    dry = run("build", "index", "a.csv", "--dry-run", "--zone", "Europe/Berlin")
    row = ["=flow\\x1b", "23", "2", "1", "1h", "2023-12-31T23:00:00Z", "2024-01-01T22:00:00Z"]
    assert (dry.stdout.splitlines()[1].split(), "ignored 'state'" in dry.stderr) == (row, True)
    assert not (tmp_path / "index").exists()
    assert dry.stdout in run("build", "index", "a.csv", "--zone", "Europe/Berlin").stderr
    assert "Skipped 23 samples" in run("append", "index", "a.csv", "--zone", "Europe/Berlin").stderr
    (tmp_path / "p.csv").write_text("time;x\n" + "".join(f"10:0{minute}:00;{minute},5\n" for minute in range(5)))
    assert "step of 1min" in run("query", "index", "p.csv", fails=True).stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input(run, pack):
    run("build", "index", "-", stdin=pack(b"put cpu 1700000000 1\nput cpu 1700000010 2\n"))
    run("append", "index", "-", "--name", "cpu", stdin=pack(b"3\n4\n"))
    answer = json.loads(run("query", "index", "-", "--format", "json", stdin=pack(b"2,4,6,8")).stdout)
    assert answer["matches"][0]["time"] == "2023-11-14T22:13:20Z"


def test_watch_says_when_it_has_nothing_to_run(run, values, monkeypatch):
    monkeypatch.setattr("lumberyard.watching.run_standing_queries", lambda *_: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert "none yet" in run("watch", "index").stderr
    lumberyard.open("index").add_standing_query("rise", values[:128], radius=1)
    assert "none yet" not in run("watch", "index").stderr


def test_watch_offers_only_the_flags_that_it_takes(run):
    offered = run("watch", "--help").stdout.split()
    assert {"--radius", "-k", "--since", "--until", "--every", "--channel", "--lag"} & set(offered) == {"--radius"}


def test_wrong_places(run, values):
    assert "no index at ." in run("info", ".", fails=True).stderr
    assert "no index at sensor.npy. That is a file" in run("query", "sensor.npy", "index", fails=True).stderr
    assert "Cannot read nope" in run("query", "index", "nope", fails=True).stderr
    assert "Cannot write the picture" in run("query", "index", "pattern.txt", "--plot", "no/a.png", fails=True).stderr


@pytest.mark.slow
def test_the_demo_says_that_it_is_synthetic_and_finds_the_odd_beats(run):
    result = run("demo")
    starts = np.array([int(line.split()[2]) for line in result.stdout.splitlines()[2:]])
    assert "synthetic" in result.stderr
    assert len(starts) == 10
    assert np.abs(starts[:, None] - synthetic_heartbeat()[2]).min(axis=1).max() <= 3


@pytest.mark.slow
def test_the_demo_takes_a_file(run, values):
    result = run("demo", "sensor.npy")
    assert "synthetic" not in result.stderr
    assert result.stdout.splitlines()[2].split()[3] == "0.0000"


def answer(run, *arguments):
    return json.loads(run("query", "index", *arguments, "--format", "json").stdout)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--dtw 4 --since 100 --until 9000", {"dtw": 4, "since": 100, "until": 9000}),
        ("--raw --series sen*", {"normalize": False}),
        ("--level -inf 0 --amplitude 3 inf", {"level": (None, 0), "amplitude": (3, None)}),
        ("--epsilon 0.5 --time-budget 60", {"epsilon": 0.5}),
    ],
)
def test_every_question_can_be_asked(run, values, flags, options):
    expected = lumberyard.open("index").search_like("sensor", 5000, 5128, **options).to_dict()
    found = answer(run, "--like", "sensor:5000:128", *flags.split())
    assert {**found, "stats": None} == {**expected, "stats": None}


@pytest.mark.slow
def test_times_go_in_and_come_out(run, values):
    run(
        "build",
        "index",
        "sensor.npy",
        "--overwrite",
        "--name",
        "a:b",
        "--rate",
        "1/60",
        "--start",
        "2024-01-01T01:00+01:00",
    )
    assert answer(run, "pattern.txt")["matches"][0]["time"] == "2024-01-04T11:20:00Z"
    by_time = answer(run, "--like", "a:b:2024-01-01T01:00..2024-01-01 02:30:00Z", "--since", "2024-01-02")
    assert by_time["matches"] == answer(run, "--like", "a:b:60:90", "--since", 1440)["matches"]
    assert "2024-01-04T11:20:00Z" in run("query", "index", "pattern.txt", "--plot", "a.svg").stdout
    assert "2024-01-14T21:19:00Z" in run("info", "index").stdout
    assert "SERIES:START:LENGTH" in run("query", "index", "--like", "a:b", fails=True).stderr
    assert "either" in run("query", "index", fails=True).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "shown"), [(1, "01:23:20"), (360, "00:00:13.888"), (7_000_000, "00:00:00.000714")], ids=str
)
def test_series_without_a_start_show_elapsed_times(run, values, rate, shown):
    built = run("build", "index", "sensor.npy", "--overwrite", "--rate", rate)
    assert run("query", "index", "pattern.txt").stdout.splitlines()[2].split()[2:4] == ["5000", shown]
    assert "1970" not in built.stderr + run("info", "index").stdout
    assert answer(run, "pattern.txt")["matches"][0]["time"].startswith(f"1970-01-01T{shown}")


@pytest.mark.slow
def test_elapsed_times_can_be_typed_back_and_drawn(run, values, tmp_path):
    run("build", "index", "sensor.npy", "--overwrite", "--rate", 360, "--name", "100")
    expected = answer(run, "--like", "5000:180", "--since", 7200, "--until", 18_000)["matches"]
    for like in ("00:00:13.888..+500ms", "100:00:00:13.888..00:00:14.388"):
        assert answer(run, "--like", like, "--since", "00:00:20", "--until", "00:00:50")["matches"] == expected
    run("query", "index", "pattern.txt", "--plot", "a.svg")
    assert "time elapsed" in (picture := (tmp_path / "a.svg").read_text("utf-8")) and "Jan-01" not in picture
    run("build", "index", "sensor.npy", "--overwrite", "--rate", 360, "--start", "2026-03-01")
    assert "have dates" in run("query", "index", "pattern.txt", "--since", "00:00:20", fails=True).stderr


def test_channels_from_a_file_of_columns(run, values, tmp_path):
    np.save("other.npy", values[::-1])
    run("append", "index", "other.npy")
    assert "'sensor', 'other'" in run("query", "index", "--like", "70:50", fails=True).stderr
    np.savetxt("two.csv", np.column_stack([values[70:120], values[::-1][75:125]]), delimiter=",", header="x,y")
    flags = ["--channel", "sensor", "--channel", "other", "--lag", 0, "--lag", 5]
    best = run("query", "index", "two.csv", *flags, "--plot", "a.svg").stdout.splitlines()[2].split()
    assert best[:4] == ["1", "sensor", "70", "0.0000"]
    assert "channel 2" in (tmp_path / "a.svg").read_text("utf-8")


@pytest.mark.slow
def test_the_life_of_an_index(run, values, tmp_path):
    assert "128 samples to existing series" in run("append", "index", "pattern.txt", "--name", "sensor").stderr
    assert "1 new series: pattern" in run("append", "index", "pattern.txt").stderr
    assert "5,001 samples" in run("remove", "index", "sensor", "--before", 5001).stderr
    assert [match["start"] for match in answer(run, "pattern.txt", "--radius", 0)["matches"]] == [20_000, 0]
    run("remove", "index", "pattern")
    assert run("windows", "index", "--add", 32, "--drop", 64).stdout == "32 128\n"
    assert "1 segment" in run("compact", "index").stderr
    assert "sound" in run("check", "index").stdout
    (path,) = tmp_path.glob("index/tree32*")
    path.write_bytes(b"cut")
    assert path.name in run("check", "index", fails=True).stdout


@pytest.mark.slow
def test_a_band_passed_index_filters_the_pattern(run, values):
    run("build", "index", "sensor.npy", "--overwrite", "--rate", 100, "--bandpass", 2, 15)
    assert "2 to 15 Hz" in run("info", "index").stdout
    assert "was filtered" in run("query", "index", "pattern.txt").stderr
    assert answer(run, "pattern.txt")["matches"][0]["start"] == 5000
    assert answer(run, "pattern.txt", "--no-filter-pattern")["matches"][0]["start"] != 5000


@pytest.mark.parametrize(
    ("flags", "claim"), [("--epsilon 3", "times the best"), ("--dtw 3 --approximate", "nothing proved")]
)
def test_an_inexact_answer_says_what_was_proved(run, values, flags, claim):
    assert claim in run("query", "index", "pattern.txt", *flags.split()).stderr
