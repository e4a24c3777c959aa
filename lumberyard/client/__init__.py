"""Opening an index, which may be one that `lumberyard serve` offers."""

from lumberyard.index import Index, StoredIndex
from lumberyard.store import Location


def open(location: Location, *, token: str | None = None) -> Index:
    """Open the index in a folder, at hbase://host:port/name, or behind a service at http://host:port."""
    if isinstance(location, str) and location.lower().startswith(("http://", "https://")):
        from lumberyard.client.served import ServedIndex  # HTTP and TLS are slow to import

        return ServedIndex(location, token)
    return StoredIndex(location)
