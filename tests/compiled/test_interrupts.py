"""Ctrl-C during a compilation arrives as a KeyboardInterrupt, and leaves the compiler usable."""

import pytest
from helpers import python

SCRIPT = """
import signal, sys, numpy as np
from summing import total

def press_ctrl_c(frame, event, argument):
    if event == "call" and frame.f_code.co_name == sys.argv[1] and "llvmlite" in frame.f_code.co_filename:
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

sys.setprofile(press_ctrl_c)
try:
    total(np.ones(3))
except KeyboardInterrupt:
    print("interrupted")
print(total(np.ones(3)), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
KERNEL = """
from lumberyard.compiled.jit import kernel

@kernel
def total(values):
    return values[0] + values[1] + values[2]
"""


@pytest.mark.slow
@pytest.mark.parametrize("place", ["__del__", "_raw_object_cache_notify"], ids=["finaliser", "callback"])
def test_an_interrupt_where_python_would_ignore_it(tmp_path, place):
    (tmp_path / "summing.py").write_text(KERNEL)
    script = f"import sys; sys.path.append({str(tmp_path)!r})\n"
    script += "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job ignores it
    result = python(script + SCRIPT, place, NUMBA_CACHE_DIR=str(tmp_path))
    assert (result.stdout, result.stderr) == ("interrupted\n3.0 True\n", "")
