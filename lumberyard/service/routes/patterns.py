"""The route that reads a pattern from a file, as the command line would."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from lumberyard._util.times import SECOND
from lumberyard.errors import InputError
from lumberyard.readers import ReadOptions, read_series
from lumberyard.readers.files.paths import COMPRESSED, split_name
from lumberyard.readers.files.temporary import temporary_folder
from lumberyard.readers.formats import FORMATS
from lumberyard.search.request.pattern import as_pattern
from lumberyard.service.execution.scheduler import Scheduler
from lumberyard.service.limits import Config, RequestError
from lumberyard.service.routes.replies import json_reply

_MOST_BYTES = 1 << 22
# A WFDB header names other files, which would be this machine's. So it is not read, and nor is an archive.
_REFUSED_SUFFIXES = (".hea", ".zip")
_SUFFIXES = {suffix for known in FORMATS.values() for suffix in known.suffixes.split()}
_TEXT_BODY = {"requestBody": {"content": {"text/plain": {"schema": {"type": "string"}}}}}


def add_pattern_route(router: APIRouter, scheduler: Scheduler, config: Config) -> None:
    @router.post("/pattern", openapi_extra=_TEXT_BODY)
    async def pattern(
        request: Request,
        name: Annotated[str, Query(description="The file's name, whose suffixes tell its format")] = "",
        format: Literal["csv", "npy", "wav"] | None = None,
    ) -> Response:
        """The pattern in a file, ready for /search, and `notes` on what was assumed in reading it."""
        content = await request.body()
        if len(content) > _MOST_BYTES:
            raise RequestError(413, f"A pattern's file may have {_MOST_BYTES:,} bytes. Cut the pattern out of it.")
        return await scheduler.run_slowly(lambda: _read_pattern(content, name, format, config))


def _read_pattern(content: bytes, name: str, format: str | None, config: Config) -> Response:
    suffix = split_name(name)[1]
    if suffix in _REFUSED_SUFFIXES:
        raise InputError("A pattern must be one file that holds its own samples. Save it as CSV, Parquet or .npy.")
    compression = next((ending for ending in COMPRESSED if name.lower().endswith(ending)), "")
    with temporary_folder() as folder, _warnings_of_this_thread() as notes:
        path = Path(folder, f"pattern{suffix if suffix in _SUFFIXES else ''}{compression}")
        path.write_bytes(content)
        try:
            parsed = as_pattern(read_series(path, options=ReadOptions(input_format=format)))
        except InputError as error:
            raise InputError(str(error).replace(str(path), "The file")) from error
    config.check_pattern(parsed.values.size)
    return json_reply(
        {
            "pattern": np.ascontiguousarray(parsed.values),
            "step": parsed.step and float(parsed.step / SECOND),
            "headings": parsed.headings,
            "pattern_lags": parsed.lags,
            "notes": [note.replace(str(path), "The file") for note in notes],
        }
    )


@contextmanager
def _warnings_of_this_thread() -> Iterator[list[str]]:
    """Collect the library's warnings in a list, and keep them out of the service's log."""
    thread = threading.get_ident()
    warnings = list[str]()

    def is_for_the_log(record: logging.LogRecord) -> bool:
        if record.thread == thread and record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return record.thread != thread

    logger = logging.getLogger("lumberyard")
    logger.addFilter(is_for_the_log)
    try:
        yield warnings
    finally:
        logger.removeFilter(is_for_the_log)
