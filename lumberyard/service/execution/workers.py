"""Processes that try searches. A quick search is mostly Python, so threads would only queue for the interpreter.

They start when searches overlap, and end when they have been idle or the service has gone. They keep nothing but an
open index, which they refresh for each job. So limits, metrics and appends all stay with the service's own process.
"""

import asyncio
import pickle
import sys
from collections import deque
from contextlib import closing, suppress
from typing import BinaryIO

from starlette.responses import Response

from lumberyard._util.system.children import pipes_to_parent, start_module
from lumberyard._util.threads import one_core
from lumberyard.errors import LumberyardError
from lumberyard.index import StoredIndex
from lumberyard.service.execution.jobs import Job, warm_up
from lumberyard.store import Store

_IDLE_SECONDS = 60  # then it gives back its memory, and the files of an old state of the index
_START_SECONDS = 60
_STALL_SECONDS = 2.0  # a job has milliseconds, so a worker that answers none for this long is stuck
_SIZE_BYTES = 8  # before each answer

_Answer = Response | LumberyardError | None


class _Worker:
    """The service's end of one worker process, which answers its jobs in order."""

    def __init__(self, writer: asyncio.WriteTransport, timeout: asyncio.Timeout, stall_seconds: float) -> None:
        self.writer = writer
        self.pending = deque[asyncio.Future[_Answer]]()
        self._timeout = timeout
        self._stall_seconds = stall_seconds
        self._restart_timeout()

    def submit(self, job: Job, seconds: float) -> asyncio.Future[_Answer]:
        self.writer.write(pickle.dumps((job, seconds)))
        self.pending.append(asyncio.get_running_loop().create_future())
        if len(self.pending) == 1:
            self._restart_timeout()
        return self.pending[-1]

    def deliver(self, answer: _Answer) -> None:
        self.pending.popleft().set_result(answer)
        self._restart_timeout()

    def _restart_timeout(self) -> None:
        seconds = self._stall_seconds if self.pending else _IDLE_SECONDS
        self._timeout.reschedule(asyncio.get_running_loop().time() + seconds)


class Workers:
    def __init__(self, store: Store, most: int, max_seconds: float) -> None:
        self._store = store
        self._vacancies = most
        self._stall_seconds = min(_STALL_SECONDS, max_seconds / 2)  # the rest is for searching without the worker
        self._ready: list[_Worker] = []
        self._tasks: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._ready)

    async def try_briefly(self, job: Job, seconds: float) -> Response | None:
        """Run `Job.try_briefly` in the least busy worker. Raises ConnectionError if there is none, or it is lost."""
        is_starting = len(self._tasks) > len(self._ready)
        if self._vacancies and not is_starting and all(worker.pending for worker in self._ready):
            self._vacancies -= 1
            task = asyncio.create_task(self._run_one())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.remove)
        worker = min(self._ready, key=lambda worker: len(worker.pending), default=None)
        if worker is None or worker.writer.is_closing():
            raise ConnectionError
        answer = await asyncio.shield(worker.submit(job, seconds))
        if isinstance(answer, LumberyardError):
            raise answer
        return answer

    async def _run_one(self) -> None:
        """Start a worker, and pass on its answers until it ends, stalls or idles. One that cannot start stays lost."""
        process = start_module(__name__, self._store.address, for_event_loop=True)
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader()
        try:
            reading, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), process.stdout)
            writer, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
            with closing(reading), closing(writer), suppress(EOFError, OSError):  # a timeout is an OSError too
                async with asyncio.timeout(_START_SECONDS) as timeout:
                    await _receive(reader)
                    await self._deliver_answers(reader, _Worker(writer, timeout, self._stall_seconds))
        finally:
            process.kill()  # a stopped process obeys nothing else
        await asyncio.to_thread(process.wait)

    async def _deliver_answers(self, reader: asyncio.StreamReader, worker: _Worker) -> None:
        self._ready.append(worker)
        try:
            while True:
                worker.deliver(await _receive(reader))
        finally:
            self._ready.remove(worker)
            self._vacancies += 1
            for unanswered in worker.pending:
                unanswered.set_exception(ConnectionError())


async def _receive(reader: asyncio.StreamReader) -> _Answer:
    size = int.from_bytes(await reader.readexactly(_SIZE_BYTES))
    return pickle.loads(await reader.readexactly(size))


def _work(location: str, jobs: BinaryIO, answers: BinaryIO) -> None:
    """Answer jobs until their pipe closes. The first answer is to no job, and says that the worker is ready."""
    index = StoredIndex(location)
    warm_up(index)
    answer: _Answer = None
    while True:
        content = pickle.dumps(answer)
        answers.write(len(content).to_bytes(_SIZE_BYTES) + content)
        answers.flush()
        job, seconds = pickle.load(jobs)
        try:
            index.refresh()
            answer = job.try_briefly(index, seconds)
        except LumberyardError as error:
            answer = error


if __name__ == "__main__":
    with one_core(), suppress(EOFError, pickle.UnpicklingError, OSError, LumberyardError):
        _work(sys.argv[1], *pipes_to_parent())
