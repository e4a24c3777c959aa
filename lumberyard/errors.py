"""Every error that a user can cause. Each message gives the cause and the remedy."""

import re

# The password in user:password@host or in password=..., but not in C:\\a@b or in a series such as job:up{mail=a@b}.
_PASSWORD = re.compile(
    r"""((?<![^\s'"/(])[\w.%+-]{0,99}:(?![/\\]|[\w:]{0,99}\{\w+=))\S{1,999}(?=@)"""
    r"""|(\b(?:password|pwd)=)(?:'[^']{1,999}'|"[^"]{1,999}"|[^\s'"&;]+)""",
    re.I,
)


def without_passwords(message: str) -> str:
    """Return a message with stars for any password in it. Users give servers' addresses where other text is due."""
    return _PASSWORD.sub(r"\1\2***", message)


class LumberyardError(Exception):
    """The base of all errors that Lumberyard raises on purpose."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(without_passwords(one) if isinstance(one, str) else one for one in args))


class InputError(LumberyardError, ValueError):
    """Data, a pattern or an option cannot be used as given."""


class LocationError(LumberyardError):
    """A location holds no index, holds something else, or cannot be read or written."""


class WorkerError(LocationError):
    """Search workers cannot be started, or none is left to answer."""


class ScanLimitError(LumberyardError):
    """A search would pull more from a remote store than it is allowed to."""


class DamagedIndexError(LumberyardError):
    """Stored bytes are missing or differ from what was written."""


class MissingExtraError(LumberyardError, ImportError):
    """A feature needs an optional dependency."""
