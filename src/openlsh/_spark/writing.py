"""The write stage: one file, which streams through the driver, or a folder, which Spark writes."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import to_arrow_schema

from openlsh._base.errors import UsageError, warn
from openlsh._base.spans import Spans
from openlsh._io.formats import BY_SUFFIX
from openlsh._io.ids import id_type
from openlsh._io.streams.compression import by_suffix, plain_suffix
from openlsh._io.writers.files import STDOUT, Output, Outputs
from openlsh._io.writers.tables import table_format, write_parquet, write_table
from openlsh._jobs.common.writing import Destinations
from openlsh._spark.arrow import Batches, collected, to_batch, to_spans, with_type
from openlsh._spark.cluster import Cluster, Table
from openlsh._spark.corpus import Side
from openlsh._spark.errors import sending_warnings
from openlsh._spark.formats import Format, Jsonl
from openlsh._spark.hadoop import FileSystem, at_once
from openlsh._spark.reading import FileSource

SORTED_PARTITION_BYTES = 32 << 20  # What the driver holds at once, if it writes the file.
_TABLE_ROW_BYTES = 64  # A guess.
# A table is ordered by those that it has.
_SORT_COLUMNS = "group", "index", "index_a", "index_b", "reference_index"
_POSITIONS = "index", "index_a", "index_b", "kept_index", "reference_index"  # Not written.
PART = "openlsh_part"  # A column, under a name that no record's field is likely to have.
_COMPRESSIONS = {"none": "", "gzip": ".gz", "bzip2": ".bz2"}


def sorted_for_caller(cluster: Cluster, table: Table) -> Table:
    """The table in the local engine's order, persisted until the caller frees it."""
    return cluster.materialize(_sorted_table(table), outlasts_job=True)


def _sorted_table(table: Table) -> DataFrame:
    order = [name for name in _SORT_COLUMNS if name in table.frame.columns]
    return _sorted(table.frame, order, table.length * _TABLE_ROW_BYTES)


def _sorted(frame: DataFrame, order: Sequence[str], size: int) -> DataFrame:
    """Sort a frame of about `size` bytes. That reads it twice, first for a sample."""
    partitions = size // SORTED_PARTITION_BYTES + 1
    return frame.repartitionByRange(partitions, *order).sortWithinPartitions(*order)


class Folder:
    """A new or empty folder, so that no input is lost. Its parts are hidden until publish()."""

    def __init__(self, system: FileSystem, name: str) -> None:
        self._system, self.name, self.path = system, name, system.qualified(name)
        self.suffix, self._compression = plain_suffix(name), by_suffix(name) or "none"
        if self._compression not in _COMPRESSIONS:
            raise UsageError(f"Spark cannot write {self._compression}. End {name} in .gz or .bz2.")
        status = system.status(self.path)
        if status and (not status.isDirectory() or system.names(self.path)):
            raise UsageError(f"Spark writes a new folder, and {name} exists. Name another.")
        self._existed, self._draft = status is not None, f"{self.path}/_unfinished"
        self._ending: str | None = None  # Of the parts' names, once writing has begun.
        self._parted_by: list[str] = []

    def write(self, frame: DataFrame, format: str) -> None:
        """Write the parts. For a format of lines, `frame` has them as bytes in ``record``.

        The parts are the frame's partitions in turn. If it has the integer column PART, they are
        the rows of each value of that in turn, and each value must lie in one partition.
        """
        self._parted_by = [PART] if PART in frame.columns else []
        if format == "parquet":
            self._ending = ".parquet"
            frame.write.partitionBy(*self._parted_by).parquet(self._draft)
        else:
            self._ending = f".{format}{_COMPRESSIONS[self._compression]}"
            lines = frame.select(sql.col("record").cast("string"), *self._parted_by)
            lines.write.partitionBy(*self._parted_by).text(
                self._draft, compression=self._compression
            )

    def publish(self) -> None:
        """Move the parts into view, named for their format: Spark calls any lines .txt."""
        folders = self._numbered(self._draft, f"{PART}=") if self._parted_by else [self._draft]
        parts = chain.from_iterable(at_once(lambda each: self._numbered(each, "part-"), folders))
        self._system.rename(
            (part, f"{self.path}/part-{number:07}{self._ending}")
            for number, part in enumerate(parts)
        )
        self._system.remove(self._draft)
        self._system.touch(f"{self.path}/_SUCCESS")

    def discard(self) -> None:
        if self._ending:
            with suppress(Py4JError, OSError):
                own = [f"{self.path}/{name}" for name in self._system.names(self.path)]
                for path in own if self._existed else [self.path]:
                    self._system.remove(path)

    def _numbered(self, folder: str, prefix: str) -> list[str]:
        """The paths in a folder whose names start with `prefix`, by the number that follows it."""
        names = [name for name in self._system.names(folder) if name.startswith(prefix)]
        names.sort(key=lambda name: (int(name.removeprefix(prefix).split("-")[0]), name))
        return [f"{folder}/{name}" for name in names]


class Writer:
    """Opens the destinations when it is made, so that a bad one is refused before any work.

    With `keeps`, the output is for the kept records, and otherwise for the table.
    """

    def __init__(
        self, paths: Destinations, outputs: Outputs, sources: list[FileSource], *, keeps: bool
    ) -> None:
        self._outputs, self._sources = outputs, sources
        self._system, self._format = sources[0].system, sources[0].format
        self._folders: list[Folder] = []
        self.kept = self._table = None
        if not keeps:
            self._table = self._open_table(paths.output)
            return
        self.kept = self._open_kept(paths.output)
        if paths.removed:
            self._table = self._open_table(paths.removed)

    def write(
        self,
        cluster: Cluster,
        table: Table,
        id_types: dict[str, Any],
        write_kept: Callable[[Output | Folder], None],
    ) -> None:
        """Write the table and the kept records. After a failure, no folder keeps any part."""
        cluster.begin("writing")
        try:
            if self._table:
                _write_table(cluster, table, id_types, self._table)
            if self.kept:
                write_kept(self.kept)
            self._system.check_unchanged([file for side in self._sources for file in side.files])
            for folder in self._folders:
                folder.publish()
        except BaseException:
            for folder in self._folders:
                folder.discard()
            raise

    def _open_table(self, path: str) -> Output | Folder:
        output = self._open(path)
        kind = table_format(cast(Output, output))
        if isinstance(output, Folder) and kind in ("arrow", "json", "xlsx"):
            raise UsageError(
                f"Spark cannot write {kind} in parts. Name a local file, or use jsonl."
            )
        return output

    def _open_kept(self, path: str) -> Output | Folder:
        own = "jsonl" if isinstance(self._format, Jsonl) else "parquet"
        if BY_SUFFIX.get(plain_suffix(path), own) != own:
            raise UsageError(
                f"Spark writes the kept records in the input's format. End `output` in .{own}."
            )
        return self._open(path)

    def _open(self, path: str) -> Output | Folder:
        local = path if path == STDOUT else self._system.local(path)
        if local and not local.endswith("/") and (local == STDOUT or not Path(local).is_dir()):
            return self._outputs.open(local)
        folder = Folder(self._system, path)
        if any(folder.path == other.path for other in self._folders):
            raise UsageError(f"Two outputs would both go to {path}. Give each its own folder.")
        if local:
            self._outputs.make_folder(Path(local))  # Another output may go into it.
        self._folders.append(folder)
        return folder


def id_types(input: Side, reference: Side | None, *, name_files: bool) -> dict[str, Any]:
    """The Arrow type of each column of ids that a table may have."""

    def type_of(*sides: Side) -> Any:
        declared = {side.id_type for side in sides if side.id_kinds}
        kinds = [kind for side in sides for kind in side.id_kinds]
        return id_type(declared, kinds, name_files=name_files)

    own, second = type_of(input), reference or input
    return {"id": own, "id_a": own, "id_b": type_of(second), "kept_id": type_of(input, second)}


def _write_table(
    cluster: Cluster, table: Table, id_types: dict[str, Any], output: Output | Folder
) -> None:
    frame = _sorted_table(table).drop(*_POSITIONS)
    columns = to_arrow_schema(frame.schema)
    schema = pa.schema((each.name, id_types.get(each.name, each.type)) for each in columns)
    name, suffix, task_warning = output.name, output.suffix, cluster.task_warning

    def as_text(batches: Batches) -> Batches:
        """One part of a folder, with its own header. Spark adds the last line feed."""
        sink: Any = io.BytesIO()
        sink.name, sink.suffix = name, suffix  # So that it can stand in for an Output.
        with sending_warnings(task_warning):
            write_table(_typed(batches, schema), sink)
        if text := sink.getvalue():
            yield to_batch(record=Spans.of([text[:-1]]))

    if isinstance(output, Output):
        write_table(_typed(collected(frame), schema), output)
    elif table_format(cast(Output, output)) == "parquet":
        integers = [each.name for each in schema if pa.types.is_signed_integer(each.type)]
        output.write(frame.withColumns({n: sql.col(n).cast("long") for n in integers}), "parquet")
    else:
        output.write(frame.mapInArrow(as_text, "record binary"), table_format(cast(Output, output)))


def write_kept(input: Side, removed: DataFrame, format: Format, output: Output | Folder) -> None:
    """Sort the records that are not in `removed`, and write them."""
    gone = removed.select("index").toDF("row")
    kept = input.frame.select("row", "record").join(gone, "row", "left_anti")
    records = _sorted(kept, ["row"], input.record_bytes).select("record")
    if isinstance(output, Folder):
        write_parts(records, format, output)
    elif isinstance(format, Jsonl):
        output.write(format.mark)
        for batch in collected(records):
            output.write(to_spans(batch["record"]).joined(1, b"\n").data)
    else:
        write_parquet(_typed(collected(records.select("record.*")), format.schema), output)


def write_parts(records: DataFrame, format: Format, folder: Folder) -> None:
    """Write the column ``record`` in the input's format. The only other column may be PART."""
    if isinstance(format, Jsonl):
        folder.write(records, "jsonl")
        return
    rows = records.select("record.*", *records.drop("record").columns)
    for field, (name, kind) in zip(format.schema, rows.dtypes, strict=False):
        if pa.types.is_timestamp(field.type) and kind == "bigint":
            warn(f"Spark writes {name!r} as a count of nanoseconds. In one file it stays a time.")
    folder.write(rows, "parquet")


def _typed(batches: Batches, schema: pa.Schema) -> Iterator[pa.Table]:
    """The batches as tables of `schema`: at least one, so that an empty result has its header."""
    is_empty = True
    for batch in batches:
        is_empty = False
        yield pa.Table.from_arrays([*map(with_type, batch.columns, schema.types)], schema=schema)
    if is_empty:
        yield schema.empty_table()
