"""What monitoring systems write: a Prometheus range query's answer, and OpenTSDB's `put` lines."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lumberyard.readers.source import Source
from lumberyard.readers.tables.columns import columns_in
from lumberyard.readers.tables.growing import read_whole_lines
from lumberyard.readers.tables.table import Table, read_table
from lumberyard.readers.tables.text import as_utf8, line_batches, open_text
from lumberyard.series import Series
from lumberyard.tags import metric_name

_PUT = r"^\s*(?:put\s+)?(?<metric>\S+)\s+(?<time>\d+(?:\.\d+)?)\s+(?<value>\S+)(?<tags>(?:\s+[^\s=]+=\S+)*)\s*$"


def read_prometheus(source: Source) -> Iterator[Series]:
    try:
        with open_text(source) as text:
            answer = json.load(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise source.error(f"it is not whole JSON ({error}). Save the query's answer again.") from error
    if isinstance(answer, dict) and answer.get("status") == "error":
        raise source.error(f"it is Prometheus's report of a failure: {str(answer.get('error'))[:200]!r}. Query again.")
    series = series_in_answer(source, answer)
    if not series:
        raise source.holds_nothing("has no results. Query a range that has data.")
    return iter(series)


def series_in_answer(source: Source, answer: Any, metric: str | None = None) -> list[Series]:
    """Return the series in the parsed answer to a range query. `metric` replaces the metrics' own names."""
    for key in ("data", "result"):
        answer = answer.get(key, answer) if isinstance(answer, dict) else answer
    try:
        plain = [one for one in answer if "values" in one or "histograms" not in one]
        results = [(dict(one["metric"]), np.array(one["values"], np.float64).reshape(-1, 2)) for one in plain]
    except (KeyError, TypeError, ValueError) as error:
        raise source.holds_nothing("is not a Prometheus range query's answer. Save other tables as CSV.") from error
    if len(plain) < len(answer):
        source.warn("left out native histograms; query numbers from them, as with histogram_quantile")
    keep = source.reading.scratch.keep
    series = []
    for labels, pairs in results:
        own_metric = labels.pop("__name__", None)
        name = metric_name(metric or own_metric or "", labels) or source.name
        if not (np.abs(pairs[:, 0]) < 9e9).all():
            raise source.error(f"the times of {name!r} are not seconds since 1970. Save the query's answer again.")
        series.append(Series(name, keep(pairs[:, 1]), keep(np.rint(pairs[:, 0] * 1e6).astype(np.int64) * 1000)))
    return series


def read_opentsdb(source: Source) -> Iterator[Series]:
    with as_utf8(source) as path:
        yield from read_whole_lines(source, path, " ", partial(_read_put_lines, source))


def _read_put_lines(source: Source, path: Path) -> Iterator[Series]:
    def batches(as_text: bool) -> Iterator[pl.DataFrame]:
        for lines in line_batches(source, path):
            rows = lines.select(pl.col("text").str.extract_groups(_PUT).struct.unnest(), "line", "text")
            bad_rows = rows.filter(pl.col("metric").is_null())
            if len(bad_rows):
                raise source.error(
                    f"cannot read {bad_rows['text'][0][:60]!r}. Write: put METRIC TIME VALUE TAG=VALUE...",
                    bad_rows["line"][0],
                )
            written = rows["metric"] + rows["tags"]
            distinct = written.unique()
            name = written.replace_strict(distinct, [*map(_name_in_line, distinct)], return_dtype=pl.String)
            number = pl.col("time").cast(pl.Float64)  # as in OpenTSDB, more than 32 bits are milliseconds
            time = pl.when(number < 2**32).then(number * 1000).otherwise(number).round().cast(pl.Int64)
            yield rows.select(name.alias("0"), time.alias("1"), pl.col("value").alias("2"), "line")

    roles = {"series_column": ["series"], "time_column": ["time"], "value_column": ["value"], "date_format": "ms"}
    head = next(filter(len, batches(True)), pl.DataFrame())
    table = Table(columns_in(source, head, ["series", "time", "value"]), batches, has_header=True)
    all_series = read_table(source, table, replace(source.options, **roles))  # type: ignore[arg-type]
    return (replace(series, omits_repeats=True) for series in all_series)


@lru_cache(maxsize=1 << 17)
def _name_in_line(metric_and_tags: str) -> str:
    metric, *pairs = metric_and_tags.split()
    return metric_name(metric, dict(pair.partition("=")[::2] for pair in pairs))
