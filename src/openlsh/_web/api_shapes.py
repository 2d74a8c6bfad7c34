"""The JSON of the API's requests and responses. Names and docstrings appear in /openapi.json."""

import re
from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

MOST_IN_BULK = 1000  # Documents or texts.
MOST_COUNTED = 1000  # Matches beyond an add's limit.
_SURROGATE = re.compile("[\ud800-\udfff]")


def mended(text: str) -> str:
    """Return a string with U+FFFD for each lone surrogate, as in a post cut within an emoji."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.translate(dict.fromkeys(range(0xD800, 0xE000), 0xFFFD))


def _text(value: Any) -> Any:
    """Return a text as UTF-8, or a set. Pydantic would keep errors for each wrong item."""
    if type(value) is not list:
        if value is None:
            return None
        if type(value) is str:
            return mended(value).encode()  # One emoji makes a whole string four times as large.
        raise ValueError("Input should be a string, or a list for a set")
    for place, item in enumerate(value):
        if type(item) is str:
            value[place] = mended(item)
        elif type(item) is not int:
            raise ValueError(f"A set's items are strings or integers, but item {place:,} is not")
    return value


_Stored = str | list[str]
_Text = Annotated[
    Any,
    PlainValidator(_text, json_schema_input_type=str | list[str | int] | None),
    Field(description="A list of items where the matrix's shingle is set. Null is a blank."),
]
_Limit = Annotated[int, Field(ge=0, le=2**31)]
_Threshold = Annotated[float, Field(ge=0.1, le=1)]
_Names = Annotated[list[str], Field(max_length=100, fail_fast=True)]
_IN_BULK = Field(max_length=MOST_IN_BULK, fail_fast=True)


def _optional(description: str) -> Any:
    """A field of an answer that may be left out."""
    return Field(default_factory=lambda: None, description=description)


class _Strict(BaseModel):
    """A request, which may hold no unknown field and no value of another type."""

    model_config = ConfigDict(extra="forbid", strict=True)


class NewMatrix(_Strict):
    """A setting that is left out is the stored one, or for a new matrix the default."""

    threshold: _Threshold | None = Field(None, examples=[0.8])
    shingle: str | None = Field(
        None, pattern="^(set|(char|word|token):[0-9]+)$", examples=["char:4"]
    )
    recall: float | None = Field(None, gt=0, le=1)
    bands: int | None = Field(None, ge=1, le=8192)
    rows: int | None = Field(None, ge=1, le=8192)
    seed: int | None = Field(None, ge=0)
    keep_signatures: bool | None = None
    ignore: str | _Names | None = Field(
        None, description="What to leave out of the comparison.", examples=[["urls", "mentions"]]
    )
    ttl: str | float | None = Field(
        None, description="How long a document lasts: an age, or seconds.", examples=["7d"]
    )


class BulkDocument(_Strict):
    id: str | int | None = Field(None, description="Replaces that document. By default, a new id.")
    text: _Text
    time: str | int | float | None = Field(
        None,
        description="When it happened, in ISO 8601 or as a Unix time. By default, now.",
        examples=["2026-12-01T08:00:00Z"],
    )
    meta: dict[str, Any] | None = Field(
        None, description="Up to 4,096 bytes, which its matches carry.", examples=[{"author": 7}]
    )


class NewDocument(BulkDocument):
    limit: _Limit | None = Field(10, description="Stop at this many matches. Null means all.")


class NewDocuments(_Strict):
    documents: Annotated[list[BulkDocument], _IN_BULK]
    limit: _Limit | None = Field(10, description="For each document. Null means all.")


class Question(_Strict):
    text: _Text
    threshold: _Threshold | None = Field(None, description="Stricter than the matrix's own.")
    limit: _Limit | None = Field(None, description="Only this many of the best.")


class Questions(_Strict):
    texts: Annotated[list[_Text], _IN_BULK]
    threshold: _Threshold | None = Field(None, description="Stricter than the matrix's own.")
    limit: _Limit | None = Field(None, description="Only this many of the best, for each text.")


class Options(BaseModel):
    """The parameters in a request's query."""


class DropOptions(Options):
    confirm: str = Field("", description="The matrix's name again. It is required.")


class GroupOptions(Options):
    since: str | None = Field(
        None, description="An age, a time in ISO 8601 or a Unix time.", examples=["1h"]
    )
    min_size: int = Field(2, ge=1, le=2**31, description="Only groups of at least this size.")
    distinct: str | None = Field(
        None, description="A field of the meta, whose different values are a group's size."
    )


class MatrixInfo(BaseModel):
    name: str
    documents: int
    threshold: float
    shingle: str
    recall: float
    bands: int
    rows: int
    seed: int
    keep_signatures: bool
    ignore: list[str] = _optional("Only if it is set.")
    ttl: float = _optional("In seconds, and only if it is set.")


class MatrixNames(BaseModel):
    names: list[str]


class Match(BaseModel):
    id: str
    similarity: float = Field(description="The exact Jaccard similarity.")
    time: datetime = _optional("Only if the document was given a time or a meta.")
    meta: dict[str, Any] = _optional("Likewise.")


class Matches(BaseModel):
    matches: list[Match] = Field(description="The best first.")
    truncated: bool = Field(description="Whether there are more, which the limit left out.")


class Added(Matches):
    id: str
    more: int = _optional(f"If truncated: how many more there are, up to {MOST_COUNTED:,}.")


class BulkAdded(BaseModel):
    results: list[Added] = Field(description="For each document, in order.")


class BulkMatches(BaseModel):
    results: list[Matches] = Field(description="For each text, in order.")


class Document(BaseModel):
    id: str
    text: _Stored
    buckets: list[str] = Field(description="63-bit numbers, as strings so that none is rounded.")
    signature: list[int] | None
    added_at: datetime
    time: datetime = _optional("Only if it was given a time or a meta.")
    meta: dict[str, Any] = _optional("Likewise.")


class Group(BaseModel):
    group: int
    ids: list[str]
    size: int = _optional("What min_size counts. This and the rest need since or distinct.")
    first_time: datetime = _optional("The time of its earliest document.")
    last_time: datetime = _optional("The time of its latest document.")
    text: _Stored | None = _optional("The earliest one's, or null if that has just been removed.")


class Groups(BaseModel):
    groups: list[Group]


class Problem(BaseModel):
    detail: str
