"""JSON Lines and JSON arrays. The kernel scans them; what it is unsure of is parsed in Python."""

import io
import json
import re
import shlex
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any

import numpy as np

from openlsh._base.arrays import Bytes, Int64s
from openlsh._base.errors import DataError
from openlsh._base.native import kernel
from openlsh._base.spans import Spans, utf8
from openlsh._base.threads import Pool
from openlsh._io.readers.byte_shard import ByteShard, Framing, ScannerOutput
from openlsh._io.readers.chats import is_chat, plain_chat_values, plain_keys
from openlsh._io.readers.choosing import SAMPLE_RECORDS, Sample, sample_of
from openlsh._io.readers.fields import (
    EMPTY_LINE,
    MISSING,
    NESTED,
    UNSURE,
    USUAL_NAMES,
    FieldValues,
    no_such_field,
    plain_name,
)
from openlsh._io.readers.json_text import parse_object
from openlsh._io.readers.shard import Batch, ReadOptions, Records, Selection
from openlsh._io.readers.values import lookup, to_values
from openlsh._io.streams.stream import LEAST_CHUNK, Stream

_ASSIGNMENT = re.compile(rb"\A\s*(?:var |window\.)[\w.]+\s*=")  # An archive's tweets.js.
_ARRAY = re.compile(rb"(?:%s)?\s*\[" % _ASSIGNMENT.pattern)
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
JSON_START = re.compile(rb'\s*\{\s*["}]|%s\s*(?:[{"]|\]\s*\Z)' % _ARRAY.pattern)


class JsonFraming(Framing):
    """A record is a JSON value of any number of lines, in an array that opens at `top` unless 0."""

    def __init__(self, stream: Stream, top: int) -> None:
        super().__init__(stream)
        self._stream, self.opening = stream, stream.skip(top)
        self.between = b"," if top else b""

    def cut(self, buffer: bytearray, filled: int) -> int:
        _, ends = kernel.json_values(np.frombuffer(buffer, np.uint8, filled))
        return int(ends[-1]) if len(ends) else 0

    def split(self, data: Bytes) -> Spans:
        starts, ends = kernel.json_values(data)
        rest = data[ends.max(initial=0) :].tobytes()  # Only the last chunk has any.
        unread = rest.lstrip(b", \t\r\n")
        if self.opening and unread.startswith(b"]"):
            self.closing = rest.removesuffix(unread).replace(b",", b"") + unread
        elif unread[:1] in (b"{", b"[", b'"') and self.opening and self._stream.skip_bad:
            pass  # The array never ends, which finish() reports.
        elif unread:  # A broken record.
            starts, ends = np.append(starts, len(data) - len(unread)), np.append(ends, len(data))
        elif rest and not self.opening:
            self.closing = self.newline
        return Spans(data, starts, ends)

    def finish(self, name: str) -> None:
        if not self.opening:
            return
        if not self.closing:
            self._stream.cut_short("its JSON array never ends")
            is_wrapped = not _ARRAY.match(self.opening)
            self.closing = (b"]}" if is_wrapped else b"]") + self.newline
        try:
            json.loads((_ASSIGNMENT.sub(b"", self.opening) + self.closing).rstrip(b"; \t\r\n\x1a"))
        except (ValueError, RecursionError):
            raise DataError(
                f"{name} goes on after its JSON array. Give it one array of records, or one JSON "
                "object on each line and the `format` jsonl."
            ) from None


def json_framing(stream: Stream, record_keys: Set[str] | None = None) -> Framing:
    """The framing of JSON Lines or of other JSON, whichever the stream holds.

    With `record_keys`, a lone object that has none of them is taken for a wrapper around an array.
    """
    head = stream.head()
    if array := _ARRAY.match(head):
        return JsonFraming(stream, array.end())
    if record_keys:
        whole_values = len(kernel.json_values(np.frombuffer(head, np.uint8))[0])
        # A stream that stays open after a whole value will bring more of them.
        is_lone = whole_values <= (0 if stream.live and not stream.fits_head else 1)
        if is_lone and (top := _wrapped_array(head, record_keys)):
            return JsonFraming(stream, top)
    first, _, rest = head.lstrip().partition(b"\n")
    indented = first.rstrip().endswith((b"{", b"[", b",")) and rest[:1] in b' \t"}\r\n'
    lines = Framing(stream)
    return JsonFraming(stream, 0) if indented or lines.newline == b"\r" else lines


def _wrapped_array(head: bytes, record_keys: Set[str]) -> int:
    """Where the body of the object's longest array of objects starts, or zero."""
    text, decoder = head.decode("latin-1"), json.JSONDecoder()  # A character for each byte.
    at, arrays = 0, [(0, 0)]  # Each one's length and start.
    longest_text = 0
    with suppress(ValueError, RecursionError):
        while key := _KEY.match(text, at):
            if json.loads(key[1]).lower() in record_keys:
                return 0
            start = key.end()
            of_objects = re.compile(r"\[\s*\{").match(text, start)
            if of_objects:
                arrays.append((len(text), start + 1))  # Unless it ends within the head.
            value, at = decoder.raw_decode(text, start)
            if isinstance(value, str) and plain_name(json.loads(key[1])) in USUAL_NAMES:
                longest_text = max(longest_text, len(value))
            if is_chat(value):  # Its turns are one document, and no records.
                return 0
            if of_objects:
                arrays[-1] = (at - start, start + 1)
    length, start = max(arrays)
    return start if length > longest_text else 0  # Or it is a note on a text, such as its authors.


class JsonShard(ByteShard):
    """JSON objects, or an array of strings. `lines` says that no object is a mere wrapper."""

    joins = True

    def __init__(self, stream: Stream, request: ReadOptions, *, lines: bool) -> None:
        keys = None if lines else {name.split(".")[0].lower() for name in request.text or ["text"]}
        super().__init__(stream, request, json_framing(stream, keys))
        self.format = "json" if isinstance(self.framing, JsonFraming) else "jsonl"
        self.text_fields = request.text or ("text",)
        self.of_strings = bool(self.framing.opening and re.match(rb'\s*"', stream.head()))
        self.variant = self.framing.between, self.of_strings
        self.sampled: Sample = {}
        self._turn_keys: list[
            str
        ] = []  # If the text is one chat: what the scanner takes of a turn.
        self.seen: set[str] = set()  # Those of `fields` that some record has had.

    def prepare(self, data: Bytes) -> bool:
        if self.format == "json":
            data = self.as_lines(self.framing.split(data))
        records = list(_first_records(data))
        if len(records) == 1 and not self.request.text and not self.stream.live:
            _refuse_whole_table(self.name, records[0])
        self.learn(sample_of(records))
        return bool(self.sampled)

    def learn(self, sampled: Sample) -> None:
        """Choose the fields, perhaps from another shard's sample."""
        self.sampled = sampled
        if sampled:
            self.choose_fields(sampled, complete=False)
        if len(self.text_fields) == len(self.chat_fields) == 1:
            self._turn_keys = plain_keys(sampled[self.text_fields[0]])

    def parsing(self, content: bytes) -> object:
        # Only its own scan can tell whether a later record has a field that the sample lacks.
        if not all(name in self.sampled for _, name in self._asked_fields()):
            return None
        return super().parsing(content), self._turn_keys

    def note_records(self, content: bytes, starts: Int64s, ends: Int64s) -> None:
        self.seen.update(self.sampled)

    def parse(self, data: Bytes, offset: int) -> Batch:
        if self.format == "jsonl":
            columns, errors, scanned = self._scan(data)
            edges, empty = scanned.edges + offset, np.flatnonzero(scanned.status == EMPTY_LINE)
            return self.batch(columns, edges[:-1], edges[1:], passed_over=empty, errors=errors)
        records = self.framing.split(data)
        columns, errors, _ = self._scan(self.as_lines(records))
        starts, ends = records.starts + offset, records.ends + offset
        line_of = self.framing.line_finder(data, records.starts)
        return self.batch(columns, starts, ends, errors=errors, line_of=line_of)

    def texts(self, starts: Int64s, ends: Int64s) -> Spans:
        columns, errors, _ = self._scan(self.as_lines(self.stream.read_again(starts, ends)))
        return self.batch(columns, starts, ends, errors=errors).texts

    def as_lines(self, records: Spans) -> Bytes:
        """The records as JSON Lines, which is all that the scanner reads."""
        if self.format == "jsonl":
            return records.data
        pieces = 1  # Spans for each line.
        if self.of_strings:  # Each goes between spans 0 and 1, which make an object of it.
            rows, pieces = np.arange(len(records)) + 2, 3
            order = np.c_[np.zeros_like(rows), rows, np.ones_like(rows)].ravel()
            records = Spans.concatenate([Spans.of([b'{"text":', b"}"]), records]).take(order)
        lines = records.joined(pieces, b" ")
        lines.data[lines.data == ord("\n")] = ord(" ")
        lines.data[lines.ends] = ord("\n")
        return lines.data

    def _scan(self, lines: Bytes) -> tuple[list[FieldValues], dict[int, str], ScannerOutput]:
        """A column for each field, the cause for each broken line, and the scanner's output."""
        fields, errors, parsed = self.fields, {}, {}
        texts = len(self.text_fields)
        chats = self._plain_chats(lines) if self._turn_keys else None
        scanned = _scan_fields(lines, fields)
        columns, is_unread = scanned.columns(len(fields)), scanned.status == UNSURE
        if chats:
            chats.kinds[scanned.status == EMPTY_LINE] = MISSING
            columns[0] = chats
        for column in columns[:texts]:
            # Python may make a text of it, if it is a chat or a list of parts.
            is_unread |= column.kinds == NESTED
        for row in np.flatnonzero(is_unread).tolist():
            line = lines[scanned.edges[row] : scanned.edges[row + 1]].tobytes()
            try:
                parsed[row] = parse_object(line, as_written=True)
            except ValueError as error:
                errors[row] = str(error)
        for place, name in enumerate(fields):
            if parsed:
                found = (lookup(record, name) for record in parsed.values())
                if place < texts:
                    found = (self.readable(name, value) for value in found)
                columns[place] = columns[place].replace(list(parsed), to_values(found))
            if columns[place].kinds.any():
                self.seen.add(name)
        return columns, errors, scanned

    def _plain_chats(self, lines: Bytes) -> FieldValues:
        """The text of each chat whose turns all have a role and a string; the others are NESTED.

        The scanner gathers only one key of a list at a time, so each takes a pass of its own.
        """

        def gather(key: str) -> FieldValues:
            return _scan_fields(lines, [f"{self.text_fields[0]}.{key}"]).values

        role_key, content_key, *other_keys = self._turn_keys
        (names, counts), (texts, text_counts) = (
            gather(role_key).items(),
            gather(content_key).items(),
        )
        is_plain, data = (counts > 0) & (counts == text_counts), lines.tobytes()
        for other in (gather(key) for key in other_keys if utf8(f'"{key}"') in data):
            is_plain &= (other.spans.sizes == 0) & (other.kinds != NESTED)
        names, texts = names.take(is_plain.repeat(counts)), texts.take(is_plain.repeat(text_counts))
        chats = plain_chat_values(names, texts, np.where(is_plain, counts, 0), self.request.roles)
        chats.kinds[~is_plain] = NESTED
        return chats

    def finish(self) -> None:
        """Refuse a field that was asked for and that no record had."""
        super().finish()
        for option, name in self._asked_fields():
            if self.sampled and name and name not in self.seen:
                raise no_such_field(self.name, option, name, self.sampled)

    def _asked_fields(self) -> Iterator[tuple[str, str]]:
        """Each field that some record must have, after the option that names it."""
        for name in self.text_fields:
            yield "text", name
        if self.request.id and self.id_field:
            yield "id", self.id_field
        for asked, name in zip(self.request.extra_fields, self.extra_fields, strict=False):
            yield self.request.option_for(asked), name
        for name in self.within_fields:
            yield "within", name

    def records(self, selection: Selection, pool: Pool) -> Iterator[Records]:
        return map(self.as_records, self.kept_records(selection, pool))

    def as_records(self, records: Spans) -> Records:
        return [parse_object(line) for line in io.BytesIO(self.as_lines(records).data)]


def _refuse_whole_table(name: str, record: dict[str, Any]) -> None:
    """Refuse a file's only record if it is in truth many, in a shape that is not read."""
    columns = list(record.values())
    is_by_column = dict in map(type, columns) and all(
        isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns
    )
    if is_by_column and len(columns[0]) > 1 and all(map(str.isdigit, columns[0])):
        orient = "columns"
    elif record.keys() >= {"columns", "data"}:
        orient = "split"
    else:
        inner = record.get("data") or record.get("result") or record.get("response")
        for key, value in inner.items() if isinstance(inner, dict) else ():
            if (
                isinstance(value, list)
                and len(value) > 1
                and isinstance(value[0], dict)
                and not is_chat(value)
                and "text" not in record
            ):
                outer = next(outer for outer in record if record[outer] is inner)
                path = shlex.quote(f".{outer}[{json.dumps(key)}][]")
                raise DataError(
                    f"{name} is one object, and its records seem to lie in {outer}.{key}. Take "
                    f"them out with: jq -c {path} FILE > NEW.jsonl. To read it as one record, "
                    "name its `text`."
                )
        return
    raise DataError(
        f"{name} is a table as pandas writes it, not a list of records. Convert it with: "
        f"pandas.read_json(FILE, orient={orient!r})"
        ".to_json('NEW.jsonl', orient='records', lines=True)"
    )


def _scan_fields(lines: Bytes, fields: list[str]) -> ScannerOutput:
    return ScannerOutput.of(kernel.scan_jsonl, len(lines), lines, [*map(utf8, fields)])


def _first_records(lines: Bytes) -> Iterator[dict[str, Any]]:
    """The first valid records, from no more than LEAST_CHUNK bytes once there is one."""
    stream, found = io.BytesIO(lines.data), 0
    for line in stream:
        if found == SAMPLE_RECORDS or (found and stream.tell() > LEAST_CHUNK):
            return
        try:
            yield parse_object(line, as_written=True)
        except ValueError:
            continue
        found += 1
