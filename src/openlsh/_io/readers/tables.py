"""Whole tables that a program holds: pandas, Polars and Arrow, and Hugging Face's data sets."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from openlsh._base.arrays import runs, slices
from openlsh._base.errors import UsageError
from openlsh._base.spans import utf8
from openlsh._base.threads import Pool
from openlsh._io.readers.arrow import size_of
from openlsh._io.readers.arrow_shard import ArrowShard, kept_rows
from openlsh._io.readers.fields import NULL, find_field
from openlsh._io.readers.shard import Block, ReadOptions, Records, Selection
from openlsh._io.readers.values import to_value
from openlsh._io.streams.stream import CHUNK

_MOST_ROWS = 1 << 15  # In a batch.
_DATASET_ROWS = 1000  # That a Hugging Face data set is asked for at once.


class TableShard(ArrowShard):
    """The rows of a table, which reach the kernel as Arrow buffers."""

    format, first_number = "table", 0

    def __init__(self, name: str, table: Any, request: ReadOptions) -> None:
        super().__init__(name, request)
        self._dataset = self._table = None
        if hasattr(type(table), "with_format"):  # It may be far larger than memory, or shuffled.
            self._dataset = table.with_format("arrow")
            first = next(self._dataset.iter(1), None)
            schema = table.features.arrow_schema if first is None else first.schema
        else:
            self._table = _as_arrow(name, table, request)
            schema = self._table.schema
        self.use_schema(schema, self._batches)
        if request.carries_index and hasattr(type(table), "iloc"):
            self._add_index(table.index)

    def _add_index(self, index: Any) -> None:
        """Put the named levels before the columns, once the fields are chosen without them."""
        assert self._table is not None
        for level, name in reversed(list(enumerate(index.names))):
            if name is not None and str(name) not in self._table.schema.names:
                values = _column(index.get_level_values(level))
                self._table = self._table.add_column(0, str(name), values)
        self.schema, self.columns = self._table.schema, self._table.schema.names

    def place(self, line: int) -> str:
        return f"{self.name}, row {line} (from 0)"

    def blocks(self) -> Iterator[Block]:
        start = 0
        for rows in self._batches(self.wanted_columns):
            yield partial(self.decode, start, rows)
            start += len(rows)

    def records(self, selection: Selection, pool: Pool) -> Iterator[Records]:
        start = 0
        for rows in self._batches(list(self.columns)):
            keep = selection.keep[start : start + len(rows)]
            yield from (self.as_records(rows[run]) for run in runs(keep) if keep[run.start])
            start += len(rows)

    def selected_batches(self, selection: Selection) -> Iterator[Any]:
        """The selected rows with all their columns."""
        start = 0
        for rows in self._table.to_batches() if self._table else self._batches(list(self.columns)):
            yield kept_rows(rows, selection.keep[start : start + len(rows)])
            start += len(rows)

    def _batches(self, columns: list[str]) -> Iterator[Any]:
        """Record batches of about CHUNK bytes with these columns. No text is copied for that."""
        if self._table is None:
            assert self._dataset is not None
            tables = self._dataset.select_columns(columns).iter(_DATASET_ROWS)
            tables = (table.combine_chunks() for table in tables)  # Shuffled rows come singly.
        else:
            tables = [self._table.select([self._table.schema.names.index(c) for c in columns])]
        for rows in (rows for table in tables for rows in table.to_batches()):
            step = max(min(CHUNK * len(rows) // (size_of(rows) + 1), _MOST_ROWS), 1)
            yield from (rows[part] for part in slices(len(rows), step))


def _as_arrow(name: str, table: Any, request: ReadOptions) -> pa.Table:
    if hasattr(type(table), "iloc"):
        return _from_pandas(table, request)
    if hasattr(table, "__arrow_c_stream__"):
        return table if isinstance(table, pa.Table) else pa.table(table)
    fix = "Collect it first, as with .collect() or .to_table()"
    if type(table).__module__.startswith("pyspark"):
        fix = "Use the functions of openlsh.spark"
    raise UsageError(f"{name} is a {type(table).__name__}, whose rows are not at hand. {fix}.")


def _from_pandas(frame: Any, request: ReadOptions) -> pa.Table:
    """Convert only the columns that may be needed: Python's strings have to be copied."""
    columns = [(str(name), frame.iloc[:, place]) for place, name in enumerate(frame.columns)]
    wanted = [*request.text, *request.within, *request.extra_fields, *filter(None, [request.id])]
    levels = (level for level in frame.index.names if level and level not in frame.columns)
    columns += [(str(n), frame.index.get_level_values(n)) for n in levels if n in wanted]
    names = [name for name, _ in columns]
    found = [find_field(n, names) or find_field(n.partition(".")[0], names) for n in wanted]
    if request.text and all(found) and not request.any_column:
        needed = {*found, find_field("id", names), find_field(request.whole_field or "", names)}
        columns = [(name, column) for name, column in columns if name in needed]
    return pa.table([_column(column) for _, column in columns], [name for name, _ in columns])


def _column(column: Any) -> Any:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, UnicodeError, OverflowError):  # Mixed types, or half an emoji.
        return pa.array(map(_as_text, column), pa.large_binary()).view(pa.large_string())


def _as_text(value: Any) -> bytes | None:
    """A value of a column of mixed types. Nested ones become JSON, in which chats are known too."""
    if isinstance(value, list | dict):
        return utf8(json.dumps(value, ensure_ascii=False, default=str))
    kind, data = to_value(value)
    return None if kind == NULL else data
