"""A table behaves like a dictionary, and reads few pages to do so."""

import secrets
from functools import partial

import numpy as np
import pytest
import xxhash
from copying_store import CopyingStore

from lumberyard.store import Traffic, tables
from lumberyard.store.packing import paginate
from lumberyard.store.sections import Place, Section, section_pages, section_size
from lumberyard.store.tables import Rows, Run, Table, row_dtype


def remote_table(store, records, dtype, page_bytes):
    runs = [Run(store.open(blob), count, dtype, page_bytes) for blob, count in records]
    for run in runs:
        run.pages.track_use()
    return Table(runs, dtype, page_bytes)


@pytest.mark.parametrize("count", [0, 1, 16, 17, 5000])
def test_a_section_counts_like_searchsorted(tmp_path, random, count):
    rows = np.sort(random.integers(count // 3 + 1, size=count) * 2).view([("key", "<i8")])
    store = CopyingStore(tmp_path)
    blob = store.write("blob", [*paginate([np.zeros(5, np.uint8)], 5), *section_pages(rows, 128)])
    assert section_size(rows.dtype, count, 128) == (blob.pages - 1, blob.size - 5)
    for side in ["left", "right"] * 10:
        keys = random.integers(-2, count + 2, 3)
        traffic = Traffic()
        section = Section(store.open(blob), Place(1, 5), rows.dtype, count, 128)
        assert section.count_below(keys, traffic, side == "right").tolist() == [*rows["key"].searchsorted(keys, side)]
        assert traffic.round_trips <= 4 and traffic.bytes_fetched <= 10 * 128


@pytest.mark.parametrize("key_type", ["<i8", "S16"])
def test_a_table_is_a_dictionary(tmp_path, random, key_type):
    store = CopyingStore(tmp_path)
    dtype = row_dtype(("key", key_type), ("value", "<i8"))
    every_key = (
        np.arange(600) if key_type == "<i8" else np.unique(random.integers(256, size=(600, 16), dtype="u1").view("S16"))
    )
    expected = {}
    records = ()

    def opened():
        return remote_table(store, records, dtype, 128)

    def entries(rows):
        return [*zip(rows.fields["key"].tolist(), zip(rows.fields["value"], rows.texts(), strict=True), strict=True)]

    for step, size in enumerate([400, *random.choice([1, 5, 30], 60)]):
        keys = random.choice(every_key, size)
        rows = Rows.of(dtype, keys, [random.bytes(random.choice([0, 3, 300])) for _ in keys])
        rows.fields["value"] = step
        deleted = random.choice(every_key, size // 2)
        expected.update(entries(rows))
        for key in deleted.tolist():
            expected.pop(key, None)
        changes = Rows.joined([rows, Rows.deleting(dtype, deleted)])
        records = opened().with_rows(changes, partial(store.write, secrets.token_hex(8)), merges_all=step == 50)
        assert len(records) <= (1 if step == 50 else 5)

        sought = random.choice(every_key, random.choice([2, 200]))
        found, rows = opened().find(sought, Traffic())
        assert entries(rows) == [(key, expected[key]) for key in sought.tolist() if key in expected]
        assert sought[found].tolist() == rows.fields["key"].tolist()
        low, high = np.sort(random.choice(every_key, 2)).tolist()
        in_order = sorted(expected.items())
        assert entries(opened().between(low, high, Traffic())) == [row for row in in_order if low <= row[0] < high]
        assert entries(opened().all(Traffic())) == in_order


def test_a_run_is_not_searched_for_keys_beyond_its_own(tmp_path):
    store = CopyingStore(tmp_path)
    dtype = row_dtype(("key", "<i8"))
    records = ()
    for name, keys in (("old", np.arange(5000)), ("new", np.arange(5000, 6000))):
        records = remote_table(store, records, dtype, 512).with_rows(Rows.of(dtype, keys), partial(store.write, name))
    table = remote_table(store, records, dtype, 512)
    assert table.find(np.array([4999, 0, 6000, -1]), Traffic())[0].tolist() == [0, 1]
    assert table.between(4990, 4999, Traffic()).fields["key"].tolist() == [*range(4990, 4999)]
    assert table.runs[1].pages.ready.sum() == 2  # its top and its RMI
    assert table.find(np.array([5999, 5000]), Traffic())[0].tolist() == [0, 1]


KEYS = {
    "consecutive": lambda random: np.arange(20_000) + 2**40,
    "scattered": lambda random: np.unique(random.lognormal(14, 1, 20_000).astype(np.int64)),
    "digests": lambda random: np.sort(np.array([xxhash.xxh3_128_digest(b"%d" % n) for n in range(20_000)], "S16")),
    "prefixed": lambda random: np.array([b"a long, shared prefix" + (7 * n).to_bytes(4) for n in range(20_000)], "S32"),
}


@pytest.mark.parametrize("kind", KEYS)
def test_the_rmi_saves_trips_and_cannot_change_an_answer(tmp_path, random, monkeypatch, kind):
    store = CopyingStore(tmp_path)
    keys = KEYS[kind](random)
    dtype = row_dtype(("key", keys.dtype.str))
    texts = [b"series %d" % number for number in range(len(keys))]
    records = Table([], dtype, 512).with_rows(Rows.of(dtype, keys, texts), partial(store.write, "run"))

    def trips_of_lookups():
        traffic = Traffic()
        for number in [0, len(keys) - 2, *random.integers(len(keys) - 1, size=8)]:
            _, rows = remote_table(store, records, dtype, 512).find(keys[[number]], traffic)
            assert rows.texts() == [texts[number]]
            rows = remote_table(store, records, dtype, 512).between(*keys[number : number + 2], traffic)
            assert rows.texts() == [texts[number]]
        return traffic.round_trips / 20

    assert trips_of_lookups() < 2.5  # the first is for the RMI itself
    monkeypatch.setattr(
        tables, "likely_places", lambda page, lows, highs: random.integers(-9, 10**5, (2, len(lows), 2))
    )
    assert trips_of_lookups() > 3
