"""Starting or joining Ray, in a way that reaches nothing outside the cluster.

Left alone, Ray finds its own address by pointing a socket at a public DNS server. Its dashboard's process starts even
when the dashboard is off, and asks the clouds' metadata addresses where it runs. On a head that `ray start` began, it
even reports that usage reports are off. Ray has no settings for these, so `_kept_to_itself` replaces two functions.
"""

import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from lumberyard._util.extras import import_extra
from lumberyard.errors import InputError, WorkerError

LOCAL = "local"

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # then Ray's own processes do not look for their address either
    "RAY_worker_niceness": "0",  # or any other busy process would stall the workers
}
_OBJECT_STORE_BYTES = 1 << 29  # only large answers pass through it


def ray_module() -> Any:
    if sys.platform == "win32":
        raise WorkerError("Search workers do not run on Windows. Use WSL, or open a service that has them.")
    return import_extra("ray", "ray")


class _Connection:
    """This process's one connection to Ray. If an index made it, it lasts until the last index lets go of it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._address: str | None = None  # if it was made here
        self._users = 0

    def acquire(self, address: str) -> None:
        ray = ray_module()
        with self._lock:
            if not ray.is_initialized():
                _connect(address)
                self._address = address
            elif address not in (LOCAL, "auto", self._address, ray.get_runtime_context().gcs_address):
                raise InputError(
                    f"This process already uses the Ray at {ray.get_runtime_context().gcs_address}, and cannot also "
                    f"use {address}. Give ray='auto', or close what uses the first."
                )
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._address and not self._users:
                self._address = None
                ray_module().shutdown()


connection = _Connection()


def _connect(address: str) -> None:
    settings = {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES} if address == LOCAL else {}
    try:
        with _kept_to_itself("127.0.0.1"):
            ray_module().init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
    except Exception as error:  # Ray's errors share no base class
        raise WorkerError(
            f"Cannot use Ray at {address!r}: {str(error).strip()[:300]}. Give 'local', or the host:port of a cluster "
            "that this machine has joined with 'lumberyard node' or 'ray start'."
        ) from error


def start_node(host: str, head: str | None, port: int, takes_workers: bool, stays: bool) -> None:
    """Run `ray start` for a node at this address. It joins a head, or else becomes one that listens on the port."""
    if not os.environ.get("RAY_AUTH_TOKEN") and not os.environ.get("RAY_AUTH_TOKEN_PATH"):
        raise InputError(
            "Whoever reaches a node can run code on it, so it needs a secret. Set RAY_AUTH_TOKEN to the same one on "
            "all nodes, for instance to the output of 'openssl rand -hex 32'."
        )
    options = ["--address", head] if head else ["--head", f"--port={port}", "--include-dashboard=false", "--no-monitor"]
    options += ["--disable-usage-stats", f"--object-store-memory={_OBJECT_STORE_BYTES}"]
    options += ["--num-cpus=0"] * (not takes_workers) + ["--block"] * stays
    start = import_extra("ray.scripts.scripts", "ray").start
    try:
        address = socket.gethostbyname(host) if ":" not in host else host
        with _kept_to_itself(address), patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True):
            start.main([*options, f"--node-ip-address={address}"], standalone_mode=False)
    except Exception as error:  # Ray's errors share no base class
        raise WorkerError(
            f"Cannot start a node at {host}: {str(error).strip()[:300]}. Check --host, and that the head is up."
        ) from error


@contextmanager
def _kept_to_itself(host: str) -> Iterator[None]:
    """Have Ray take this for its own address, and start no dashboard's process."""
    ray_module()
    with (
        patch.dict(os.environ, _ENVIRONMENT),
        patch("ray._private.services.node_ip_address_from_perspective", lambda *_: host),
        patch("ray._private.node.Node.start_api_server", lambda *_, **__: None),
    ):
        yield


def cause_of(error: Exception) -> str:
    """Return the last line of one of Ray's errors, which follows the worker's stack or the actor's description."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip()[:300]
