"""Constants and small functions that tests in several folders share."""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import lumberyard.spark

ROOT = Path(__file__).parents[2]
# Windows cannot fork. Tests that need it are marked `posix`.
FORK = multiprocessing.get_context("spawn" if sys.platform == "win32" else "fork")

# So small that a few thousand samples cross every kind of border.
TINY = {
    "page_bytes": 256,
    "leaf_entries": 40,
    "region_entries": 200,
    "tail_samples": 300,
    "page_marks": 7,
}


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.getenv("CI") else pytest.skip)(f"{what} is not here")


def spark_session(master):
    need(shutil.which("java"), "Java, which Spark needs,")
    session = lumberyard.spark.session(master)
    yield session
    session.stop()


def python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=200, env={**os.environ, **environment}
    )


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
