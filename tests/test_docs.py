"""The documentation runs, and covers what users can call."""

import gzip
import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest
import signals
from helpers import ROOT, blocks
from PIL import Image

import lumberyard
from lumberyard.cli import main
from lumberyard.readers.options import FLAGS
from lumberyard.search.request.options import OPTIONS

# The indexes that examples take for granted: their series, and how they are built.
INDEXES = {
    "ecg.index": (["119_MLII", "119_V1", "200_MLII", "200_V1"], {}),
    "taxi.index": (["value"], {"rate": "1/1800", "start": "2014-07-01"}),
    "plant.index": (["pump", "fan"], {"rate": 1, "start": "2025-12-31T23:00"}),
    "metrics.index": (["cpu{dc=d1,host=web1}", "cpu{dc=d2,host=web2}"], {}),
}
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
# These pages' examples need real data.
FILES_OF_JOBS = {
    "docs/jobs.md": ["119_MLII.npy", "nyc_taxi.csv"],
    "docs/odd-beats.md": ["100_MLII.npy", "100_beats.csv"],
}
PAGES_WITH_PYTHON = [page for page in PAGES if blocks(page, "python") and page not in FILES_OF_JOBS]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_PYTHON)
def test_python_examples(page, tmp_path, monkeypatch):
    """A page's examples run in order, and need nothing from another page."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in blocks(page, "python"):
        exec(example, names)


@pytest.mark.parametrize("page", FILES_OF_JOBS)
def test_the_jobs_in_python(page, shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in FILES_OF_JOBS[page]:
        Path(name).symlink_to(next(shared_data.rglob(name)))
    (example,) = blocks(page, "python")
    exec(example, {})


def test_the_modules_that_the_manual_names_need_no_import_of_their_own():
    script = "import lumberyard; lumberyard.watching.UnusualWatcher, lumberyard.plotting.plot_discovery"
    subprocess.run([sys.executable, "-c", script], check=True)


def command_lines(text):
    """The arguments of each line that runs `lumberyard`, or a job that stands for one of its commands."""
    joined = text.replace("\\\n", "")
    for program, rest in re.findall(r"^ *(?:\./run )?(lumberyard|spark-submit .*?jobs/\w+\.py) (.*)", joined, re.M):
        arguments = shlex.split(rest.partition(" > ")[0], comments=True)
        if program == "lumberyard" or program.endswith("discover.py"):
            yield arguments
        elif "--append" in arguments:
            yield ["append", *(argument for argument in arguments if argument != "--append")]
        else:
            yield [{"build_index": "build", "search": "batch"}[Path(program).stem], *arguments]


def lines_of_page(page):
    return list(command_lines("".join(blocks(page, "sh"))))


def lines_of_help(command):
    nested = getattr(command, "commands", {}).values()
    return [*command_lines(command.help), *(line for one in nested for line in lines_of_help(one))]


def parse(command, arguments):
    """Checks the flags and their values, and runs nothing."""
    if isinstance(command, click.Group):
        return parse(command.commands[arguments[0]], arguments[1:])
    command.make_context(command.name, list(arguments))


def test_every_command_line_parses():
    pages = [*PAGES, "hbase_schema/README.md"]
    written, helped = [line for page in pages for line in lines_of_page(page)], lines_of_help(main)
    assert min(len(written), len(helped)) > 30
    for line in written + helped:
        parse(main, line)
    with pytest.raises(click.NoSuchOption):
        parse(main, ["genome", "search", "a.index", "--no-such-flag"])


@pytest.fixture
def files(run, random):
    """Writes the files that the examples name."""
    sizes = {"monday": 9000, "tuesday": 9000, "day": 9000, "my_sensor": 9000, "beat": 256}
    for name, size in (sizes | dict.fromkeys(["100_MLII", "101_MLII"], 2000)).items():
        np.save(name, signals.walk(random, size))
    np.save("beats", signals.walk(random, 3 * 256).reshape(3, 256))
    Path("logs").mkdir()
    Path("logs/2026-03.csv").write_text("time,flow\n2026-03-01 10:00,1\n2026-03-01 10:05,2\n")


@pytest.mark.slow
def test_the_readmes_commands(run, files):
    lines = [line for line in lines_of_page("README.md") if line != ["demo"]]
    assert len(lines) >= 4
    for line in lines:
        run(*line)


@pytest.mark.parametrize(
    "name",
    ["build", "query", "batch", "info", "demo", "append", "remove", "compact", "windows", "check", "bucket"],
)
def test_the_examples_in_help(run, files, random, name):
    lines = lines_of_help(main.commands[name])
    assert lines
    for line in lines:
        if name != "build" and (location := next(filter(INDEXES.get, line), None)):
            series, options = INDEXES[location]
            lumberyard.build(location, {one: signals.walk(random, 9000) for one in series}, **options)
        run(*line)
        for index in Path().glob("*.index"):
            shutil.rmtree(index)


def write_sequences(random):
    bases = "".join(random.choice(list("ACGT"), 5000))
    Path("ecoli.fasta.gz").write_bytes(gzip.compress(f">chromosome\n{bases[:4000]}\n".encode()))
    Path("plasmids.fa").write_text(f">plasmid\n{bases[4000:]}AGAGTTTGATCCTGGCTCAG\n")
    Path("reads.fq.gz").write_bytes(gzip.compress(f"@read\n{bases[100:200]}\n+\n{'I' * 100}\n".encode()))


def write_pictures(random):
    Path("scans").mkdir()
    y, x = np.mgrid[-50:50, -50:50]
    for name in ("scans/oak-3.png", "scans/elm-1.png", "oak.jpg", "found.jpg"):
        Image.fromarray(np.hypot(x, y * random.uniform(1, 2)) < 40).convert("L").save(name)


def write_labelled_rows(random):
    rows = np.column_stack([np.arange(10) % 2, random.standard_normal((10, 20))])
    for name in ("GunPoint_TRAIN.tsv", "GunPoint_TEST.tsv"):
        np.savetxt(name, rows, "%g", delimiter="\t")
    for name in ("beats.csv", "new.csv"):
        np.savetxt(name, rows, "%g", ",", header=",".join(["kind", *(f"v{n}" for n in range(20))]), comments="")


def write_swings(random):
    seconds = np.arange(3000) / 30
    swing = 60 + 0.01 * np.sin(4 * seconds) * (abs(seconds - 50) < 15) + 1e-4 * random.standard_normal(3000)
    np.savetxt("pmu.csv", np.column_stack([seconds, swing]), "%.6f", ",", header="time [s],Frequency", comments="")
    lumberyard.build("grid.index", swing, rate=30, start="2026-03-02")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "write"),
    [
        ("genome", write_sequences),
        ("shapes", write_pictures),
        ("classify", write_labelled_rows),
        ("oscillations", write_swings),
    ],
)
def test_the_applications_commands(run, random, page, write):
    write(random)
    outputs = [run(*line).stdout for line in lines_of_page(f"docs/{page}.md") if "--follow" not in line]
    assert outputs[-1]


def code_in(markdown):
    """Return the text of each code span, and each line of each fenced block."""
    fenced = re.compile(r"^ *```\w*\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
    lines = [line.strip() for block in fenced.findall(markdown) for line in block.splitlines()]
    return re.findall(r"`([^`]+)`", fenced.sub("", markdown)), lines


def undocumented(markdown, keywords=(), commands=(), flags=()):
    """Return the names that no code in the text shows whole."""
    spans, lines = code_in(markdown)
    # A keyword stands alone in its span, or with a value.
    shown_keywords = {span.partition("=")[0] for span in spans}
    code = "\n".join(spans + lines)
    shown_flags = set(re.findall(r"(?<![\w-])--?\w[\w-]*", code))
    missing = [name for name in keywords if name not in shown_keywords]
    for name in commands:
        if name not in spans and not re.search(rf"\blumberyard {name}(?![\w-])", code):
            missing.append(name)
    return missing + [flag for flag in flags if flag not in shown_flags]


def command_names(group):
    """Yield each command as it is typed after `lumberyard`, such as "genome search"."""
    for name, command in group.commands.items():
        yield name
        if isinstance(command, click.Group):
            yield from (f"{name} {nested}" for nested in command_names(command))


def test_every_keyword_and_command_is_documented():
    manual = "\n".join(path.read_text("utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").glob("**/*.md")])
    parameters = inspect.signature(lumberyard.build).parameters.values()
    build_keywords = [parameter.name for parameter in parameters if parameter.default is not parameter.empty]
    keywords = [*OPTIONS, *build_keywords, *FLAGS]
    flags = [option.flag.split()[0].split("/")[-1] for option in OPTIONS.values()]
    assert undocumented(manual, keywords, list(command_names(main)), flags) == []


def test_a_name_is_documented_only_if_code_shows_it_whole():
    page = "Set `keep` or `exact=False`, as radius says, with `--dtw-band R`.\n```sh\nlumberyard checkout -k 3\n```\n"
    assert undocumented(page, keywords=["keep", "exact", "k", "radius", "made_up"]) == ["k", "radius", "made_up"]
    assert undocumented(page, commands=["checkout", "check", "made-up"]) == ["check", "made-up"]
    assert undocumented(page, flags=["-k", "--dtw-band", "--dtw", "--made-up"]) == ["--dtw", "--made-up"]
