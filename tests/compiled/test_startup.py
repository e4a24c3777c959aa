"""What a new process pays before its first answer."""

import gc
import os
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import psutil
import pytest
from helpers import is_alive, python

import lumberyard
from lumberyard._util.threads import CORES
from lumberyard.compiled.cache import kernel_folders, kernel_sources
from lumberyard.compiled.machine_code import MachineCode


def test_help_imports_nothing_heavy():
    assert python("import sys, lumberyard.cli; print('numpy' in sys.modules)").stdout == "False\n"


@pytest.mark.slow
def test_the_warmup_compiles_every_kernel_with_every_signature_in_use():
    script = """
import gc, numba, lumberyard.index.warmup, lumberyard.index
lumberyard.index.warmup.run_every_kernel()
for kernel in gc.get_objects():
    if isinstance(kernel, numba.core.dispatcher.Dispatcher) and kernel.targetoptions.get("nogil"):
        print(kernel.__name__, kernel.__module__, len(kernel.signatures))
"""
    kernels = [line.split() for line in python(script).stdout.splitlines()]
    # Those of the other questions compile when one is first asked, since many indexes are only searched.
    kernels = [one for one in kernels if one[1].split(".")[1] not in ("discovery", "detection", "correlation")]
    only_kernels_call = {"sorted_by", "load_tile"}
    assert {name for name, _, count in kernels if count == "0"} <= only_kernels_call
    # A kernel that passes a constant to another gets a copy of its own, which is in the cache too.
    given_constants = {"verify_values", "nearest_open_leaves", "screen_leaves"}
    for name, module, count in kernels:
        saved = len(list(kernel_folders(module)[-1].glob(f"*.{name}-*.code")))
        if name not in only_kernels_call:
            assert saved >= int(count) if name in given_constants else saved == int(count), name


def test_machine_code_goes_out_of_date_with_all_that_is_compiled_into_it():
    def sources(module):
        return {"/".join(path.with_suffix("").parts[-2:]) for path in kernel_sources(f"lumberyard.{module}")}

    helpers_and_constants = {"tree/shortlist", "compiled/vectors", "encoding/basis", "encoding/classic", "tree/layout"}
    assert helpers_and_constants <= sources("search.engines.tree.kernels")
    assert "execution/dtw" in sources("domains.classifier.dtw_kernels")
    assert "search/planner" not in sources("search.engines.tree.kernels")


def test_machine_code_goes_to_the_first_writable_place(tmp_path):
    script = "from lumberyard.compiled.cache import kernel_folders; print(*kernel_folders('lumberyard.tree.routes'))"
    (tmp_path / "file").touch()
    places = {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "numba"), "XDG_CACHE_HOME": str(tmp_path / "user")}
    assert python(script, **places).stdout.startswith(str(tmp_path / "user" / "lumberyard"))


@pytest.mark.slow
@pytest.mark.posix
def test_an_interrupt_arrives_as_one(tmp_path):
    script = """
import signal, sys, numpy as np, lumberyard
walk = np.random.default_rng(0).standard_normal(500_000).cumsum()
index = lumberyard.build(sys.argv[1], walk)
expected = list(index.search(-walk[:256]))
signal.signal(signal.SIGALRM, signal.default_int_handler)
for attempt in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.001 + attempt * 1e-6)
        for _ in range(500):  # Python ignores an interrupt that lands in a finaliser
            index.search(-walk[:256])
    except KeyboardInterrupt:
        pass
print(list(index.search(-walk[:256])) == expected)
"""
    assert python(script, tmp_path).stdout == "True\n"


def test_a_search_loads_neither_the_compiler_nor_the_other_questions(tmp_path):
    lumberyard.build(tmp_path, np.arange(999) ** 2 % 31, [64])
    script = "import sys, lumberyard.plotting; lumberyard.open(sys.argv[1]).search(range(64)); print(*sys.modules)"
    modules = set(python(script, tmp_path).stdout.split())
    assert "numba" in modules
    assert not modules & {"numba.np.arraymath", "scipy.linalg", "polars", "lumberyard.discovery.join"}


def test_garbage_is_collected_again_after_a_compilation_even_if_it_fails():
    def refused():
        return Path()

    refused.__module__ = "lumberyard.unseen"
    with pytest.raises(numba.TypingError):
        numba.njit(refused)()
    assert gc.isenabled()


def test_machine_code_that_is_damaged_or_cannot_be_saved_is_compiled_again(tmp_path):
    def double(value):
        return 2 * value

    def was_loaded(value, *folders):
        compiled = numba.njit(double)
        compiled._cache = MachineCode(double, folders)
        assert compiled(value) == 2 * value
        return bool(compiled.stats.cache_hits)

    assert [was_loaded(3, tmp_path), was_loaded(4, tmp_path), was_loaded(0.25, tmp_path)] == [False, True, False]
    assert was_loaded(3, tmp_path, tmp_path / "unwritable")
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert [was_loaded(3, tmp_path / "unwritable"), was_loaded(3, tmp_path), was_loaded(3, tmp_path)] == [0, 0, 1]


@pytest.mark.slow
@pytest.mark.skipif(CORES == 1, reason="Only a spare core compiles the rest")
@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_first_uses_share_one_process_that_compiles_the_rest_and_ends_with_them(tmp_path, ending):
    script = """
import lumberyard.index, numba
def small(): return 1
small.__module__ = "lumberyard.unseen"
numba.njit(small)()
print(flush=True)
input()
"""
    command = [sys.executable, "-c", script]
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "stdin": -1, "stdout": -1, "stderr": -1}
    with subprocess.Popen(command, **options) as first, subprocess.Popen(command, **options) as second:
        assert first.stdout.readline() and second.stdout.readline()
        deadline = time.monotonic() + 60
        while not (children := [child for user in (first, second) for child in psutil.Process(user.pid).children()]):
            assert time.monotonic() < deadline
        (background,) = children
        for user in (first, second):
            user.kill() if ending == "kill" else user.communicate(b"\n")
    while is_alive(background):
        assert ending == "kill" and time.monotonic() < deadline
        time.sleep(0.05)
    assert not list(tmp_path.rglob("complete"))
