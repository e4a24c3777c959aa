"""Addresses of other servers, whose credentials must reach no index, log or error."""

import base64
import os
import re
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

from lumberyard.errors import InputError

_HOST = re.compile(r"([\w.%-]*|\[[\w:.%]+\])(:\d{1,5})?")
_SHORTEST_SECRET = 8  # of a parameter's value. Shorter ones, such as "1", would blot out innocent words.
_LOGIN = re.compile(r"(?![a-z]:[\\/])/*[^/\\:]*:.*@|.*\b(password|pwd)=", re.IGNORECASE | re.DOTALL)


def is_mistaken_for_path(text: str) -> bool:
    """Return whether what was given as a path is rather a login, such as user:password@host, and must not be shown."""
    return bool(_LOGIN.match(text)) and not os.path.lexists(text)


def check_is_no_login(path: str | os.PathLike[str], remedy: str = "Give a file's path.") -> None:
    """Refuse a login that was given as a file, before the system's own error can repeat it."""
    if is_mistaken_for_path(os.fspath(path)):
        raise InputError(f"An input is no file, and is not shown since it seems to hold a password. {remedy}")


class Address:
    """A URL, taken apart. As text it is only its scheme, host and port, since a path or a query may hold a token."""

    def __init__(self, url: str, schemes: Collection[str], example: str, token: str | None = None) -> None:
        parts = None
        with suppress(ValueError):  # its text may hold the password
            parts = urlsplit(str(url).strip(), allow_fragments=False)
        host = parts.netloc.rpartition("@")[2] if parts else ""
        # After a bare / or ? in a password, part of that password would be taken for the host.
        if not parts or parts.scheme not in schemes or not _HOST.fullmatch(host) or "@" in parts.path + parts.query:
            raise InputError(
                f"Write the address like {example}. In a password or a path, write @ as %40, / as %2F and ? as %3F."
            )
        self.scheme = parts.scheme
        self.user = unquote(parts.username or "")
        self.password = unquote(parts.password or "")
        self.host = host
        self.path = parts.path
        self.parameters = parts.query
        self.token = token

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.host}"

    def url(self, with_login: bool = False) -> str:
        """Return the whole address, to connect to and never to show."""
        login = ""
        if with_login and (self.user or self.password):
            login = ":".join(quote(part, safe="") for part in (self.user, self.password)).removesuffix(":") + "@"
        query = f"?{self.parameters}" if self.parameters else ""
        return f"{self.scheme}://{login}{self.host}{self.path}{query}"

    def http_headers(self) -> dict[str, str]:
        """Return the header that presents the token, or else the user and password, if there are any."""
        if self.token:
            return {"Authorization": f"Bearer {self.token}"}
        return {"Authorization": f"Basic {self._basic_login()}"} if self.user or self.password else {}

    def without_secrets(self, text: object) -> str:
        """Return the first line of what a server or its driver said, without any credentials that it repeats."""
        secrets = {self.password, self.token or "", self._basic_login() if self.password else ""}
        for key, _, value in (parameter.partition("=") for parameter in self.parameters.split("&")):
            if len(value) >= _SHORTEST_SECRET or "password" in key.lower():
                secrets |= {value, unquote(value)}
        secrets |= {spelling for secret in secrets for spelling in (quote(secret, safe=""), repr(secret)[1:-1])}
        message = str(text).replace(self.parameters, "***") if self.parameters else str(text)
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            message = message.replace(secret, "***")
        return message.strip().partition("\n")[0][:300].rstrip(". ")

    def _basic_login(self) -> str:
        return base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
