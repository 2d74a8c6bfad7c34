"""The names of fields, and the values that a scanner found in them."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from openlsh._base.arrays import Array, Bools, Bytes, Int64s
from openlsh._base.errors import DataError, listed
from openlsh._base.spans import ITEM_END, Spans

# The kinds of value, as in native/fields.h. A LITERAL is any other number, or true or false. Each
# item of a LIST is followed by ITEM_END, as is each value GATHERED from the objects of a list.
MISSING, NULL, STRING, INTEGER, LITERAL, LIST, NESTED, GATHERED = range(8)
READ, EMPTY_LINE, UNSURE = range(3)  # What a scanner says of a record.

USUAL_NAMES = {  # Of a text field.
    *("body", "comment", "content", "contents", "doc", "document", "full text", "message", "post"),
    *("raw content", "review", "sentence", "tweet"),
}


class FieldError(DataError):
    """A field is missing, or cannot be told from the others."""

    option: str | None = None  # If the field is missing, the option that named it.


@dataclass(frozen=True)
class FieldValues:
    """One field of many records: each value's UTF-8 bytes, and its kind."""

    spans: Spans
    kinds: Bytes

    @classmethod
    def of(cls, values: Sequence[tuple[int, bytes]]) -> "FieldValues":
        kinds = np.fromiter((kind for kind, _ in values), np.uint8, len(values))
        return cls(Spans.of([data for _, data in values]), kinds)

    @classmethod
    def of_kind(cls, spans: Spans, kind: int) -> "FieldValues":
        return cls(spans, np.full(len(spans), kind, np.uint8))

    @classmethod
    def missing(cls, count: int) -> "FieldValues":
        zeros = np.zeros(count, np.int64)
        return cls.of_kind(Spans(np.empty(0, np.uint8), zeros, zeros), MISSING)

    def take(self, which: Array | slice) -> "FieldValues":
        return FieldValues(self.spans.take(which), self.kinds[which])

    def replace(self, places: Sequence[int], others: "FieldValues") -> "FieldValues":
        """These values, with `others` instead at `places`."""
        kinds = self.kinds.copy()
        kinds[places] = others.kinds
        return FieldValues(self.spans.replace(places, others.spans), kinds)

    def items(self) -> tuple[Spans, Int64s]:
        """The items of all the GATHERED values in turn, and how many each value has."""
        spans = self.spans
        ends = np.where(self.kinds == GATHERED, spans.ends, spans.starts)
        lists = Spans(spans.data, spans.starts, ends).packed()
        ends = np.flatnonzero(lists.data == ord(ITEM_END))
        counts = np.diff(np.searchsorted(ends, lists.ends), prepend=0)
        return Spans(lists.data, np.append(0, ends + 1)[:-1], ends), counts

    @classmethod
    def gathered(cls, items: Spans, counts: Array, wanted: Bools) -> "FieldValues":
        """The opposite of items(), without those items that are not `wanted`."""
        ended = items.take(wanted).joined(1, ITEM_END)
        before = np.append(0, np.cumsum(wanted))[np.append(0, np.cumsum(counts))]
        edges = np.append(ended.starts, len(ended.data))[before]
        return cls.of_kind(Spans(ended.data, edges[:-1], edges[1:]), GATHERED)

    def flattened(self, *, sets: bool, joins_lists: bool) -> "FieldValues":
        """These values, each GATHERED one as a LIST if `sets`, or else joined with spaces.

        With `joins_lists`, each LIST is joined too.
        """
        gathered = self.kinds == GATHERED
        if joins_lists:
            gathered |= self.kinds == LIST
        if not gathered.any():
            return self
        kinds = np.where(gathered, LIST if sets else STRING, self.kinds).astype(np.uint8)
        if sets:
            return FieldValues(self.spans, kinds)
        spans = self.spans.packed()
        spans.data[spans.data == ord(ITEM_END)] = ord(" ")
        ends_in_a_space = gathered & (spans.sizes > 0)
        ends = np.where(ends_in_a_space, spans.ends - 1, spans.ends)
        return FieldValues(Spans(spans.data, spans.starts, ends), kinds)


@lru_cache(maxsize=256)  # Each of many shards asks for the same names.
def plain_name(name: str) -> str:
    """A field's name without the differences that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()


def find_field(wanted: str, names: Iterable[str]) -> str | None:
    """The field so named: exactly, or else the only one that differs just in case and spacing."""
    names = list(names)
    if wanted in names:
        return wanted
    alike = [name for name in names if plain_name(name) == plain_name(wanted)]
    return alike[0] if len(alike) == 1 else None


def no_such_field(source: str, option: str, wanted: str, names: Iterable[str]) -> FieldError:
    error = FieldError(
        f"{source} has no field {wanted!r}. Set `{option}` to one that it has: {listed(names)}."
    )
    error.option = option
    return error
