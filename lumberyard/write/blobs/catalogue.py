"""Writing the catalogue, which lists the series. Only the pages that change are written again."""

from collections.abc import Iterable, Mapping, Sequence

from lumberyard.snapshot.catalogue import Listing, encode_listings
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store
from lumberyard.store.manifest import CataloguePage
from lumberyard.write.transaction import new_key


def write_catalogue(
    store: Store, snapshot: Snapshot, replaced: Mapping[int, Sequence[Listing]], added: Iterable[Listing] = ()
) -> tuple[CataloguePage, ...]:
    """Write the pages that change, and return all pages.

    `replaced` maps a listing's first id to the listings that replace it. The `added` listings have new ids.
    """
    catalogue = snapshot.catalogue
    size = snapshot.settings.catalogue_page_entries
    new = list(added)
    touched = {catalogue.page_of(first_id) for first_id in replaced} | set(catalogue.pages[-1:] if new else ())
    rewritten = [
        [listing for old in catalogue.listings_on(page) for listing in replaced.get(old.first_id, [old])]
        for page in sorted(touched)
    ] or [[]]
    rewritten[-1] += new
    pages = [listings[first : first + size] for listings in rewritten for first in range(0, len(listings), size)]
    kept = [page for page in catalogue.pages if page not in touched]
    if pages:
        blob = store.write(new_key("catalogue"), map(encode_listings, pages))
        kept += [CataloguePage(page[0].first_id, blob, number) for number, page in enumerate(pages)]
    return tuple(sorted(kept))
