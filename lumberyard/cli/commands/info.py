"""The command that describes an index."""

import json
from dataclasses import asdict
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

import click

from lumberyard._util.text import aligned, counted
from lumberyard.cli.output.terminal import byte_size

if TYPE_CHECKING:
    from lumberyard.index import Index
    from lumberyard.snapshot.description import SeriesInfo
    from lumberyard.snapshot.space import Space

_LISTED_SERIES = 20


@click.command()
@click.argument("location")
@click.option("--all", "lists_all", is_flag=True, help=f"List every series, not only the first {_LISTED_SERIES}.")
@click.option("--tree", is_flag=True, help="Show each node's iSAX word and size.")
@click.option("--depth", type=click.IntRange(0), metavar="N", help="Show the tree only this deep.")
@click.option("--format", "style", type=click.Choice(["table", "json"]), default="table")
def info(location: str, lists_all: bool, tree: bool, depth: int | None, style: str) -> None:
    """Describe an index and list its series.

    \b
      lumberyard info ecg.index --tree --depth 3
      lumberyard info ecg.index --format json
    """
    import lumberyard
    from lumberyard.index import StoredIndex
    from lumberyard.snapshot.space import space_of

    shows_trees = tree or depth is not None
    if shows_trees and style == "json":
        raise click.UsageError("The tree is shown only as a table. Leave out --format json.")
    most = None if lists_all else _LISTED_SERIES
    with lumberyard.open(location) as index:
        space = space_of(index.snapshot) if isinstance(index, StoredIndex) else None  # a service does not tell
        if style == "json":
            _print_json(index, space, most)
        else:
            _print_summary(index, space, most)
        if shows_trees:
            _print_trees(index, depth)


def _print_json(index: "Index", space: "Space | None", most: int | None) -> None:
    info = index.info()
    listed = [_as_json(one) for one in islice(index.series(), most)]
    sizes = {"stored_bytes": info.stored_bytes, "space": space and space._asdict()}
    click.echo(json.dumps({**asdict(info), **sizes, "listed": listed}))


def _as_json(series: "SeriesInfo") -> dict[str, Any]:
    from lumberyard._util.times import iso_text

    samples = series.samples
    timeline = series.timeline if samples else None
    return {
        "id": series.id,
        "name": series.name,
        "start": samples.start,
        "stop": samples.stop,
        "rate": timeline and float(timeline.clock.rate),
        "first_time": timeline and iso_text(timeline.time_of(samples[0])),
        "last_time": timeline and iso_text(timeline.time_of(samples[-1])),
    }


def _print_summary(index: "Index", space: "Space | None", most: int | None) -> None:
    from lumberyard.display.results import series_columns
    from lumberyard.display.table import Table

    info = index.info()
    sizes = [f"{byte_size(info.sample_bytes)} of samples, {byte_size(info.index_bytes)} of index"]
    if space and space.reclaimable:
        sizes.append(f"'compact' reclaims {byte_size(space.reclaimable)}")
    if space and space.waiting:
        sizes.append(f"{byte_size(space.waiting)} more is waiting to be deleted")
    rows = [
        *([("kind", info.attachment)] if info.attachment else []),
        ("series", f"{info.series:,}"),
        ("samples", f"{info.samples:,}, in {counted(info.segments, 'segment')}"),
        ("whole series of" if info.whole else "windows", ", ".join(map(str, info.windows)) or "none"),
        *([("global index", ", ".join(map(str, info.accelerated)))] if info.accelerated else []),
        ("basis", info.basis),
        *([("band-pass", "{:g} to {:g} Hz".format(*info.bandpass))] if info.bandpass else []),
        ("size", "; ".join(sizes)),
        ("format", str(info.format)),
    ]
    click.echo(aligned(rows, "<<") + "\n")
    listed = list(islice(index.series(), most))
    click.echo(Table("", series_columns(listed)).body())
    if len(listed) < info.series:
        click.echo(f"... and {info.series - len(listed):,} more; --all lists them")


def _print_trees(index: "Index", depth: int | None) -> None:
    for (segment, window), nodes in groupby(index.nodes(depth), lambda node: (node.segment, node.window)):
        click.echo(f"\nsegment {segment}, window {window}\n{'region':>6}  {'entries':>10}  word (symbol/cardinality)")
        for node in nodes:
            click.echo(f"{node.region:6}  {node.entries:10,}  {' ' * node.depth}{node.word}{'  leaf' * node.is_leaf}")
