"""How the service is set up, and how it says no."""

from dataclasses import dataclass

from lumberyard.errors import LumberyardError


@dataclass(frozen=True)
class Setup:
    host: str = "127.0.0.1"
    port: int = 8642
    writable: bool = False
    token: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    max_body: float = 16  # megabytes
    max_pattern: int = 65_536  # samples
    max_matches: int = 10_000  # in one answer, or in all of a batch
    max_seconds: float = 10  # for one request's searching
    max_waiting: int = 256  # requests in hand
    max_samples: int = 1 << 20  # in one answer


class Refusal(LumberyardError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def overloaded() -> Refusal:
    return Refusal(503, "The service is busy. Try again in a moment.")
