"""Large outputs are sent to the disk while they are written."""

import os
import threading

import pytest

from openlsh._io.writers import write_behind
from openlsh._io.writers.files import Outputs

pytestmark = pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs posix_fadvise")


def test_a_slow_disk_holds_up_no_writer_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(write_behind, "_STEP", 10_000)
    monkeypatch.setattr(write_behind, "_LEAST", 40_000)
    advise, is_free, calls = os.posix_fadvise, threading.Event(), []

    def slowly(descriptor, start, size, advice):
        is_free.wait(60)
        advise(descriptor, start, size, advice)
        calls.append((size, os.fstat(descriptor).st_ino))

    monkeypatch.setattr(os, "posix_fadvise", slowly)
    path, data, before = tmp_path / "out", os.urandom(10_000), set(threading.enumerate())
    with Outputs([]) as outputs:
        outputs.open(str(tmp_path / "small")).write(data * 3)
        output = outputs.open(str(path))
        for _ in range(50):
            output.write(data)
    assert not calls
    is_free.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert calls == [(40_000, path.stat().st_ino)]
    assert path.read_bytes() == data * 50
