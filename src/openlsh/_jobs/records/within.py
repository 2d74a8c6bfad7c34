"""Which rows have equal values in the columns of ``within``, however each table spells them."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from openlsh._base.arrays import Array, Int64s, evenly_spaced
from openlsh._base.errors import listed, warn
from openlsh._base.pairs import pair_keys
from openlsh._base.spans import Spans
from openlsh._families.fields import dates
from openlsh._families.fields.kinds import unwrapped
from openlsh._families.names.strings import plain
from openlsh._jobs.records.reading import Table

_SAMPLE = 500  # Distinct values, which show whether a column has dates.
_WHOLE_NUMBER = re.compile(r"0*([0-9]+?)(\.0+)?")
_MIDNIGHT = re.compile(r"[t ,]+00?:00(:00(\.0+)?)?$")


def within_groups(tables: list[Table]) -> Int64s:
    """A number for each row of the tables, which is equal for rows that may match."""
    groups = np.zeros(tables[-1].rows.stop, np.int64)
    is_filled = np.zeros(len(groups), bool)
    for columns in zip(*(table.within for table in tables), strict=True):
        numbers = _numbers(columns)
        groups = np.unique(pair_keys(groups, numbers), return_inverse=True)[1]
        is_filled |= numbers > 0
    if len(tables) == 2 and all(map(len, tables)) and is_filled.any():
        first, second = (groups[table.rows][is_filled[table.rows]] for table in tables)
        if not np.isin(first, second).any():
            one, other = (f"{listed(table.within_fields)} of {table.name}" for table in tables)
            warn(
                f"No value in {one} is also in {other}, so `within` lets no row that has one "
                "match. Spell the values alike, or leave it out."
            )
    return groups


def _numbers(columns: tuple[Any, ...]) -> Array:
    """A number for each row's value in one column of all the tables. A blank's is zero."""
    encoded = [pc.dictionary_encode(pa.concat_arrays(column.chunks)) for column in columns]
    values = [
        [plain(text) for text in Spans.from_arrow(unwrapped(each.dictionary)).tolist()]
        for each in encoded
    ]
    numbers = {"": 0}
    rows = [
        np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)[each.indices]
        for keys, each in zip(_spelt_alike(values), encoded, strict=True)
    ]
    return np.concatenate(rows)


def _spelt_alike(tables: list[list[str]]) -> list[list[str]]:
    """Each table's plain() values without spaces, and with days and whole numbers in one form."""
    keys = [[_without_padding(text) for text in texts] for texts in tables]
    days = [[_MIDNIGHT.sub("", text) for text in texts] for texts in tables]
    if not all(map(_are_days, days)):
        return keys
    others = days[::-1] if len(days) == 2 else [[]]
    digits = list(map(dates.as_digits, days, others))
    width = min((len(day) for own in digits for day in own if day), default=0)
    return [
        [
            f"day {day[-width:]}" if day and _is_day(text) else key
            for text, day, key in zip(*own, strict=True)
        ]
        for own in zip(days, digits, keys, strict=True)
    ]


def _without_padding(text: str) -> str:
    """A spreadsheet drops a number's leading zeros, and pandas adds a fraction."""
    text = text.replace(" ", "")
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(text)) else text


def _are_days(texts: list[str]) -> bool:
    sample = evenly_spaced(np.array([text for text in texts if text], object), _SAMPLE)
    return 2 * sum(map(_is_day, sample)) > len(sample)


def _is_day(text: str) -> bool:
    return ":" not in text and dates.is_date(text)
