"""The read stage: a job's documents as the DataFrames that the later stages share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, LongType, StructField

from openlsh._base.errors import warn
from openlsh._base.native import kernel
from openlsh._families.minhash import shingles
from openlsh._families.minhash.shingles import AUTO_LENGTH, AUTO_SAMPLE, LengthTally, Shingle
from openlsh._io.ids import IdKinds, warn_of_repeated_ids
from openlsh._io.readers.fields import LIST, FieldValues
from openlsh._io.readers.scan import refuse_if_all_bad
from openlsh._io.readers.shard import Batch
from openlsh._jobs.common.ranking import rank_values
from openlsh._jobs.text.settings import Settings
from openlsh._jobs.text.sketching import NO_REFERENCE

REFERENCE = 1 << 62  # The reference's rows start here, and the input's are below.


class Content(NamedTuple):
    """What a job keeps of each document that it reads."""

    fields: list[StructField]
    columns: Callable[[Batch], dict[str, Any]]  # Those fields of a batch. It runs on executors.
    sets: bool = False  # Whether the texts are read as sets.


def text_content(settings: Settings) -> Content:
    """``text``, ``length`` and ``score``, for comparing whole texts. A blank's length is zero."""
    kinds = {"text": BinaryType(), "length": LongType(), "score": BinaryType()}
    fields = [StructField(name, kind) for name, kind in kinds.items()]
    return Content(fields, partial(_text_columns, settings), settings.sets)


def _text_columns(settings: Settings, batch: Batch) -> dict[str, Any]:
    texts = batch.texts
    scores = batch.extra_values[0] if batch.extra_values else FieldValues.missing(len(texts))
    if settings.keep.field:  # Refuses lists and objects, while they can still be told from text.
        nested = scores.take(scores.kinds >= LIST)
        rank_values(settings.keep.field, lambda: [nested], semicolons=False)
    lengths = (
        texts.sizes if settings.sets else kernel.normalized_lengths(settings.ignore.apply(texts))
    )
    return {"text": texts, "length": lengths, "score": scores.spans}


class Side(NamedTuple):
    """The input or the reference, as it was read.

    The frame has the fields of a Content; ``row``, which is distinct and ascends in input order,
    perhaps with gaps; and ``id`` and ``index``, which are what the results call a document.
    """

    frame: DataFrame
    ids_may_repeat: bool
    # The rest is known only of files.
    skipped: int = 0
    record_bytes: int = 0
    id_kinds: Sequence[IdKinds] = ()  # Empty if there is no document.
    id_type: Any = None  # The ids' Arrow type, where the format has types.
    files: int = 0


@dataclass(frozen=True)
class Corpus:
    """Both sides of a job, and their totals."""

    input: Side
    reference: Side | None
    texts: DataFrame  # The ``row`` and ``text`` of each side's documents that are not blank.
    input_count: int
    reference_count: int
    blank: int  # Of the input's documents.
    long: int  # Of the input's documents, those that suit shingles of words.
    longest_short: int  # As in LengthTally, of the input. Zero if there is none.
    shortest_long: int
    text_bytes: int


def make_corpus(input: Side, reference: Side | None) -> Corpus:
    columns = "row", "text", "length"
    both = input.frame.select(*columns)
    if reference:
        moved = reference.frame.withColumn("row", sql.col("row") + REFERENCE)
        reference, both = reference._replace(frame=moved), both.union(moved.select(*columns))
    is_input, length = sql.col("row") < REFERENCE, sql.col("length")
    short_length = sql.when(is_input & (length < AUTO_LENGTH), length)
    long_length = sql.when(is_input & (length >= AUTO_LENGTH), length)
    [totals] = both.agg(
        sql.count_if(is_input).alias("input_count"),
        sql.count_if(~is_input).alias("reference_count"),
        sql.count_if(is_input & (length == 0)).alias("blank"),
        sql.count(long_length).alias("long"),
        sql.coalesce(sql.max(short_length), sql.lit(0)).alias("longest_short"),
        sql.coalesce(sql.min(long_length), sql.lit(0)).alias("shortest_long"),
        sql.coalesce(sql.sum(sql.octet_length("text")), sql.lit(0)).alias("text_bytes"),
    ).collect()
    corpus = Corpus(input, reference, both.where(length > 0).drop("length"), **totals.asDict())
    if reference and not corpus.reference_count:
        warn(NO_REFERENCE)
    refuse_if_all_bad(corpus.input_count, input.skipped)
    return corpus


def suited_shingle(corpus: Corpus) -> Shingle:
    """What ``shingle="auto"`` chooses: by all of several files, or else by the first documents.

    It then warns if the rest differ.
    """
    short = corpus.input_count - corpus.blank - corpus.long
    overall = LengthTally(short, corpus.long, corpus.longest_short, corpus.shortest_long).shingle
    if corpus.input.files > 1:
        return overall
    filled = corpus.input.frame.where(sql.col("length") > 0).select("row", "length")
    sample = filled.sort("row").limit(AUTO_SAMPLE).collect()
    shingle = shingles.suited_shingle([np.array([length for _, length in sample])])
    shingles.warn_if_misled(shingle, overall)
    return shingle


def warn_of_repeats(side: Side) -> None:
    if side.ids_may_repeat:
        counts = side.frame.where(sql.col("id").isNotNull()).groupBy("id").count()
        repeated = counts.where(sql.col("count") > 1)
        [(example, repeats)] = repeated.agg(sql.min("id"), sql.sum(sql.col("count") - 1)).collect()
        if repeats:
            warn_of_repeated_ids(str(example), repeats)
