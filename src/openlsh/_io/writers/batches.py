"""Records as Arrow batches. Those from formats without types get a schema that holds them all."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa

from openlsh._base.errors import DataError, listed, warn
from openlsh._io.writers.as_text import to_text
from openlsh._io.writers.cell_counter import CellCounter
from openlsh._io.writers.records import ARROW_FORMATS, KeptRecords, Records


def as_batches(records: Records, output_name: str) -> tuple[Any, Iterator[Any]]:
    """A schema, and the rows as batches, none empty. Inputs of one schema keep its metadata."""
    batches: Iterator[Any]
    if not isinstance(records, KeptRecords):
        tables = iter(records.parts)
        first = next(tables, None)
        if first is None:
            return pa.schema([]), iter(())
        schema = first.schema
        batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    elif has_one_schema(records):
        schema = records.parts[0][0].schema
        schema = records.added.extend_schema(schema) if records.added else schema
        batches = (batch for part in records.parts for batch in records.batches_of(*part))
    else:
        schema, as_text = records.of_data_set(_common_schema, output_name)
        batches = (_conformed(columns, schema, as_text) for columns in _columns(records))
    return schema, filter(len, batches)


def has_one_schema(kept: KeptRecords) -> bool:
    shards = [shard for shard, _ in kept.parts]
    return all(s.format in ARROW_FORMATS and s.variant == shards[0].variant for s in shards)


@contextmanager
def type_errors(output_name: str) -> Iterator[None]:
    """Report a type that Arrow cannot write in the format of the file `output_name`."""
    try:
        yield
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
        raise DataError(f"Cannot write {output_name} ({error}). Write .jsonl instead.") from error


def _columns(kept: KeptRecords, counter: CellCounter | None = None) -> Iterator[dict[str, Any]]:
    """The records in batches, each a mapping from column names to Arrow arrays or lists."""
    for shard, selection in kept.parts:
        if shard.format in ARROW_FORMATS:
            for batch in kept.batches_of(shard, selection):
                yield dict(zip(batch.schema.names, batch.columns, strict=True))
        else:
            for records in filter(None, kept.dicts_of(shard, selection)):
                if counter:
                    counter.add(records)
                names = dict.fromkeys(key for record in records for key in record)
                yield {
                    name.encode(errors="replace").decode(): [r.get(name) for r in records]
                    for name in names
                }


def _common_schema(kept: KeptRecords, output_name: str) -> tuple[Any, set[str]]:
    """A type for each column that holds all its values; and the columns that only text can."""
    types = {name: pa.null() for shard, _ in kept.parts for name in shard.columns}
    as_text, inexact = set(), set()
    for columns in _columns(
        KeptRecords(kept.parts, kept.pool), CellCounter(output_name, nested=True)
    ):
        for name, values in columns.items():
            known = types.setdefault(name, pa.null())
            try:
                array = values if isinstance(values, pa.Array) else pa.array(values)
                if array is not values and _takes_boolean_as_float(array.type, values):
                    as_text.add(name)
                both = [pa.schema([(name, kind)]) for kind in (known, array.type)]
                types[name] = pa.unify_schemas(both, promote_options="permissive").types[0]
                integers = array.to_pylist() if pa.types.is_integer(array.type) else []
                if any(value and abs(value) > 2**53 for value in integers):
                    inexact.add(name)  # A float would round it.
            except (pa.ArrowException, OverflowError, UnicodeError):
                as_text.add(name)
    as_text.update(name for name in inexact if pa.types.is_floating(types[name]))
    as_text.update(name for name, kind in types.items() if "struct<>" in str(kind))
    if as_text:
        warn(f"No one type fits all values of {listed(sorted(as_text))}: written as text.")
    schema = pa.schema((n, pa.string() if n in as_text else t) for n, t in types.items())
    return kept.added.extend_schema(schema) if kept.added else schema, as_text


def _takes_boolean_as_float(kind: Any, values: list[Any]) -> bool:
    """Whether the type that Arrow inferred would turn one of the values' booleans into 0 or 1."""
    if "double" not in str(kind):
        return False
    values = [value for value in values if value is not None]
    if pa.types.is_list(kind):
        return _takes_boolean_as_float(kind.value_type, [item for own in values for item in own])
    if pa.types.is_struct(kind):
        return any(
            _takes_boolean_as_float(field.type, [own.get(field.name) for own in values])
            for field in kind
        )
    return pa.types.is_floating(kind) and bool in map(type, values)


def _conformed(columns: dict[str, Any], schema: Any, as_text: set[str]) -> Any:
    """The columns as a RecordBatch of this schema, with nulls for those that are missing."""
    count = max(map(len, columns.values()), default=0)
    arrays = []
    for field in schema:
        values = columns.get(field.name, [None] * count)
        if isinstance(values, pa.Array) and (values.type != field.type or field.name in as_text):
            values = values.to_pylist()
        if field.name in as_text:
            values = [None if v is None else to_text(v).encode(errors="replace") for v in values]
        arrays.append(pa.array(values, field.type))
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
