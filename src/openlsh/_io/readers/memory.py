"""Documents that a program holds in Python objects."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from openlsh._base.errors import UsageError, listed, warn
from openlsh._io.formats import BY_SUFFIX
from openlsh._io.readers.fields import FieldValues
from openlsh._io.readers.shard import Batch, Block, ReadOptions, Shard
from openlsh._io.readers.values import ABSENT, COLLECTIONS, PlaceholderId, to_values
from openlsh._io.streams.compression import plain_suffix
from openlsh._io.streams.stream import CHUNK

_MOST_ROWS = 8192  # In a batch.
_DOCUMENTS = (str, bytes, *COLLECTIONS)


def is_table(documents: Any) -> bool:
    """Whether an object has rows and named columns. A mapping of tables is none."""
    has_columns = any(hasattr(type(documents), n) for n in ("columns", "column_names", "schema"))
    return has_columns and not isinstance(documents, Mapping)


class MemoryShard(Shard):
    """Texts or sets, alone or after their ids, or a mapping from ids to them."""

    unit, first_number = "item", 0

    def __init__(self, name: str, documents: Any, request: ReadOptions) -> None:
        super().__init__(name, request)
        if isinstance(documents, str | bytes | os.PathLike) or not isinstance(documents, Iterable):
            raise UsageError(
                f"{name} must be many documents, not one {type(documents).__name__}. "
                "Pass a list of texts, or openlsh.read(path) for a file."
            )
        if isinstance(documents, Mapping) and is_table(next(iter(documents.values()), None)):
            raise UsageError(
                f"{name} holds several tables: {listed(map(str, documents))}. Pass one of them, "
                f"as in {name}[{next(iter(documents))!r}], and perhaps another as `against`."
            )
        if request.named_by:
            raise UsageError(
                f"`{next(iter(request.named_by.values()))}` can name a field only of a table, such "
                "as a DataFrame, or of files from openlsh.read()."
            )
        if request.extra_fields:
            raise UsageError(
                "`keep` can name a field only of a table, or of files from openlsh.read(). Sort "
                'the documents, best first, and keep "first".'
            )
        if request.text or request.id or request.roles or request.within:
            raise UsageError(
                f"`text`, `id`, `role` and `within` name the fields of a table, and {name} is a "
                f"{type(documents).__name__}. Leave them out, or pass a table such as a DataFrame."
            )
        if isinstance(documents, list | tuple) and documents and all(map(_is_file, documents)):
            warn(
                f"{name} holds the names of files, and those names are compared. For what is in "
                "the files, pass openlsh.read(paths)."
            )
        self.text_fields, self.id_field = ["document"], "id"
        self._documents: Any = documents
        if hasattr(type(documents), "_ids_and_texts"):  # Iterating over a Matrix gives only ids.
            self._documents = self._documents._ids_and_texts()

    def place(self, line: int) -> str:
        return f"{self.name}[{line}]"

    def blocks(self) -> Iterator[Block]:
        if (column := _arrow_column(self._documents)) is None:
            return self._python_blocks()
        from openlsh._io.readers.arrow import size_of

        step = max(min(CHUNK * len(column) // (size_of(column) + 1), 4 * _MOST_ROWS), 1)
        starts = range(0, len(column), step)
        return (partial(self._decode_arrow, start, column.slice(start, step)) for start in starts)

    def _decode_arrow(self, start: int, column: Any) -> Batch:
        from openlsh._io.readers.arrow import arrow_values

        return self.row_batch([arrow_values(column), FieldValues.missing(len(column))], start)

    def _python_blocks(self) -> Iterator[Block]:
        ids: list[Any] = []
        texts: list[Any] = []
        start = size = 0
        for key, text in self._pairs():
            ids.append(key)
            texts.append(text)
            size += len(text) if isinstance(text, str) else 1
            if size > CHUNK or len(texts) == _MOST_ROWS:
                yield self._block(start, ids, texts)
                ids, texts, start, size = [], [], start + len(texts), 0
        if texts:
            yield self._block(start, ids, texts)

    def _pairs(self) -> Iterator[tuple[Any, Any]]:
        """Each document after its id, which may be ABSENT."""
        if isinstance(self._documents, Mapping):
            yield from self._documents.items()
            return
        for item in self._documents:
            if type(item) is str:
                yield ABSENT, item
            elif type(item) is tuple and len(item) == 2 and not self.request.sets:
                yield item  # The usual pair, spared the slow tests below.
            elif isinstance(item, Mapping):
                raise UsageError(
                    f"{self.name} holds dictionaries. Pass them as a table, such as "
                    'pandas.DataFrame(rows), or as pairs: ((r["id"], r["text"]) for r in rows).'
                )
            elif isinstance(item, Iterable | os.PathLike) and not isinstance(item, _DOCUMENTS):
                raise UsageError(
                    f"{self.name} holds a {type(item).__name__}, which is no document. Join "
                    "columns with itertools.chain(a, b), and files with openlsh.read([a, b]). "
                    "A list of several references holds only tables, columns and read() results."
                )
            elif self._is_pair(item):
                yield item[0], item[1]
            else:
                yield ABSENT, item

    def _is_pair(self, item: Any) -> bool:
        """Whether an item is an id and a document, rather than a set of two."""
        if not isinstance(item, tuple | list) or len(item) != 2:
            return False
        if self.request.sets:
            return isinstance(item[1], COLLECTIONS) or (item[1] is None and type(item) is tuple)
        return not isinstance(item[1], COLLECTIONS) or isinstance(item, tuple)

    def _block(self, start: int, ids: list[Any], texts: list[Any]) -> Block:
        """A block that is encoded at once: that needs the GIL, and the objects may be reused."""
        if set(map(type, ids)) in ({int}, {str}):
            return partial(self.row_batch, [to_values(texts), to_values(ids)], start)
        if self.request.storing:
            ids = [ABSENT if isinstance(key, PlaceholderId) else key for key in ids]
        if all(key is ABSENT for key in ids):
            keys = FieldValues.missing(len(ids))
        else:
            keys = to_values(str(key) if isinstance(key, COLLECTIONS) else key for key in ids)
        return partial(self.row_batch, [to_values(texts), keys], start)


def _is_file(item: object) -> bool:
    return isinstance(item, str) and plain_suffix(item[-20:]) in BY_SUFFIX and os.path.isfile(item)  # noqa: PTH113


def _arrow_column(documents: Any) -> Any:
    """A pandas, Polars or Arrow column without a Python object for each value, if Arrow can."""
    is_chunked = hasattr(documents, "__arrow_c_stream__")
    if not is_chunked and not hasattr(documents, "__arrow_c_array__"):
        return None
    import pyarrow as pa

    try:
        return pa.chunked_array(documents if is_chunked else [documents])
    except (pa.ArrowException, UnicodeError, OverflowError):  # Mixed types, or half an emoji.
        return None
