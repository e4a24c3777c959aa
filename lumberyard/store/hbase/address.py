"""Parsing an HBase location: hbase://host:port/name, with optional parameters after a question mark."""

import re
from dataclasses import dataclass, fields
from urllib.parse import parse_qsl, urlsplit

from lumberyard.errors import LocationError


@dataclass(frozen=True)
class Parameters:
    cache: float = 1000  # megabytes of pages to keep
    timeout: float = 5  # seconds that one call may stay silent
    lease: float = 20  # seconds after which a silent writer counts as dead
    grace: float = 3600  # seconds for which readers can still use what a change has replaced


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    table: str
    parameters: Parameters

    @classmethod
    def parse(cls, location: str) -> "Address":
        try:
            parts = urlsplit(location)
            host = parts.hostname
            port = parts.port or 9090
            table = parts.path.strip("/")
            if not host or parts.username or parts.fragment or not re.fullmatch(r"(\w+:)?\w[\w.-]{0,199}", table, re.A):
                raise ValueError
        except ValueError:
            raise LocationError(
                f"{location!r:.80} is no HBase location. Write hbase://host:port/name, with the Thrift server's port, "
                "and a name of letters, digits, '_', '-' and '.'."
            ) from None
        try:
            numbers = {name: float(value) for name, value in parse_qsl(parts.query, strict_parsing=True)}
            parameters = Parameters(**numbers)
            are_in_range = all(0 <= value <= 1e9 for value in numbers.values())
            if not are_in_range or min(parameters.timeout, parameters.lease) < 0.01:
                raise ValueError
        except (TypeError, ValueError):
            names = ", ".join(field.name for field in fields(Parameters))
            raise LocationError(f"Cannot use {parts.query!r:.80}. A location takes numbers for {names}.") from None
        return cls(host, port, table, parameters)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"hbase://{host}:{self.port}/{self.table}"
