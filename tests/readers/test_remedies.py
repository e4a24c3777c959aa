"""What errors tell users to do can be done."""

import ast
import re
from pathlib import Path

import pytest

import lumberyard
from lumberyard.cli import main


def flags_of(command):
    flags = {flag for parameter in command.params for flag in [*parameter.opts, *parameter.secondary_opts]}
    return flags.union(*map(flags_of, getattr(command, "commands", {}).values()))


def test_every_flag_that_a_message_names_exists():
    known = flags_of(main) | {"--help", "--master", "--remote"}  # the last two are spark-submit's
    named = {
        (flag, path.name)
        for path in Path(lumberyard.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for flag in re.findall(r"(?<= )--[a-z][a-z-]+", node.value)
    }
    assert len(named) > 50
    assert [(flag, file) for flag, file in named if flag not in known] == []


@pytest.mark.parametrize("url", ["ftp://key:secret@127.0.0.1/logs", "s3://key:secret@bucket/*.csv"])
def test_a_url_that_cannot_be_read_is_refused_without_its_password(url):
    with pytest.raises(lumberyard.InputError, match=r"Use s3:// or hdfs://|from the environment") as refusal:
        lumberyard.survey(url)
    assert "secret" not in str(refusal.value)
