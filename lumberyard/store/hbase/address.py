"""Parsing an HBase location: hbase://host:port/name, with optional parameters after a question mark."""

import re
from dataclasses import dataclass, fields, replace
from urllib.parse import parse_qsl, urlencode, urlsplit

from lumberyard.errors import LocationError

_TABLE = re.compile(r"(\w+:)?\w[\w.-]{0,199}", re.ASCII)
_CHOICES = {"transport": ("buffered", "framed", "http"), "protocol": ("binary", "compact"), "tls": ("false", "true")}
_FILES = ("ca", "cert", "key")
_LEAST = {"timeout": 0.01, "lease": 0.01, "frame": 1}
_CONNECTION = (*_CHOICES, "frame", *_FILES)  # without these, a location is of no use in a message


@dataclass(frozen=True)
class Parameters:
    cache: float = 1000  # megabytes of pages to keep
    timeout: float = 5  # seconds that one call may stay silent
    lease: float = 20  # seconds after which a silent writer counts as dead
    grace: float = 3600  # seconds for which readers can still use what a change has replaced
    frame: float = 2  # the server's largest frame, in MiB
    transport: str = "buffered"
    protocol: str = "binary"
    tls: str = "false"
    ca: str = ""  # a file of the certificates to trust, in place of the system's
    cert: str = ""  # a file with this client's certificate
    key: str = ""  # a file with its private key, if that is not in `cert`

    @classmethod
    def parse(cls, query: str) -> "Parameters":
        try:
            given = dict(parse_qsl(query, keep_blank_values=True, strict_parsing=True))
            parameters = cls(**{name: _value_of(name, text) for name, text in given.items()})  # type: ignore[arg-type]
        except (TypeError, ValueError):
            numbers = ", ".join(field.name for field in fields(cls) if field.type is float)
            choices = "; ".join(f"{name}={' or '.join(values)}" for name, values in _CHOICES.items())
            raise LocationError(
                f"Cannot use {query!r:.80}. A location takes numbers for {numbers}; {choices}; and files for "
                f"{', '.join(_FILES)}."
            ) from None
        if parameters.transport == "http" and parameters.protocol != "binary":
            raise LocationError("Over HTTP, HBase's Thrift server speaks only the binary protocol. Leave out protocol.")
        if given.keys() & _FILES:
            if given.get("tls") == "false" or (parameters.key and not parameters.cert):
                raise LocationError("ca, cert and key are for TLS, and a key needs its cert. Leave out tls=false.")
            return replace(parameters, tls="true")
        return parameters


def _value_of(name: str, text: str) -> float | str:
    if name in _FILES and text:
        return text
    if name in _CHOICES:
        return _CHOICES[name][_CHOICES[name].index(text.lower())]
    if not _LEAST.get(name, 0) <= float(text) <= 1e9:
        raise ValueError
    return float(text)


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    table: str  # empty, if the server itself is meant
    parameters: Parameters

    @classmethod
    def parse(cls, location: str, has_table: bool = True) -> "Address":
        if "@" in location.partition("?")[0] or re.search(r"//[^/]*:[^/]*@", location):
            raise LocationError("An HBase location takes no user or password. Write hbase://host:port/name.")
        try:
            parts = urlsplit(location)
            host = parts.hostname
            port = parts.port or 9090
            table = parts.path.strip("/")
            if not host or parts.fragment or not (_TABLE.fullmatch(table) if has_table else not table):
                raise ValueError
        except ValueError:
            form = "hbase://host:port/name, with a name of letters, digits, '_', '-' and '.'"
            raise LocationError(
                f"{location!r:.80} is no HBase location. Write {form if has_table else 'hbase://host:port'}. The port "
                "is the Thrift server's, and an IPv6 address goes in square brackets."
            ) from None
        return cls(host, port, table, Parameters.parse(parts.query))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        values = {name: getattr(self.parameters, name) for name in _CONNECTION}
        query = urlencode(
            {name: value for name, value in values.items() if value != getattr(Parameters, name)}, safe="/"
        )
        return f"hbase://{host}:{self.port}/{self.table}{'?' * bool(query)}{query}"
