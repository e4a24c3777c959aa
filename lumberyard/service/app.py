"""Putting the service together, and running it."""

import asyncio
import math
import signal
import socket
from collections.abc import Callable
from contextlib import nullcontext, suppress
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp

from lumberyard.client import open as open_index
from lumberyard.errors import DamagedIndexError, InputError, LocationError, LumberyardError
from lumberyard.index import StoredIndex
from lumberyard.service.connections import Connections
from lumberyard.service.execution.alerting import alerting
from lumberyard.service.execution.jobs import warm_up
from lumberyard.service.execution.scheduler import Scheduler
from lumberyard.service.execution.writer import Writer
from lumberyard.service.health import Health
from lumberyard.service.limits import Config, RequestError, malformed
from lumberyard.service.metrics import Metrics
from lumberyard.service.middleware import RequestChecks, is_loopback
from lumberyard.service.routes.appending import add_append_routes
from lumberyard.service.routes.asking import add_question_routes
from lumberyard.service.routes.browsing import add_browsing_routes
from lumberyard.service.routes.models import Failure
from lumberyard.service.routes.opentsdb import add_opentsdb_route
from lumberyard.service.routes.page import add_page_routes
from lumberyard.service.routes.patterns import add_pattern_route
from lumberyard.service.routes.prometheus import add_prometheus_route
from lumberyard.service.routes.replies import error_reply, json_reply
from lumberyard.service.routes.searching import add_search_routes
from lumberyard.service.routes.standing import add_standing_routes
from lumberyard.service.worker_status import WorkerMetrics, workers_health
from lumberyard.store import Location, store_at
from lumberyard.store.records import OUTBOX
from lumberyard.watching.webhook import Webhook
from lumberyard.workers.index import WorkerIndex

_SHORTEST_TOKEN = 16
_UNHEALTHY = "The index is gone, damaged or out of reach. Run 'lumberyard check' on it."


def create_app(location: Location, config: Config) -> ASGIApp:
    """Return the ASGI application that serves the index at a location."""
    store = store_at(location)
    metrics = Metrics()
    index = open_index(store, ray=config.ray, workers=config.workers, worker_cache=config.worker_cache)
    assert isinstance(index, StoredIndex)
    if isinstance(index, WorkerIndex):
        metrics.registry.register(WorkerMetrics(index))
    scheduler = Scheduler(index, store, config, metrics)
    health = Health(index, store)
    warm_up(index)

    failures: dict[int | str, dict[str, Any]] = {"4XX": {"model": Failure}, 503: {"model": Failure}}
    app = FastAPIOffline(title="Lumberyard", version=version("lumberyard"), redoc_url=None, responses=failures)
    add_search_routes(app.router, index, scheduler, config)
    add_question_routes(app.router, index, scheduler, config)

    def check_health() -> None:
        scheduler.refresh()
        health.check()

    @app.get("/health")
    async def get_health() -> Response:
        """200 when the index can be searched. 503 while it is gone, damaged or out of reach, or no worker is up."""
        fault = None
        try:
            await asyncio.wait_for(asyncio.to_thread(check_health), config.max_seconds)
        except (LumberyardError, TimeoutError) as error:
            cause = str(error) or f"The store has not answered for {config.max_seconds:g} seconds. Check it."
            # This route needs no token, so it must not give away the index's location.
            fault = _UNHEALTHY if config.token else cause
        if isinstance(index, WorkerIndex):
            return workers_health(index, bool(config.token), fault)
        if fault:
            raise RequestError(503, fault)
        return json_reply({"status": "ok"})

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, DamagedIndexError):
            health.note_damage(error)
        return _reply_to_error(request, error)

    add_browsing_routes(app.router, index, scheduler, config)
    add_pattern_route(app.router, scheduler, config)
    add_page_routes(app.router, index, scheduler, config)
    writer = Writer(index, config, metrics)
    add_append_routes(app.router, index, writer)
    add_opentsdb_route(app.router, writer)
    add_prometheus_route(app.router, writer, config)
    add_standing_routes(app.router, index, scheduler, writer, config)

    @app.get("/metrics", response_class=Response)
    def prometheus_metrics() -> Response:
        with suppress(LumberyardError):  # they matter most when the store is down
            metrics.samples.set(index.info().samples)
            metrics.undelivered.set(len(store.records.names(OUTBOX)))
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    for kind in (LumberyardError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, refuse)
    return RequestChecks(app, config, metrics)


def _reply_to_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        refusal = malformed(() if fault["type"] == "json_invalid" else fault["loc"][1:], fault["msg"])
        if request.url.path == "/api/put":  # tcollector sends a body again for ever, unless the status is 400
            refusal.status = 400
        return error_reply(refusal)
    if isinstance(error, HTTPException):
        reply = error_reply(RequestError(error.status_code, f"{error.detail}. /docs lists what there is."))
        reply.headers.update(error.headers or {})
        return reply
    assert isinstance(error, LumberyardError)
    return error_reply(error)


def serve(
    location: Location, config: Config, on_ready: Callable[[str], None] = print, webhook: Webhook | None = None
) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests in flight. `on_ready` gets the address.

    With a `webhook`, it also runs the index's standing queries, and posts their matches there.
    """
    server, listener, address = new_server(location, config)
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn passes them on once it has ended
        signal.signal(number, server.handle_exit)
    with alerting(store_at(location).address, webhook) if webhook else nullcontext():
        on_ready(address)
        server.run([listener])


def new_server(location: Location, config: Config) -> tuple[uvicorn.Server, socket.socket, str]:
    """Return a server that is ready to run, the socket that it is to listen on, and its address."""
    if not is_loopback(config.host) and len(config.token or "") < _SHORTEST_TOKEN:
        raise InputError(
            f"Other machines could reach {config.host}, so the service needs a token of {_SHORTEST_TOKEN} letters or "
            "more. Set LUMBERYARD_TOKEN, for instance to the output of 'openssl rand -hex 16'."
        )
    app = create_app(location, config)
    is_v6 = ":" in config.host
    try:
        listener = socket.create_server((config.host, config.port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise LocationError(f"Cannot listen on {config.host}:{config.port}: {error}. Choose another --port.") from error
    protocol: Any = Connections(config).new_protocol
    server = uvicorn.Server(
        uvicorn.Config(
            app,
            http=protocol,
            ws="none",
            lifespan="off",
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=math.ceil(config.max_silence),
            timeout_graceful_shutdown=int(4 * config.max_seconds + 60),
        )
    )
    host = f"[{config.host}]" if is_v6 else config.host
    return server, listener, f"http://{host}:{listener.getsockname()[1]}"
