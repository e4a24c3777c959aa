"""One worker, as its index knows it.

Ray restarts an actor that dies, on another host if need be. But it takes many seconds to miss a host, and never misses
a stalled process. So each worker is asked for its vitals all the time, and a silent one counts as down.
"""

import logging
import math
import secrets
import time
from typing import Any

from lumberyard.workers.messages import Assignment, Holdings, Vitals
from lumberyard.workers.runtime import cause_of, ray_module
from lumberyard.workers.worker import Worker

_SILENT_SECONDS = 3.0  # then it counts as down
_RESTART_SECONDS = 5.0  # after which a dead worker is no longer expected back
_STALLED_SECONDS = 30.0  # then it is killed, so that Ray starts it again
_ACTOR_OPTIONS = {
    "num_cpus": 0.01,  # so that a node without CPUs gets no worker, and any other as many as it is asked for
    "max_restarts": -1,
    "max_concurrency": 16,
    "concurrency_groups": {"vitals": 1},
    "enable_task_events": False,
}

_log = logging.getLogger("lumberyard")


class Member:
    def __init__(self, number: int, node: str, location: str, cache_bytes: int | None) -> None:
        """Start a worker on this node. Ray also restarts it there, for as long as the node lives."""
        self._ray = ray = ray_module()
        affinity = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
        actor_class = ray.remote(scheduling_strategy=affinity, **_ACTOR_OPTIONS)(Worker)
        self.actor = actor_class.remote(secrets.token_hex(8), location, cache_bytes)
        self.number = number
        self.vitals = Vitals(node=node)
        self.neighbors = 1  # the workers on its node, itself included
        self.fault: str | None = "It has not answered yet."
        self.failures = 0
        self.cannot_start = False
        self.asked = -math.inf
        self.heard_of = -math.inf  # when the vitals that it has were asked for
        self._died = -math.inf
        self._question = None  # Ray's reference to the vitals that are awaited

    @property
    def is_up(self) -> bool:
        return self.fault is None

    @property
    def is_restarting(self) -> bool:
        return not self.is_up and time.monotonic() - self._died < _RESTART_SECONDS

    @property
    def is_awaited(self) -> bool:
        return self._question is not None

    @property
    def uses_threads(self) -> bool:
        """Whether its node has several cores for it."""
        return self.vitals.cores >= 2 * self.neighbors

    def mark_down(self, fault: str) -> None:
        if self.is_up:
            self.failures += 1
            _log.warning("Worker %d on %s is down. %s", self.number, self.vitals.host, fault)
        self.fault = fault

    def mark_dead(self, fault: str) -> None:
        """Note that its process has ended, which Ray answers by starting another."""
        if self.is_up:
            self._died = time.monotonic()
        self.mark_down(fault)

    def ask(self, assignment: Assignment) -> None:
        """Tell the worker its share, and ask for its vitals."""
        self._question = self.actor.vitals.options(concurrency_group="vitals").remote(assignment, self.neighbors)
        self.asked = time.monotonic()

    def ask_to_end(self) -> Any:
        """Have the worker clear its disk, and return Ray's reference to the reply."""
        return self.actor.end.options(concurrency_group="vitals").remote()

    def listen(self) -> None:
        """Take the worker's vitals if they have come, and otherwise judge its silence."""
        errors = self._ray.exceptions
        silence = time.monotonic() - self.asked
        try:
            self.vitals = self._ray.get(self._question, timeout=0)
        except errors.GetTimeoutError:
            if silence > _SILENT_SECONDS and self.is_up:
                self.mark_down(f"It has not answered for {_SILENT_SECONDS:g} seconds.")
            elif silence > _STALLED_SECONDS and self.vitals.pid:
                self._forget_process()
                self._ray.kill(self.actor, no_restart=False)
            return
        except errors.RayError as error:
            self.cannot_start = isinstance(error, errors.RayTaskError) or getattr(error, "actor_init_failed", False)
            self._forget_process()
            self.mark_dead(cause_of(error))
        else:
            self.heard_of = self.asked
            if self.vitals.fault:
                self.mark_down(self.vitals.fault)
            else:
                self.fault = None
        self._question = None

    def _forget_process(self) -> None:
        self.vitals = self.vitals._replace(pid=0, holdings=Holdings())
