"""Ctrl-C that always arrives as KeyboardInterrupt."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def ctrl_c_kept() -> Iterator[None]:
    """Inside a callback of Numba or JAX it is lost, or turns into another error. This raises it again."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    was_pressed = False

    def note(*_: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        raise KeyboardInterrupt

    def press_again(unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            timers.append(threading.Timer(0.05, _thread.interrupt_main))
            timers[-1].start()
        else:
            usual_hook(unraisable)

    timers: list[threading.Timer] = []
    usual_hook = sys.unraisablehook
    try:
        sys.unraisablehook = press_again
        signal.signal(signal.SIGINT, note)
        yield
    finally:
        for timer in timers:
            timer.cancel()
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if was_pressed:
            raise KeyboardInterrupt
