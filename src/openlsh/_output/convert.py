"""Kept records in a format that is not simply their input's bytes.

A table needs its columns before its first row, so those writers read the records twice.
"""

import csv
import datetime
import io
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from openlsh._errors import DataError, import_extra
from openlsh._output.files import Output
from openlsh._output.kept import Kept
from openlsh.formats._as_text import to_json, to_text
from openlsh.formats._values import lookup, to_value

_EXCEL_ROWS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1 << 20, 32_767, 15
_EXCEL_COLUMNS = 16_384
_NEEDS_EXCEL_ESCAPE = re.compile(
    r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)"
)


def _rows(kept: Kept) -> Iterator[list[Any]]:
    """The header, and then each record's values."""
    names: dict[str, None] = {}
    for shard, _ in kept.parts:
        names |= dict.fromkeys(shard.columns)
    if not all(shard.format == "parquet" for shard, _ in kept.parts):
        names |= dict.fromkeys(key for records in kept.records() for r in records for key in r)
    yield list(names)
    for records in kept.records():
        yield from ([record.get(name) for name in names] for record in records)


def write_jsonl(kept: Kept, output: Output) -> None:
    for records in kept.records():
        output.write(b"".join(to_json(record) + b"\n" for record in records))


def write_json(kept: Kept, output: Output) -> None:
    output.write(b"[")
    between = b"\n"
    for records in filter(None, kept.records()):
        output.write(between + b",\n".join(map(to_json, records)))
        between = b",\n"
    output.write(b"\n]\n")


def write_csv(separator: str, kept: Kept, output: Output) -> None:
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator)
    for row in _rows(kept):
        writer.writerow(map(to_text, row))
        if buffer.tell() > 1 << 20:
            output.write(_encoded(buffer.getvalue()))
            buffer.truncate(buffer.seek(0))
    output.write(_encoded(buffer.getvalue()))


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeError:
        return re.sub("[\ud800-\udfff]", "\ufffd", text).encode()


def write_lines(kept: Kept, output: Output) -> None:
    """Only the compared text, on one line."""
    for shard, selection in kept.parts:
        for records in shard.records(selection, kept.pool):
            values = ([to_value(lookup(r, name))[1] for name in shard.text_fields] for r in records)
            texts = (b" ".join(parts).replace(b"\xff", b" ") for parts in values)
            output.write(b"".join(re.sub(rb"[\r\n]+", b" ", text) + b"\n" for text in texts))


def write_xlsx(kept: Kept, output: Output) -> None:
    """A lone workbook keeps its other sheets, and the rows above its header."""
    openpyxl = import_extra("openpyxl", "excel")
    first, selection = kept.parts[0]
    sheets: dict[str, Any] = {"kept": _rows(kept)}
    if len(kept.parts) == 1 and first.format == "xlsx":
        top = first.sheets[first.title][: first.first_line]
        sheets = first.sheets | {first.title: top + first.kept_rows(selection)}
    book = openpyxl.Workbook(write_only=True)

    def cell(sheet: Any, value: Any) -> Any:
        value = _for_excel(value)
        if not isinstance(value, str):
            return value
        made = openpyxl.cell.WriteOnlyCell(sheet, value)
        made.data_type = "s"  # Text that starts with = stays text.
        return made

    try:
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for number, row in enumerate(rows):
                if number == _EXCEL_ROWS:
                    raise DataError(f"A sheet holds only {_EXCEL_ROWS:,} rows. Write .csv instead.")
                if len(row) > _EXCEL_COLUMNS:
                    raise DataError(
                        f"A sheet holds only {_EXCEL_COLUMNS:,} columns. Write .csv instead."
                    )
                sheet.append([cell(sheet, value) for value in row])
    finally:  # Also after an error: saving is what removes its temporary files.
        packed = io.BytesIO()
        book.save(packed)
    output.write(packed.getbuffer())


def _for_excel(value: Any) -> Any:
    exact = (
        isinstance(value, float | datetime.date | datetime.time | datetime.timedelta | None)
        and not getattr(value, "tzinfo", None)
    ) or (isinstance(value, int | Decimal) and len(str(value)) <= _EXCEL_DIGITS)
    if exact:
        return value
    text = _NEEDS_EXCEL_ESCAPE.sub(lambda char: f"_x{ord(char[0]):04X}_", to_text(value))
    if len(text) > _EXCEL_CHARACTERS:
        raise DataError(
            f"An Excel cell holds only {_EXCEL_CHARACTERS:,} characters, and the one that starts "
            f"{text[:30]!r} needs {len(text):,}. Write .csv or .parquet instead."
        )
    return text


def write_parquet(kept: Kept, output: Output) -> None:
    from openlsh._output.parquet import write_kept_parquet

    write_kept_parquet(kept, output)


WRITERS: dict[str, Callable[[Kept, Output], None]] = {
    "jsonl": write_jsonl,
    "json": write_json,
    "csv": partial(write_csv, ","),
    "tsv": partial(write_csv, "\t"),
    "lines": write_lines,
    "xlsx": write_xlsx,
    "parquet": write_parquet,
}
