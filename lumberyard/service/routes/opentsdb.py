"""The route that takes points as OpenTSDB does. A body may have many thousands, so little is done for each."""

from collections import Counter
from functools import lru_cache
from typing import Annotated, Any, NotRequired

import numpy as np
import orjson
from fastapi import APIRouter, Body, Request
from pydantic import Field, SkipValidation, TypeAdapter, ValidationError
from starlette.responses import Response
from typing_extensions import TypedDict  # Pydantic refuses Python 3.11's own

from lumberyard.errors import InputError
from lumberyard.service.execution.writer import Writer
from lumberyard.service.routes.models import Text
from lumberyard.service.routes.replies import json_reply
from lumberyard.tags import metric_name
from lumberyard.write.ingest.points import Points

_REMEMBERED_NAMES = 1 << 18
_LONGEST_REMEMBERED = 400  # bytes of a metric with its tags


class Point(TypedDict):
    """One sample of a metric, as OpenTSDB takes it."""

    metric: Annotated[str, Field(min_length=1)]
    timestamp: Annotated[float, Field(ge=0, lt=9e12, description="Seconds since 1970 or, above 2^32, milliseconds")]
    value: float
    tags: NotRequired[dict[Text, Text | Annotated[int, Field(gt=-(2**63), lt=2**63)] | float]]


_POINTS = TypeAdapter(list[Point])


def add_opentsdb_route(router: APIRouter, writer: Writer) -> None:
    @router.post("/api/put", status_code=204)
    async def put(request: Request, body: Annotated[SkipValidation[list[Point] | Point], Body()]) -> Response:
        """Store points as OpenTSDB does, with ?summary and ?details. Good ones are stored even if others are not."""
        writer.check_writable(503)  # Telegraf drops its points after any 4xx, and keeps them after a 5xx
        items = body if isinstance(body, list) else [body]
        points, errors = _checked(items)
        reasons = await writer.put(_as_columns(points))
        errors += [{"datapoint": points[position], "error": reason} for position, reason in reasons.items()]
        counts = {"success": len(items) - len(errors), "failed": len(errors)}
        if "details" in request.query_params:
            return json_reply(counts | {"errors": errors}, 400 if errors else 200)
        if "summary" in request.query_params:
            return json_reply(counts, 400 if errors else 200)
        if errors:
            ((commonest, _),) = Counter(str(error["error"]) for error in errors).most_common(1)
            raise InputError(f"{len(errors)} of {len(items)} points were refused; ?details lists them. {commonest}")
        return Response(status_code=204)


def _checked(items: list[Any]) -> tuple[list[Point], list[dict[str, Any]]]:
    """Return the items that are points, and an error for each of the others."""
    try:
        return _POINTS.validate_python(items), []
    except ValidationError as error:
        reasons: dict[Any, str] = {}
        for fault in error.errors(include_url=False, include_context=False, include_input=False):
            reasons.setdefault(fault["loc"][0], ": ".join([*map(str, fault["loc"][1:2]), fault["msg"]]))
    points = _POINTS.validate_python([item for position, item in enumerate(items) if position not in reasons])
    return points, [{"datapoint": ascii(items[position])[:200], "error": why} for position, why in reasons.items()]


def _as_columns(points: list[Point]) -> Points:
    positions: dict[str, int] = {}
    series = np.array([positions.setdefault(_name_of(point), len(positions)) for point in points], np.int64)
    stamps = np.array([point["timestamp"] for point in points], np.float64)
    milliseconds = np.rint(np.where(stamps < 2**32, stamps * 1000, stamps)).astype(np.int64)
    values = np.array([point["value"] for point in points], np.float64)
    return Points(list(positions), series, milliseconds * 10**6, values)


def _name_of(point: Point) -> str:
    """Return the name of a point's series. Collectors send the same ones again and again, so those are remembered."""
    parts = point["metric"], point.get("tags", {})
    spelling = orjson.dumps(parts)  # which, unlike the values themselves, tells 1 from 1.0
    is_usual = len(spelling) <= _LONGEST_REMEMBERED and b"null" not in spelling  # as infinities are spelled
    return _name_spelled(spelling) if is_usual else metric_name(*parts)


@lru_cache(maxsize=_REMEMBERED_NAMES)
def _name_spelled(spelling: bytes) -> str:
    return metric_name(*orjson.loads(spelling))
