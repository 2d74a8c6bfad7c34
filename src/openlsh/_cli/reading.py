"""From a command's arguments and options to the documents that it reads."""

import sys
from collections.abc import Sequence
from typing import Any

from openlsh._cli.options import READ_OPTIONS, pick
from openlsh._errors import UsageError
from openlsh.formats._documents import Documents, read
from openlsh.formats._inputs import STDIN


def read_inputs(paths: Sequence[str], options: dict[str, Any]) -> Documents:
    if not paths and sys.stdin.isatty():
        raise UsageError("Name one or more input files, or pipe records in.")
    if "" not in sys.path and ":" in (options["format"] or ""):
        sys.path.append("")  # So that module:Class finds a module in this folder.
    return read(paths or STDIN, **pick(options, READ_OPTIONS))


def refuse_overlap(places: Sequence[object]) -> None:
    """Of the inputs and the reference."""
    if len(set(places)) < len(places):
        raise UsageError(
            "An input is also in `against`, so it would all match itself. Name it only once."
        )
