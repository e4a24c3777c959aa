"""The commands that slide templates along series: for a catalogue of events, or for every distance."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lumberyard.cli.parameters import Stretch, as_stretch, format_option, question_options, reading_options
from lumberyard.cli.questions.query import lone_series
from lumberyard.detection.request.options import DetectOptions, DistanceProfileOptions

if TYPE_CHECKING:
    from lumberyard.index import Index


def _as_labelled_stretch(text: str) -> tuple[str, Stretch]:
    label, has_label, stretch = text.partition("=")
    if not has_label or "{" in label:  # that sign belongs to a tag in the series' name
        raise click.BadParameter("begin with a label, as in V=119_MLII:400:256")
    return label, as_stretch(stretch)


def _labelled_file(text: str) -> tuple[str, str]:
    label, has_label, path = text.partition("=")
    return (label, path) if has_label and not Path(text).exists() else (Path(text).stem, text)


def _stored_pattern(index: "Index", stretch: Stretch, channels: tuple[str, ...] | None = None) -> Any:
    name, start, stop = stretch
    return index.pattern(name or (channels[0] if channels else lone_series(index)), start, stop, channels=channels)


@click.command()
@click.argument("location")
@click.argument("files", metavar="[[LABEL=]FILE]...", nargs=-1)
@click.option(
    "--like",
    type=_as_labelled_stretch,
    metavar="LABEL=SERIES:START:LENGTH",
    multiple=True,
    help="Take a template from the index, written as for 'query'. Repeatable.",
)
@question_options(DetectOptions)
@format_option
@reading_options("name", "name-by-file", "start")
def detect(
    location: str,
    files: tuple[str, ...],
    like: tuple[tuple[str, Stretch], ...],
    style: str,
    reading: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """List each event once, with its best template.

    Each FILE is one template, in any format that 'build' reads. Several series in it are its channels, and their start
    times give the lags. Its label is the file's name, unless one is given.

    \b
      lumberyard detect ecg.index N=beat.npy --like V=119_MLII:400:256 --min-correlation 0.8
      lumberyard detect network.index templates/*.mseed --mad 9 --format csv
    """
    if not files and not like:
        raise click.UsageError("Give at least one template: a FILE, or --like.")

    import lumberyard
    from lumberyard.cli.output.rows import print_answer

    with lumberyard.open(location) as index:
        templates = defaultdict(list)
        for label, path in map(_labelled_file, files):
            templates[label].append(lumberyard.survey(path, **reading))
        for label, stretch in like:
            templates[label].append(_stored_pattern(index, stretch, options.get("channels")))
        print_answer(index.detect(templates, **options), style, "Nothing was detected.")


@click.command()
@click.argument("location")
@click.argument("pattern_file", required=False)
@click.option("--like", type=as_stretch, metavar="SERIES:START:LENGTH", help="Take the pattern from the index.")
@question_options(DistanceProfileOptions)
@click.option("--output", type=click.File("wb"), metavar="FILE", help="Save the distances as .npy, and print nothing.")
@click.option("--format", "style", type=click.Choice(["csv", "json"]), default="csv")
@reading_options("name", "name-by-file", "start")
def distance_profile(
    location: str,
    pattern_file: str | None,
    like: Stretch | None,
    output: Any,
    style: str,
    reading: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Print the distance from a pattern to every window of a series.

    \b
      lumberyard distance-profile ecg.index beat.npy --series 119_MLII --output distances.npy
      lumberyard distance-profile ecg.index --like 119_MLII:400:256 --series 200_MLII --until sample:2000
    """
    if (pattern_file is None) == (like is None):
        raise click.UsageError("Give either a PATTERN_FILE or --like.")

    import numpy as np
    import polars

    import lumberyard

    with lumberyard.open(location) as index:
        pattern = _stored_pattern(index, like) if like else lumberyard.survey(str(pattern_file), **reading)
        distances = index.distance_profile(pattern, **options)
        first = max(index.stretch(options["series"], start).start for start in (None, options["since"]))
    if output:
        np.save(output, distances)
        return
    rows = polars.DataFrame({"start": first + np.arange(len(distances)), "distance": distances})
    click.echo(rows.write_csv() if style == "csv" else f"{rows.write_json()}\n", nl=False)
