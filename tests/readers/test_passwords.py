"""A server's address that is given where something else is due."""

import traceback

import numpy as np
import pytest
from click.testing import CliRunner

import lumberyard
from lumberyard.cli import main
from lumberyard.domains import genome, shapes
from lumberyard.errors import InputError

SECRET = "hunter2"


@pytest.mark.parametrize(
    "form",
    [
        "reader:{}@db.invalid/plant",
        "reader:a/b {}*@db.invalid:5432",
        "//reader:{}@db.invalid",
        "postgresql:/reader:{}@db.invalid",
        "jdbc:postgresql://db.invalid/plant?password={}",
        "host=db.invalid password={}",
        "hbase://reader:{}" + "x" * 99 + "@db.invalid/plant",
        "hbase://reader:{}?x@db.invalid/plant",
    ],
)
def test_neither_a_file_nor_a_location_repeats_a_password(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    text = form.format(SECRET)
    for use in (
        lambda: lumberyard.build(None, text),
        lambda: lumberyard.build(text, np.arange(9)),
        lambda: lumberyard.open(text),
        lambda: lumberyard.list_indexes(text),
        lambda: list(genome.read_records(text)),
        lambda: shapes.build(None, text),
    ):
        with pytest.raises(lumberyard.LumberyardError) as caught:
            use()
        assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "form", ["me:{}@db.invalid", "me:a {}@db", "hbase://me:{}@db.invalid/x", "host=db password='a {}'"]
)
@pytest.mark.parametrize("words", ["@", "--@", "genome @", "info ix @", "query ix -k @"])
def test_no_command_repeats_a_password(tmp_path, monkeypatch, form, words):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, [word.replace("@", form.format(SECRET)) for word in words.split()])
    assert result.exit_code and "Error: " in result.output and SECRET not in result.output


def test_any_other_error_stars_a_password_and_nothing_else():
    assert str(InputError("No series 'me:a@b@db'; pwd=x y.")) == "No series 'me:***@db'; pwd=*** y."
    for innocent in (r"C:\data\a@b.csv", "job:up{mail=a@b}", "cpu{at=a:1,mail=a@b}", "hbase://h:1/t and a@b"):
        assert str(InputError(innocent)) == innocent
