"""The public object, and building its index."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from lumberyard._util.checks import whole_number
from lumberyard._util.interrupts import interruptible
from lumberyard._util.progress import ProgressCallback
from lumberyard.domains.genome.alphabets import ALPHABETS, as_letters, detect
from lumberyard.domains.genome.exact import search_exactly
from lumberyard.domains.genome.fastx import Record, read_records
from lumberyard.domains.genome.kmers import MAX_LETTERS
from lumberyard.domains.genome.matches import Match
from lumberyard.domains.genome.queries import Query, make_query
from lumberyard.domains.genome.reference import KIND, Reference, describe_reference
from lumberyard.domains.genome.seeds import load_kernels
from lumberyard.domains.genome.walks import search_walks, walk_of
from lumberyard.errors import InputError
from lumberyard.index import StoredIndex
from lumberyard.readers.files.paths import FilePath
from lumberyard.toolkit import Location, build_with_attachment, check_vacant

Sequences = Mapping[str, str | bytes] | FilePath | Iterable[FilePath]

MAX_QUERY = 1_000_000  # letters
_BATCH = 256  # queries that share their lookups and round trips
_log = logging.getLogger("lumberyard")


class Genome:
    """An open genome index. Any number of threads may use it at once. It answers from the state that it opened."""

    def __init__(self, location: Location) -> None:
        self._index = StoredIndex(location)
        self._reference = reference = Reference(self._index)
        self.alphabet = reference.alphabet.name
        self.records = reference.records
        self.letters = reference.size
        load_kernels(reference)

    def __reduce__(self) -> tuple[type["Genome"], tuple[str]]:
        """A pickle holds only the location."""
        return Genome, (self._index.snapshot.store.address,)

    def search(
        self, query: str | bytes, k: int | None = None, *, max_edits: int | None = None, exact: bool = True
    ) -> list[Match]:
        """Return the parts of the records that are nearest to `query` by edit distance, on either strand, best first.

        Args:
            query: Letters, in either case. An IUPAC ambiguity code matches each letter that it stands for.
            k: The most matches to return. The default is 1, or all of them if `max_edits` is set.
            max_edits: The most substitutions, insertions and deletions that a match may have. By default, a match
                must be closer than chance.
            exact: If False, align only where the sequence's walk looks like the query's.
        """
        return self.search_many([query], k, max_edits=max_edits, exact=exact)[0]

    @interruptible
    def search_many(
        self, queries: Iterable[str | bytes], k: int | None = None, *, max_edits: int | None = None, exact: bool = True
    ) -> list[list[Match]]:
        """Return what `search` would for each query, but faster than one by one."""
        if isinstance(queries, str | bytes):
            raise InputError("search_many takes a list of queries. For one, use search.")
        k = None if k is None else whole_number("k", k)
        max_edits = None if max_edits is None else whole_number("max_edits", max_edits, 0)
        if k is None and max_edits is None:
            k = 1
        prepared = [self._prepare(query, k, max_edits) for query in queries]
        batches = (prepared[first : first + _BATCH] for first in range(0, len(prepared), _BATCH))
        return [matches for batch in batches for matches in self._search_batch(batch, exact)]

    def _prepare(self, query: str | bytes, k: int | None, max_edits: int | None) -> Query:
        letters = as_letters(query, "The query")
        if len(letters) > MAX_QUERY:
            raise InputError(f"A query has {len(letters):,} letters, and the most is {MAX_QUERY:,}. Cut it in parts.")
        return make_query(letters, k, max_edits, self._reference.alphabet, self.letters)

    def _search_batch(self, queries: list[Query], exact: bool) -> list[list[Match]]:
        reference = self._reference
        if not reference.attached.is_current():  # a remote store's cache was full
            self._reference = reference = Reference(self._index)
        distinct = [query for query in dict.fromkeys(queries) if query.max_edits >= 0]
        found: dict[Query, list[Match]] = {}
        window = reference.alphabet.window
        if not exact and (walkable := [one for one in distinct if min(one.length, reference.longest_record) >= window]):
            found.update(zip(walkable, search_walks(self._index, reference, walkable), strict=True))
            distinct = [query for query in distinct if query not in found]
        found.update(zip(distinct, search_exactly(reference, distinct), strict=True))
        return [query.answer(found.get(query, [])) for query in queries]


def build(
    location: Location,
    sequences: Sequences,
    *,
    alphabet: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Genome:
    """Store sequences in a new index, and open it.

    Args:
        location: A folder that is new or empty, or hbase://host:port/name.
        sequences: The paths of FASTA or FASTQ files, or a mapping from names to letters.
        alphabet: "dna" or "protein". The default is told from the letters.
        overwrite: Replace an index at the location. It keeps answering until the new one is complete.
        progress: Called with the share of the walks that is indexed.
    """
    if alphabet is not None and alphabet not in ALPHABETS:
        raise InputError(f"The alphabet is 'dna' or 'protein', not {alphabet!r}.")
    check_vacant(location, overwrite)
    records = _records_of(sequences)
    chosen = ALPHABETS[alphabet] if alphabet else detect(record.letters for record in records)
    names = _distinct([one.name for one in records])
    edges = np.cumsum([0, *(len(one.letters) for one in records)])
    text = np.frombuffer(b"".join([one.letters for one in records]).translate(chosen.synonyms), np.uint8)
    del records
    walks = {name: walk_of(own, chosen) for name, own in zip(names, np.split(text, edges[1:-1]), strict=True)}
    details, arrays = describe_reference(text, edges, chosen)
    build_with_attachment(
        location,
        walks,
        [chosen.window],
        kind=KIND,
        details=details,
        arrays=arrays,
        overwrite=overwrite,
        progress=progress,
    )
    return Genome(location)


def _records_of(sequences: Sequences) -> list[Record]:
    """Return the records that are not empty."""
    if isinstance(sequences, Mapping):
        given = (Record(str(name), as_letters(letters, f"Record {name!r}")) for name, letters in sequences.items())
    else:
        paths = [sequences] if isinstance(sequences, str | os.PathLike) else sequences
        given = (record for path in paths for record in read_records(path))
    records = list[Record]()
    empty = list[Record]()
    size = 0
    for record in given:
        (records if record.letters else empty).append(record)
        if (size := size + len(record.letters)) >= MAX_LETTERS:
            raise InputError(f"An index holds fewer than {MAX_LETTERS:,} letters. Split the records among several.")
    if not records:
        raise InputError("There are no letters to index. Give at least one record that is not empty.")
    if empty:
        _log.warning("Records without letters are left out: %d, such as %r.", len(empty), empty[0].name)
    return records


def _distinct(names: list[str]) -> list[str]:
    """Return the names with a second use changed to `name#2`, since a match must say which record it is in."""
    used = set(names)
    uses = Counter[str]()
    distinct = []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name}#{uses[name]}" in used:
            uses[name] += 1
        distinct.append(name if uses[name] == 1 else f"{name}#{uses[name]}")
    if renamed := [name for name in distinct if name not in used]:
        _log.warning("Records with an earlier one's name are numbered: %d, such as %r.", len(renamed), renamed[0])
    return distinct
