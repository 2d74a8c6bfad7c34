"""Finding the header of a table that people made: under titles, notes and empty rows, or none.

An option may give a column by its number, from 1. The first row is then data, unless it is plainly
a header.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from openlsh._base.errors import DataError, warn
from openlsh._io.readers.cells import (
    NUMBER,
    PERIOD,
    WORDS,
    Cells,
    column,
    filled_width,
    is_long,
    is_sentence,
    kind_of,
    usual_kind,
    usual_width,
)
from openlsh._io.readers.fields import USUAL_NAMES, plain_name
from openlsh._io.readers.json_text import Literal
from openlsh._io.readers.odd_rows import warn_of_units
from openlsh._io.readers.shard import ReadOptions, Shard

SAMPLE_ROWS = 100
NO_HEADER = -1  # As the header's row, so that the data starts at row 0.
NO_KNOWN_NAME, HAS_USUAL_NAME, HAS_TEXT_NAME = range(3)
_DEEPEST_HEADER = 30  # Rows.
_COLUMN_NUMBER = re.compile(r"(?:column )?([1-9][0-9]{0,4})")
_CODE = re.compile(r"(?=\D*\d)[!-~]{1,40}")  # Such as R2, or a UUID.


def known_names(row: Sequence[str], request: ReadOptions) -> int:
    """How surely a row is the header, by its names: from NO_KNOWN_NAME up to HAS_TEXT_NAME."""
    names = set(map(plain_name, row))
    if names >= set(map(plain_name, request.text or ["text"])):
        return HAS_TEXT_NAME
    return (
        HAS_USUAL_NAME if names & {plain_name(request.id or "id"), *USUAL_NAMES} else NO_KNOWN_NAME
    )


def find_header(rows: Cells, request: ReadOptions) -> int:
    """The header's row among a table's first `rows`, or NO_HEADER."""
    places = _numbered_places(request, max(map(filled_width, rows), default=0))
    if not places:
        return _likeliest_header(rows, request)
    names = tuple(name for name in request.text if name not in places)
    top = _likeliest_header(rows, replace(request, text=names, id=None))
    return top if _is_plainly_a_header(rows[top], rows[top + 1 :], request, places) else NO_HEADER


def _likeliest_header(rows: Cells, request: ReadOptions) -> int:
    """The first row that spans the table, unless names show it to be another."""
    places = ([place for place, cell in enumerate(row) if cell.strip()] for row in rows)
    filled = {number: used for number, used in enumerate(places) if used}
    if not filled:
        return 0
    width, margin = usual_width(rows), min(used[0] for used in filled.values())
    wide = (
        n for n, used in filled.items() if used[-1] + 1 >= width and 2 * len(used) >= width - margin
    )
    spanning = next(wide, min(filled))
    names = {
        n: known_names(rows[n], request) for n in filled if n <= spanning or n < _DEEPEST_HEADER
    }
    candidates = [n for n in names if n <= spanning]
    # Below a row that spans the table, only the text's own name marks a header, and only if that
    # row has no known name or the user gave one: a value may well be "comment".
    if request.text or not names[spanning]:
        candidates += [n for n in names if names[n] == HAS_TEXT_NAME]
    return max(candidates, key=lambda n: (names[n], n == spanning, -n))


def has_numbered_columns(rows: Cells, request: ReadOptions) -> bool:
    """Whether the rows are wide enough for each option that gives a number."""
    numbers = set(filter(_COLUMN_NUMBER.fullmatch, _wanted(request)))
    return numbers == set(_numbered_places(request, max(map(filled_width, rows), default=0)))


def _wanted(request: ReadOptions) -> list[str]:
    named = *request.text, request.id, *request.extra_fields, *request.within
    return [name for name in named if name]


def _numbered_places(request: ReadOptions, width: int) -> dict[str, int]:
    """For each option's value that could be the number of a column, that column's place from 0."""
    numbers = {name: _COLUMN_NUMBER.fullmatch(name) for name in _wanted(request)}
    return {name: int(n[1]) - 1 for name, n in numbers.items() if n and int(n[1]) <= width}


def _is_plainly_a_header(
    row: Sequence[str], body: Cells, request: ReadOptions, places: dict[str, int]
) -> bool:
    """Whether a row is a header, although the options give the columns at `places` by number."""
    if any(not _COLUMN_NUMBER.fullmatch(name) for name in _wanted(request)):
        return True  # Others go by name.
    names = [cell.strip() for cell in row]
    if request.text:
        texts = [names[p] for n in request.text if (p := places.get(n, len(names))) < len(names)]
    else:
        texts = names
    if set(map(plain_name, texts)) & {"text", *USUAL_NAMES}:
        return True
    no_numbers = {name for name in _wanted(request) if not (name in places and name.isdecimal())}
    if no_numbers & set(column_names(row)):
        return True  # A column is called 2024, or has no name and so is "column 2".
    # Of each cell, and of the column below it.
    kinds = [(kind_of(name), usual_kind(column(body, place))) for place, name in enumerate(names)]
    if any(name in request.text and kinds[p][1] == WORDS for p, name in enumerate(names)):
        return True  # A column of texts is called 2.
    if (NUMBER, NUMBER) in kinds and plain_name(names[0]) != "id":
        return False
    has_name_over_numbers = (WORDS, NUMBER) in kinds or (WORDS, PERIOD) in kinds
    return has_name_over_numbers and not any(map(is_sentence, names))


def _is_data(row: Sequence[str], body: Cells) -> bool:
    """Whether a row is like those below it. A year over a column of amounts is a name."""
    below = [other for other in body if list(other) != list(row)]  # A header may come again.
    has_sentence = any(map(is_sentence, row))
    for place, cell in enumerate(row):
        cells = column(below, place)
        kind, usual = kind_of(cell), usual_kind(cells)
        if is_long(cell) or (len(row) > 1 and cells.count(cell.strip()) > 1):
            return True
        is_name = usual == WORDS or (kind == PERIOD and usual == NUMBER and place > 0)
        if kind in (NUMBER, PERIOD) and (has_sentence or not is_name):
            return True
    return False


def column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for each cell: ``column 3`` for a blank one, ``name (2)`` for a repeat."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for place, cell in enumerate(header, 1):
        name = stem = cell.strip() or f"column {place}"
        while name in names:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        names[name] = None
    return list(names)


def use_header(shard: Shard, rows: Cells, top: int, width: int) -> list[str]:
    """Choose the shard's fields by its first `rows`, of which number `top` is the header.

    Returns the names of its `width` columns.
    """
    header, body = [""] * width, rows[top + 1 :]
    if top == NO_HEADER:
        shard.has_header = False
        _refuse_a_name_or_number(shard, rows)
    else:
        header = [*rows[top], *header][:width]
    names = column_names(header)
    shard.request = _with_names(shard.request, names)
    if top != NO_HEADER and not known_names(header, shard.request):
        _doubt_header(shard.name, header, body)
    shard.choose_fields(_sample(names, header, body, shard.request), complete=True)
    for name in shard.fields:
        if sum(cell.strip() == name for cell in header) > 1:
            warn(f"{shard.name} has several columns {name!r}. The first is used, not '{name} (2)'.")
    warn_of_units(shard.name, body, [names.index(name) for name in shard.text_fields])
    return names


def _with_names(request: ReadOptions, names: list[str]) -> ReadOptions:
    """The request with a column's name in place of each number that is not itself a name."""
    places = _numbered_places(request, len(names))
    by_number = {number: names[place] for number, place in places.items() if number not in names}
    return replace(
        request,
        text=tuple(by_number.get(name, name) for name in request.text),
        id=by_number.get(request.id or "", request.id),
        extra_fields=tuple(by_number.get(name, name) for name in request.extra_fields),
        within=tuple(by_number.get(name, name) for name in request.within),
    )


def _refuse_a_name_or_number(shard: Shard, rows: Cells) -> None:
    """Refuse `text` 2 if a first row such as "name,city,2" could as well be a header."""
    first = [cell.strip() for cell in next(filter(filled_width, rows))]
    numbers = [cell for cell in first if kind_of(cell) == NUMBER]
    could_be_header = len(first) > 2 and all(len(cell.split()) < 3 for cell in first)
    if could_be_header and len(numbers) == 1 and numbers[0] in shard.request.text:
        [number] = numbers
        if first.index(number) not in (0, int(number) - 1):
            raise DataError(
                f"{shard.name} starts with {first!r:.100}, so `text` {number} could be a column's "
                f"name or its number. If that row is data, set `text` to 'column {number}'. If it "
                f"is the header, set it to 'column {first.index(number) + 1}'."
            )


def _doubt_header(name: str, header: Sequence[str], body: Cells) -> None:
    """Refuse, or warn of, a header without a known name that looks like a row of data."""
    if _is_data(header, body):
        sizes = [sum(map(len, column([header, *body], place))) for place in range(len(header))]
        raise DataError(
            f"{name} seems to have no header: it starts with {list(header)!r:.100}. Give the "
            f"number of the column to compare, such as `text` {sizes.index(max(sizes)) + 1}. If "
            "that row is the header, set `text` to one of its names."
        )
    if all(len(cell.split()) > 2 for cell in header):
        warn(
            f"{header[0]!r} is taken for the name of a column of {name}. If it is a document, "
            "give the number of its column, with `text` 1."
        )


def _sample(
    names: list[str], header: Sequence[str], body: Cells, request: ReadOptions
) -> dict[str, list[Any]]:
    """Each column's first values, for choosing the text. Numbers and dates are not strings."""
    columns = {name: column(body, place) for place, name in enumerate(names)}
    texts = {name for name, cells in columns.items() if usual_kind(cells) == WORDS}
    codes = {name for name in texts if all(map(_CODE.fullmatch, columns[name]))}
    if len(texts - codes) == 1 and not request.any_column:
        [only] = texts - codes
        if _is_prose(columns[only]):  # Beside that, nobody would mean a column of codes.
            texts = {only}
    sample: dict[str, list[Any]] = {}
    for cell, (name, cells) in zip(header, columns.items(), strict=True):
        sample[name] = cells if name in texts else [*map(Literal, cells)]
        if not cells and not cell.strip():
            sample[name] = [None]
    return sample


def _is_prose(cells: Sequence[str]) -> bool:
    """Whether most are sentences, and different ones: a label may be long, but repeats."""
    return 2 * len(set(filter(is_sentence, cells))) > len(cells)
