"""The commands that change an existing index."""

from typing import Any

import click

from lumberyard.cli.parameters import reading_options, spark_option
from lumberyard.cli.text import byte_size, counted, progress_bar, say
from lumberyard.text import as_moment


@click.command()
@click.argument("location")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, help="Only print what the files were understood to hold.")
@spark_option
@reading_options()
def append(location: str, files: tuple[str, ...], dry_run: bool, master: str | None, reading: dict[str, Any]) -> None:
    """Extend series, or add new ones.

    Files are read as by 'build'. Samples with times go where they belong, and those already stored are skipped.

    \b
      lumberyard append plant.index tuesday.npy --name pump
    """
    import lumberyard
    from lumberyard.cli.outlines import print_outlines

    with lumberyard.open(location) as index, progress_bar("Appending") as progress:
        if master is None or dry_run:
            intake = index.survey(files, **reading)
            print_outlines(list(intake.outlines()), dry_run)
            if dry_run:
                return
            samples, new_ids, skipped = index.append(intake, progress=progress)
        else:
            from lumberyard import spark

            options = {"spark": spark.session(master), "on_read": print_outlines, **reading}
            samples, new_ids, skipped = spark.append(location, files, progress=progress, **options)
            index.refresh()
        first = next((one.name for one in index.series(new_ids.start)), None) if new_ids else None
    added = f", with {counted(len(new_ids), 'new series', 'new series')}: {first}{', ...' * (len(new_ids) > 1)}"
    say(f"Appended {counted(samples, 'sample')}{added if new_ids else ' to existing series'}.")
    if skipped:
        say(f"Skipped {counted(skipped, 'sample')} already stored.")


@click.command()
@click.argument("location")
@click.argument("names", metavar="SERIES...", nargs=-1)
@click.option("--before", type=as_moment, metavar="TIME", help="Drop only samples before this time or sample number.")
def remove(location: str, names: tuple[str, ...], before: int | str | None) -> None:
    """Drop series, or their oldest samples.

    With --before and no SERIES, it applies to all. The samples that stay keep their numbers.

    \b
      lumberyard remove plant.index pump
      lumberyard remove plant.index --before 2026-01-01
    """
    import lumberyard

    with lumberyard.open(location) as index:
        samples = -index.remove(*names, before=before).samples
    say(f"Removed {counted(samples, 'sample')}. 'compact' reclaims the space.")


@click.command()
@click.argument("location")
def compact(location: str) -> None:
    """Reclaim the space of removed data.

    \b
      lumberyard compact plant.index
    """
    import lumberyard

    with lumberyard.open(location) as index, progress_bar("Compacting") as progress:
        before = index.info()
        index.compact(progress)
        after = index.info()
    sizes = [byte_size(info.stored_bytes) for info in (before, after)]
    say(f"Compacted from {sizes[0]} to {sizes[1]}, in {counted(after.segments, 'segment')}.")


@click.command()
@click.argument("location")
@click.option("--add", type=int, multiple=True, metavar="M", help="Build a tree for this pattern length; repeatable.")
@click.option("--drop", type=int, multiple=True, metavar="M", help="Delete this length's tree; repeatable.")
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
def copy(source: str, target: str, overwrite: bool) -> None:
    """Copy an index, within a store or to the other.

    \b
      lumberyard copy ecg.index hbase://localhost:9090/ecg
    """
    import lumberyard

    with progress_bar("Copying") as progress:
        info = lumberyard.copy(source, target, overwrite=overwrite, progress=progress).info()
    say(f"Copied {counted(info.samples, 'sample')}: {byte_size(info.stored_bytes)} at {target}")
