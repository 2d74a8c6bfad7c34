"""Files as the documents of a job.

The executors parse each split, which is a stretch of one file, and sum it up. From the summaries
the driver numbers the records and reports the bad ones, as the local engine would.
"""

import pickle
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import StructType

from openlsh._base.arrays import runs
from openlsh._base.errors import DataError
from openlsh._base.spans import Spans
from openlsh._engine.order import Question
from openlsh._io.ids import IdKinds, as_strings
from openlsh._io.inputs import refuse_empty_folder
from openlsh._io.readers.fields import NULL
from openlsh._io.readers.json import JsonShard
from openlsh._io.readers.scan import NAMED_SKIPS, Skips
from openlsh._io.readers.shard import Batch, ReadOptions, Shard
from openlsh._io.walk import Exclusions
from openlsh._jobs.text.settings import Settings
from openlsh._spark.arrow import Batches, to_batch, to_spans
from openlsh._spark.cluster import Cluster
from openlsh._spark.corpus import Content, Side
from openlsh._spark.finding import find_files
from openlsh._spark.formats import Format, Jsonl, detect_format
from openlsh._spark.hadoop import File, FileSystem

# What the driver tells each split: where its rows and its record numbers start, the number of the
# file's last record if that had no line ending, and what precedes a number that serves as an id.
_NUMBERING = "split long, first_row long, first_number long, unended long, prefix string"


@dataclass
class _Summary:
    """What one split held."""

    split: int
    uri: str
    offset: int  # In bytes, from the start of the file.
    lines: int = 0
    returns: int = 0  # Lines that end in a carriage return.
    records: int = 0  # Bad ones too.
    bad: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)  # The first few lines and causes.
    seen: set[str] = field(default_factory=set)  # The fields that some record has.
    size: int = 0  # Of the records, in bytes.
    ids: IdKinds = field(default_factory=IdKinds)

    def add(self, records: Any, batch: Batch) -> None:
        """Count Spark's column of `records`, and the `batch` that was decoded from it."""
        self.problems += [(self.lines + p.line, p.message) for p in batch.problems]
        del self.problems[NAMED_SKIPS:]
        self.lines += len(records)
        self.records += len(batch.starts) + len(batch.problems)
        self.bad += len(batch.problems)
        self.size += records.nbytes
        self.ids.add(batch.ids)
        if isinstance(batch.shard, JsonShard):
            lines = to_spans(records)
            last_bytes = lines.data[lines.ends[lines.sizes > 0] - 1]
            self.returns += int(np.count_nonzero(last_bytes == ord("\r")))
            self.seen = batch.shard.seen


@dataclass(frozen=True)
class FileSource:
    """The files of the input or of the reference."""

    system: FileSystem
    files: list[File]
    format: Format
    skips: Skips  # Both sides share it.
    name_files: bool  # Whether a record's number, as its id, follows its file's name.
    with_records: bool  # Whether the frame also has each whole ``record``, for writing it.

    @property
    def first_shard(self) -> Shard:
        return self.format.shard(self.files[0].name)

    def read(self, cluster: Cluster, content: Content) -> Side:
        """The frame also has ``first_row``, which is the same throughout a split."""
        cluster.warn_once(self.first_shard.warnings)
        records = self.format.records(cluster.session, self.files, all_columns=self.with_records)
        parsed = cluster.persist(_parse(records, self.format, content, self.with_records))
        pickled = parsed.where(sql.col("summary").isNotNull()).select("summary").collect()
        summaries: list[_Summary] = [pickle.loads(row[0]) for row in pickled]
        if not any(summary.records for summary in summaries):
            refuse_empty_folder(self.files[0].found_in, len(self.files))

        numbering = cluster.persist(
            cluster.session.createDataFrame(self._number(summaries), _NUMBERING)
        )
        frame = parsed.join(sql.broadcast(numbering), "split")
        row, number = (sql.col(first) + frame.number for first in ("first_row", "first_number"))
        id = sql.coalesce("id", sql.concat("prefix", number.cast("string")))
        columns = {"row": row, "id": id, "index": row}
        if self.with_records and isinstance(self.format, Jsonl) and self.format.newline == b"\r\n":
            record, ending = sql.col("record"), sql.lit(b"\r")
            is_unended = (number == sql.col("unended")) & ~sql.endswith(record, ending)
            columns["record"] = sql.when(is_unended, sql.concat(record, ending)).otherwise(record)
        return Side(
            frame.withColumns(columns),
            ids_may_repeat=any(summary.ids.named for summary in summaries),
            skipped=sum(summary.bad for summary in summaries),
            record_bytes=sum(summary.size for summary in summaries),
            id_kinds=[summary.ids for summary in summaries if summary.records > summary.bad],
            id_type=self.first_shard.id_type,
            files=len(self.files),
        )

    def _number(self, summaries: list[_Summary]) -> list[tuple[Any, ...]]:
        """A row of _NUMBERING for each split. On the way it reports bad records and fields."""
        by_file = defaultdict(list)
        for summary in sorted(summaries, key=lambda summary: summary.offset):
            by_file[self.system.from_uri(summary.uri)].append(summary)
        numbering, row = [], 0
        for file in self.files:
            splits, shard = by_file.pop(file.path, []), self.format.shard(file.name)
            # Spark does not say if the last line had an end. If it alone lacks a CR, it had none.
            is_unended = sum(split.lines - split.returns for split in splits) == 1
            unended = sum(split.records for split in splits) if is_unended else None
            lines, number, prefix = 0, 1, f"{file.name}:" if self.name_files else ""
            for split in splits:
                problems = ((lines + line, cause) for line, cause in split.problems)
                self.skips.add(shard, problems, split.bad)
                numbering.append((split.split, row, number, unended, prefix))
                lines += split.lines
                row, number = row + split.records, number + split.records
            if isinstance(shard, JsonShard) and any(split.records > split.bad for split in splits):
                _check_fields(shard, {name for split in splits for name in split.seen})
        if by_file:
            raise AssertionError(f"Spark read {min(by_file)}, which is not an input")
        return numbering


def find_sources(
    cluster: Cluster,
    question: Question,
    paths: Sequence[Sequence[str]],
    requests: Sequence[ReadOptions],
    exclude: object,
    settings: Settings,
) -> list[FileSource]:
    """The input and any reference, from each one's paths and options."""
    system, skips = FileSystem(cluster.session), Skips()
    sources: list[FileSource] = []
    excluded = [exclude, *(Exclusions(exclude).for_reference(own).globs for own in paths[1:])]
    found = [
        find_files(system, own, request.format, globs)
        for own, request, globs in zip(paths, requests, excluded, strict=True)
    ]
    name_files = sum(map(len, found)) > 1
    for files, request in zip(found, requests, strict=True):
        is_input = not sources  # The reference is neither ranked nor written, and may lack chats.
        ranked_by = settings.keep.fields if is_input else ()
        request = replace(request, sets=settings.sets, extra_fields=ranked_by, needs_chat=is_input)
        format, with_records = (
            detect_format(system, files, request),
            is_input and question == "dedup",
        )
        sources.append(FileSource(system, files, format, skips, name_files, with_records))
    return sources


def find_input(
    cluster: Cluster, paths: Sequence[str], request: ReadOptions, exclude: object
) -> FileSource:
    """The input of a job whose references Spark does not read."""
    system = FileSystem(cluster.session)
    files = find_files(system, paths, request.format, exclude)
    format = detect_format(system, files, replace(request, sets=False))
    return FileSource(system, files, format, Skips(), len(files) > 1, with_records=False)


def _check_fields(shard: JsonShard, seen: set[str]) -> None:
    """Refuse a file that lacks one of the fields, which were chosen from the first file."""
    lacking = [name for name in shard.fields if name in shard.sampled.keys() - seen]
    if lacking and (lacking != [shard.id_field] or shard.request.id):
        raise DataError(
            f"{shard.name} has no field {lacking[0]!r}, which the first file has. On Spark all "
            "files must name their fields alike."
        )
    shard.seen.update(seen)
    shard.finish()


def _parse(records: DataFrame, format: Format, content: Content, with_records: bool) -> DataFrame:
    """A row for each document, with its ``split`` and its ``number`` there from 0.

    Each split also gets a row in which all is null but its pickled ``summary``.
    """
    uri, offset = sql.col("_metadata.file_path"), sql.col("_metadata.file_block_start")
    records = records.select(
        sql.xxhash64(uri, offset).alias("split"), uri.alias("uri"), offset.alias("offset"), "record"
    )
    schema = StructType().add("split", "long").add("number", "long").add("id", "string")
    schema = StructType([*schema, *content.fields]).add("summary", "binary")
    if with_records:
        schema.add("record", records.schema["record"].dataType)

    def parse_split(summary: _Summary, parts: Batches) -> Batches:
        shard = format.shard(summary.uri)
        for part in parts:
            batch, places = format.decode(shard, part["record"])
            ids = as_strings(batch.ids.spans).cast(pa.string())
            documents = to_batch(
                split=np.full(len(places), summary.split),
                number=summary.records + batch.record_numbers(),
                id=pc.if_else(batch.ids.kinds > NULL, ids, None),
                **content.columns(batch),
                summary=pa.nulls(len(places), pa.binary()),
                **({"record": part["record"].take(places)} if with_records else {}),
            )
            summary.add(part["record"], batch)
            yield documents
        nulls = {column.name: pa.nulls(1, column.type) for column in documents.schema}
        yield to_batch(**nulls | {"summary": Spans.of([pickle.dumps(summary)])})

    def parse(batches: Batches) -> Batches:
        parts = (batch[run] for batch in batches for run in runs(batch["split"].to_numpy()))
        for key, own in groupby(parts, _split_of):
            yield from parse_split(_Summary(*key), own)

    return records.mapInArrow(parse, schema)


def _split_of(part: pa.RecordBatch) -> tuple[int, str, int]:
    return part["split"][0].as_py(), part["uri"][0].as_py(), part["offset"][0].as_py()
