"""Indexes and results as they print, in a terminal and in a notebook, and their pictures."""

import pickle
import shutil
from importlib.util import find_spec
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from helpers import ROOT, need
from matplotlib.figure import Figure

import lumberyard

HOSTILE = "_<b>$x^$\x1b[2J"
RANDOM = np.random.default_rng(0)
BEATS = np.tile(np.sin(np.linspace(0, 2 * np.pi, 50, endpoint=False)) ** 3, 60) + RANDOM.normal(0, 0.02, 3000)
BEATS[2010:2030] += np.hanning(20)

QUESTIONS = {
    "search": lambda index: index.search(BEATS[:64], k=7),
    "channels": lambda index: index.search_like("beats", 0, 64, channels=["beats", HOSTILE]),
    "discords": lambda index: index.discords(50, k=2, series="beats"),
    "motifs": lambda index: index.motifs(50, k=2),
    "anomalies": lambda index: index.anomalies(series="beats", k=2),
    "detect": lambda index: index.detect({HOSTILE: BEATS[:50]}, min_correlation=0.9, series="beats"),
    "related": lambda index: index.related("beats", 1990, 2090, max_lag=5),
    "regimes": lambda index: index.regimes("beats", 2, length=50).details,
}


@pytest.fixture
def index():
    with lumberyard.build(None, {"beats": BEATS, HOSTILE: -np.roll(BEATS, 3)}, [256], rate=50) as index:
        yield index


def rows_in_html(shown):
    return ElementTree.fromstring(shown._repr_html_()).findall("table/tbody/tr")


@pytest.mark.parametrize("question", QUESTIONS)
def test_every_row_is_shown_with_its_shape_and_can_be_plotted(index, question):
    found = QUESTIONS[question](index)
    rows = len(found) + isinstance(found, lumberyard.Matches)  # which begin with their pattern
    lines = repr(found).splitlines()
    assert len(lines) - 2 == len(rows_in_html(found)) == rows > 0
    assert all("█" in line and "\x1b" not in line for line in lines[2:])
    assert all(row.find("td/svg/polyline") is not None and row.find(".//b") is None for row in rows_in_html(found))

    figure = Figure()
    axes = figure.add_subplot()
    assert found.plot(axes) is axes
    figure.draw_without_rendering()
    assert axes.lines


def test_a_picture_holds_the_samples_and_needs_no_axes(index):
    mpl.use("Agg")
    found = index.discords(50, k=2, series="beats", normalize=False)
    axes = found.plot(rank=1)
    np.testing.assert_array_equal(axes.lines[-1].get_ydata()[:50], BEATS[found.starts[1] :][:50])
    with pytest.raises(lumberyard.InputError, match="rank"):
        found.plot(axes, rank=2)
    assert index.profile(50, series="beats").plot().collections

    inverse, stretch = index.related("beats", 1990, 2090, max_lag=5).plot().lines
    np.testing.assert_allclose(inverse.get_ydata(), stretch.get_ydata(), atol=1e-9)


def test_dates_before_1971_are_not_drawn_as_elapsed_time():
    with lumberyard.build(None, {"beats": BEATS}, rate=1, start="1960-01-01") as index:
        found = index.detect({"beat": [BEATS[:50]]}, min_correlation=0.9)
        assert found.plot(Figure().add_subplot()).get_xlabel() == "UTC"


def test_a_long_result_says_what_it_leaves_out(index):
    assert repr(index.search(BEATS[:64], k=130)).endswith("... and 30 more; to_dataframe() has all")
    assert len(rows_in_html(index.profile(50, series="beats"))) == 20


def test_a_result_still_prints_without_its_index(index):
    matches, discords = (QUESTIONS[name](index) for name in ("search", "discords"))
    copies = [pickle.loads(pickle.dumps(found)) for found in (matches, discords)]
    index.close()
    for found in (*copies, discords):
        assert f" {found.starts[-1]} " in repr(found)
        assert "█" not in repr(found)
    with pytest.raises(lumberyard.LumberyardError, match="pickled"):
        copies[1].plot(Figure().add_subplot())
    assert "closed" in repr(index)
    assert "closed" in index._repr_html_()


def test_an_index_and_its_series_print_as_tables(index):
    assert repr(index) == "<Index at memory: 2 series, 6,000 samples, windows 256>"
    assert [row[1].text for row in rows_in_html(index)] == ["beats", r"_<b>$x^$\x1b[2J"]
    series = index.series()
    assert repr(series).splitlines()[2].split() == ["0", "beats", "3,000", "0", "20ms", "00:00:00.000", "00:00:59.980"]
    assert [next(series).name, next(series).name, next(series, None)] == ["beats", HOSTILE, None]


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path):
    need(find_spec("nbclient"), "nbclient")
    import nbclient
    import nbformat

    notebook = nbformat.read(shutil.copy(ROOT / "examples" / "tour.ipynb", tmp_path), as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = "".join(data.get("text/html", "") for data in shown)
    assert (pages.count("<table"), pages.count("<iframe")) == (5, 1)
    assert sum("image/png" in data for data in shown) == 3
