"""Routes that take nothing but a JSON body. Pydantic reads its bytes, in a third of the time that FastAPI takes."""

from codecs import BOM_UTF8
from collections.abc import Callable, Coroutine
from typing import Any, get_type_hints

from fastapi import APIRouter, Request
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.responses import Response

from lumberyard.service.limits import malformed

_Handler = Callable[[Any], Coroutine[Any, Any, Response]]


class _BodyRoute(APIRoute):
    def get_route_handler(self) -> _Handler:
        model = get_type_hints(self.endpoint)["body"]

        async def handle(request: Request) -> Response:
            try:
                body = model.model_validate_json((await request.body()).removeprefix(BOM_UTF8))
            except ValidationError as error:
                fault = error.errors()[0]
                raise malformed(fault["loc"], fault["msg"]) from error
            return await self.endpoint(body)

        return handle


def post(router: APIRouter, path: str, **description: Any) -> Callable[[_Handler], None]:
    """Return a decorator like `router.post`, for a function whose one parameter is `body`."""
    return lambda endpoint: router.add_api_route(
        path, endpoint, methods=["POST"], route_class_override=_BodyRoute, **description
    )
