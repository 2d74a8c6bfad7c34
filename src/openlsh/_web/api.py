"""The JSON API: a Matrix's methods over HTTP. The routes' docstrings appear in /openapi.json."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import orjson
from starlette.exceptions import HTTPException

from openlsh._base.errors import UsageError
from openlsh._engine.resources import Resources
from openlsh._engine.spill.budget import MemoryBudget
from openlsh._jobs.matrix.documents import Arrival, check_id, encode_meta, unique_token
from openlsh._jobs.matrix.groups import Group, GroupFilter, each_group
from openlsh._jobs.matrix.matches import Match, Matches
from openlsh._jobs.matrix.matrix import Matrix, UnknownIdError, UnknownMatrixError
from openlsh._jobs.matrix.rows import Codec
from openlsh._jobs.matrix.settings import Settings
from openlsh._jobs.matrix.times import as_datetime, document_time
from openlsh._web import api_shapes as shapes
from openlsh._web.bounded import BoundedCodec
from openlsh._web.matrices import Matrices
from openlsh._web.routes import Call, Route, as_json

T = TypeVar("T")

_GROUPS_MEMORY = 240_000_000  # Bytes, as the engine counts them. It spills the rest to disk.
_SHARED_LIMIT = 100  # Adds with a greater one are not run together, as they would share their room.
_WRITTEN_AT_ONCE, _LONG_TEXT = 200, 64 << 10  # Items of a list; and bytes of JSON.


def list_matrices(matrices: Matrices, call: Call) -> None:
    call.write({"names": sorted(matrices.store.names())})


def create_matrix(matrices: Matrices, call: Call) -> None:
    """Make a matrix, or check that the one of this name has these settings."""
    call.write(_info(matrices.create(call.name, call.given().model_dump())))


def get_matrix(matrices: Matrices, call: Call) -> None:
    call.write(_info(matrices.open(call.name)))


def drop_matrix(matrices: Matrices, call: Call) -> None:
    """Delete a matrix and all its documents. Stop its writers first."""
    # Clients shorten /NAME/documents/.. to /NAME, so removing a document must not be enough.
    if call.options().confirm != call.name:
        raise HTTPException(422, f"To drop the matrix, give its name again: ?confirm={call.name}")
    matrices.drop(call.name)


def add(matrices: Matrices, call: Call) -> None:
    """Store a document, and get its matches. A missing matrix is made, with char:4 at 0.8, unless
    the server has OPENLSH_AUTO_CREATE=false."""
    document = call.given()
    key = _id(call, document)
    [matches] = _store(matrices, call.name, [key], [document], document.limit)
    _write_matches(call, matches, key)


def _add_together(matrices: Matrices, calls: Sequence[Call]) -> None:
    by_limit = defaultdict(list)
    for call in calls:
        with suppress(HTTPException, UsageError):
            document = call.given()
            by_limit[document.limit].append((call, _id(call, document), document))
    for limit, adds in by_limit.items():
        if limit is not None and limit <= _SHARED_LIMIT:
            its_calls, ids, documents = zip(*adds, strict=True)
            found = _store(matrices, calls[0].name, ids, documents, limit)
            for call, key, matches in zip(its_calls, ids, found, strict=True):
                with _whole_answer(call):
                    _write_matches(call, matches, key)


def add_many(matrices: Matrices, call: Call) -> None:
    """Store documents, and get each one's matches among those before it. If one is refused, none
    is stored."""
    given = call.given()
    ids = _each(_given_or_new_id, "documents", given.documents)
    found = _store(matrices, call.name, ids, given.documents, given.limit, within="documents")
    _write_results(call, iter(found), ids)


def query(matrices: Matrices, call: Call) -> None:
    """Get a text's matches without storing it."""
    asked = call.given()
    matrix = matrices.open(call.name)
    _write_matches(call, matrix.query(asked.text, threshold=asked.threshold, limit=asked.limit))


def _query_together(matrices: Matrices, calls: Sequence[Call]) -> None:
    matrix, by_options = matrices.open(calls[0].name), defaultdict(list)
    for call in calls:
        with suppress(HTTPException, UsageError):
            asked = call.given()
            by_options[asked.threshold, asked.limit].append(
                (call, matrix._codec.encode(asked.text))
            )
    for options, queries in by_options.items():
        found = matrix._query([text for _, text in queries], *options)
        for call, _ in queries:
            with _whole_answer(call):
                _write_matches(call, next(found))


def query_many(matrices: Matrices, call: Call) -> None:
    """Get each text's matches without storing it."""
    asked = call.given()
    matrix = matrices.open(call.name)
    texts = _each(matrix._codec.encode, "texts", asked.texts)
    asked.texts.clear()
    _write_results(call, matrix._query(texts, asked.threshold, asked.limit), [None] * len(texts))


def get_document(matrices: Matrices, call: Call) -> None:
    row = matrices.open(call.name)[call.id]
    document = {
        "id": row.id,
        "text": _shown(row.text),
        "buckets": list(map(str, row.buckets)),
        "signature": None if row.signature is None else row.signature.tolist(),
        "added_at": row.added_at,
    }
    if row.meta or row.time != row.added_at:
        document |= {"time": row.time, "meta": row.meta}
    call.write(document)


def remove(matrices: Matrices, call: Call) -> None:
    if not matrices.open(call.name).remove(call.id):
        raise UnknownIdError(call.id)


def groups(matrices: Matrices, call: Call) -> None:
    """The documents that chains of matches connect. Without `since`, this reads the whole matrix.

    With `since` or `distinct` the largest group comes first.
    """
    options = call.options()
    wanted = GroupFilter.of(options.since, options.min_size, options.distinct)
    matrix = matrices.open(call.name)
    text = bytearray(b'{"groups":[')
    with Resources(1, budget=MemoryBudget(_GROUPS_MEMORY)) as resources:
        found = each_group(matrix._rows(wanted.since or 0), matrix._codec, wanted, resources)
        for number, group in enumerate(found, 1):
            text += b'%s{"group":%d,"ids":' % (b"," if number > 1 else b"", number)
            _append_list(text, call, group.ids, str)
            if wanted.is_for_campaigns:
                text += b"," + as_json(_details(matrix, group))[1:-1]
            text += b"}"
    call.answer.write(text + b"]}")


def _details(matrix: Matrix, group: Group) -> dict[str, Any]:
    first, codec = min(group.times), matrix._codec
    rows = matrix._rows_of([group.ids[group.times.index(first)]])
    return {
        "size": group.size,
        "first_time": as_datetime(first),
        "last_time": as_datetime(max(group.times)),
        "text": next((_shown(codec.document(codec.text(row))) for row in rows), None),
    }


def _info(matrix: Matrix) -> dict[str, Any]:
    """`ignore` and `ttl` appear only if they are set."""
    settings = matrix.settings
    unset = {name for name in ("ignore", "ttl") if not settings[name]}
    shown = {name: value for name, value in settings.items() if name not in unset}
    return {"name": matrix.name, "documents": len(matrix)} | shown


def _shown(text: str | set[str]) -> str | list[str]:
    return shapes.mended(text) if isinstance(text, str) else sorted(map(shapes.mended, text))


def _given_or_new_id(document: shapes.BulkDocument) -> str:
    return unique_token() + unique_token() if document.id is None else check_id(document.id)


def _id(call: Call, document: shapes.NewDocument) -> str:
    """The document's id. A call that is run again keeps the one that it was given."""
    call.id = call.id or _given_or_new_id(document)
    return call.id


def _each(check: Callable[..., T], within: str | None, *lists: Iterable[Any]) -> list[T]:
    """As map(), but an error names its item's place in the field `within`, if there is one."""
    checked: list[T] = []
    try:
        for items in zip(*lists, strict=True):
            checked.append(check(*items))
    except UsageError as error:
        if within is None:
            raise
        raise UsageError(f"body.{within}.{len(checked)}: {error}") from None
    return checked


@contextmanager
def _whole_answer(call: Call) -> Iterator[None]:
    try:
        yield
    except Exception:
        call.answer.close()
        raise


def _store(
    matrices: Matrices,
    name: str,
    ids: Sequence[str],
    documents: Sequence[shapes.BulkDocument],
    limit: int | None,
    within: str | None = None,
) -> list[Matches]:
    """Check all the documents, then store them, and return each one's matches."""

    def checked(codec: Codec) -> list[Arrival]:
        def arrival(key: str, document: shapes.BulkDocument) -> Arrival:
            time = None if document.time is None else document_time(document.time)
            return key, codec.encode(document.text), time, encode_meta(document.meta)

        return _each(arrival, within, ids, documents)

    def work(matrix: Matrix) -> list[Matches]:
        return matrix._add(checked(matrix._codec), limit)[0]

    while True:
        try:
            return matrices.write(name, work, ids)
        except UnknownMatrixError:
            if not matrices.auto_create:
                raise
        checked(BoundedCodec(Settings.of({})))  # A request that is refused must make no matrix.
        matrices.create(name, {})


def _write_results(call: Call, found: Iterator[Matches], ids: Sequence[str | None]) -> None:
    """No name holds one item's matches while the next one's are found."""
    text = bytearray(b'{"results":[')
    for place, key in enumerate(ids):
        if place:
            text += b","
        _append_matches(text, call, next(found), key)
    call.answer.write(text + b"]}")


def _write_matches(call: Call, matches: Matches, key: str | None = None) -> None:
    _append_matches(text := bytearray(), call, matches, key)
    call.answer.write(text)


def _append_matches(text: bytearray, call: Call, matches: Matches, key: str | None) -> None:
    """Append the JSON for a query, or for the document that was added as `key`."""
    rest: dict[str, Any] = {"truncated": matches.truncated}
    if key is not None:
        rest["id"] = key
        if matches.truncated:
            rest["more"] = matches._count_more(shapes.MOST_COUNTED)
    text += b'{"matches":'
    _append_list(text, call, matches, _match)
    text += b"," + as_json(rest)[1:]
    call.counts["texts_queried" if key is None else "documents_added"] += 1
    if matches or matches.truncated:
        call.counts["texts_matched"] += 1


def _append_list(text: bytearray, call: Call, items: list[T], shown: Callable[[T], Any]) -> None:
    """Append a list as JSON. Whenever `text` has grown long, it is moved to the answer."""
    text += b"["
    for start in range(0, len(items), _WRITTEN_AT_ONCE):
        if start:
            text += b","
        text += as_json([*map(shown, items[start : start + _WRITTEN_AT_ONCE])])[1:-1]
        if len(text) > _LONG_TEXT:
            call.answer.write(text)
            text.clear()
    text += b"]"


def _match(match: Match) -> dict[str, Any]:
    shown: dict[str, Any] = {"id": match.id, "similarity": match.similarity}
    if match._has_details:
        shown |= {"time": match.time, "meta": orjson.Fragment(match._meta or b"{}")}
    return shown


ROUTES = (
    Route("GET", "", list_matrices, gives=shapes.MatrixNames),
    Route("PUT", "/{name}", create_matrix, shapes.NewMatrix, gives=shapes.MatrixInfo, writes=True),
    Route("GET", "/{name}", get_matrix, gives=shapes.MatrixInfo),
    Route("DELETE", "/{name}", drop_matrix, options=shapes.DropOptions, writes=True),
    Route(
        "POST",
        "/{name}/documents",
        add,
        shapes.NewDocument,
        gives=shapes.Added,
        writes=True,
        together=_add_together,
    ),
    Route(
        "POST",
        "/{name}/query",
        query,
        shapes.Question,
        gives=shapes.Matches,
        together=_query_together,
    ),
    Route(
        "POST",
        "/{name}/bulk/documents",
        add_many,
        shapes.NewDocuments,
        gives=shapes.BulkAdded,
        writes=True,
    ),
    Route("POST", "/{name}/bulk/query", query_many, shapes.Questions, gives=shapes.BulkMatches),
    Route("GET", "/{name}/documents/{id}", get_document, gives=shapes.Document),
    Route("DELETE", "/{name}/documents/{id}", remove, writes=True),
    Route(
        "GET",
        "/{name}/groups",
        groups,
        options=shapes.GroupOptions,
        gives=shapes.Groups,
        is_large=True,
    ),
)
