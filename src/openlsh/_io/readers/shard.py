"""What every format gives the jobs: shards, which yield batches of documents."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from openlsh._base.arrays import Bools, Int64s, slices
from openlsh._base.errors import UsageError, listed
from openlsh._base.files import SpillFile
from openlsh._base.native import kernel
from openlsh._base.spans import ITEM_END, Spans, utf8
from openlsh._base.threads import Pool
from openlsh._io.readers import chats, choosing, fields
from openlsh._io.readers.extractors.html import visible_text
from openlsh._io.readers.fields import LIST, MISSING, NESTED, NULL, STRING, FieldValues, find_field
from openlsh._io.readers.read_ahead import Unpacking
from openlsh._io.readers.values import lookup, to_value, to_values
from openlsh._io.streams.stream import Chunk
from openlsh._io.text_cuts import ShardCuts

_MOST_FIELDS = 61  # With an id, an extra field and a text that was found, the scanners take 64.

Records = list[dict[str, Any]]  # Each with all its fields.


@dataclass(frozen=True)
class ReadOptions:
    """What to take from each record, and how to read the input."""

    text: tuple[str, ...] = ()  # Empty: find the field.
    roles: tuple[str, ...] = ()  # The turns of a chat to compare. Empty: all but the system's.
    # Whether `roles` are an error without a chat. A reference may lack one.
    needs_chat: bool = True
    any_column: bool = False  # Whether numbers and dates are worth comparing too, as in records.
    by_column: bool = False  # Whether the `text` fields, by default all, are also wanted apart.
    carries_index: bool = False  # Whether a DataFrame's named index is written with its rows.
    id: str | None = None
    extra_fields: tuple[str, ...] = ()  # Those for `keep`, `distinct`, `time` or `meta`.
    named_by: Mapping[str, str] = field(default_factory=dict)  # Their options, if not `keep`.
    whole_field: str | None = None  # A field with commas, which all of `keep` may be the name of.
    within: tuple[str, ...] = ()  # The fields in which two records must agree to match.
    sets: bool | None = False  # Whether documents are sets; None if either will do.
    format: Any = None  # A built-in format's name, or a line format.
    sheet: str | None = None
    html: bool = False
    encoding: str | None = None
    skip_bad: bool = False
    spool: SpillFile | None = None  # For streams that must be read twice.
    unpacking: Unpacking | None = None  # With it, compressed files are decompressed side by side.
    chunk: int | None = None  # Bytes to read at a time, if fewer than usual.
    on_idle: Callable[[], None] | None = None  # With one, pipes are read as a LiveInput.
    storing: bool = False  # Whether each document is stored as it comes, and may replace one.

    def option_for(self, name: str) -> str:
        """The option that names one of `extra_fields`, for messages."""
        return self.named_by.get(name, "keep")


class BadRecord(NamedTuple):
    """A record that cannot be read."""

    position: int  # How many of the batch's documents come before it.
    line: int  # From 0, in the batch.
    message: str


@dataclass
class Batch:
    """Consecutive documents. The texts last until the thread that made them makes another batch."""

    shard: "Shard"
    texts: Spans
    ids: FieldValues
    extra_values: list[FieldValues]  # For each of the shard's `extra_fields`.
    starts: Int64s  # With `ends`, where each record lies in its shard: in bytes, or in rows.
    ends: Int64s
    lines: int  # How many of the shard's lines, or rows, it takes up.
    problems: list[BadRecord] = field(default_factory=list)
    sets: bool = False  # Whether the texts are encoded sets.
    # For each document, a 63-bit hash of what a duplicate must share with it beside a similar text,
    # such as its `within` fields or a mail's attachments; or zero. Different salts never match.
    salts: Int64s | None = None
    # If it has the documents of several small shards: each of them, and its first document's place.
    joined: list[tuple["Shard", int]] = field(default_factory=list)
    chunk: Chunk | None = None  # Its records' bytes, from a ByteShard that `lends_chunks`.
    columns: Sequence[Spans] = ()  # With `by_column`: the values of each of the `text_fields`.
    within: Sequence[Spans] = ()  # With `any_column`: the values of each of the `within_fields`.

    @property
    def shards(self) -> Sequence[tuple["Shard", int]]:
        """Each shard that it is of, and the place of that shard's first document in it."""
        return self.joined or [(self.shard, 0)]

    def add_salts(self, salts: Int64s) -> None:
        self.salts = salts if self.salts is None else self.salts ^ salts

    def record_numbers(self) -> Int64s:
        """Each document's place among the batch's records, bad ones too, from 0."""
        places = np.arange(len(self.starts))
        return places + np.searchsorted([p.position for p in self.problems], places, "right")


def salt_of(*values: object) -> int:
    """One of Batch.salts, from some strings or bytes, or lists of them."""
    return int.from_bytes(hashlib.sha256(ascii(values).encode()).digest()[:8]) >> 1


Block = Callable[[], Batch]  # Records that have been read. Calling it decodes them, on any thread.


class CopiedTexts(NamedTuple):
    """The job's copy of a shard's texts. Both functions take ascending places in `keep`."""

    sizes: Callable[[Int64s], Int64s]  # In bytes.
    packed: Callable[[Int64s], Spans]  # With nothing between them.


class Selection(NamedTuple):
    """Which of a shard's records are to be written."""

    keep: Bools
    places: Callable[[slice], Int64s]  # [records, 2]: where some of them start and end.
    copied: CopiedTexts | None = None  # Given to a shard that `writes_copied_texts`.
    cuts: ShardCuts | None = None  # What the writers take out of the records' texts.
    # The values that the writers put in blank fields, by a record's place among the selected ones.
    fills: Mapping[int, Mapping[str, Any]] = {}

    def parts(self) -> Iterator[tuple[Int64s, Int64s]]:
        """The starts and ends of the kept records, some at a time."""
        for part in slices(len(self.keep)):
            places, keep = self.places(part), self.keep[part]
            yield places[:, 0][keep], places[:, 1][keep]

    def starts(self) -> list[int]:
        """Where each kept record starts: its row, in a format that counts rows."""
        return [start for starts, _ in self.parts() for start in starts.tolist()]


class Shard(ABC):
    """A sequence of records with one format and one set of fields.

    A format's subclass calls choose_fields() or fix_fields(), and gives blocks() and records().
    A row of formats.FORMATS names it.
    """

    unit = "line"  # What a message counts in.
    format = ""  # As `format` would name it.
    variant: object = None  # What else shards must share to be written as one file of the format.
    detail = ""  # How the file was understood, such as by which separator, for the summary.
    description = ""  # Instead of the format, its detail and the fields, where those are fixed.
    columns: Sequence[str] = ()  # All its fields, where the format declares them.
    known_fields: Sequence[str] = ()  # With `any_column`: all that were seen, nested ones too.
    has_header = True  # False for a table whose columns have only numbers.
    first_line = 0  # The lines before the first batch.
    first_number = 1  # The id of a first record that has none.
    id_type: Any = None  # The ids' Arrow type, where the format has types.
    chat_fields: Collection[str] = ()  # Those of the text fields that hold chats.
    warnings: Sequence[str] = ()  # About its fields. A job gives each once, however many shards do.
    losses: Sequence[str] = ()  # The sign that it is cut short, if `skip_bad` let that pass.
    uncompared: Mapping[str, int] = {}  # How many of each kind of thing it keeps without comparing.
    textless = 0  # How many of those count as blank documents, as scans do.
    has_whole_field = False  # Whether it has the field that the request's `whole_field` names.
    rereads = False  # Whether texts() works. If not, a job keeps a copy of the texts.
    writes_copied_texts = False  # Whether writing takes the text field from that copy.

    def __init__(self, name: str, request: ReadOptions) -> None:
        self.name, self.request = name, request
        self.text_fields: Sequence[str] = request.text
        self.id_field = request.id
        self.extra_fields: Sequence[str] = request.extra_fields
        self.within_fields: Sequence[str] = request.within
        self.relative = name  # Its place in a folder that mirrors the input.

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Read the shard once, and leave the decoding to whoever calls each block."""

    def read_if_small(self) -> bytes | None:
        """In place of blocks(): all its bytes, if it can share a batch with other shards."""
        return None

    def finish(self) -> None:  # noqa: B027
        """Make the checks that need every batch to have been decoded."""

    def texts(self, starts: Int64s, ends: Int64s) -> Spans:
        """The texts of some records again. They last as long as a batch's do."""
        raise AssertionError(f"{self.name} cannot be read again")

    def records(self, selection: Selection, pool: Pool) -> Iterator[Records]:
        """The selected records, some at a time, for writing in another format."""
        raise AssertionError(f"{self.name} cannot be written")

    def outline(self) -> "Shard":
        """What stands for a finished shard in summaries and tables, without holding its data."""
        return _Outline(self)

    @property
    def layout(self) -> object:
        """What shards must have in common to be written as one file of their own format."""
        return self.format, self.variant

    @property
    def fields(self) -> list[str]:
        """The fields to take from each record: the texts', then any id, `within` and extras."""
        optional = [self.id_field, *self.within_fields, *self.extra_fields]
        return [*self.text_fields, *(name for name in optional if name is not None)]

    def describe(self) -> str:
        """How the shard is read, for the summary."""
        format = f"{self.format} ({self.detail})" if self.detail else self.format
        where = listed(self.text_fields)
        if self.chat_fields:
            roles = " and ".join(self.request.roles)
            turns = f"the turns of {roles}" if roles else "every turn but the system's"
            return f"{format}, chats in {where} ({turns})"
        return self.description or f"{format}, text in {where}"

    def place(self, line: int) -> str:
        """How a message names a line, counted from 0 at the start of the first batch."""
        return f"{self.name}, {self.unit} {self.first_line + line + 1}"

    def choose_fields(self, sample: choosing.Sample, *, complete: bool) -> None:
        """Match the request with the fields at hand, of which `sample` has the first values.

        Unless they are `complete`, a field that is not among them may still come.
        """

        def find(option: str, wanted: str) -> str:
            found = find_field(wanted, sample)
            if found is None and complete:
                raise fields.no_such_field(self.name, option, wanted, sample)
            return found or wanted

        request = self.request
        if request.id or not complete:
            self.id_field = find("id", request.id or "id")
        else:
            self.id_field = find_field("id", sample)
        if request.whole_field and (whole := find_field(request.whole_field, sample)):
            self.extra_fields, self.has_whole_field = [whole] * len(request.extra_fields), True
        else:
            self.extra_fields = [
                find(request.option_for(name), name) for name in request.extra_fields
            ]
        self.within_fields = [find("within", name) for name in request.within]
        if len(request.text) + len(request.within) + len(request.extra_fields[1:]) > _MOST_FIELDS:
            raise UsageError(f"`text`, `within` and `keep` may name {_MOST_FIELDS} fields in all.")
        self.text_fields = [find("text", name) for name in request.text]
        if request.any_column:
            self.known_fields = list(sample)
        if request.by_column and not request.text:
            most = _MOST_FIELDS - len(request.within) - len(request.extra_fields[1:])
            taken = self.id_field, *self.within_fields
            self.text_fields = choosing.comparable_fields(self.name, sample, taken, most)
        candidates = sample
        if request.any_column:
            candidates = {n: sample[n] for n in sample if n not in self.within_fields} or sample
        self.text_fields = self.text_fields or [
            choosing.choose_text_field(
                self.name,
                candidates,
                self.id_field,
                sets=request.sets,
                wants_chat=bool(request.roles),
                any_column=request.any_column,
            )
        ]
        if not request.sets:
            self._recognise_chats(sample)

    def _recognise_chats(self, sample: choosing.Sample) -> None:
        """Note which text fields hold chats, and any warnings about them; and check `role`."""
        request = self.request
        self.chat_fields = [n for n in self.text_fields if choosing.holds_chats(sample.get(n, ()))]
        self.warnings = []
        if self.chat_fields or "." in "".join(self.text_fields):  # It may lie in a chat.
            self.warnings = choosing.chat_warnings(sample, self.text_fields, request.roles)
        if not request.text and not request.any_column:
            self.warnings += choosing.part_warnings(sample, self.text_fields[0])
        if self.chat_fields:
            self.rereads = False  # A copy of the texts is quicker than reading the turns again.
        if self.chat_fields and request.roles:
            sampled = (chat for name in self.chat_fields for chat in sample[name])
            choosing.check_roles(self.name, sampled, request.roles)
        elif request.roles and request.needs_chat:
            raise fields.FieldError(
                f"`role` is for chats, and {listed(self.text_fields)} in {self.name} holds none. "
                "Leave it out, or set `text` to the list of turns itself."
            )

    def fix_fields(self, description: str) -> None:
        """Settle the fields of a format that gives a text, an id and nothing else."""
        request = self.request
        for option, is_other in (
            ("text", request.text not in ((), ("text",))),
            ("id", request.id not in (None, "id")),
            *((request.option_for(name), True) for name in request.extra_fields),
            ("within", request.within),
            ("role", request.roles and request.needs_chat),
        ):
            if is_other:
                raise UsageError(
                    f"{self.name} is read as {self.format}, which has no fields for `{option}` "
                    "to name. Leave that out, or choose another `format`."
                )
        self.text_fields, self.id_field, self.description = ["text"], "id", description
        self.known_fields = self.text_fields

    def row_batch(self, columns: Sequence[FieldValues], first_row: int, **options: Any) -> Batch:
        """As batch(), for a format whose records are known by their row numbers."""
        rows = first_row + np.arange(len(columns[0].kinds))
        return self.batch(columns, rows, rows + 1, **options)

    def batch(
        self,
        columns: Sequence[FieldValues],
        starts: Int64s,
        ends: Int64s,
        *,
        passed_over: Sequence[int] | Int64s = (),
        errors: Mapping[int, str] = {},
        line_of: Callable[[int], int] = int,
    ) -> Batch:
        """Make documents of the rows of `columns`, which has a column for each of `fields`.

        Rows that are `passed_over` are no records, and `errors` has the cause for each broken row.
        ``line_of(i)`` is the line on which row i starts; one past the last, the count of lines.
        """
        count, sets = len(starts), self.request.sets
        named = zip(self.text_fields, columns, strict=False)
        parts = [self._as_texts(name, column) for name, column in named]
        ids = FieldValues.missing(count) if self.id_field is None else columns[len(parts)]
        extras = list(columns[len(columns) - len(self.extra_fields) :])
        if sets is None:
            sets = any((part.kinds == LIST).any() for part in parts)
        good = np.ones(count, bool)
        good[np.asarray(passed_over, int)] = False
        errors = {**self._wrong_kinds(parts, ids, good, sets), **errors}
        texts = _join([part.spans for part in parts], b"" if sets else b" ")
        within = self._within_values(columns, errors)
        if self.request.html and not sets:
            texts = _visible_texts(texts, errors)
        apart = [part.spans for part in parts] if self.request.by_column else []
        if self.request.html:
            apart = [_visible_texts(column, errors) for column in apart]
        problems = []
        if errors or len(passed_over):
            good[list(errors)] = False
            before = np.cumsum(good)
            problems = [BadRecord(int(before[i]), line_of(i), errors[i]) for i in sorted(errors)]
            texts, ids, extras = texts.take(good), ids.take(good), [e.take(good) for e in extras]
            starts, ends = starts[good], ends[good]
            within = [column.take(good) for column in within]
            apart = [column.take(good) for column in apart]
        ids, *extras = (FieldValues(each.spans.packed(), each.kinds) for each in (ids, *extras))
        lines = line_of(count)
        batch = Batch(self, texts, ids, extras, starts, ends, lines, problems, sets, columns=apart)
        if self.request.any_column:
            batch.within = within
        elif within:
            batch.salts = kernel.hash_spans(_join(within, b"\xfe")) & (2**63 - 1)
        return batch

    def _within_values(self, columns: Sequence[FieldValues], errors: dict[int, str]) -> list[Spans]:
        """The values of each of the `within` fields. A missing one counts as an empty one."""
        first = len(self.text_fields) if self.id_field is None else len(self.text_fields) + 1
        own = columns[first : first + len(self.within_fields)]
        for name, column in zip(self.within_fields, own, strict=True):
            cause = f"{name!r} holds nested values. Name one with `within`, as in {name}.NAME"
            errors.update(dict.fromkeys(np.flatnonzero(column.kinds == NESTED).tolist(), cause))
        return [column.spans for column in own]

    def _as_texts(self, name: str, column: FieldValues) -> FieldValues:
        """A text field's values with their lists joined, and any chats that strings spell read."""
        if name in self.chat_fields and len(rows := np.flatnonzero(column.kinds == STRING)):
            spelt = column.spans.take(rows).strings()
            column = column.replace(rows.tolist(), to_values(self.readable(name, s) for s in spelt))
        # In a program's own list of documents, a list is more likely a mistake than a text.
        sets = self.request.sets
        return column.flattened(sets=bool(sets), joins_lists=sets is False and bool(self.format))

    def readable(self, name: str, value: Any) -> Any:
        """A text field's value; but as one string if it is a chat, or a list of typed parts."""
        if self.request.sets:
            return value
        if name in self.chat_fields and isinstance(turns := chats.decoded(value), list):
            return chats.chat_text(turns, self.request.roles)
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            return chats.parts_text(value) or value
        return value

    def compared_text(self, record: Mapping[str, Any]) -> bytes:
        """What is compared of one of the records that records() gives."""
        values = (self.readable(name, lookup(record, name)) for name in self.text_fields)
        items = (to_value(value)[1].removesuffix(ITEM_END) for value in values)
        return b" ".join(items).replace(ITEM_END, b" ")

    def _wrong_kinds(
        self, texts: Sequence[FieldValues], ids: FieldValues, are_records: Bools, sets: bool
    ) -> dict[int, str]:
        """The cause for each row whose text or id is of a kind that will not do."""
        errors: dict[int, str] = {}

        def refuse(rows: Bools, cause: str) -> None:
            errors.update(dict.fromkeys(np.flatnonzero(rows).tolist(), cause))

        if self.request.storing:  # A wrong field must not turn stored documents into blanks.
            lacking = are_records & ~np.any([column.kinds for column in texts], axis=0)
            refuse(
                lacking, f"it has no field {listed(self.text_fields)}, and `text` names no other"
            )
        for name, column in zip(self.text_fields, texts, strict=True):
            if sets:
                wrong = (column.kinds > NULL) & (column.spans.sizes > 0) & (column.kinds != LIST)
                refuse(wrong, f"{name!r} is not a list, which `shingle` set needs")
            else:
                fix = "To compare lists, set `shingle` to set"
                refuse(column.kinds == LIST, f"{name!r} is a list, not text. {fix}")
            fix = f"Name one with `text`, as in {name}.NAME" if self.format else "Join them first"
            refuse(column.kinds == NESTED, f"{name!r} holds nested values. {fix}")
        if self.request.id is None:  # A field that merely happens to be called "id".
            ids.kinds[ids.kinds >= LIST] = MISSING
        else:
            fix = "Choose another with `id`"
            refuse(ids.kinds >= LIST, f"the id {self.id_field!r} is not a single value. {fix}")
        return errors


class _Outline(Shard):
    def __init__(self, shard: Shard) -> None:
        super().__init__(shard.name, shard.request)
        self.format, self.description = shard.format, shard.describe()
        self.first_number, self.uncompared = shard.first_number, shard.uncompared

    def blocks(self) -> Iterator[Block]:
        raise AssertionError(f"{self.name} cannot be read again")


def _visible_texts(pages: Spans, errors: dict[int, str]) -> Spans:
    """The text of each HTML page. One that cannot be read is blank, and is added to `errors`."""
    texts = [b""] * len(pages)
    for row, page in enumerate(pages.strings()):
        try:
            texts[row] = utf8(visible_text(page))
        except ValueError as error:
            errors.setdefault(row, str(error))
    return Spans.of(texts)


def _join(columns: Sequence[Spans], separator: bytes) -> Spans:
    """Each row's values as one text, with `separator` between them."""
    if len(columns) == 1:
        return columns[0]
    if all(column.data is columns[0].data for column in columns):
        starts, ends = [c.starts for c in columns], [c.ends for c in columns]
        spans = Spans(columns[0].data, np.concatenate(starts), np.concatenate(ends))
    else:
        spans = Spans.concatenate(columns)
    by_row = np.arange(len(spans)).reshape(len(columns), -1).T.ravel()
    return spans.take(by_row).joined(len(columns), separator)
