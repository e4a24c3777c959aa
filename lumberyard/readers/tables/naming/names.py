"""What a table's series are called: after its columns or, if it is long, after the words in some of them."""

from collections import Counter
from itertools import combinations

from lumberyard.readers.options import ReadOptions
from lumberyard.readers.source import Source
from lumberyard.readers.tables import headings
from lumberyard.readers.tables.cells import Kind
from lumberyard.readers.tables.columns import Column
from lumberyard.readers.tables.contents import Contents
from lumberyard.readers.tables.naming.keys import Key, distinguishing_keys
from lumberyard.readers.tables.naming.labels import keys_of_metadata, with_differing_labels

_NO_NAME = "(no name)"
_MOST_KEYS = 5  # that are tried in every combination


def column_names(source: Source, values: list[Column], is_plain_text: bool) -> list[str]:
    """Return a distinct name for each column of values.

    The lone column of a text file without times is named after the file, as a .npy array is.
    """
    if len(values) == 1 and (not values[0].name or is_plain_text):
        name = values[0].name
        return [name if name and source.reading.is_stored(name) else source.name]
    names = []
    seen = Counter[str]()
    for number, column in enumerate(values):
        name = " ".join(column.name.splitlines()) or f"{source.name}/{number}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def lone_quantity(values: list[Column]) -> str:
    """Return the heading of a table's only column of values, or "" if it has several or a heading such as "value"."""
    if len(values) > 1 or headings.is_value_heading(values[0].name):
        return ""
    return " ".join(values[0].name.splitlines())


def series_name(key: str | None, column: str, columns: int) -> str:
    """Return the name of the series with this key in this column, of a table with so many `columns` of values."""
    if key is None:
        return column
    return (key or _NO_NAME) if columns == 1 else f"{key}/{column}"


def key_in(name: str, column: str, columns: int) -> str:
    """Return the key that `series_name` made this name from, or "" if it had none."""
    if columns == 1:
        return "" if name == _NO_NAME else name
    return name.removesuffix(column.strip()).removesuffix("/")


def choose_keys(
    source: Source,
    options: ReadOptions,
    contents: Contents,
    values: list[Column],
    names: list[str],
    labels: dict[str, str],
) -> list[Key]:
    """Return the keys that name the series. `labels` are those that the metadata states.

    Files with the same columns get the same keys, even one that happens to hold a single series.
    """
    keys = contents.keys
    if not options.series_column:
        has_labels = not (options.name_by_file or source.reading.whole)
        keys = keys_of_metadata(labels, len(contents.lines)) + keys if has_labels else keys
        chosen = _stored_keys(source, keys, names)
        if chosen is None:
            chosen = _evident_keys(source, contents, values, names)
        if has_labels:
            chosen = with_differing_labels(source, keys, chosen, names[0])
        learned = source.reading.key_columns[tuple(key.column[:2] for key in keys), *names]
        learned.update(key.column.number for key in chosen)
        keys = [key for key in keys if key.column.number in learned and not key.is_free_text]
        count = len(learned)
        source.read_again_if(lambda: len(learned) > count)
        if keys:
            source.note(f"series are named by {' and '.join(key.column.label for key in keys)}; see --series-column")
    for pair in filter(None, (key.lookalikes() for key in keys)):
        source.warn("{!r} and {!r} look alike, but were taken as two series".format(*pair))
    return keys


def _stored_keys(source: Source, keys: list[Key], names: list[str]) -> list[Key] | None:
    """Return the keys by which the first row belongs to a stored series, or None if there are no such keys."""
    likely = sorted(sorted(keys, key=lambda key: -key.rank)[:_MOST_KEYS], key=lambda key: key.column.number)
    for count in range(len(likely), 0, -1):
        for chosen in combinations(likely, count):
            words = "/".join(next(iter(key.codes)) for key in chosen)
            if source.reading.is_stored(series_name(words, names[0], len(names))):
                return list(chosen)
    return None


def _evident_keys(source: Source, contents: Contents, values: list[Column], names: list[str]) -> list[Key]:
    """Return the keys that repeated times call for. Sensors need not be in step, so failing that, headings decide."""
    reading = source.reading
    keys = contents.keys
    is_new = reading.is_appending and not source.partition and not any(map(reading.is_stored, names))
    if len(names) > 1 and (source.options.name is not None or source.options.name_by_file):
        is_new = False  # the stored names have a prefix
    headed = keys_by_heading(keys, values, len(contents.lines), reading.whole and not contents.has_times, is_new)
    if headed == keys or not contents.has_times:  # the times can add nothing
        return headed
    if chosen := distinguishing_keys(keys, contents.times) or headed:
        return chosen
    if len(values) > 1 or not headings.is_value_heading(names[0]) or reading.is_stored(names[0]) or source.partition:
        return []
    # A heading such as "value" says nothing, so a sensor's id is the better name.
    constant = [key for key in keys if len(key.codes) == 1 and "" not in key.codes]
    return sorted((key for key in constant if headings.names_source(key.column.name)), key=lambda key: -key.rank)[:1]


def keys_by_heading(
    keys: list[Key], values: list[Column], rows: int, may_be_matrix: bool = False, is_new: bool = False
) -> list[Key]:
    """Return a list of at most one key, whose heading and words show that it names series.

    `is_new` says that an append would otherwise add series, named after the columns of values.
    """
    is_plain = len(values) == 1 and headings.is_value_heading(values[0].name)
    named = [
        key
        for key in keys
        if key.rank and (len(key.codes) <= max(rows // 2, 1) or (is_plain and key.column.kind is Kind.TEXT))
    ]
    named.sort(key=lambda key: (-len(key.codes), -key.rank))
    if named and len(named[0].codes) > 1 and (is_plain or not may_be_matrix):
        return named[:1]
    return [key for key in named if (is_plain and key.rank == 2) or is_new][:1]
