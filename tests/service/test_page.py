"""The page, in real browsers. Each list that it shows is compared with the library's."""

import csv
import gzip
import io
import json
import re
import shlex
import unicodedata

import numpy as np
import pandas as pd
import pytest
import signals
from axe_playwright_python.sync_playwright import Axe
from browsing import launch, visiting
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright
from serving import serving

import lumberyard
from lumberyard.cli import main

HOSTILE = '=<img src=x onerror="document.title=1"> it\'s [1]'
ZURICH = unicodedata.normalize("NFD", "Zürich")
RANDOM = np.random.default_rng(0)
WALK = signals.walk(RANDOM, 40_000)
BEATS = np.tile(np.sin(np.linspace(0, 2 * np.pi, 100, endpoint=False)) ** 3, 120) + RANDOM.normal(0, 0.02, 12_000)
BEATS[7030:7060] += np.hanning(30)
WAVE = np.sin(np.arange(400) / 20)
START = np.datetime64("2026-03-01")
PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}


def timed(values, seconds):
    return pd.Series(values, START + (np.asarray(seconds) * 1000).astype("timedelta64[ms]"))


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory, chromium):
    """A writable service, and its index."""
    folder = tmp_path_factory.mktemp("page")
    regular = {
        "walk": WALK,
        HOSTILE: 2 * WALK[:9000] + RANDOM.normal(0, 0.1, 9000),
        "inverse": -WALK[3:9000] + RANDOM.normal(0, 0.3, 8997),
        "beats": BEATS,
        "huge": 1.2e9 + 100 * WAVE,
        "large": 12_345_678 + WAVE,
        "tiny": 1e-9 * WAVE,
        "cpu{dc=d1,host=a}": WALK[500:2500] + RANDOM.normal(0, 0.5, 2000),
        "cpu{dc=d2,host=b}": WALK[500:2500] + RANDOM.normal(0, 0.5, 2000),
    }
    index = lumberyard.build(folder, regular, rate=10, start="2026-03-01")
    seconds = RANDOM.uniform(0.5, 1.5, 600).cumsum() + 900 * (np.arange(600) >= 300)
    index.append({"gappy": timed(WALK[:600], seconds), "years": timed(WALK[:1100], np.arange(1100) * 86_400)})
    with serving(folder, "--writable") as served:
        yield served.url, index


@pytest.fixture
def user(chromium, site):
    with visiting(chromium, site[0]) as user:
        yield user


@pytest.fixture
def index(site):
    site[1].refresh()
    return site[1]


def places(rows):
    return [(row.series, row.start) for row in rows]


def selection(user):
    like = json.loads(user.address()["pattern"])["like"]
    return like["series"], like["start"], like["stop"]


def as_text(values):
    return "x\n" + "\n".join(map(str, values))


def repeated(user, tmp_path, monkeypatch, column="start"):
    """Run the command and the Python that the page shows, and return one column of what each finds."""
    monkeypatch.chdir(tmp_path)
    words = shlex.split(user("#command").text_content())
    result = CliRunner().invoke(main, [*words[1:], "--format", "json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    key = "matches" if words[1] == "query" else "rows"
    names = {}
    exec(user("#python").text_content(), names)
    by_command = [(row["series"], row[column]) for row in json.loads(result.stdout)[key]]
    assert by_command == [(row.series, getattr(row, column)) for row in names["found"]]
    return by_command


# One state


def test_a_drag_finds_the_librarys_matches_and_the_address_keeps_them(user, index, tmp_path, monkeypatch):
    found = user.search()
    name, start, stop = selection(user)
    assert 700 < start < stop < 1300
    assert found == places(index.search_like(name, start, stop, k=12)) == repeated(user, tmp_path, monkeypatch)
    view = user("#view").text_content()

    user(".card").first.click()
    expect(user("#series")).to_have_value(HOSTILE)
    expect(user(".lane .mark.current")).to_be_visible()
    shared = user.page.url
    user.page.go_back()
    expect(user("#view")).to_have_text(view)
    expect(user("#series")).to_have_value("walk")
    assert user.cards() == found

    user.page.goto("about:blank")
    user.page.goto(shared)
    assert user.cards() == found
    user(".card").nth(5).click()
    user.page.go_back()
    expect(user(".card[aria-current] .rank")).to_have_text("1")


def test_an_option_is_one_step_and_a_refused_one_is_none(user):
    user.search()
    user.option("k", "3")
    expect(user(".card")).to_have_count(3)
    user.page.go_back()
    expect(user(".card")).to_have_count(12)
    expect(user("[name=k]")).to_have_value("")

    user.option("k", "1000")
    assert len(user.download("#export").splitlines()) == 13
    assert "k" not in user.address()
    user("[name=k]").fill("")
    found = user.search(0.6, 0.7)
    assert (found[0][0], abs(found[0][1] - selection(user)[1]) < 4, len(found)) == (HOSTILE, True, 12)


def test_appends_show_and_the_export_stays_the_cards(user, index):
    found = user.search(0.8, 0.9)
    _, start, stop = selection(user)
    index.append({"newcomer": WALK[start - 50 : stop + 50]}, rate=10, start="2026-03-01")
    index.append({"walk": np.zeros(1000)})
    rows = list(csv.DictReader(io.StringIO(user.download("#export"))))
    assert [(row["series"].removeprefix("'"), int(row["start"])) for row in rows] == found
    assert rows[0]["series"] == "'" + HOSTILE

    user("#zoom-all").click()
    expect(user("#view")).to_contain_text(f"{len(index.stretch('walk')):,} samples")
    user("#again").click()
    expect(user(".card .name").first).to_have_text("newcomer")
    user(".card").first.click()
    expect(user("[data-series=newcomer] .mark.current")).to_be_visible()


def test_following_keeps_the_newest_samples_in_view(chromium, site, index):
    index.append({"live": WAVE}, rate=1, start="2026-03-01")
    with visiting(chromium, site[0], "live") as user:
        user("#zoom-in").click()
        user("#follow").click()
        expect(user("#view")).to_contain_text("00:06:40 UTC · 160 samples")
        index.append({"live": WAVE[:20]})
        expect(user("#view")).to_contain_text("00:07:00 UTC · 160 samples")


def test_a_late_reply_never_replaces_a_newer_one(user):
    with user.delaying(lambda url: url.endswith("/search")) as held:
        user.drag("#chart", (0.1, 0.5), (0.2, 0.5))
        user.wait_until(lambda: held)
        found = user.search(0.5, 0.6)
    assert user.cards() == found

    with user.delaying(lambda url: "/pattern" in url) as held:
        user.drop("first.csv", as_text(WALK[20_000:20_099]))
        user.wait_until(lambda: held)
        user.drop("second.csv", as_text(BEATS[6980:7100]))
        expect(user("#origin")).to_have_text("second.csv")
    assert (user.cards()[0], user("#origin").text_content()) == (("beats", 6980), "second.csv")

    found = user.search()
    assert len({name for name, _ in found[:3]}) == 3
    user(".card").first.focus()
    with user.delaying(lambda url: "page/chart" in url) as held:
        user.press("ArrowRight")
        user.wait_until(lambda: held)
        user.press("ArrowRight")
        expect(user(".lane .mark.current")).to_have_text("3")
    assert user(".lane").get_attribute("data-series") == user("#series").input_value() == found[2][0]


def test_a_failure_leaves_the_page_consistent_and_ends_with_its_cause(user):
    found = user.search()
    with user.failing(lambda url: "page/chart" in url):
        user.choose("beats")
        expect(user("#error")).to_contain_text("Cannot reach the service")
        assert (user("#series").input_value(), user(".lane .name").text_content()) == ("beats", "beats")
        expect(user(".lane path.trace")).to_have_count(0)
    user.sees_signal()
    expect(user("#trouble")).to_be_hidden()

    user.option("until", "yesterday")
    expect(user("#error")).to_contain_text("'yesterday' is no time")
    expect(user("#status")).to_contain_text("from the search before")
    expect(user(".card")).to_have_count(len(found))
    user.option("until", "")
    expect(user("#trouble")).to_be_hidden()

    user.page.goto(user.page.url.partition("%22start")[0])
    expect(user("#error")).to_contain_text("Copy the whole link")


# The chart


@pytest.mark.parametrize("name", ["huge", "large", "tiny"])
def test_the_labels_of_values_are_distinct_and_true(chromium, site, index, name):
    with visiting(chromium, site[0], name) as user:
        labels = user(".values span").all_text_contents()
        base = user(".base").text_content().removeprefix("values count from ") or "0"
        values = [float(base.replace(",", "")) + float(label.replace(",", "")) for label in labels]
        samples = index.read(name)
        assert len(set(values)) == len(values) > 2
        assert samples.min() - np.ptp(samples) / 10 <= min(values) < max(values) <= samples.max() + np.ptp(samples) / 10
        left = user(".lane").bounding_box()["x"]
        assert all(label.bounding_box()["x"] >= left - 12 for label in user(".values span").all())


def test_a_gap_is_drawn_and_months_begin_on_the_first(chromium, site):
    with visiting(chromium, site[0], "gappy") as user:
        expect(user(".gap")).to_have_text("gap of 15 min")
        assert user(".lane path.trace").get_attribute("d").count("M") == 2
        user.drag("#chart", (0.1, 0.5), (0.9, 0.5))
        expect(user("#error")).to_contain_text("span a gap")

        user.choose("years")
        expect(user("#axis span").first).to_have_text(re.compile(r"^\d{4}-\d\d$"))
        for tick in user("#axis span").all():
            days = (np.datetime64(tick.text_content(), "D") - START).astype(int)
            assert float(tick.evaluate("node => node.style.left")[:-1]) == pytest.approx(days / 11, abs=0.01)


def test_a_card_of_1970_has_its_date(chromium, site, index):
    index.append({"old": WAVE}, rate="1/86400", start="1969-12-01")
    with visiting(chromium, site[0], "old") as user:
        user.option("only", True)
        user.search(0.01, 0.1)
        expect(user(".card .where").first).to_contain_text("1970-")
    index.remove("old")


def test_the_signal_follows_the_theme(user):
    def lightness(selector, name):
        colour = user(selector).evaluate(f"node => getComputedStyle(node).{name}")
        return np.mean([int(part) for part in re.findall(r"\d+", colour)[:3]])

    for scheme in ("light", "dark"):
        user.page.emulate_media(color_scheme=scheme)
        assert abs(lightness(".lane path.trace", "stroke") - lightness("#signal", "backgroundColor")) > 120


def test_escape_cancels_a_drag_and_alt_left_is_the_browsers(user):
    user.drag("#chart", (0.3, 0.5), (0.4, 0.5), release=False)
    expect(user("#rubber")).to_be_visible()
    user.press("Escape")
    user.page.mouse.up()
    expect(user("#rubber")).to_be_hidden()
    assert "pattern" not in user.address()

    event = "new KeyboardEvent('keydown', {key: 'ArrowLeft', altKey, cancelable: true})"
    press = f"(node, altKey) => node.dispatchEvent({event})"  # false if the page has taken the key
    assert [user("#chart").evaluate(press, has_alt) for has_alt in (True, False)] == [True, False]


def test_on_a_phone_a_pinch_zooms_and_a_low_card_comes_into_view(chromium, site):
    with visiting(chromium, site[0], **PHONE) as user:
        touches = user.page.context.new_cdp_session(user.page)
        y = user("#chart").bounding_box()["y"] + 80
        for kind, places_touched in [("Start", [200]), ("Start", [200, 260]), ("Move", [170, 290]), ("End", [])]:
            points = [{"x": x, "y": y, "id": number} for number, x in enumerate(places_touched)]
            touches.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        expect(user("#view")).to_contain_text("1,536 samples")
        assert "pattern" not in user.address()

        user.search()
        user(".card").last.tap()
        expect(user(".mark.current")).to_be_in_viewport()
        assert user.page.evaluate("document.documentElement.scrollWidth") <= 390
        assert Axe().run(user.page).response["violations"] == []


def test_on_a_laptop_a_low_card_leaves_the_chart_in_view(user):
    user.option("k", "60")
    user.search()
    user(".card").last.click()
    expect(user(".mark.current")).to_be_in_viewport()
    expect(user(".card").last).to_be_in_viewport()


# Patterns


def test_a_selection_is_typed_as_the_page_prints_it_and_nudged(user, index):
    user.select(start="2026-03-01 00:10:00.100 UTC", samples="30 s")
    assert selection(user) == ("walk", 6001, 6301)
    expect(user("[name=end]")).to_have_value("2026-03-01 00:10:30.100")
    expect(user(".mark.pattern")).to_be_visible()
    user.select(end="00:10:20")
    user("[name=start]").focus()
    user.press("ArrowUp", "Shift+ArrowDown")
    user("#later").click()
    assert selection(user) == ("walk", 5993, 6192)
    assert user.cards() == places(index.search_like("walk", 5993, 6192, k=12))

    where = user(".card .where").nth(3).text_content()
    name, start = user.cards()[3]
    user.option("since", where)
    assert (name, start) in user.cards()
    assert user.cards() == places(index.search_like("walk", 5993, 6192, k=12, since=where))
    user.select(start="sample 12,000")
    assert selection(user) == ("walk", 12_000, 12_199)


def test_a_drawing_is_in_the_datas_units_with_every_option(chromium, site, index, tmp_path, monkeypatch):
    with visiting(chromium, site[0], "huge") as user:
        for name, value in {"k": "3", "dtw": "4", "values": "raw", "length": "63", "until": "sample:300"}.items():
            user.option(name, value)
        user("#pad").scroll_into_view_if_needed()
        user.drag("#pad", (0.1, 0.5), (0.5, 0.06), (0.9, 0.5))
        found = user.cards()
        user("#code summary").click()
        (tmp_path / "pattern.csv").write_text(user.download("#save-pattern"))
        pattern = np.loadtxt(tmp_path / "pattern.csv", skiprows=1)
        assert (len(pattern), pattern[0] - 1.2e9, pattern.max() - 1.2e9) == pytest.approx((63, 0, 100), abs=6)
        assert found == places(index.search(pattern, 3, dtw=4, normalize=False, until=300))
        assert found == repeated(user, tmp_path, monkeypatch)
        assert found[0][0] == "huge"


def test_filters_by_tags_series_and_whole_periods(user, index, tmp_path, monkeypatch):
    user.search()
    for name, value, keywords in [
        ("where", "dc=d2", {"where": {"dc": "d2"}}),
        ("every", "1min", {"every": "1min"}),
        ("in", HOSTILE, {"series": HOSTILE}),
        ("only", True, {"series": "walk"}),
    ]:
        user.option(name, value)
        expected = places(index.search_like(*selection(user), k=12, **keywords))
        assert user.cards() == expected == repeated(user, tmp_path, monkeypatch)
        user.option(name, False if value is True else "")


def test_dropped_files_give_the_command_lines_answer_and_warnings(user, tmp_path):
    frame = pd.DataFrame({"x": WALK[20_000:20_099]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.to_parquet(tmp_path / "b.parquet")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    for path in sorted(tmp_path.iterdir()):
        user.drop(path.name, path.read_bytes())
        expect(user("#origin")).to_have_text(path.name)
        assert user.cards()[0] == ("walk", 20_000)

    user.drop("marked.csv", as_text([*np.round(WAVE[:50], 3), -9999, *np.round(WAVE[50:100], 3)]))
    expect(user("#notes")).to_contain_text("-9999")
    for content, cause in [("1\n2\nthree\n4\n", "line 3"), (b"T \xb0C\n1\n2\n3\n4\n", "UTF-8"), ("1\n2\n", "has 2")]:
        user.drop("bad.csv", content)
        expect(user("#error")).to_contain_text(cause)
        assert not re.search(r"--|shape \(|/tmp", user("#error").text_content() + user("#notes").text_content())
        expect(user(".card")).to_have_count(12)

    user.drop("wide.csv", "a,b\n" + "1,2\n3,5\n" * 9)
    expect(user("#error")).to_contain_text("2 columns. Keep one of them")
    expect(user("#command")).to_contain_text("marked.csv")  # whose cards are still on show


def test_the_slider_counts_matches_without_asking_again(user, index):
    user.search()
    expect(user("#threshold-count")).to_contain_text(re.compile(r"\d matches"))
    with user.failing(lambda url: url.endswith("/search")):
        for threshold in (0.6, 0.99):
            user("#threshold").fill(str(threshold))
            expected = index.search_like(*selection(user), min_correlation=threshold)
            expect(user("#threshold-count")).to_contain_text(re.compile(rf"^{len(expected)} match"))
            assert user.cards() == places(expected[:12])
            on_strip = user("#ticks path.counted").get_attribute("d").count("M")
            assert on_strip == sum(match.series == "walk" for match in expected)


# Other questions


def test_a_drag_across_stacked_series_searches_their_channels(user, index, tmp_path, monkeypatch):
    user.choose("inv", stacks=True)
    expect(user(".lane")).to_have_count(2)
    user.sees_signal()
    user.drag("#chart", (0.3, 0.3), (0.4, 0.8))
    expected = index.search_like(*selection(user), k=12, channels=["walk", "inverse"])
    assert user.cards() == places(expected) == repeated(user, tmp_path, monkeypatch)
    expect(user(".mark.pattern")).to_have_count(2)
    user.page.get_by_label("Remove walk from the chart").click()
    expect(user("#series")).to_have_value("inverse")


def test_related_series_are_drawn_at_their_lags(user, index, tmp_path, monkeypatch):
    user.search()
    user("#ask-related").click()
    expect(user("#status")).to_contain_text("series in")
    expected = index.related(*selection(user), max_lag=10, k=12)
    assert repeated(user, tmp_path, monkeypatch, "lag") == [(row.series, row.lag) for row in expected]
    assert [name for name, _ in user.cards()] == list(expected.names)
    assert ("inverse", selection(user)[1] - 3) in user.cards()
    user(".card:has-text('inverse, 300 ms earlier')").click()
    expect(user(".lane .name")).to_have_text(["walk", "inverse"])


def test_what_is_unusual_and_what_repeats_lead_to_a_search(chromium, site, index, tmp_path, monkeypatch):
    index.anomalies(series="beats")  # compiles what the service would have no time for
    index.motifs(256, series="beats")
    with visiting(chromium, site[0], "beats") as user:
        user("#ask-unusual").click()
        assert user.cards() == places(index.anomalies(series="beats", k=6)) == repeated(user, tmp_path, monkeypatch)
        assert user.cards()[0][1] == pytest.approx(7030, abs=200)
        first_time = user(".where").first
        first_time.evaluate("node => (node.textContent = '2026-03-02 09:25:18.847')")
        assert first_time.evaluate("node => node.scrollWidth <= node.clientWidth"), "a date with milliseconds is cut"
        assert Axe().run(user.page).response["violations"] == []

        user("#scope").select_option("view")
        user("#ask-repeating").click()
        expect(user("#status")).to_contain_text("repeating")
        found = user.cards()
        assert (
            found == places(index.motifs(256, 6, series="beats", until=3072)) == repeated(user, tmp_path, monkeypatch)
        )

        for name, value in {"k": "2", "values": "raw", "until": "sample:5000", "every": "1min"}.items():
            user.option(name, value)
        expect(user("#notes")).to_have_text("This question does not use “Until” or “Start every”.")
        user("#scope").select_option("series")
        expect(user("#notes")).to_have_text("This question does not use “Start every”.")
        found = user.cards()
        assert found == places(index.motifs(256, 2, series="beats", until=5000, normalize=False))
        for name in ("k", "values", "until", "every"):
            user.option(name, "")
        found = user.cards()
        user(".more").first.click()
        assert selection(user) == (*found[0], found[0][1] + 256)
        assert user.cards() == places(index.search_like(*selection(user), k=12))


def test_kept_templates_make_a_catalogue_and_a_standing_query(chromium, site, index, tmp_path, monkeypatch):
    templates = {"usual": [BEATS[200:300]], "__proto__": [BEATS[7000:7100]]}
    expected = index.detect(templates, min_correlation=0.8, series="beats")
    with visiting(chromium, site[0], "beats") as user:
        user.option("only", True)
        for label, start in zip(templates, ("sample:200", "sample:7000"), strict=True):
            user.select(start=start, **({} if "pattern" in user.address() else {"samples": "100"}))
            user("#label").fill(label)
            user("#keep").click()
        user("#standing").click()
        expect(user("#notice")).to_contain_text("Kept the standing query")
        index.refresh()
        (query,) = index.standing_queries()
        assert (query.name, list(query.pattern.values)) == ("__proto__: beats at 7000", list(BEATS[7000:7100]))
        assert query.pattern.step == 10**8

        user.option("values", "raw")
        user.option("dtw", "3")
        user.cards()
        user("#standing").click()
        expect(user("#notice")).to_contain_text("with a distance of")
        (query,) = index.standing_queries()
        last = index.search_like("beats", 7000, 7100, k=12, series="beats", dtw=3, normalize=False)[-1]
        assert (query.options.dtw, query.options.normalize) == (3, False)
        assert query.options.radius == pytest.approx(last.distance)
        index.remove_standing_query(query.name)

        user("#ask-catalogue").click()
        expect(user("#status")).to_contain_text(f"{len(expected) - 1} usual · 1 __proto__")
        rows = csv.DictReader(io.StringIO(user.download("#export")))
        assert [(row["label"], int(row["start"])) for row in rows] == [(row.label, row.start) for row in expected]
        assert repeated(user, tmp_path, monkeypatch) == places(expected)

        user.option("apart", "5 s")
        closer = index.detect(templates, min_correlation=0.8, series="beats", separation=50)
        expect(user("#status")).to_contain_text(f"{len(closer)} detections")
        assert len(closer) > len(expected)
        user("#zoom-all").click()
        expect(user("#view")).to_contain_text("12,000 samples")
        boxes = user(".mark span").evaluate_all("labels => labels.map(label => label.getBoundingClientRect().toJSON())")
        ends = [end for box in sorted(boxes, key=lambda box: box["x"]) for end in (box["left"], box["right"])]
        assert len(ends) > 10
        assert ends == sorted(ends)


# Everyone, everywhere


def test_a_whole_job_by_keyboard_alone(chromium, site, index):
    def tab_to(selector):
        for _ in range(60):
            user.press("Tab")
            if user.page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    with visiting(chromium, site[0]) as user:
        tab_to("#series")
        user.page.keyboard.type("beat")
        user.press("Enter")
        expect(user("[data-series=beats] path.trace")).to_be_attached()
        tab_to("#chart")
        user.press("Home")
        expect(user("#view")).to_have_text("2026-03-01 00:00:00 – 00:20:00 UTC · 12,000 samples")  # noqa: RUF001
        user.press(*"+" * 20, "ArrowRight")
        expect(user("#view")).to_contain_text(" 8 samples")
        user.press(*"-" * 4, "Enter")
        tab_to("[name=samples]")
        user.press("Shift+ArrowUp")
        name, start, stop = selection(user)
        assert (name, stop - start) == ("beats", 138)
        found = user.cards()
        assert found == places(index.search_like(name, start, stop, k=12))
        tab_to(".card")
        user.press("Enter", "ArrowRight")
        expect(user(".mark.current")).to_have_text("2")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_an_accessibility_checker_finds_nothing(chromium, site, scheme):
    with visiting(chromium, site[0], color_scheme=scheme) as user:
        assert Axe().run(user.page).response["violations"] == []
        user.search()
        user("#keep").click()
        user.option("until", "never")
        expect(user("#trouble")).to_be_visible()
        user("#series").click()
        expect(user("#series-list li").first).to_be_visible()
        assert Axe().run(user.page).response["violations"] == []


@pytest.mark.browser
def test_a_series_is_found_among_thousands_in_a_served_file(chromium, tmp_path):
    names = [*(f"{kind}{number}" for number in range(2500, 0, -1) for kind in ("pump", "sensor")), "pump"]
    names += [ZURICH, "Température"]
    np.savez(tmp_path / "plant.npz", **dict.fromkeys(names, WAVE[:20]))
    with serving(tmp_path / "plant.npz") as served, visiting(chromium, served.url) as user:
        user("#series").fill("s")
        expect(user("#series-count")).to_contain_text("The first 50 of 2,500 series")
        user.choose("nothing")
        expect(user("#series-count")).to_have_text("No series' name contains “nothing”.")
        typed = {
            "pump": "pump",
            "sensor1": "sensor1",
            "Zürich": ZURICH,
            "temperature": "Température",
            "pump7 ": "pump7",
        }
        for text, name in typed.items():
            user.choose(text)
            expect(user(".lane")).to_have_attribute("data-series", name)
        expect(user("#series-popup")).to_be_hidden()


@pytest.mark.browser
def test_whole_series_on_hbase(chromium, hbase, tmp_path):
    rows = np.random.default_rng(1).standard_normal((3000, 64)).cumsum(axis=1)
    index = lumberyard.build(hbase.store(tmp_path), {"row": rows}, whole=True)
    name = index.search(rows[2222], k=1)[0].series
    odd = index.discords(k=6)
    with serving(index.snapshot.store.address) as served, visiting(chromium, served.url) as user:
        user.choose(name)
        expect(user(".lane")).to_have_attribute("data-series", name)
        user.sees_signal()
        assert user.search() == places(index.search_like(name, 0, 64, k=12))
        user("#ask-unusual").click()
        expect(user("#status")).to_contain_text("unusual")
        assert user.cards() == places(odd)


@pytest.mark.browser
def test_a_notebook_on_this_machine_may_frame_the_page(chromium, site):
    with lumberyard.build(None, {"walk": WALK}) as index, chromium.new_context() as context:
        page = context.new_page()
        page.goto(f"{site[0]}/health")  # any other page on loopback stands in for Jupyter's
        page.set_content(index.explore()._repr_html_())
        expect(page.frame_locator("iframe").locator(".lane path.trace")).to_be_attached()


@pytest.mark.browser
def test_without_the_token_a_browser_is_told_how_to_sign_in(chromium, tmp_path):
    token = "a token of enough letters"
    lumberyard.build(tmp_path, {"wave": WAVE}).close()
    with serving(tmp_path, "--token", token) as served:
        status, text = served.call("/", Accept="text/html")
        assert (status, b"<h1>Sign in" in text) == (401, True)
        with visiting(chromium, served.url, http_credentials={"username": "any", "password": token}) as user:
            expect(user("#series")).to_have_value("wave")
