"""The process in which the service runs its standing queries, so that they never hold up a request."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lumberyard._util.system.children import pipes_to_parent, start_module
from lumberyard.errors import LumberyardError
from lumberyard.index import StoredIndex
from lumberyard.watching.alerting import run_standing_queries
from lumberyard.watching.webhook import Webhook

_log = logging.getLogger("lumberyard")
_RESTART_SECONDS = 2.0
_STOP_SECONDS = 10.0


@contextmanager
def alerting(location: str, webhook: Webhook) -> Iterator[None]:
    """Keep a process running the standing queries during a block. It also ends if this one is killed."""
    has_ended = threading.Event()

    def supervise() -> None:
        while True:
            status = _run_one(location, webhook, has_ended)
            if has_ended.wait(_RESTART_SECONDS):
                return
            _log.warning("The process of the standing queries ended with status %s. Starting another.", status)

    supervisor = threading.Thread(target=supervise, name="alerting")
    supervisor.start()
    try:
        yield
    finally:
        has_ended.set()
        supervisor.join()


def _run_one(location: str, webhook: Webhook, has_ended: threading.Event) -> int:
    """Run a process until it dies or the service ends, and return its exit status."""
    process = start_module(__name__)
    assert process.stdin and process.stdout
    with suppress(OSError), process.stdout, process.stdin as pipe:
        pipe.write(pickle.dumps((location, webhook)))  # other users can see arguments, and the address may be a secret
        pipe.flush()
        while process.poll() is None and not has_ended.wait(0.5):
            pass
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)
    process.kill()
    return process.wait()


def _work() -> None:
    """Run the standing queries until the service closes its pipe."""
    from_service, _ = pipes_to_parent()
    location, webhook = pickle.load(from_service)
    stop = threading.Event()

    def await_end() -> None:
        os.read(from_service.fileno(), 1)
        stop.set()

    threading.Thread(target=await_end, daemon=True).start()
    try:
        run_standing_queries(StoredIndex(location), webhook, stop=stop)
    except LumberyardError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _work()
