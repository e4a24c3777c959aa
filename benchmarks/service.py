"""The service on loopback, beside the library: one client, 32 at once while appends go on, large answers, zooming.

Clients and the service share this machine's cores, so the clients are as light as they can be: raw sockets.
"""

import asyncio
import json
import re
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import harness
import numpy as np
import orjson
import uvloop

import lumberyard
from lumberyard._util.threads import CORES, one_core

CLIENTS, SECONDS, APPENDS_A_SECOND = 32, 60, 10


def request(path, body=None):
    content = b"" if body is None else json.dumps(body).encode()
    head = (
        f"{'POST' if content else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    return head.encode() + content


async def call(link, message):
    reader, writer = link
    writer.write(message)
    head = await reader.readuntil(b"\r\n\r\n")
    return int(head[9:12]), await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))


async def latencies(port, messages):
    link, seconds = await asyncio.open_connection("127.0.0.1", port), []
    for message in messages:
        began = time.perf_counter()
        assert (await call(link, message))[0] == 200
        seconds.append(time.perf_counter() - began)
    return np.array(seconds)


def own_memory(pid):
    """MiB that no file backs, in the service and its workers."""
    pids = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return sum(int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{one}/status").read_text())[1]) for one in pids) // 1024


def new_samples(random):
    """Noise, which is never among the matches, so that every answer can be checked."""
    return random.standard_normal(100)


def library_rate(index, patterns, threads, seconds):
    """Searches a second, while appends go on here too."""
    end, random = time.perf_counter() + seconds, np.random.default_rng(0)

    def search(first):
        count = 0
        while time.perf_counter() < end:
            if threads > 1:
                with one_core():
                    index.search(patterns[(first + count) % len(patterns)])
            else:
                index.search(patterns[count % len(patterns)])
            count += 1
        return count

    def append():
        while time.perf_counter() < end:
            index.append({"feed": new_samples(random)})
            time.sleep(1 / APPENDS_A_SECOND)

    (feeder := threading.Thread(target=append)).start()
    with ThreadPoolExecutor(threads) as pool:
        rate = sum(pool.map(search, range(threads))) / seconds
    feeder.join()
    return rate


async def load(port, pid, messages, expected):
    """Answers a second, errors, wrong answers, appends, and the service's own memory each quarter of the time."""
    end, counts, memory = time.perf_counter() + SECONDS, np.zeros(4, int), []

    async def search(number):
        link = await asyncio.open_connection("127.0.0.1", port)
        while time.perf_counter() < end:
            number = (number + 1) % len(messages)
            status, answer = await call(link, messages[number])
            counts[0 if answer.startswith(expected[number]) else 1 if status != 200 else 2] += 1

    async def append():
        link, random = await asyncio.open_connection("127.0.0.1", port), np.random.default_rng(1)
        while time.perf_counter() < end:
            status, _ = await call(link, request("/append", {"series": {"feed": new_samples(random).tolist()}}))
            counts[3 if status == 200 else 1] += 1
            await asyncio.sleep(1 / APPENDS_A_SECOND)

    async def watch():
        for _ in range(4):
            await asyncio.sleep(SECONDS / 4)
            memory.append(own_memory(pid))

    await asyncio.gather(*(search(7 * client) for client in range(CLIENTS)), append(), watch())
    return counts[0] / SECONDS, *counts[1:], memory


def searches(options, random):
    harness.heading(
        "data", "library, ms", "HTTP adds, ms", "with our client", "library, a second", "service", "share",
        "errors", "wrong", "appends", "memory, MiB",
    )  # fmt: skip
    for dataset in (harness.load(name, options) for name in options.datasets):
        patterns = dataset.patterns(256, options.patterns, random)
        messages = [request("/search", {"pattern": pattern.tolist()}) for pattern in patterns]
        with tempfile.TemporaryDirectory() as folder:
            index = lumberyard.build(folder, dataset.series)
            expected = [b'{"matches":' + orjson.dumps(one.to_dict()["matches"]) for one in index.search_many(patterns)]
            with harness.serving(folder) as (port, pid):
                uvloop.run(latencies(port, messages))
                own = np.median(harness.time_each(index.search, patterns)[1])
                raw = np.median(uvloop.run(latencies(port, messages)))
                client = np.median(harness.time_each(lumberyard.open(f"http://127.0.0.1:{port}").search, patterns)[1])
                best = max(library_rate(index, patterns, threads, 8) for threads in (1, CORES))
                rate, errors, wrong, appends, memory = uvloop.run(load(port, pid, messages, expected))
        added = harness.ms(own), harness.ms(raw - own), harness.ms(client - own)
        harness.row(
            dataset.name, *added, f"{best:.0f}", f"{rate:.0f}", f"{rate / best:.0%}", errors, wrong, appends, memory
        )


def large_answers(random):
    walks = {f"walk{number}": random.standard_normal(500_000).cumsum() for number in range(4)}
    patterns, long = random.standard_normal((1000, 256)).cumsum(axis=1), random.standard_normal(60_000).cumsum()
    works = {
        "1,000 matches": lambda index: list(index.search(patterns[0], 1000)),
        "100,000 matches": lambda index: list(index.search(patterns[0, :32], 100_000, exclusion=0)),
        "1,000 patterns": lambda index: [list(matches) for matches in index.search_many(patterns)],
        "a pattern of 60,000": lambda index: list(index.search(long)),
        "reading 500,000 samples": lambda index: index.read("walk0").tobytes(),
        "appending 500,000": lambda index: index.append({"feed": walks["walk0"]}, rate=100).samples,
    }
    harness.heading("best of three", "library, ms", "our client, ms", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        ours = lumberyard.build(Path(folder, "ours"), walks, rate=100)
        lumberyard.copy(Path(folder, "ours"), Path(folder, "served"))
        with harness.serving(Path(folder, "served"), "--max-matches", "100000") as (port, _):
            served = lumberyard.open(f"http://127.0.0.1:{port}")
            for name, work in works.items():
                runs = [[harness.timed(partial(work, index)) for _ in range(3)] for index in (ours, served)]
                assert all(answer == runs[0][0][0] for run in runs for answer, _ in run)
                own, client = (min(seconds for _, seconds in run) for run in runs)
                harness.row(name, harness.ms(own), harness.ms(client), harness.times(client / own))


def zooms(random):
    harness.heading("zoom, 1,500 columns", "ms", "times /health")
    with tempfile.TemporaryDirectory() as folder:
        lumberyard.build(folder, {"a": random.standard_normal(100_000_000, np.float32)}, [], rate=100)
        with harness.serving(folder) as (port, _):
            health = np.median(uvloop.run(latencies(port, [request("/health")] * 500)))
            harness.row("/health", harness.ms(health), "")
            for width in (10**8, 10**7, 10**6, 700_000, 10**4):
                starts = random.integers(10**8 - width + 1, size=40)
                paths = [f"/envelope?series=a&start={start}&stop={start + width}&columns=1500" for start in starts]
                seconds = np.median(uvloop.run(latencies(port, map(request, paths))))
                harness.row(f"{width:,} samples", harness.ms(seconds), harness.times(seconds / health))


if __name__ == "__main__":
    options = harness.parse_options(__doc__, ("walk", "ecg", "seismic"), 200)
    random = np.random.default_rng(options.seed)
    searches(options, random)
    large_answers(random)
    zooms(random)
