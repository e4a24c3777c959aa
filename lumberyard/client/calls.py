"""Calling a service over HTTP. Its errors become the library's."""

import io
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlencode

import numpy as np
import orjson
import urllib3

from lumberyard import errors
from lumberyard._util.arrays import Array
from lumberyard.errors import LocationError

_TIMEOUT = urllib3.Timeout(connect=10, read=300)  # seconds
_KEPT_CONNECTIONS = 64  # more threads than this still get a connection each, for one request
# A kept connection may have been dropped without notice, so a request that changes nothing is sent once more.
_ONCE_MORE = urllib3.Retry(1, allowed_methods=None, respect_retry_after_header=False)

_Decoder = Callable[[urllib3.BaseHTTPResponse], Any]


def _as_json(response: urllib3.BaseHTTPResponse) -> Any:
    return orjson.loads(response.data)


def _as_samples(response: urllib3.BaseHTTPResponse) -> tuple[Array, int | None]:
    rest = response.headers.get("Lumberyard-Next")
    return np.lib.format.read_array(io.BytesIO(response.data)), None if rest is None else int(rest)


class Service:
    """The connections to one service, with its token."""

    def __init__(self, location: str, token: str | None) -> None:
        try:
            url = urllib3.util.parse_url(location)
            self._path = (url.path or "").rstrip("/")
            self.location = f"{url.scheme}://{url.netloc or ''}{self._path}"  # without the token
            self._pools = {os.getpid(): self._new_pool()}
        except ValueError:  # its text may hold the token
            raise LocationError("That is no service's address. Write it like http://localhost:8642.") from None
        token = token or unquote((url.auth or "").partition(":")[2]) or os.environ.get("LUMBERYARD_TOKEN")
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def close(self) -> None:
        self._pools = {}  # a pool closes its connections once no request is using it

    def get(self, path: str, decode: _Decoder = _as_json, **query: Any) -> Any:
        parameters = {name: value for name, value in query.items() if value is not None}
        return self._call(self._pool(), f"{path}?{urlencode(parameters, doseq=True)}", None, decode, _ONCE_MORE)

    def get_samples(self, **query: Any) -> tuple[Array, int | None]:
        """Return as many samples as one answer holds, and the start of the rest."""
        return self.get("/samples", _as_samples, format="npy", **query)

    def post(self, path: str, body: Any, is_repeatable: bool = True) -> Any:
        content = orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        if is_repeatable:
            return self._call(self._pool(), path, content, _as_json, _ONCE_MORE)
        with self._new_pool() as pool:  # it has only one attempt, so it avoids a kept connection
            return self._call(pool, path, content, _as_json, False)

    def post_for_file(self, path: str, body: Any, read: Callable[[bytes], Any]) -> Any:
        """Ask for an answer as an .npz file, and return what `read` makes of its bytes."""
        content = orjson.dumps(body | {"format": "npz"}, option=orjson.OPT_SERIALIZE_NUMPY)
        return self._call(self._pool(), path, content, lambda response: read(response.data), _ONCE_MORE)

    def _new_pool(self) -> urllib3.HTTPConnectionPool:
        return urllib3.connection_from_url(self.location, maxsize=_KEPT_CONNECTIONS, timeout=_TIMEOUT)

    def _pool(self) -> urllib3.HTTPConnectionPool:
        """Return this process's pool. A forked child must not use its parent's connections."""
        return self._pools.get(os.getpid()) or self._pools.setdefault(os.getpid(), self._new_pool())

    def _call(
        self,
        pool: urllib3.HTTPConnectionPool,
        path: str,
        body: bytes | None,
        decode: _Decoder,
        retries: urllib3.Retry | bool,
    ) -> Any:
        method = "GET" if body is None else "POST"
        try:
            response = pool.urlopen(method, self._path + path, body, self._headers, retries, redirect=False)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            cause = getattr(error, "reason", None) or error
            raise LocationError(
                f"Cannot reach {self.location}: {cause.__cause__ or cause}. Check that 'lumberyard serve' runs there."
            ) from error
        try:
            if response.status == 200:
                return decode(response)
            document = _as_json(response)
            failure = getattr(errors, document["kind"], LocationError)(document["error"])
        except (ValueError, KeyError, TypeError):
            failure = LocationError(
                f"{self.location} answered {response.status}, and not as Lumberyard does. Check the address."
            )
        raise failure
