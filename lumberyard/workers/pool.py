"""An index's workers: starting them on Ray's nodes, giving them their segments, and watching them."""

import atexit
import logging
import math
import os
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from lumberyard.errors import LumberyardError, WorkerError
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.workers.member import Member
from lumberyard.workers.messages import Assignment
from lumberyard.workers.ownership import Shares, placed
from lumberyard.workers.runtime import connection, ray_module

_ASKING_SECONDS = 1.0  # between two questions to a worker that is up
_LOOKING_SECONDS = 0.1
_NODES_SECONDS = 2.0  # between two looks at which nodes there are
_START_SECONDS = 180.0  # a host's first worker compiles the kernels
_RETRY_SECONDS = 60.0  # after a worker could not start on a new node
_ENDING_SECONDS = 2.0  # for the workers to clear their disks
_REMEMBERED_STATES = 4

_log = logging.getLogger("lumberyard")


class WorkerStatus(NamedTuple):
    """How one search worker is."""

    number: int
    up: bool
    host: str
    pid: int
    segments: int  # that it owns
    owned_bytes: int
    cached_bytes: int  # of those, on its own disk
    cpu_seconds: float  # since its process began, Ray's part included
    failures: int  # how often it went down
    fault: str | None  # why it is down


class Pool:
    def __init__(self, address: str, count: int | None, cache_bytes: int | None) -> None:
        """Without a count, there is a worker for each node, also for those that join later."""
        self.ray = ray_module()
        self.members: list[Member] = []
        self._starting: list[Member] = []  # they own nothing until all of them answer
        self._address = address
        self._count = count
        self._cache_bytes = cache_bytes
        self._snapshot: Snapshot
        self._shares: dict[tuple[bytes, int], Shares] = {}
        self._stale_before = -math.inf  # vitals that were asked for earlier are asked for again at once
        self._dealing = threading.Lock()
        self._arranging = threading.Lock()
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        self._process = os.getpid()

    def start(self) -> None:
        """Start the workers on the state that it follows, and wait until all answer."""
        connection.acquire(self._address)
        self._job = self.ray.get_runtime_context().get_job_id()
        atexit.register(self.close)  # later than Ray's own, so that it runs first
        for watch in (self._watch_workers, self._watch_nodes):
            self._threads.append(threading.Thread(target=watch, name="lumberyard-workers", daemon=True))
            self._threads[-1].start()
        try:
            self.resize(self._count)
        except BaseException:
            self.close()
            raise

    def check_open(self) -> None:
        """Raise unless Ray may be called. Once it has been shut down, any call would start a new one."""
        if os.getpid() != self._process:
            raise WorkerError("A forked process cannot use its parent's workers. Use threads, or a service.")
        if self._closed.is_set() or not self._has_its_ray:
            raise WorkerError("The workers have ended, as their index was closed or Ray shut down. Open it again.")

    def resize(self, count: int | None) -> None:
        """Start or end workers until there are so many. If a new one cannot start, nothing changes."""
        with self._arranging:
            self._arrange(count)
            self._count = count

    def await_shares(self) -> None:
        """Wait until every worker that is up has fetched its share, unless that exceeds its cache."""
        began = time.monotonic()
        while any(member.is_up and (member.heard_of < began or member.vitals.is_fetching) for member in self.members):
            self.check_open()
            self._stale_before = time.monotonic()
            time.sleep(_LOOKING_SECONDS)

    def follow(self, snapshot: Snapshot) -> None:
        """Have the workers keep their shares of this state from now on."""
        self._snapshot = snapshot

    def shares_of(self, snapshot: Snapshot, count: int) -> Shares:
        """Return a state's segments as they are dealt out among so many workers."""
        with self._dealing:
            if (snapshot.content, count) not in self._shares:
                recent = list(self._shares.items())[-_REMEMBERED_STATES:]
                shares = Shares(snapshot.segments.records, count, recent[-1][1] if recent else None)
                self._shares = dict(recent) | {(snapshot.content, count): shares}
            return self._shares[snapshot.content, count]

    def status(self) -> list[WorkerStatus]:
        members = self.members
        shares = self.shares_of(self._snapshot, len(members))
        return [
            WorkerStatus(
                number=member.number,
                up=member.is_up,
                host=member.vitals.host,
                pid=member.vitals.pid,
                segments=len(keys),
                owned_bytes=member.vitals.holdings.owned_bytes,
                cached_bytes=member.vitals.holdings.cached_bytes,
                cpu_seconds=member.vitals.cpu_seconds,
                failures=member.failures,
                fault=member.fault,
            )
            for member, keys in zip(members, shares.keys, strict=True)
        ]

    def close(self) -> None:
        if self._closed.is_set() or os.getpid() != self._process:
            return
        self._closed.set()
        atexit.unregister(self.close)
        for thread in self._threads:
            if thread is not threading.current_thread():  # the garbage collector may run there
                thread.join()
        self._end(self.members)
        connection.release()

    @property
    def _has_its_ray(self) -> bool:
        return self.ray.is_initialized() and self.ray.get_runtime_context().get_job_id() == self._job

    def _arrange(self, count: int | None) -> None:
        """Have so many workers, spread evenly over the nodes. One that moves serves until its successor answers."""
        self.check_open()
        nodes = [node["NodeID"] for node in self.ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
        if not nodes:
            raise WorkerError(f"No node of the Ray at {self._address} has CPUs. Add one with 'lumberyard node'.")
        old = self.members
        count = count or max(len(nodes), len(old))
        moves = placed([member.vitals.node for member in old], count, nodes)
        location = self._snapshot.store.address
        new = {number: Member(number, node, location, self._cache_bytes) for number, node in moves.items()}
        self._starting = list(new.values())
        try:
            self._await_start(self._starting)
            self.members = [new.get(number) or old[number] for number in range(count)]
        finally:
            self._starting = []
            self._end([member for member in (*old, *new.values()) if member not in self.members])
        if self.members != old:
            self._stale_before = time.monotonic()

    def _end(self, members: list[Member]) -> None:
        for member in members:
            member.fault = "It was ended."
        if members and self._has_its_ray:
            replies = [member.ask_to_end() for member in members]
            self.ray.wait(replies, num_returns=len(replies), timeout=_ENDING_SECONDS)
            for member in members:
                self.ray.kill(member.actor)

    def _await_start(self, members: list[Member]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while waiting := [member for member in members if not member.is_up]:
            self.check_open()
            for member in waiting:
                if member.cannot_start or member.vitals.fault or time.monotonic() > deadline:
                    raise WorkerError(
                        f"Worker {member.number} cannot start. {member.fault} Every node needs this Lumberyard, and "
                        f"must be able to read {self._snapshot.store.location}."
                    )
            time.sleep(_LOOKING_SECONDS / 10)

    def _watch_workers(self) -> None:
        while not self._closed.wait(_LOOKING_SECONDS) and self._has_its_ray:
            members = self.members
            watched = {*members, *self._starting}
            neighbors = Counter(member.vitals.node for member in watched)
            due = max(time.monotonic() - _ASKING_SECONDS, self._stale_before)
            for member in watched:
                member.neighbors = neighbors[member.vitals.node]
                if member.is_awaited:
                    member.listen()
                elif not member.is_up or member.asked < due:
                    with suppress(LumberyardError):  # if this process cannot list the segments, searches will say so
                        snapshot = self._snapshot
                        keys = self.shares_of(snapshot, len(members)).keys[member.number] if member in members else ()
                        member.ask(Assignment(snapshot.content, keys))

    def _watch_nodes(self) -> None:
        """Give workers to the nodes that join, such as a host that has come back."""
        while not self._closed.wait(_NODES_SECONDS) and self._has_its_ray:
            try:
                with self._arranging:
                    if self.members and all(member.is_up for member in self.members):
                        self._arrange(self._count)
            except (WorkerError, self.ray.exceptions.RayError) as error:
                if not self._closed.is_set():
                    _log.warning("%s", error)
                    self._closed.wait(_RETRY_SECONDS)
