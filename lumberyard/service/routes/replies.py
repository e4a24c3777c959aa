"""What goes back: JSON, and errors as {"error": the cause and the remedy, "kind": its class in the library}."""

from typing import Any

import orjson
from starlette.responses import Response

from lumberyard._util.text import printable
from lumberyard.errors import DamagedIndexError, InputError, LocationError, LumberyardError, ScanLimitError
from lumberyard.service.limits import RequestError

_STATUS = {InputError: 400, ScanLimitError: 422, LocationError: 503, DamagedIndexError: 500}
_HEADERS = {
    401: {"WWW-Authenticate": 'Basic realm="Lumberyard: any name, and the token as the password"'},
    503: {"Retry-After": "1"},
}


def json_reply(document: Any, status: int = 200) -> Response:
    """Return the document as a JSON response. NaN and infinity become null."""
    content = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(content, status, _HEADERS.get(status), "application/json")


def error_reply(error: LumberyardError) -> Response:
    """Return the response for an error. The client raises an error of the `kind` that it names."""
    kind = next((kind for kind in _STATUS if isinstance(error, kind)), None)
    if kind:
        status = _STATUS[kind]
    else:
        status = error.status if isinstance(error, RequestError) else 500
        kind = InputError if status in (400, 413, 422) else LocationError
    return json_reply({"error": printable(str(error)), "kind": kind.__name__}, status)
