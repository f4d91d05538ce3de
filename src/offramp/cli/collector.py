"""Python's garbage collector, kept away from the libraries.

They make about half a million objects that last until the end. Walking those again and again, and once more
on exit, would be a third of a small command's time.
"""

import gc

OBJECTS_BETWEEN_COLLECTIONS = 10_000


def pause() -> None:
    gc.disable()


def resume() -> None:
    """Call it before any code of a user's has run: what exists by now is never collected."""
    if not gc.isenabled():
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
