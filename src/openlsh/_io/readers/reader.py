"""Recognising each input's format, and opening it as a shard."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

from openlsh._base.errors import DataError
from openlsh._io.formats import BY_SUFFIX, FORMATS, UNSUPPORTED, conversion_advice
from openlsh._io.paths import Input
from openlsh._io.readers.json import JSON_START
from openlsh._io.readers.line_formats import TweetLine
from openlsh._io.readers.read_ahead import ReadAhead
from openlsh._io.readers.shard import Block, ReadOptions, Shard
from openlsh._io.streams.compression import plain_suffix
from openlsh._io.streams.live import LiveInput
from openlsh._io.streams.storage import InputFile
from openlsh._io.streams.stream import Damaged, Stream

Opener = Callable[[Stream, ReadOptions], Shard]

_MAGIC = [(name, re.compile(format.magic)) for name, format in FORMATS.items() if format.magic]
_UNSUPPORTED = [(re.compile(magic), what) for magic, what in UNSUPPORTED.items()]
# A first line that is a page of posts from X's API, or a message of its stream.
_TWEET_PAGE = re.compile(
    rb'\s*\{\s*"(?:data|statuses|includes|meta|errors)"\s*:(?=[^\n]*?"(?:full_)?text"\s*:)'
    rb'[^\n]*?"(?:__twarc|result_count|search_metadata|matching_rules|edit_history_tweet_ids)"\s*:'
)
# As WhatsApp writes them: "12/03/2024, 10:00 - Ann: " or "[12/03/24, 10:00:00] Ann: ".
_MESSENGER_LINE = re.compile(
    rb"[^\n\d]{0,4}\d\d?[./]\d\d?[./]\d{2,4}, \d\d?:\d\d[^\n]{0,12}?(?: - |\] )"
)
_JSON_AFTER_A_LINE = re.compile(rb'\s*+[^\n]*+\n\s*+(\[\s*+)?\{\s*+"[^"\n]*+"\s*+:')


class Reader:
    """Opens inputs in turn as shards. It has read `done` bytes of `total`, if that is known."""

    def __init__(
        self, inputs: Sequence[Input], request: ReadOptions, open_shard: Opener | None = None
    ) -> None:
        """`open_shard` makes the shards, if they are not to be read for their texts."""
        self._inputs, self._request = inputs, request
        self._open_shard = open_shard or _open_shard
        known = all(source.regular for source in inputs)
        self.total = sum(source.size for source in inputs) if known else None
        self._finished = 0  # Bytes of the shards before the open one.
        self._tell: Callable[[], int] | None = None  # Gives the bytes read of the open shard.

    @property
    def done(self) -> int:
        return self._finished + (self._tell() if self._tell else 0)

    def __iter__(self) -> Iterator[Shard]:
        """The shards. Each can be read until the next is asked for."""
        ahead = ReadAhead(self._inputs, self._request.unpacking, skip_bad=self._request.skip_bad)
        try:
            yield from self._shards(ahead)
        finally:
            self._tell = None  # Its file is closed.
            ahead.close()

    def _shards(self, ahead: ReadAhead) -> Iterator[Shard]:
        self._finished, root, request = 0, mirror_root(self._inputs), self._request
        for are_documents, sources in groupby(self._inputs, lambda source: source.is_document):
            if are_documents:
                from openlsh._io.readers.files import FilesShard

                files = FilesShard(list(sources), request)
                self._tell = files.tell
                yield files
                self._finished, self._tell = self.done, None
                continue
            for source in sources:
                with _open(source, ahead) as (raw, file):
                    self._tell = raw.tell if file else None
                    if request.on_idle and not source.regular:
                        raw = LiveInput(raw, request.on_idle)
                    stream = Stream(
                        source.name,
                        raw,
                        file,
                        request.spool,
                        request.encoding,
                        skip_bad=request.skip_bad,
                    )
                    if source.is_cut:
                        stream.cut_short("its archive ends within it, and any later files are lost")
                    shard = _open_unless_lost(self._open_shard, stream, request)
                    shard.losses = stream.losses
                    shard.relative = source.path_below(root)
                    yield shard
                    stream.close()
                    self._finished, self._tell = self._finished + source.size, None
        for name in filter(None, dict.fromkeys(source.cut_archive for source in self._inputs)):
            lost = LostShard(name, request)
            lost.losses = ["its tar file never ends"]
            yield lost


def _open(source: Input, ahead: ReadAhead) -> AbstractContextManager[tuple[Any, InputFile | None]]:
    """As ``source.open()``, by the quickest way for a file of its size."""
    if small := source.read_if_small():
        return nullcontext((io.BytesIO(small.content), small.file))
    return ahead.open(source)


class LostShard(Shard):
    """Stands for what is lost of a file that is cut short, where no other shard can tell of it."""

    description = "a file that is cut short"

    def blocks(self) -> Iterator[Block]:
        return iter(())


def mirror_root(inputs: Sequence[Input]) -> Path:
    """The deepest folder that holds all the inputs, from which an output folder mirrors them."""
    return Path(os.path.commonpath({source.root for source in inputs}))


def _open_unless_lost(open_shard: Opener, stream: Stream, request: ReadOptions) -> Shard:
    try:
        return open_shard(stream, request)
    except DataError as error:
        if request.skip_bad and isinstance(error, Damaged):  # As Parquet is, without its footer.
            stream.cut_short("none of it can be read without its end")
        if not stream.losses or not (stream.fits_head or isinstance(error, Damaged)):
            raise
        return LostShard(stream.name, request)


def _open_shard(stream: Stream, request: ReadOptions) -> Shard:
    format = request.format or _recognise(stream, request)
    if not isinstance(format, str):
        from openlsh._io.readers.lines import LineFormatShard, TweetShard

        return (TweetShard if format is TweetLine else LineFormatShard)(stream, request)
    return _shard_class(FORMATS[format].shard)(stream, request, **FORMATS[format].options)


@cache
def _shard_class(module_and_name: str) -> Callable[..., Shard]:
    module, name = module_and_name.split(":")
    shard_class: Callable[..., Shard] = getattr(import_module(f"{__package__}.{module}"), name)
    return shard_class


def _recognise(stream: Stream, request: ReadOptions) -> Any:
    """The format: by the content where that is certain, then by the name, then by a guess."""
    named = BY_SUFFIX.get(plain_suffix(stream.name))
    if advice := conversion_advice(stream.name, stream.raw_head):
        raise DataError(f"{stream.name} is {advice}.")
    for name, magic in _MAGIC:
        if magic.match(stream.raw_head):
            return name
    if named in ("xlsx", "ods") and stream.raw_head.startswith(b"PK\x03\x04"):
        return named  # Whatever its first member.
    for magic, what in _UNSUPPORTED:
        if magic.match(stream.raw_head):
            raise DataError(f"{stream.name} is {what}.")
    head = stream.head()
    if named == "xls":  # Many programs export text under this name, as Excel opens that too.
        if head.lstrip().startswith((b"<", b"MIME-Version:")):
            raise DataError(f"{stream.name} is HTML or XML. Open it, and save it as .xlsx or CSV.")
        named = "tsv"
    if re.match(rb"\s*window\.YTD\.", head):
        return TweetLine
    names_fields = request.text or request.id or request.extra_fields
    if named in (None, "json", "jsonl") and not names_fields and _TWEET_PAGE.match(head):
        return TweetLine
    if named not in (None, "lines"):  # A .txt may hold anything.
        return named
    if head[:4096].count(0) > 8:
        raise DataError(f"{stream.name} is not text. If it is, give its `encoding` or `format`.")
    if _MESSENGER_LINE.match(head):
        raise DataError(
            f"{stream.name} is a messenger's export, in which a line has a time and a sender and a "
            "message may take several. Convert it to CSV with a column of messages. To compare "
            "its lines as they are, set `format` to lines."
        )
    if not head.strip() and not named:
        return "jsonl"
    first = head.lstrip().partition(b"\n")[0].rstrip()
    if JSON_START.match(head) and (not named or first.endswith((b"}", b"{", b"[", b"]"))):
        return "json"
    if not named and _JSON_AFTER_A_LINE.match(head):  # Which is then reported, not compared.
        return "jsonl"
    return _table_or_lines(stream, request, named)


def _table_or_lines(stream: Stream, request: ReadOptions, named: str | None) -> str:
    """The format of a text that is no JSON, and whose name says no more than `named`."""
    from openlsh._io.readers.csv import REGULAR, find_dialect
    from openlsh._io.readers.header import HAS_TEXT_NAME

    # Excel's "Text" and "Unicode Text" are tables in a .txt; prose with commas is not.
    dialect = find_dialect(stream, request, tabs=True)
    in_columns = dialect.width > 1 and dialect.regularity >= REGULAR
    by_names = dialect.names and (in_columns or (dialect.names == HAS_TEXT_NAME and not named))
    by_tabs = in_columns and dialect.separator == b"\t" and not dialect.header
    if request.on_idle and request.text and not (named or by_names or by_tabs):
        return "jsonl"  # A live stream that opens with a greeting. It cannot be looked into.
    return "csv" if by_names or by_tabs or request.text not in ((), ("text",)) else "lines"
