"""What Windows does differently from Linux and macOS. Both modules have the same names, which `posix` explains."""

import sys

if sys.platform == "win32":
    from lumberyard._util.system import windows as system
else:
    from lumberyard._util.system import posix as system

__all__ = ["system"]
