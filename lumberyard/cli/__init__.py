"""The command line. Each command imports the library when it runs, so that `--help` is instant."""

import errno
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from lumberyard._util.text import printable
from lumberyard.cli.applications.classify import classify
from lumberyard.cli.applications.genome import genome
from lumberyard.cli.applications.oscillations import oscillations
from lumberyard.cli.applications.shapes import shapes
from lumberyard.cli.applications.tasti import tasti
from lumberyard.cli.commands.accelerators import accelerate, bucket
from lumberyard.cli.commands.build import build
from lumberyard.cli.commands.changes import append, compact, copy, remove, windows
from lumberyard.cli.commands.check import check
from lumberyard.cli.commands.demo import demo
from lumberyard.cli.commands.info import info
from lumberyard.cli.commands.locations import create, drop, list_indexes
from lumberyard.cli.commands.node import node
from lumberyard.cli.commands.serve import serve
from lumberyard.cli.output.terminal import say
from lumberyard.cli.questions.batch import batch
from lumberyard.cli.questions.detect import detect, distance_profile
from lumberyard.cli.questions.discovery import anomalies, discords, motifs, profile, regimes
from lumberyard.cli.questions.query import query
from lumberyard.cli.questions.related import related
from lumberyard.cli.questions.standing import standing
from lumberyard.cli.questions.watch import watch
from lumberyard.errors import LumberyardError, without_passwords


@contextmanager
def _hiding_passwords(arguments: list[str]) -> Iterator[None]:
    """Star any password in an error of Click's, which repeats the arguments that it cannot use."""
    try:
        yield
    except click.ClickException as error:
        message = error.format_message()
        for argument in arguments:  # in the message, a space would look like the end of a password
            unbroken = re.sub(r"\s", "_", argument)
            if (starred := without_passwords(unbroken)) != unbroken:
                message = message.replace(argument, starred)
        message = without_passwords(message)
        if message == error.format_message():
            raise
        if isinstance(error, click.UsageError):
            raise click.UsageError(message, error.ctx) from None
        raise click.ClickException(message) from None


class _Commands(click.Group):
    """The group of all commands. It turns the library's errors into one line and an exit status of 1."""

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        """Return a command by its name, or by that of its method, such as distance_profile."""
        return super().get_command(context, name.replace("_", "-"))

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        arguments = context.meta["lumberyard.arguments"] = list(args)
        with _hiding_passwords(arguments):
            return super().parse_args(context, args)

    def invoke(self, context: click.Context) -> Any:
        with _hiding_passwords(context.meta["lumberyard.arguments"]):
            try:
                return super().invoke(context)
            except LumberyardError as error:
                raise click.ClickException(printable(str(error))) from error
            except OSError as error:
                if error.errno == errno.EPIPE:
                    raise  # click ends quietly
                raise click.ClickException(printable(f"{error}. Check the disk and where the output goes.")) from error
            except MemoryError as error:
                raise click.ClickException("Out of memory. Ask for fewer matches, or use smaller files.") from error


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@click.group(
    cls=_Commands,
    commands=[
        build,
        query,
        batch,
        discords,
        motifs,
        profile,
        anomalies,
        regimes,
        detect,
        distance_profile,
        related,
        info,
        demo,
        append,
        remove,
        compact,
        windows,
        check,
        copy,
        create,
        list_indexes,
        drop,
        serve,
        node,
        watch,
        standing,
        accelerate,
        bucket,
        genome,
        oscillations,
        shapes,
        classify,
        tasti,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="lumberyard")
@click.pass_context
def main(context: click.Context) -> None:
    """Find where else a shape occurs in long time series, exactly."""
    log = logging.getLogger("lumberyard")
    log.handlers = [_ToStandardError()]
    is_searching = context.invoked_subcommand in ("query", "batch", "watch", "serve")
    log.setLevel(logging.WARNING if is_searching else logging.INFO)
