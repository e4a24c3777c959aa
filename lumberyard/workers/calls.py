"""One job's calls to the workers. A part whose worker is lost begins again on the others, so no answer lacks it."""

import pickle
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from lumberyard.errors import LocationError, WorkerError
from lumberyard.matches import Stats
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.workers.member import Member
from lumberyard.workers.messages import Assignment, Call, Opening, Reply
from lumberyard.workers.ownership import dealt
from lumberyard.workers.pool import Pool
from lumberyard.workers.runtime import cause_of

_LOOKING_SECONDS = 0.05  # between two looks at which workers are down
_OUTAGE_SECONDS = 8.0  # for which a job waits while no worker is up
_GRACE_SECONDS = 1.0  # after a time budget, for the workers to stop and reply
_QUICKLY_FETCHED = 1 << 25  # samples
_MOST_LOSSES = 4  # of one part. The part itself may be what kills its workers.
_part_numbers = count()


@dataclass(eq=False)
class Part:
    """What one worker does of a job."""

    keys: tuple[str, ...]
    arguments: Sequence[Any]
    member: Member | None = None  # None until any worker takes it
    losses: int = 0
    owner: Member | None = None  # set while another worker stands in for it
    number: int = field(default_factory=_part_numbers.__next__)
    has_begun: bool = False

    @property
    def is_placed(self) -> bool:
        """Whether it has a worker that is up."""
        return self.member is not None and self.member.is_up

    @property
    def is_wanted_back(self) -> bool:
        """Whether its owner is up again. That has the pages, or must fetch them anyway, and so should begin it anew."""
        return self.owner is not None and self.owner.is_up


class Job:
    """Work on one state of an index. `begin` is what an `Opening` names."""

    def __init__(self, pool: Pool, snapshot: Snapshot, begin: Callable[..., Any], cost: Stats, deadline: float) -> None:
        self._pool = pool
        self._members = pool.members
        self._manifest = snapshot.content
        self._shares = pool.shares_of(snapshot, len(self._members))
        self._is_remote = snapshot.store.is_remote
        self._reads_all = False
        self._begin = begin
        self._cost = cost
        self._deadline = deadline
        self._parts: list[Part] = []
        self._last_up = time.perf_counter()
        self._count_seconds(self._members[-1], 0.0)

    def divide(self, arguments: Sequence[Any], wanted: Collection[str] | None = None) -> None:
        """Make a part of each worker's share, or of the wanted segments in it. There is at least one part."""
        shares = self._shares.keys if wanted is None else self._shares.among(wanted)
        self._reads_all = wanted is None
        owners = [(keys, member) for keys, member in zip(shares, self._members, strict=True) if keys]
        self._parts = [Part(keys, arguments, member) for keys, member in owners or [((), self._members[0])]]

    def round(self, message: Any) -> list[Any]:
        """Return the values of all parts that have not ended, and a None if any is silent past the deadline."""
        waiting = deque(self._parts)
        pending: dict[Any, Part] = {}
        values = []
        self._parts = []
        self._cost.round_trips += 1
        while waiting or pending:
            for _ in range(len(waiting)):
                for part in self._placed(waiting.popleft()):
                    if part.is_placed:
                        pending[self._send(part, message)] = part
                    else:
                        waiting.append(part)
            for part, value in self._replies(pending, len(pending)):
                if value is None:
                    waiting.append(part)
                else:
                    values.append(value)
                    self._parts += [] if value.is_last else [part]
            if (waiting or pending) and time.perf_counter() > self._deadline + _GRACE_SECONDS:
                return [*values, None]
        return values

    def spread(self, tasks: Sequence[Sequence[Any]], homes: Sequence[int] | None) -> list[Any]:
        """Return the value of a part with each of these arguments. A free worker takes the next that no other has."""
        parts = [Part((), arguments) for arguments in tasks]
        for part, home in zip(parts, homes or (), strict=False):
            part.member = self._members[home % len(self._members)]
        waiting = deque(parts)
        pending: dict[Any, Part] = {}
        values = {}
        self._cost.round_trips += 1
        while waiting or pending:
            busy = {part.member for part in pending.values()}
            for member in (member for member in self._up() if member not in busy):
                free = (part for part in waiting if part.member is member or not part.is_placed)
                if taken := next(free, None):
                    waiting.remove(taken)
                    taken.member = member
                    pending[self._send(taken, None)] = taken
            for part, value in self._replies(pending, 1):
                if value is None:
                    waiting.append(part)
                else:
                    values[part] = value
        return [values[part] for part in parts]

    def _up(self) -> list[Member]:
        return [member for member in self._pool.members if member.is_up]

    def _placed(self, part: Part) -> list[Part]:
        """Return the part itself if it can stay where it is, and otherwise new parts for workers that are up."""
        if part.is_wanted_back:
            return [Part(part.keys, part.arguments, part.owner, part.losses)]
        if part.is_placed or self._awaits_restart(part) or not (up := self._up()):
            return [part]
        shares = dealt({key: self._shares.sizes[key] for key in part.keys}, [()] * len(up))
        owner = (part.owner or part.member) if self._is_remote else None  # all workers have a folder's pages
        parts = [
            Part(tuple(keys), part.arguments, member, part.losses, owner)
            for keys, member in zip(shares, up, strict=True)
        ]
        return [new for new in parts if new.keys] or parts[:1]

    def _awaits_restart(self, part: Part) -> bool:
        """Whether its worker will probably be back, with its disk, before others could have fetched what it reads."""
        if not (self._is_remote and self._reads_all and part.member and part.member.is_restarting):
            return False
        return sum(map(self._shares.sizes.__getitem__, part.keys)) > _QUICKLY_FETCHED

    def _send(self, part: Part, message: Any) -> Any:
        """Call the part's worker, and return Ray's reference to the reply."""
        assert part.member
        self._pool.check_open()
        opening = (
            None if part.has_begun else Opening(Assignment(self._manifest, part.keys), self._begin, part.arguments)
        )
        part.has_begun = True
        call = Call(part.number, opening, message, part.member.uses_threads)
        return part.member.actor.answer.remote(pickle.dumps(call, pickle.HIGHEST_PROTOCOL))

    def _replies(self, pending: dict[Any, Part], wanted: int) -> Iterator[tuple[Part, Any]]:
        """Wait a moment for so many replies. Yield the parts that leave `pending`, with None if they must move."""
        self._pool.check_open()
        if pending:
            ready, silent = self._pool.ray.wait(list(pending), num_returns=wanted, timeout=_LOOKING_SECONDS)
        else:
            ready = silent = []
            time.sleep(_LOOKING_SECONDS)
        for reference in ready:
            part = pending.pop(reference)
            yield part, self._value_of(part, reference)
        if self._up():
            self._last_up = time.perf_counter()
            for reference in silent:
                if not pending[reference].is_placed:
                    yield self._lost(pending.pop(reference)), None
                elif pending[reference].is_wanted_back:
                    yield pending.pop(reference), None
        elif time.perf_counter() - self._last_up > _OUTAGE_SECONDS:
            raise WorkerError(
                f"No worker is up. Worker 0: {self._pool.members[0].fault} Check Ray's nodes and the store."
            )

    def _value_of(self, part: Part, reference: Any) -> Any:
        """Return the value in a reply, or None if the part was lost. Errors that any worker would meet are raised."""
        member = part.member
        assert member
        errors = self._pool.ray.exceptions
        try:
            pickled = self._pool.ray.get(reference)
        except errors.RayTaskError:
            raise
        except errors.RayError as error:
            member.mark_dead(cause_of(error))
            self._lost(part)
            return None
        reply: Reply = pickle.loads(pickled)
        self._cost.bytes_fetched += len(pickled)
        self._count_seconds(member, reply.seconds)
        if isinstance(reply.error, LocationError):  # perhaps only this worker is cut off from the store
            member.mark_down(str(reply.error))
            if not self._up():
                raise reply.error
        elif reply.error:
            raise reply.error
        if reply.value is None:
            self._lost(part)
        return reply.value

    def _count_seconds(self, member: Member, seconds: float) -> None:
        counted = self._cost.worker_seconds
        counted += [0.0] * (member.number + 1 - len(counted))
        counted[member.number] += seconds

    def _lost(self, part: Part) -> Part:
        """Make a part ready to begin again, unless it has been lost too often."""
        assert part.member
        part.has_begun = False
        part.number = next(_part_numbers)
        part.losses += 1
        if part.losses > _MOST_LOSSES:
            raise WorkerError(
                f"{part.losses} workers in turn were lost over one part of this question. The last: "
                f"{part.member.fault or 'It was restarted.'} Check their memory, or ask for less."
            )
        return part
