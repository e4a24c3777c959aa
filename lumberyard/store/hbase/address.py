"""hbase://host:port/name, with settings after a question mark."""

import re
from dataclasses import dataclass, fields
from urllib.parse import parse_qsl, urlsplit

from lumberyard.errors import LocationError


@dataclass(frozen=True)
class Tuning:
    cache: float = 1000  # megabytes of pages to keep
    timeout: float = 5  # seconds that one call may stay silent
    lease: float = 20  # seconds after which a silent writer counts as dead
    grace: float = 3600  # seconds for which readers can still use what a change has replaced


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    table: str
    tuning: Tuning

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
            settings = {name: float(value) for name, value in parse_qsl(parts.query, strict_parsing=True)}
            tuning = Tuning(**settings)
            if not all(0 <= value <= 1e9 for value in settings.values()) or min(tuning.timeout, tuning.lease) < 0.01:
                raise ValueError
        except (TypeError, ValueError):
            names = ", ".join(field.name for field in fields(Tuning))
            raise LocationError(f"Cannot use {parts.query!r:.80}. A location takes numbers for {names}.") from None
        return cls(host, port, table, tuning)

    def __str__(self) -> str:
        return f"hbase://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}/{self.table}"
