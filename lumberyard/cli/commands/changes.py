"""The commands that change an existing index."""

from itertools import islice
from typing import Any

import click

from lumberyard._util.text import aligned, as_moment, counted
from lumberyard.cli.output.terminal import byte_size, progress_bar, say
from lumberyard.cli.parameters import reading_options, spark_option
from lumberyard.cli.servers import server_options

_LISTED_SERIES = 10


@click.command()
@click.argument("location")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, help="Only print what the files were understood to hold.")
@spark_option
@server_options
@reading_options()
def append(location: str, files: Any, dry_run: bool, master: str | None, reading: dict[str, Any]) -> None:
    """Extend series, or add new ones.

    Files are read as by 'build'. Samples with times go where they belong, and those already stored are skipped.

    \b
      lumberyard append plant.index tuesday.npy --name pump
    """
    import lumberyard
    from lumberyard.cli.output.outlines import print_outlines

    with lumberyard.open(location) as index, progress_bar("Appending") as progress:
        if master is None or dry_run:
            surveyed = index.survey(files, **reading)
            print_outlines(list(surveyed.outlines()), dry_run)
            if dry_run:
                return
            samples, new_ids, skipped = index.append(surveyed, progress=progress)
        else:
            from lumberyard import spark

            options = {"spark": spark.session(master), "on_read": print_outlines, **reading}
            samples, new_ids, skipped = spark.append(location, files, progress=progress, **options)
            index.refresh()
        first = next((one.name for one in index.series(new_ids.start)), None) if new_ids else None
    if new_ids:
        more = f" and {len(new_ids) - 1:,} more" if len(new_ids) > 1 else ""
        new_series = counted(len(new_ids), "new series", "new series")
        say(f"Appended {counted(samples, 'sample')}, with {new_series}: {first}{more}.")
    else:
        say(f"Appended {counted(samples, 'sample')} to existing series.")
    if skipped:
        say(f"Skipped {counted(skipped, 'sample')} already stored.")


@click.command()
@click.argument("location")
@click.argument("names", metavar="SERIES...", nargs=-1)
@click.option("--where", multiple=True, metavar="KEY=VALUE", help="Only the series with these tags. Repeatable.")
@click.option("--since", type=as_moment, metavar="TIME", help="Remove samples from this time, or sample:N, on.")
@click.option("--until", type=as_moment, metavar="TIME", help="Remove only samples before this one.")
@click.option("--before", type=as_moment, metavar="TIME", help="The same as --until.")
@click.option("--older-than", metavar="DURATION", help="Remove only samples older than this, such as 30d.")
@click.option("--dry-run", is_flag=True, help="Only print what would be removed.")
def remove(location: str, names: tuple[str, ...], where: tuple[str, ...], dry_run: bool, **limits: Any) -> None:
    """Remove series, or a range of their samples.

    Each SERIES is a name or a shell pattern. With a limit and no SERIES, it applies to all. The samples that stay
    keep their numbers.

    \b
      lumberyard remove plant.index pump 'fan*' --dry-run
      lumberyard remove metrics.index --where dc=d1 --where 'host=web*'
      lumberyard remove plant.index --older-than 30d
      lumberyard remove plant.index pump --since 2026-03-01T02:00 --until 2026-03-01T03:00
    """
    import lumberyard
    from lumberyard.timing.moments import skipped_note

    with lumberyard.open(location) as index:
        removal = index.remove(*names, where=where or None, dry_run=dry_run, **limits)
    dropped = set(removal.dropped)
    listed = islice(removal.series.items(), None if dry_run else _LISTED_SERIES)
    rows = [
        (name, counted(count, "sample"), "and the series itself" if name in dropped else "") for name, count in listed
    ]
    if len(rows) < len(removal.series):
        rows.append(("...", "", ""))
    if rows:
        click.echo(aligned(rows, "<><"))
    if removal.skipped_series:
        say(skipped_note(removal.skipped_series))
    taken = f"{counted(-removal.samples, 'sample')} from {counted(len(removal.series), 'series', 'series')}"
    if dry_run:
        say(f"Would remove {taken}.")
    elif removal.samples:
        say(f"Removed {taken}. 'compact' reclaims the space.")
    else:
        say(f"Removed {taken}.")


@click.command()
@click.argument("location")
@spark_option
def compact(location: str, master: str | None) -> None:
    """Reclaim the space of removed data. Appends may go on meanwhile.

    \b
      lumberyard compact plant.index
    """
    import lumberyard
    from lumberyard.index.locations import info_at

    with progress_bar("Compacting") as progress:
        if master is None:
            with lumberyard.open(location) as index:
                before = index.info()
                index.compact(progress)
        else:
            from lumberyard import spark

            before = info_at(location)
            spark.compact(location, spark=spark.session(master), progress=progress)
    after = info_at(location)
    sizes = [byte_size(info.stored_bytes) for info in (before, after)]
    say(f"Compacted from {sizes[0]} to {sizes[1]}, in {counted(after.segments, 'segment')}.")
    if waiting := lumberyard.space(location).waiting:
        say(
            f"{byte_size(waiting)} that was replaced is waiting for readers, so it is not free yet. Changes delete it "
            "once the grace period and any backup have ended."
        )


@click.command()
@click.argument("location")
@click.option(
    "--add", type=as_moment, multiple=True, metavar="M", help="Build a tree for this pattern length; repeatable."
)
@click.option("--drop", type=as_moment, multiple=True, metavar="M", help="Delete this length's tree; repeatable.")
def windows(location: str, add: tuple[int, ...], drop: tuple[int, ...]) -> None:
    """List, add or drop the lengths that have a tree.

    \b
      lumberyard windows ecg.index --add 128 --drop 256
    """
    import lumberyard

    with lumberyard.open(location) as index, progress_bar("Building") as progress:
        if add or drop:
            index.change_windows(add, drop, progress)
        lengths = index.info().windows
    click.echo(" ".join(map(str, lengths)))


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
@click.option("--overwrite", is_flag=True, help="Replace an index at TO.")
@spark_option
def copy(source: str, target: str, overwrite: bool, master: str | None) -> None:
    """Copy an index, within a store or to the other.

    \b
      lumberyard copy ecg.index hbase://localhost:9090/ecg
    """
    import lumberyard

    with progress_bar("Copying") as progress:
        if master is None:
            info = lumberyard.copy(source, target, overwrite=overwrite, progress=progress).info()
        else:
            from lumberyard import spark

            info = spark.copy(source, target, spark=spark.session(master), overwrite=overwrite).info()
    say(f"Copied {counted(info.samples, 'sample')}: {byte_size(info.stored_bytes)} at {target}")
