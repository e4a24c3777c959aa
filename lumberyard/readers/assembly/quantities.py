"""Keeping different quantities, and different units, out of one series.

A long table with one column of values names its series by their keys alone. So a file of temperatures and a file of
humidities from sensor a would both hold the series "a". They become "a/temperature" and "a/humidity" instead.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

from lumberyard.errors import InputError
from lumberyard.readers.assembly.joining import Part
from lumberyard.readers.source import Reading, Source
from lumberyard.readers.tables.headings import words_in
from lumberyard.readers.tags import QUANTITY_LABEL
from lumberyard.series import Series


@dataclass(frozen=True)
class ColumnSeries(Series):
    """A series from a column of a table, with what the table says of its values."""

    quantity: str = ""  # the column's heading, such as "humidity", if the series' name leaves that out
    unit: str = ""


def named_as_stored(series: Series, reading: Reading) -> Series:
    """Return the series with its quantity in its name, if the index has that name or was built of another quantity."""
    if not (reading.is_appending and isinstance(series, ColumnSeries) and series.quantity):
        return series
    built_of = reading.stored_labels.get(QUANTITY_LABEL)
    is_other_quantity = built_of and built_of != words_in(series.quantity)
    qualified = _with_quantity_in_name(series)
    return qualified if is_other_quantity or reading.is_stored(qualified.name) else series


def with_quantities_apart(parts: list[Part]) -> list[Part]:
    """Return the parts, with the quantity added to each name that several quantities would otherwise share."""
    quantities = defaultdict(set)
    for series, _ in parts:
        if isinstance(series, ColumnSeries) and series.quantity:
            quantities[series.name].add(words_in(series.quantity))
    shared_names = {name for name, distinct in quantities.items() if len(distinct) > 1}
    return [
        Part(_with_quantity_in_name(series) if series.name in shared_names else series, source)
        for series, source in parts
    ]


def _with_quantity_in_name(series: Series) -> Series:
    if isinstance(series, ColumnSeries) and series.quantity:
        return replace(series, name=f"{series.name}/{series.quantity}", quantity="")
    return series


def renamed_as_asked(series: Series, name: str) -> Series:
    """Return the series under the user's own name for it, to which no quantity will be added."""
    return replace(series, name=name, quantity="") if isinstance(series, ColumnSeries) else replace(series, name=name)


def check_units(parts: list[Part]) -> None:
    """Refuse parts of one series that state different units."""
    first_units: dict[str, tuple[str, Source]] = {}
    for series, source in parts:
        if not (isinstance(series, ColumnSeries) and series.unit):
            continue
        first_unit, first_source = first_units.setdefault(series.name, (series.unit, source))
        if series.unit != first_unit:
            raise InputError(
                f"{series.name!r} is in {first_unit!r} in {first_source.label}, but in {series.unit!r} in "
                f"{source.label}. Save both in one unit, or add --name-by-file to keep them apart."
            )
