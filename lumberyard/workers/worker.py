"""The actor. It answers calls on any state of the index, for any segments, and keeps its own on its disk."""

import os
import pickle
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from lumberyard._util.threads import CORES, one_core
from lumberyard.errors import LocationError, LumberyardError
from lumberyard.index.warmup import ensure_compiled
from lumberyard.search.distribution.shares import Share
from lumberyard.search.execution.top_k import TopK
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import store_at
from lumberyard.store.manifest import Manifest
from lumberyard.workers.disk import WorkerFolder
from lumberyard.workers.keeper import Keeper
from lumberyard.workers.messages import Assignment, Call, Reply, Vitals
from lumberyard.workers.runtime import ray_module

_OPEN_STATES = 3  # searches that began before a change may still be running
_OPEN_SHARES = 16  # of one state. A search of some series or times names only the segments that hold them.
_IDLE_STATE_SECONDS = 5  # then it lets go of what only that state has
_FORGOTTEN_SECONDS = 120  # a part that waits so long for its next call was abandoned


@dataclass
class _State:
    searcher: Searcher
    shares: dict[tuple[str, ...], Share] = field(default_factory=dict)
    used: float = 0.0


class Worker:
    """Several threads call it at once, so a long search holds up no other."""

    def __init__(self, name: str, location: str, cache_bytes: int | None) -> None:
        ensure_compiled()
        TopK(1, 0, 0.0).matches()  # the first kernel is slow to load, so no search should be the one
        self._store = store_at(location)
        self._opening = threading.Lock()
        self._states: dict[bytes, _State] = {}  # by their manifests
        self._folder = WorkerFolder(name)
        self._keeper = Keeper(self._store, self._folder, cache_bytes, lambda assignment: self._opened(assignment)[1])
        self._paused: dict[int, tuple[Callable[[Any], Any], float]] = {}  # by part, with the time of the last call

    def answer(self, pickled_call: bytes) -> bytes:
        """Return the pickled reply. Plain bytes pass through Ray sooner than objects do, and can be counted."""
        call: Call = pickle.loads(pickled_call)
        self._keeper.last_called = time.monotonic()
        clock = time.process_time if call.uses_threads else time.thread_time
        began = clock()
        try:
            with nullcontext() if call.uses_threads else one_core():
                reply = Reply(self._answer(call))
        except LumberyardError as error:
            if isinstance(error, LocationError):
                self._keeper.note_fault(error)
            reply = Reply(error=error)
        return pickle.dumps(reply._replace(seconds=clock() - began), pickle.HIGHEST_PROTOCOL)

    def vitals(self, assignment: Assignment, neighbors: int) -> Vitals:
        """Take up its own segments, as one of so many workers on its host, and say how it is. It never waits."""
        self._keeper.keep(assignment, neighbors)
        for part, (_, called) in self._paused.copy().items():
            if time.monotonic() - called > _FORGOTTEN_SECONDS:
                self._paused.pop(part, None)
        ray = ray_module()
        return Vitals(
            host=ray.util.get_node_ip_address(),
            node=ray.get_runtime_context().get_node_id(),
            cores=CORES,
            pid=os.getpid(),
            is_fetching=self._keeper.is_fetching,
            holdings=self._keeper.holdings,
            cpu_seconds=time.process_time(),
            fault=self._keeper.fault,
        )

    def end(self) -> None:
        """Delete its folder, since it is about to be killed for good."""
        self._folder.delete()

    def _answer(self, call: Call) -> Any:
        if call.opening:
            assignment, begin, arguments = call.opening
            respond = begin(*self._opened(assignment), *arguments)
        elif paused := self._paused.pop(call.part, None):
            respond, _ = paused
        else:
            return None
        value = respond(call.message)
        if not value.is_last:
            self._paused[call.part] = respond, time.monotonic()
        return value

    def _opened(self, assignment: Assignment) -> tuple[Searcher, Share]:
        """Return a share of a state. A new state keeps what it has in common with the one that was last used."""
        with self._opening:
            state = self._states.get(assignment.manifest)
            if state is None:
                latest = max(self._states.values(), key=lambda one: one.used, default=None)
                manifest = Manifest.from_bytes(assignment.manifest, self._store)
                state = _State(Searcher(Snapshot(self._store, manifest, latest.searcher.snapshot if latest else None)))
            state.used = time.monotonic()
            recent = sorted(self._states.items(), key=lambda item: item[1].used)[-_OPEN_STATES:]
            self._states = {key: one for key, one in recent if state.used - one.used < _IDLE_STATE_SECONDS}
            self._states[assignment.manifest] = state
            share = state.shares.pop(assignment.keys, None) or Share(state.searcher.selector, assignment.keys)
            state.shares[assignment.keys] = share
            if len(state.shares) > _OPEN_SHARES:
                del state.shares[next(iter(state.shares))]
            return state.searcher, share
