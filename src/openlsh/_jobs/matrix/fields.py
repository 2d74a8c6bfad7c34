"""The fields of a record that give a document's time and meta."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from openlsh._base.errors import DataError, UsageError
from openlsh._base.spans import ITEM_END
from openlsh._io.documents import field_names
from openlsh._io.readers import fields as kinds
from openlsh._io.readers.fields import FieldValues
from openlsh._jobs.matrix.documents import encode_meta
from openlsh._jobs.matrix.times import document_time

Details = tuple[int | None, bytes]  # A document's time and meta, as in an Arrival.
NO_DETAILS: Details = None, b""

_SAFE_DIGITS = 15  # A longer number stays a string, since JavaScript and Excel would round it.


@dataclass(frozen=True)
class Fields:
    """The options `time` and `meta`, where they name fields."""

    time: str | None = None
    meta: tuple[str, ...] = ()

    @classmethod
    def of(cls, time: object, meta: object) -> "Fields":
        if time is not None and (not isinstance(time, str) or not time):
            raise UsageError(f"`time` must be a field's name here, not {time!r:.80}.")
        return cls(time, field_names("meta", meta))

    def __bool__(self) -> bool:
        return bool(self.time or self.meta)

    @property
    def options(self) -> dict[str, Any]:
        """The ReadOptions that have a reader give these fields, as a batch's `extra_values`."""
        named_by = dict.fromkeys(self.meta, "meta") | ({self.time: "time"} if self.time else {})
        return {"extra_fields": tuple(named_by), "named_by": named_by}

    def details(self, columns: Sequence[FieldValues], source: str) -> Iterator[Details]:
        """Each record's time and meta; or nothing at all, if no field is named."""
        names = self.options["extra_fields"]
        cells = (zip(each.kinds.tolist(), each.spans.tolist(), strict=True) for each in columns)
        for record in zip(*cells, strict=True):
            found = dict(zip(names, record, strict=True))
            try:
                time = _time(self.time, *found[self.time]) if self.time else None
                meta = {
                    name: _value(name, *found[name])
                    for name in self.meta
                    if found[name][0] > kinds.NULL
                }
                yield time, encode_meta(meta)
            except UsageError as error:
                raise DataError(f"A record of {source}: {error}") from None


def _time(name: str, kind: int, data: bytes) -> int | None:
    """A blank is None, which stands for now."""
    if kind >= kinds.LIST:
        raise UsageError(f"{name!r} holds several values. Name one with `time`, as in {name}.NAME.")
    return document_time(data.decode("utf-8", "replace")) if data.strip() else None


def _value(name: str, kind: int, data: bytes) -> Any:
    """What a scanner found, as a value for JSON."""
    if kind == kinds.NESTED:
        raise UsageError(f"{name!r} holds nested values. Name one with `meta`, as in {name}.NAME.")
    if kind >= kinds.LIST:
        return [item.decode("utf-8", "replace") for item in data.split(ITEM_END)[:-1]]
    text = data.decode("utf-8", "replace")
    if kind == kinds.INTEGER and len(text) <= _SAFE_DIGITS:
        return int(text)
    if kind == kinds.LITERAL:
        if text in ("true", "false"):
            return text == "true"
        try:
            return number if math.isfinite(number := float(text)) else text
        except ValueError:  # A date.
            return text
    return text
