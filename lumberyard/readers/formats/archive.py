"""The formats of the UCR and UEA archives: a series a line, with a class label that is no sample."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lumberyard._util.lazy import Values, end_to_end
from lumberyard.readers.formats.delimited import read_delimited
from lumberyard.readers.matrices import rows_of
from lumberyard.readers.source import Source
from lumberyard.readers.tables.cells import to_numbers
from lumberyard.readers.tables.text import line_batches
from lumberyard.series import Series


def read_ucr(source: Source) -> Iterator[Series]:
    return read_delimited(source, is_labelled=True)


def read_ts(source: Source) -> Iterator[Series]:
    """Yield a series for each case. Case 3 is NAME/3 or, if cases have several dimensions, NAME/3/0, NAME/3/1..."""
    cases, _ = ts_cases(source)
    if {len(case) for case in cases} == {1}:
        if source.reading.whole and len({len(case[0]) for case in cases}) == 1:
            yield rows_of(source, end_to_end([np.asarray(case[0])[None] for case in cases]))
        else:
            yield from (Series(f"{source.name}/{number}", case[0]) for number, case in enumerate(cases))
        return
    for number, case in enumerate(cases):
        yield from (Series(f"{source.name}/{number}/{axis}", values) for axis, values in enumerate(case))


def ts_cases(source: Source) -> tuple[list[list[Values]], list[str]]:
    """Return each case's dimensions, and the cases' class labels if the file has them."""
    settings: dict[str, str] = {}
    cases: list[list[Values]] = []
    labels: list[str] = []
    for batch in line_batches(source):
        is_setting = batch["text"].str.starts_with("@")
        for text in batch["text"].filter(is_setting):
            words = text.lower().split()
            settings[words[0]] = "".join(words[1:2])
        if "@data" not in settings:
            raise source.holds_nothing("has no @data line, so it is not a .ts file of the UEA archive.")
        if settings.get("@timestamps") == "true":
            raise source.error("a .ts file with a time for each value is not supported. Save it as a long table.")
        is_labelled = "true" in (settings.get("@classlabel"), settings.get("@targetlabel"))
        for line, text in batch.filter(~is_setting, ~pl.col("text").str.starts_with("%")).iter_rows():
            parts = text.split(":")
            if is_labelled:
                labels.append(parts.pop().strip())
            cases.append([_dimension(source, line, part) for part in parts])
    if not any(cases):
        raise source.holds_nothing("has no cases.")
    return cases, labels


def _dimension(source: Source, line: int, text: str) -> Values:
    cells = pl.Series([text]).str.split(",")[0]
    values, is_bad = to_numbers(cells, ".", source.options.missing)
    if is_bad is not None:
        raise source.error(f"cannot read {cells[int(is_bad.argmax())][:40]!r}. Write a missing value as ?.", line)
    return source.reading.scratch.keep(values)
