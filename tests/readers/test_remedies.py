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
    known = flags_of(main) | {"--help"}
    named = {
        (flag, path.name)
        for path in Path(lumberyard.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for flag in re.findall(r"(?<= )--[a-z][a-z-]+", node.value)
    }
    assert len(named) > 50
    assert [(flag, file) for flag, file in named if flag not in known] == []


@pytest.mark.parametrize("url", ["hdfs://node/logs", "s3://key:secret@bucket/*.csv"])
def test_a_url_is_refused_as_one(url):
    with pytest.raises(lumberyard.InputError, match="is a URL, and only local files") as refusal:
        lumberyard.survey(url)
    assert "secret" not in str(refusal.value)
