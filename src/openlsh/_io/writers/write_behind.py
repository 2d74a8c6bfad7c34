"""Keeping a large output from filling the page cache.

A writer whose pages are freed behind it gets the same few again. Otherwise each is fresh, which on
a virtual machine can take several times as long as the writing, or is taken from the cached input.
"""

import os
import threading
from contextlib import suppress

_STEP = 32 << 20  # Bytes.
_LEAST = 4 * _STEP  # A smaller file stays in the cache.


class WriteBehind:
    """Sends a file to its disk while it is written, on a thread that the writer never waits for.

    So a slow disk only makes it fall behind.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._sent = descriptor, 0
        self._thread = threading.Thread()

    def follow(self, size: int) -> None:
        """Take note that the file now has `size` bytes."""
        is_due = size >= max(self._sent + _STEP, _LEAST) and not self._thread.is_alive()
        if is_due and hasattr(os, "posix_fadvise"):  # macOS has none.
            self._sent = min(size, self._sent + _LEAST)
            own = os.dup(self._descriptor)  # The file may be closed meanwhile.
            self._thread = threading.Thread(target=_release, args=(own, self._sent))
            self._thread.start()


def _release(descriptor: int, end: int) -> None:
    """Start writing the pages before `end`, free those that are written, and close the file."""
    with suppress(OSError), open(descriptor, "wb", buffering=0):
        os.posix_fadvise(descriptor, 0, end, os.POSIX_FADV_DONTNEED)
