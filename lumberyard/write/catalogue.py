"""Writing the series' names."""

from collections.abc import Sequence

from lumberyard.snapshot.catalogue import Listing, catalogue_page
from lumberyard.store import Store
from lumberyard.store.manifest import CatalogueRecord, Settings
from lumberyard.write.transaction import new_key


def write_catalogue(store: Store, settings: Settings, listings: Sequence[Listing]) -> CatalogueRecord:
    size = settings.catalogue_page_entries
    pages = [listings[first : first + size] for first in range(0, len(listings), size)]
    blob = store.write(new_key("catalogue"), map(catalogue_page, pages))
    return CatalogueRecord(blob, [page[0].first_id for page in pages])
