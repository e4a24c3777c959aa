"""The page, in real Chromium."""

import shutil

import numpy as np
import pytest
import signals
from helpers import need
from playwright.sync_api import expect, sync_playwright
from serving import serving

import lumberyard

HOSTILE = '=<img src=x onerror="document.title=1">'
WALK = signals.walk(np.random.default_rng(0), 400_000)
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    need(chromium := shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    folder = tmp_path_factory.mktemp("page")
    index = lumberyard.build(folder, {"walk": WALK, HOSTILE: 2 * WALK[:9000]}, rate=10, start="2026-03-01")
    with serving(folder) as served, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield browser, served.url, index
        browser.close()


@pytest.fixture
def page(site):
    browser, url, _ = site
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.removeprefix("blob:").startswith(url) or faults.append(request.url))
    page.goto(url)
    expect(page.locator("#empty")).to_contain_text("Drag over a stretch")
    yield page
    assert (faults, page.title()) == ([], "Lumberyard")
    page.close()


def drag(page, selector, *places):
    box = page.locator(selector).bounding_box()
    for number, (x, y) in enumerate(places):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=4)
        if not number:
            page.mouse.down()
    page.mouse.up()


def listed(page):
    expect(page.locator("#status")).to_contain_text("of the data")
    titles = page.locator("#cards button").evaluate_all("buttons => buttons.map(button => button.title)")
    return [(name, int(start.replace(",", ""))) for name, start in (title.split(", from sample ") for title in titles)]


def test_a_drag_finds_the_librarys_matches_and_the_url_keeps_them(page, site):
    with page.expect_request("**/search") as sent:
        drag(page, "#chart .u-over", (0.3, 0.5), (0.4, 0.5))
    like, found = sent.value.post_data_json["like"], listed(page)
    assert (like["start"], like["stop"]) == (pytest.approx(0.3 * 3072, abs=4), pytest.approx(0.4 * 3072, abs=4))
    assert found == [match[:2] for match in site[2].search_like("walk", like["start"], like["stop"], k=12)]
    expect(page.locator("#cards .name").first).to_have_text(HOSTILE)

    page.locator("#cards button").first.click()
    expect(page.locator("#series")).to_have_value(HOSTILE)
    page.wait_for_url(lambda url: "series=%3D" in url)
    view = page.locator("#view").text_content()
    page.reload()
    assert listed(page) == found
    expect(page.locator("#view")).to_have_text(view)
    with page.expect_download() as download:
        page.get_by_text("Export CSV").click()
    lines = download.value.path().read_text().splitlines()
    assert (len(lines), lines[1][:7]) == (13, "\"'=<img")


def test_the_keyboard_zooms_from_everything_to_single_samples_and_searches(page):
    page.locator("#chart").focus()
    page.keyboard.press("Home")
    expect(page.locator("#view")).to_have_text("2026-03-01 00:00:00 – 11:06:39.900 UTC · 400,000 samples")  # noqa: RUF001
    for key in ["+"] * 20 + ["ArrowRight"]:
        page.keyboard.press(key)
    expect(page.locator("#view")).to_contain_text(" 8 samples")
    for key in ["-"] * 4 + ["Enter"]:
        page.keyboard.press(key)
    found = listed(page)
    page.locator("#cards button").first.focus()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#cards [aria-current]")).to_have_attribute(
        "title", f"{found[1][0]}, from sample {found[1][1]:,}"
    )


def test_a_drawing_with_every_control(page, site):
    for label, value in {
        "Matches": "3",
        "Warp": "4",
        "In series": "w*",
        "From": "2026-03-01T01:00",
        "Until": "90000",
    }.items():
        page.locator("#query").get_by_label(label).fill(value)
    page.get_by_label("Compare").select_option("raw")
    with page.expect_request("**/search") as sent:
        drag(page, "#sketch", (0.1, 0.8), (0.5, 0.1), (0.9, 0.8))
    pattern = sent.value.post_data_json["pattern"]
    assert (len(pattern), np.argmax(pattern)) == (256, pytest.approx(128, abs=4))
    expected = site[2].search(pattern, 3, dtw=4, series="w*", since=36_000, until=90_000, normalize=False)
    assert listed(page) == [match[:2] for match in expected]
    page.locator("[name=mode]").select_option("approximate")
    expect(page.locator("#status")).to_contain_text("approximate")
    page.go_back()
    expect(page.locator("#status")).to_contain_text("3 exact matches")


def drop(page, text):
    script = "text => { const data = new DataTransfer(); data.items.add(new File([text], 'a.csv')); return data }"
    page.dispatch_event("body", "drop", {"dataTransfer": page.evaluate_handle(script, text)})


def test_a_dropped_file_and_what_can_go_wrong(page):
    drop(page, "x\n" + "\n".join(map(str, WALK[20_000:20_099])))
    assert listed(page)[0] == ("walk", 20_000)
    drop(page, "1\n2\nthree\n4\n")
    expect(page.get_by_role("alert")).to_contain_text("The file, line 3: cannot read 'three'")
    page.get_by_label("Until").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator("#empty")).to_contain_text("No window matches")

    waiting = []
    page.route("**/search", lambda route: waiting.append(route))
    with page.expect_request("**/search"):
        page.get_by_role("button", name="Search", exact=True).click()
    expect(page.locator("#status")).to_have_text("Searching…")
    waiting[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("Cannot reach the service")
