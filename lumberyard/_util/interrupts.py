"""Making Ctrl-C arrive as a `KeyboardInterrupt` while Numba compiles or runs a kernel."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from numba.core import event

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def interruptible(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Wrap a function so that an interrupt comes out of it as a `KeyboardInterrupt`.

    Numba turns an interrupt that arrives while it returns arrays into a `SystemError`, which callers may swallow.
    """

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except SystemError as error:
            cause: BaseException | None = error
            while cause is not None and not isinstance(cause, KeyboardInterrupt):
                cause = cause.__cause__ or cause.__context__
            if cause is None:
                raise
            raise KeyboardInterrupt from None

    return call


@contextmanager
def interrupts_between_passes() -> Iterator[None]:
    """Hold Ctrl-C back until Numba's compiler begins its next pass, or the block ends.

    LLVM calls back into Python, and its objects have finalisers. An interrupt that lands in one of those is swallowed,
    or leaves LLVM in a state in which it aborts the process.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not _in_main_thread() or not callable(handler) or isinstance(handler, _HeldInterrupt):
        yield
        return
    deferred = _HeldInterrupt(handler)
    signal.signal(signal.SIGINT, deferred)
    try:
        with event.install_listener("numba:run_pass", deferred):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        deferred.deliver()


class _HeldInterrupt(event.Listener):
    """A signal handler that notes an interrupt, and a listener to the compiler that passes it to the real handler."""

    def __init__(self, handler: Callable[[int, FrameType | None], Any]) -> None:
        self._handler = handler
        self._is_pending = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._is_pending = True

    def deliver(self) -> None:
        if self._is_pending and _in_main_thread():
            self._is_pending = False
            self._handler(signal.SIGINT, None)

    def on_start(self, compiler_pass: event.Event) -> None:
        self.deliver()

    def on_end(self, compiler_pass: event.Event) -> None:
        """Do nothing, because an error raised here would hide one that the pass is raising."""


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
