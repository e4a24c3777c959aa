"""The discovery commands print what the library finds, and draw it."""

import json

import numpy as np
import pytest
from PIL import Image

import lumberyard


@pytest.fixture
def index(run, random):
    wave = np.sin(np.arange(2000) / 4) + 0.05 * random.standard_normal((2, 2000))
    wave[0, 1200:1210] += 1
    wave[:, 300:400] = np.nan
    return lumberyard.build("index", {"a": wave[0], "b": wave[1]}, [], rate=10, start="2026-03-01")


@pytest.mark.parametrize(
    ("line", "keywords"),
    [
        ("discords 3s -k 2 --past-only --raw", {"length": 30, "k": 2, "past_only": True, "normalize": False}),
        ("discords 30 --channel a --channel b", {"length": 30, "channels": ["a", "b"]}),
        ("motifs 30 --series a --against b", {"length": 30, "series": "a", "against": "b"}),
        ("anomalies --since sample:1000", {"since": 1000}),
        ("regimes a -n 3", {"name": "a", "n": 3}),
        ("profile 30 --series a --until 450", {"length": 30, "series": "a", "until": 450}),
    ],
)
def test_each_format_and_the_picture(run, index, line, keywords):
    command, *arguments = line.split()
    found = getattr(index, command)(**keywords)
    starts = getattr(found, "starts", found).tolist()
    assert starts

    def output(*flags):
        return run(command, "index", *arguments, *flags).stdout

    assert [row["start"] for row in json.loads(output("--format", "json"))["rows"]] == starts
    assert len(output("--format", "csv").splitlines()) == 1 + len(starts)
    table = output("--format", "table", "--plot", "picture.png")
    assert f" {starts[0]}  2026-03-01T" in table
    assert command == "profile" or "█" in table
    colors = {color for _, color in Image.open("picture.png").convert("RGB").getcolors(1 << 20)}
    assert colors & {(0xD9, 0x5F, 0x02), (0x1F, 0x77, 0xB4)}


def test_mistakes_and_empty_answers(run, index):
    assert "use 'anomalies'" in run("discords", "index", fails=True).stderr
    assert "Name one with --series" in run("profile", "index", 30, fails=True).stderr
    empty = run("discords", "index", 30, "--series", "a", "--exclusion", "1h", "--plot", "empty.png")
    assert (empty.stdout, "No window has" in empty.stderr) == ("", True)
