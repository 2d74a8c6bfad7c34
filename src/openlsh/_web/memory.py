"""Keeping a process's memory bounded: only one thread at a time may use much of it."""

import ctypes
import gc
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.
_MAPPED_FROM, _KEPT_FREE = 2 << 20, 8 << 20  # Bytes.
_SQLITE_CACHES = 40 << 20  # Bytes, for all connections together.

_turn = threading.Lock()


class _Thread(threading.local):
    has_job = has_turn = False


_this = _Thread()


def take_turn() -> None:
    """Wait until no other thread uses much memory. This one may, until its `job` ends."""
    if _this.has_job and not _this.has_turn:
        _turn.acquire()
        _this.has_turn = True


@contextmanager
def job() -> Iterator[None]:
    """A piece of work that may call `take_turn`. It may also decorate a function."""
    _this.has_job = True
    try:
        yield
    finally:
        _this.has_job = False
        if _this.has_turn:
            _this.has_turn = False
            _release_free_memory()
            _turn.release()


def collect_cycles() -> None:
    """Free what only reference cycles hold, if this thread is using much memory."""
    if _this.has_turn:
        gc.collect()


def limit_caches() -> None:
    """Keep the allocator and SQLite from holding on to memory for each thread and connection."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"PRAGMA soft_heap_limit = {_SQLITE_CACHES}")  # It is the process's.
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, _MAPPED_FROM)
    _call_glibc("mallopt", _M_TRIM_THRESHOLD, _KEPT_FREE)
    _call_glibc("mallopt", _M_ARENA_MAX, 2)


def _release_free_memory() -> None:
    _call_glibc("malloc_trim", 0)


def _call_glibc(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            getattr(ctypes.CDLL(None), function)(*arguments)
