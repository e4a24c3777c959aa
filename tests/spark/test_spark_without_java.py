"""What Spark's users are told on a machine that cannot run it."""

import pytest

import lumberyard.spark
from lumberyard import LumberyardError


def test_a_session_says_that_it_needs_java(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(LumberyardError, match="Spark needs Java 17"):
        lumberyard.spark.session("local[1]")
