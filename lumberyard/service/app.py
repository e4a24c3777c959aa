"""Putting the service together, and running it."""

import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from lumberyard.errors import InputError, LocationError, LumberyardError
from lumberyard.index import Index
from lumberyard.service.appending import add_append_routes
from lumberyard.service.browsing import add_browsing_routes
from lumberyard.service.guard import Guard, is_loopback
from lumberyard.service.jobs import warm_up
from lumberyard.service.lanes import Lanes
from lumberyard.service.limits import Refusal, Setup, malformed
from lumberyard.service.metrics import Metrics
from lumberyard.service.models import Failure
from lumberyard.service.replies import error_reply, json_reply
from lumberyard.service.searching import add_search_routes
from lumberyard.service.writer import Writer
from lumberyard.store import Location, store_at

_PAGE = Path(__file__).parent / "page"
_SHORTEST_TOKEN = 16


def create_app(location: Location, setup: Setup) -> ASGIApp:
    store, metrics = store_at(location), Metrics()
    index = Index(store)
    lanes = Lanes(index, store, setup, metrics)
    warm_up(index)

    failures: dict[int | str, dict[str, Any]] = {"4XX": {"model": Failure}, 503: {"model": Failure}}
    app = FastAPIOffline(title="Lumberyard", version=version("lumberyard"), redoc_url=None, responses=failures)
    add_search_routes(app.router, index, lanes, setup)

    @app.get("/health")
    async def health() -> Response:
        """200 once the index is open and ready to search, and 503 while HBase does not answer."""
        await lanes.check_store()
        return json_reply({"status": "ok"})

    add_browsing_routes(app.router, index, lanes, setup)
    add_append_routes(app.router, index, Writer(index, setup, metrics))

    @app.get("/metrics", response_class=Response)
    def prometheus_metrics() -> Response:
        with suppress(LumberyardError):  # they matter most when the store is down
            metrics.samples.set(index.info().samples)
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    app.mount("/page", StaticFiles(directory=_PAGE))
    for kind in (LumberyardError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _refuse)
    return Guard(app, setup, metrics)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return error_reply(malformed(() if fault["type"] == "json_invalid" else fault["loc"][1:], fault["msg"]))
    if isinstance(error, HTTPException):
        reply = error_reply(Refusal(error.status_code, f"{error.detail}. /docs lists what there is."))
        reply.headers.update(error.headers or {})
        return reply
    assert isinstance(error, LumberyardError)
    return error_reply(error)


def serve(location: Location, setup: Setup, on_ready: Callable[[str], None] = print) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests in hand are finished. `on_ready` gets the address."""
    if not is_loopback(setup.host) and len(setup.token or "") < _SHORTEST_TOKEN:
        raise InputError(
            f"Other machines could reach {setup.host}, so the service needs a token of {_SHORTEST_TOKEN} letters or "
            "more. Set LUMBERYARD_TOKEN, for instance to the output of 'openssl rand -hex 16'."
        )
    app, is_v6 = create_app(location, setup), ":" in setup.host
    try:
        listener = socket.create_server((setup.host, setup.port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise LocationError(f"Cannot listen on {setup.host}:{setup.port}: {error}. Choose another --port.") from error
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_level="warning", access_log=False, server_header=False, proxy_headers=False,
        timeout_keep_alive=30, timeout_graceful_shutdown=int(4 * setup.max_seconds + 60),
        limit_concurrency=4 * setup.max_waiting + 100,
    )  # fmt: skip
    server = uvicorn.Server(config)
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn passes them on once it has ended
        signal.signal(number, server.handle_exit)
    on_ready(f"http://{f'[{setup.host}]' if is_v6 else setup.host}:{listener.getsockname()[1]}")
    server.run([listener])
