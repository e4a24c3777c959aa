"""Write this format's folder of small indexes, once. Between them they use every kind of blob. Needs Java and Maven."""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars

import lumberyard
from lumberyard.domains import genome, shapes
from lumberyard.store import store_at
from lumberyard.store.manifest import FORMAT
from lumberyard.watching import StandingWatcher, Webhook
from lumberyard.watching.outbox import Outbox
from lumberyard.write.build import build_index, choose_settings
from lumberyard.write.ingest.points import Point

sys.path.append(str(Path(__file__).parent.parent))
from hbase_server import HBase

SIZES = {"page_bytes": 1024, "leaf_entries": 16, "region_entries": 250, "tail_samples": 1000, "page_marks": 64}
SECOND = np.timedelta64(1_000_000_000, "ns")


def small(location, data, windows=None, whole=False, basis="fitted", bandpass=None, **reading):
    surveyed = lumberyard.survey(data, whole=whole, **reading)
    settings = choose_settings(surveyed, windows, whole, basis, bandpass)
    build_index(store_at(location), surveyed, replace(settings, **SIZES))
    return lumberyard.open(location)


def generate(random):
    regular = (random.standard_normal(4000).cumsum() * 50).astype(np.int16)
    regular[2000:2200] = 7
    holed = random.standard_normal(900).cumsum().astype(np.float32)
    holed[100:103] = holed[400:600] = np.nan
    steps = random.integers(1, 6, 300)
    steps[150] = 1000
    return {
        "regular": regular,
        "holed": holed,
        "irregular": random.standard_normal(300).cumsum(),
        "irregular_times": np.datetime64("2026-03-01", "ns") + steps.cumsum() * SECOND,
        "rows": random.standard_normal((60, 24)).cumsum(axis=1).astype(np.float32),
        "bases": random.choice(list("ACGTN"), 4000, p=[0.245] * 4 + [0.02]),
        "image": np.tri(60, 90, dtype=bool) & (np.arange(90) > 10) & (np.arange(60) < 50)[:, None],
        "unfiltered": random.standard_normal(500),
    }


def write_series(location, data):
    first = {"regular": data["regular"][:3900], "removed": data["regular"][:50]}
    index = small(location, first, [32], rate=30, start="2026-03-01")
    index.accelerate()
    index.append({"holed": data["holed"]}, rate=1, start="2026-03-02")
    index.append(polars.DataFrame({"time": data["irregular_times"], "irregular": data["irregular"]}))
    index.append({"regular": data["regular"][3900:]})
    index.remove("removed")
    index.remove("regular", before=60)
    index.add_standing_query("bend", data["regular"][500:532], radius=0.01)


def write_live(location):
    """A collector's series that leaves out repeats, and then changes its step."""
    index = small(location, {"other": np.arange(9.0)}, [], rate=1, start="2026-03-01")
    times = np.append(np.arange(60) * 15, 900 + np.arange(30) * 60) + 1_772_323_200
    points = [Point("a", int(time) * 10**9, 0 if 30 <= row < 40 else row) for row, time in enumerate(times)]
    index.append_points(points[:31] + points[39:])


def write_shelved(location):
    """Tagged series that fill several pages of each table and several shelves, with later runs and a removal."""
    data = {f"cpu{{dc=d{number % 3},host=h{number}}}": np.arange(20, dtype="i2") * number for number in range(50)}
    surveyed = lumberyard.survey(data, rate=1, start="2026-03-01")
    settings = replace(
        choose_settings(surveyed, [], False, "fitted"), page_bytes=256, segment_samples=40, tail_samples=20
    )
    build_index(store_at(location), surveyed, settings)
    index = lumberyard.open(location)
    index.append({"cpu{dc=d1,host=h7}": [-1]})
    index.remove("cpu{dc=d1,host=h4}")


def write_table(location):
    """A long table with a label, whose series have tags beside their names, and are enough for each table's RMI."""
    rows = [f"2026-03-01 00:0{minute},h{host},{host + minute}\n" for minute in range(4) for host in range(120)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hosts.csv")
        path.write_text("".join(["Station,North\n\ntime,host,value\n", *rows]), encoding="utf-8")
        small(location, path, [], zone="Europe/Berlin", resample="1min")


def write_standing(location):
    """A standing query with a match that was not handed on, which also waits for a webhook, and one that never ran."""
    index = small(location, {"a": np.zeros(20)}, [], rate=1, start="2026-03-01")
    index.add_standing_query("ran", [0, 5, 1, 3], radius=0.01)
    index.append({"a": [0, 5, 1, 3, 0, 0, 0, 0]})
    watcher = StandingWatcher(index)
    with Outbox(index.snapshot.store.records, Webhook("http://127.0.0.1")) as outbox:
        alerts = watcher.poll()
    outbox.add(alerts)  # it has stopped, so it only stores them
    watcher.close(confirms=False)
    index.add_standing_query("waits", [0, 1, 2, 9], radius=0.01)


def hbase_rows(location):
    with tempfile.TemporaryDirectory() as folder:
        server = HBase(Path(folder))
        server.run("start")
        try:
            lumberyard.copy(location, server.location("copy"))
            rows = server.connection().table(server.name("copy")).scan()
            return [[key.hex(), column.hex(), value.hex()] for key, cells in rows for column, value in cells.items()]
        finally:
            server.run("stop")


folder = Path(__file__).with_name(f"format-{FORMAT}")
folder.mkdir()
data = generate(np.random.default_rng(FORMAT))
write_series(folder / "series", data)
write_live(folder / "live")
write_shelved(folder / "shelved")
write_table(folder / "table")
write_standing(folder / "standing")
small(folder / "rows", data["rows"], whole=True, basis="paa").remove("7")
small(folder / "global", {"regular": data["regular"]}, [12]).accelerate()
rows = np.lib.stride_tricks.sliding_window_view(data["regular"][:1100], 12)
lumberyard.build(folder / "global-rows", rows, whole=True).accelerate()
small(folder / "filtered", {"a": data["unfiltered"][:400]}, [], bandpass=(2, 15), rate=100)
bases = "".join(data["bases"])
genome.build(folder / "genome", {"first": bases[:3000], "second": bases[3000:]})
shapes.build(folder / "shapes", {"wedge": data["image"], "bar": np.pad(np.ones((20, 70), bool), 9)})
np.savez_compressed(folder / "data.npz", hbase_cells=json.dumps(hbase_rows(folder / "series")).encode(), **data)
