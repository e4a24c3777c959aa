"""Looking series up in the catalogue's tables."""

import fnmatch
import heapq
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.text import series_hint
from lumberyard.errors import InputError
from lumberyard.series import split_row_name
from lumberyard.snapshot.catalogue import schema
from lumberyard.snapshot.catalogue.listing import UNTIMED, Listing
from lumberyard.snapshot.catalogue.runs import StateRuns, Step
from lumberyard.snapshot.catalogue.schema import AGES, IDS, MATRICES, NAMES, STATES, TAGS
from lumberyard.snapshot.catalogue.tags import TagIndex
from lumberyard.store import Traffic
from lumberyard.store.pages import Want, require_together
from lumberyard.store.tables import Table
from lumberyard.tags import Where

_LOOKUP_COST = 64  # listings that can be parsed in the time of one lookup
_FIRST_BATCH = 128  # ids, when the listings are read in order


class Catalogue:
    """The series of one snapshot.

    It keeps the listings that it has read. A lookup costs about as much for a hundred series as for one, so callers
    that need many ask for them at once. Once single lookups have cost as much as reading everything, it does that.
    """

    def __init__(
        self, tables: Mapping[str, Table], next_id: int, count: int, earlier: "Catalogue | None" = None
    ) -> None:
        self.tables = tables
        self.tags = TagIndex(tables[TAGS])
        self.count = count  # of the series
        self._next_id = next_id
        self._by_id: dict[int, Listing] = {}
        self._by_name: dict[str, Listing | None] = {}
        self._lookups = 0
        self._is_complete = False
        self._states: StateRuns = StateRuns(tables[STATES], tables[NAMES], earlier._states if earlier else None)

    def __iter__(self) -> Iterator[Listing]:
        return iter(self._all) if self._is_complete else self.from_id(0)

    def __contains__(self, name: object) -> bool:
        """Whether a single series has this name."""
        listing = self.find(name) if isinstance(name, str) else None
        return listing is not None and listing.first_row is None

    def isdisjoint(self, names: Iterable[str]) -> bool:
        """Whether no single series has any of these names."""
        return bool((self.ids_named(list(names)) < 0).all())

    @property
    def singles(self) -> Self:
        """The names of the single series, which are looked up as they are asked about."""
        return self

    def from_id(self, first_id: int) -> Iterator[Listing]:
        """Yield the listings in order, beginning with the one that holds this id, or else the next."""
        runs = [run for run in self._matrices if run.ids.stop > first_id]
        return heapq.merge(self._singles_from(first_id), runs) if runs else self._singles_from(first_id)

    def overview(self) -> list[Want]:
        """Return the pages to fetch before a search: those that any lookup by name or id reads first."""
        wants = [want for name in (STATES, NAMES, IDS) for want in self.tables[name].overview()]
        return wants + self.tables[MATRICES].overview(is_all_needed=True)

    def pages_for(self, ids: Ints) -> list[Want]:
        """Return the remote pages that these series' listings probably lie on, to be fetched in one trip."""
        tables = self.tables[STATES], self.tables[NAMES]
        if any(run.predicts for table in tables for run in table.runs):
            require_together([want for table in tables for want in table.overview()], Traffic())
        return [want for table in tables for want in table.likely_pages(ids, ids)]

    def states(self, ids: Ints | None = None) -> Array:
        """Return the `STATES` fields of all single series in order, or of those of these ids that are such series."""
        table = self.tables[STATES]
        return table.all(Traffic()).fields if ids is None else table.find(ids, Traffic())[1].fields

    def steps(self) -> list[Step]:
        """Return the steps of the single series that have samples or no clock, without reading every listing."""
        return self._states.steps()

    def names_of(self, ids: Ints) -> list[str]:
        """Return the name of each of these series."""
        if self._matrices or self._is_complete or len(ids) < _LOOKUP_COST:
            return [listing.name_of(one) for one, listing in zip(ids.tolist(), self.listings_of(ids), strict=True)]
        return schema.names_in(self.tables[NAMES].find(ids, Traffic())[1])

    def ids_named(self, names: Sequence[str]) -> Ints:
        """Return the id of the single series with each name, or -1."""
        ids = np.full(len(names), -1)
        found, rows = self.tables[IDS].find(schema.digests_of(names), Traffic())
        ids[found] = rows.fields["id"]
        return ids

    def ids_older_than(self, time: int) -> Ints:
        """Return, in order, the ids of the single series that have no clock or may have a sample before this time."""
        low, high = schema.age_keys(np.array([UNTIMED, time]), np.zeros(2, np.int64))
        return np.sort(schema.ids_in(self.tables[AGES].between(low, high, Traffic())))

    def youngest_ids(self) -> Ints:
        """Return the id of the single series that begins last, if there is any."""
        return schema.ids_in(self.tables[AGES].last(Traffic()))

    def listing_of(self, series_id: int) -> Listing:
        """Return the listing that holds this id."""
        return self._by_id.get(series_id) or self._run_holding(series_id) or self.listings_of(np.array([series_id]))[0]

    def listings_of(self, ids: Ints) -> list[Listing]:
        """Return the listing that holds each id."""
        wanted = ids.tolist()
        unread = [one for one in wanted if one not in self._by_id and not self._run_holding(one)]
        if unread and self._needs_lookup():
            self._read(np.unique(unread))
        return [self._run_holding(one) or self._by_id[one] for one in wanted]

    def find(self, name: str) -> Listing | None:
        """Return the listing of the one series with this name, or None."""
        if name not in self._by_name:
            self.look_up([name])
        return self._by_name.get(name) or self._row_named(name)

    def look_up(self, names: Iterable[str]) -> None:
        """Read the listings of these names together, so that `find` has them at hand."""
        unread = [name for name in names if name not in self._by_name]
        if unread and self._needs_lookup():
            ids = self.ids_named(unread)
            self._read(np.unique(ids[ids >= 0]))
            self._by_name.update((name, None) for name, one in zip(unread, ids.tolist(), strict=True) if one < 0)

    def get(self, name: str) -> Listing:
        listing = self.find(str(name))
        if listing is None:
            raise InputError(f"There is no series named {name!r}. {self._hint()}")
        return listing

    def chosen(self, globs: Iterable[str] | None, where: Where | None) -> list[Listing]:
        """Return the series that fit any of the globs and meet all the conditions. None lets every series pass."""
        if where is None and globs is None:
            return list(self._all)
        globs = None if globs is None else list(globs)
        self.look_up(globs or ())
        if where is None:
            return [listing for glob in globs or () for listing in self.matching(glob)]
        listings = self.listings_of(self.ids_where(where))
        if globs is not None:  # which are tried only on the series that have the tags
            names = {glob for glob in globs if self.find(glob)}
            patterns = [re.compile(fnmatch.translate(glob)) for glob in globs if glob not in names]
            listings = [one for one in listings if one.name in names or any(glob.match(one.name) for glob in patterns)]
            if not listings:
                raise InputError(f"No series of those names has {where}.")
        return listings

    def ids_where(self, where: Where) -> Ints:
        """Return, in order, the ids of the series whose tags meet all the conditions. There is at least one."""
        ids = self.tags.ids_where(where)
        if not len(ids):
            raise InputError(f"No series has {where}. {self._tags_hint()}")
        return ids

    def matching(self, glob: str) -> list[Listing]:
        """Return the series with exactly this name or, failing that, those whose names fit it as a shell pattern."""
        if named := self.find(glob):
            return [named]
        has_wildcards = any(wildcard in glob for wildcard in "*?[")
        listings = list(self._fitting(glob)) if has_wildcards else []
        if not listings:
            raise InputError(f"No series' name fits {glob!r}. {self._hint()}")
        return listings

    @cached_property
    def runs(self) -> dict[str, list[Listing]]:
        """The listings of runs of whole series, by the prefix of their names."""
        by_prefix = defaultdict(list)
        for listing in self._matrices:
            by_prefix[listing.name].append(listing)
        return dict(by_prefix)

    def _tags_hint(self) -> str:
        for listing in islice(self, _FIRST_BATCH):
            if tags := listing.all_tags():
                return f"For example, {listing.name!r} has {' and '.join(map('='.join, tags))}."
        return "Tags come from names such as cpu{host=a}, and from the naming columns and partitions of tables."

    def _hint(self) -> str:
        return series_hint(listing.name_of(listing.first_id) for listing in self)

    def _fitting(self, glob: str) -> Iterator[Listing]:
        fits = re.compile(fnmatch.translate(glob)).match
        for listing in self._all:
            if (listing.first_row is None or glob.endswith("*")) and fits(listing.name):
                yield listing
            elif listing.first_row is not None:
                for series_id in listing.ids:
                    if fits(listing.name_of(series_id)):
                        yield listing.part(range(series_id, series_id + 1))

    def _needs_lookup(self) -> bool:
        """Count a lookup, and return whether it is still needed. It is not once every listing has been read."""
        self._lookups += 1
        if self._lookups * _LOOKUP_COST >= sum(run.record.rows for run in self.tables[NAMES].runs):
            self._all  # noqa: B018
        return not self._is_complete

    def _read(self, ids: Ints) -> None:
        if len(ids):
            require_together(self.pages_for(ids), Traffic())
            self._keep(schema.listings_in(*(self.tables[name].find(ids, Traffic())[1] for name in (STATES, NAMES))))

    def _keep(self, listings: list[Listing]) -> None:
        self._by_id.update((listing.first_id, listing) for listing in listings)
        self._by_name.update((listing.name, listing) for listing in listings)

    @cached_property
    def _all(self) -> list[Listing]:
        singles = self._states.listings()
        self._keep(singles)
        self._is_complete = True
        return sorted(singles + self._matrices) if self._matrices else singles

    def _singles_from(self, first_id: int) -> Iterator[Listing]:
        """Read in batches that grow, since some callers want only the first few."""
        size = _FIRST_BATCH
        while first_id < self._next_id and self.tables[NAMES].runs:
            parts = (self.tables[name].between(first_id, first_id + size, Traffic()) for name in (STATES, NAMES))
            listings = schema.listings_in(*parts)
            self._keep(listings)
            yield from listings
            first_id += size
            size *= 2

    @cached_property
    def _matrices(self) -> list[Listing]:
        if not self.tables[MATRICES].runs:
            return []
        return schema.matrices_in(self.tables[MATRICES].all(Traffic()))

    def _run_holding(self, series_id: int) -> Listing | None:
        position = bisect_right(self._matrices, series_id, key=lambda run: run.first_id)
        return self._matrices[position - 1] if position and series_id in self._matrices[position - 1].ids else None

    def _row_named(self, name: str) -> Listing | None:
        if not self.runs:
            return None
        prefix, row = split_row_name(name)
        if row is None or prefix not in self.runs:
            return None
        runs = self.runs[prefix]
        run = runs[max(bisect_right(runs, row, key=lambda run: run.first_row or 0) - 1, 0)]
        series_id = run.first_id + row - (run.first_row or 0)
        return run.part(range(series_id, series_id + 1)) if series_id in run.ids else None
