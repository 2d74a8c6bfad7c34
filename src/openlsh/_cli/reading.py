"""From a command's arguments and options to the documents that it reads."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from openlsh._base.errors import UsageError
from openlsh._cli.options import READ_OPTIONS, pick
from openlsh._io.documents import Documents, References, inputs_of, read
from openlsh._io.paths import STDIN, Input
from openlsh._io.readers.fields import FieldError
from openlsh._io.walk import Exclusions

_FOR_EACH_SIDE = "text", "id", "format", "sheet"
_OVERLAP = "An input is also in `against`, so it would all match itself. Name it only once."


def side_options(options: dict[str, Any], side: int = 0, sides: int = 1) -> dict[str, Any]:
    """How to read one of the `sides`: the input (0), or a reference or a second table (from 1)."""
    own = pick(options, READ_OPTIONS)
    for name in _FOR_EACH_SIDE:
        if len(given := options[name]) > min(sides, 2) and len(given) != sides:
            times = {1: "once", 2: "once, or once for each of the two sides"}.get(
                sides, f"once for the input, then once for all {sides - 1} references or for each"
            )
            hint = " Commas join fields." if name == "text" else ""
            raise UsageError(f"Give `{name}` {times}.{hint}")
        own[name] = given[min(side, len(given) - 1)] or None if given else None
    return own


def paths_or_stdin(paths: Sequence[str], against: Sequence[str] = ()) -> Sequence[str]:
    """The input's paths, or without any standard input, which `against` must then not name."""
    if not paths and sys.stdin.isatty():
        raise UsageError("Name one or more input files, or pipe records in.")
    paths = paths or [STDIN]
    if [*paths, *against].count(STDIN) > 1:
        raise UsageError("Standard input can be read only once. Name files for the others.")
    return paths


def read_inputs(
    paths: Sequence[str], options: dict[str, Any], side: int = 0, sides: int = 1
) -> Documents:
    own = side_options(options, side, sides)
    paths = paths_or_stdin(paths)
    if "" not in sys.path and ":" in (own["format"] or ""):
        sys.path.append("")  # So that module:Class finds a module in this folder.
    exclude = options["exclude"]
    if side:
        exclude = Exclusions(exclude).for_reference(paths).globs
    return read(paths, exclude=exclude, **own)


def read_sides(
    paths: Sequence[str],
    other_paths: Sequence[str],
    options: dict[str, Any],
    overlap: str,
) -> tuple[Documents, Documents | None]:
    """A table, and any second one. `overlap` is the error if a file is on both."""
    if not other_paths:
        return read_inputs(paths, options), None
    sides = read_inputs(paths, options, 0, 2), read_inputs(other_paths, options, 1, 2)
    refuse_overlap([source.identity for source in inputs_of(*sides)], options, overlap)
    return sides


def read_with_references(options: dict[str, Any]) -> tuple[Documents, References | None]:
    """The input, and a reference for each `against`, under the name that it was given by."""
    against = options.get("against", ())
    documents = read_inputs(
        paths_or_stdin(options["inputs"], against), options, 0, 1 + len(against)
    )
    return documents, read_references(options, inputs_of(documents)) if against else None


def read_references(options: dict[str, Any], inputs: Sequence[Input]) -> References:
    """A reference for each `against`. The input's files must not be among them."""
    paths = options["against"]
    sides = 1 + len(paths)
    input_options, references = side_options(options, 0, sides), []
    # Those that are read alike are found together, so that a file in two of them counts once.
    for own, group in groupby(range(1, sides), lambda side: side_options(options, side, sides)):
        alike = list(group)
        found = read_inputs([paths[side - 1] for side in alike], options, alike[0], sides)
        if all(own[name] == input_options[name] for name in ("text", "sheet")):
            refuse_inputs_among(inputs_of(found), inputs)
        for name, files in by_reference(inputs_of(found)):
            references.append((name, Documents(files, found._request)))
    return References(references)


def by_reference(files: Sequence[Input]) -> Iterator[tuple[str, list[Input]]]:
    """Each reference's name and files. It is a lone file, or the folder or glob that had them."""
    for name, own in groupby(files, lambda file: file.found_in or file.name):
        yield name, list(own)


def refuse_inputs_among(references: Sequence[Input], inputs: Sequence[Input]) -> None:
    if not {file.identity for file in inputs}.isdisjoint(file.identity for file in references):
        raise UsageError(_OVERLAP)


def refuse_options_for_each(options: dict[str, Any]) -> None:
    """On Spark, all references are read alike."""
    for name in _FOR_EACH_SIDE:
        if len(options.get("against", ())) > 1 and len(options[name]) > 2:
            raise UsageError(
                f"A `{name}` for each `against` does not work on Spark. Give one for all "
                "references, or use the local engine."
            )


def refuse_overlap(
    locations: Sequence[object], options: dict[str, Any], message: str = _OVERLAP
) -> None:
    """Refuse a file that is on both sides, unless they take different texts from it."""
    are_read_alike = all(len(set(options[name])) < 2 for name in ("text", "sheet"))
    if are_read_alike and len(set(locations)) < len(locations):
        raise UsageError(message)


@contextmanager
def naming_fields(sides: int, *, from_folders: bool = False) -> Iterator[None]:
    """Add to an error about a field how each side can have its own, or a file be spared."""
    try:
        yield
    except FieldError as error:
        hints = []
        if sides == 2:
            hints.append("If the two sides' fields differ, give that option twice, once for each.")
        elif sides > 2:
            hints.append(
                f"If the fields differ, give that option {sides} times: for the input, and then "
                "for each `against` in turn. An empty one means the default."
            )
        if from_folders:
            hints.append("If this file is not a part of the data, leave it out with `exclude`.")
        raise FieldError("\n".join([str(error), *hints])) from error
