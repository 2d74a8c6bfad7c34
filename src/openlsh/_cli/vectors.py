"""The ``vectors`` commands: read the file, call the library, write, and sum up.

What needs NumPy is imported inside the functions, so that --help is quick.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, argument, group, option

from openlsh._base.errors import counted, warn
from openlsh._cli import options as shared
from openlsh._cli import summary
from openlsh._cli.batch import MATCHED, WithReference
from openlsh._cli.console import progress_bar
from openlsh._cli.help import Group
from openlsh._cli.repeats import LastCounts, Once

if TYPE_CHECKING:
    from openlsh._engine.order import Question
    from openlsh._io.documents import References
    from openlsh._io.paths import Input
    from openlsh._io.readers.vectors.files import Rows
    from openlsh._io.vector_files import VectorFiles
    from openlsh._jobs.vectors.job import Result
    from openlsh._jobs.vectors.settings import Settings
    from openlsh.vectors import Index

_columns = shared.together(
    option(
        "--column",
        multiple=True,
        metavar="FIELD[,FIELD]",
        help="A table's column of lists or hexadecimal codes, or its columns of numbers, also as a "
        "pattern such as 'x*'. Found by default.",
    ),
    option(
        "--id",
        cls=LastCounts,
        metavar="FIELD",
        help="The ids' column, or its number from 1. Found by default.",
    ),
    shared.encoding,
)
_reading = shared.together(argument("file", metavar="FILE"), _columns)
_limits = shared.together(
    option("--radius", type=int, metavar="R", help="For hamming: the most bits that may differ."),
    option("--threshold", type=float, metavar="T", help="For cosine: the least similarity."),
    shared.full_recall,
)


def _metric(default: str) -> Callable[[shared.F], shared.F]:
    choices = Choice(["hamming", "cosine"])
    return option("--metric", type=choices, help=f"For bit codes, or for vectors. {default}")


_job = shared.together(
    argument("inputs", nargs=-1, metavar="FILE"),
    _metric("By default it follows from --radius or --threshold."),
    _limits,
    shared.within,
    shared.outputs,
    _columns,
    shared.skip_bad,
    shared.exclude,
    shared.seed,
    shared.spilling,
    shared.running,
)
_against = option(
    "--against",
    multiple=True,
    metavar="FILE",
    help="Reference rows to match the input with. They are never written. Repeatable. --column "
    "and --id apply to those that have such a field.",
)
_SETTINGS = "metric", "radius", "threshold", "recall", "seed", "within", "keep", "min_size"
_RESOURCES = "workers", "memory", "work_dir"


@group(
    cls=Group,
    headings={
        "Near-duplicates in files": ("dedup", "pairs", "groups"),
        "An index, for nearest neighbours": ("add", "search", "remove"),
    },
)
def vectors() -> None:
    """Find close embeddings or bit codes, in files or an index.

    A FILE is .npy, Parquet, Arrow, JSON Lines, CSV or TSV, with a row for each item; - is standard
    input. For dedup, pairs and groups it may be several, a folder, an archive, a glob or a URL.
    """


@vectors.command(cls=WithReference)
@shared.kept_output
@option("--removed", metavar="FILE", help="Also write id,kept_id and a score for those that go.")
@shared.added_fields
@_against
@option(
    "--keep",
    cls=Once,
    default="first",
    metavar="RULE[,RULE]",
    show_default=True,
    help="Which of two matching rows stays: first, max:FIELD or min:FIELD (a number, date or "
    "string). Further rules, after commas, settle ties.",
)
@_job
def dedup(**options: Any) -> None:
    """Write the rows without their near-duplicates, with all columns.

    \b
    Example:
      openlsh vectors dedup rows.parquet --threshold 0.95 -o clean.parquet
    """
    _run("dedup", options)


@vectors.command(cls=WithReference)
@shared.table_output
@_against
@_job
def pairs(**options: Any) -> None:
    """List the close pairs: id_a,id_b and distance or similarity.

    \b
    Example:
      openlsh vectors pairs hashes.npy --metric hamming --radius 4
    """
    _run("pairs", options)


@vectors.command()
@shared.table_output
@shared.min_size
@_job
def groups(**options: Any) -> None:
    """Group the rows that matches connect: group,id.

    \b
    Example:
      openlsh vectors groups shards/ --threshold 0.9 -o groups.csv
    """
    _run("groups", options)


@vectors.command()
@argument("index", metavar="INDEX")
@_metric("By default the index's, or for a new one that of the file's type.")
@_reading
@shared.running
def add(
    index: str, file: str, metric: str | None, workers: int | None, quiet: bool, **options: Any
) -> None:
    """Store a file's rows in an index, which is a folder.

    Rows without ids get the next numbers of the index's counter.

    \b
    Example:
      openlsh vectors add words.index embeddings.npy
    """
    from openlsh._io.paths import one_file
    from openlsh._io.readers.vectors import values
    from openlsh._io.readers.vectors.files import about
    from openlsh._jobs.vectors.index.folder import Folder
    from openlsh.vectors import Index

    source = one_file(file)
    if Folder(index).exists():
        with Index(index, metric=metric) as stored:
            metric = stored.metric
    rows = _read(source, metric, options)
    array = rows.values
    with about(source.name):  # Before a new index is made for nothing.
        if array.size:
            metric = metric or values.guess_metric(array)
            convert = values.as_codes if metric == "hamming" else values.as_vectors
            array = convert(array, single=rows.first_number == 0)
        if rows.ids is not None:
            values.check_ids(rows.ids, len(array))
    with Index(index, metric=metric) as stored:
        before = len(stored)
        ids = stored.add(array, ids=rows.ids, workers=workers)
        replaced = max(before + len(ids) - len(stored), 0)
        numbered = f" with the ids {ids[0]} to {ids[-1]}" if rows.ids is None and len(ids) else ""
        added = f"Added {counted(len(ids), 'row')}{numbered}, and replaced {replaced:,}."
        summary.sum_up(quiet, f"Input: {rows.how}.\n{added} {_describe(stored)}")


@vectors.command()
@argument("index", metavar="INDEX")
@option(
    "-k",
    type=int,
    metavar="K",
    help="The most results for a query. By default 10, or all within --radius or --threshold.",
)
@_limits
@shared.table_output
@_reading
@shared.running
def search(index: str, file: str, output: str, quiet: bool, **options: Any) -> None:
    """List the nearest stored rows for each row of a file.

    The columns are query,id and distance or similarity.

    \b
    Example:
      openlsh vectors search words.index queries.npy -k 10
    """
    from openlsh._io.paths import Input, one_file
    from openlsh._io.readers.vectors.files import about
    from openlsh._io.readers.vectors.values import plain_ids
    from openlsh._io.writers.files import Outputs
    from openlsh._io.writers.tables import open_table, row_slices, write_table
    from openlsh.vectors import Index

    with progress_bar(quiet) as progress, Index(index, create=False) as stored:
        source, manifest = one_file(file), Input(str(Path(index, "index.json")))
        with Outputs([source, manifest]) as outputs:
            table = open_table(outputs, output)
            rows = _read(source, stored.metric, options)
            settings = shared.pick(options, ["k", "radius", "threshold", "recall", "workers"])
            with about(source.name):
                found = stored.search(rows.values, **settings, progress=progress)
            if rows.ids is not None:  # Or they count from 0, as the ids that `add` gives do.
                found = found.set_column(0, "query", plain_ids(rows.ids.take(found["query"])))
            write_table((found[part] for part in row_slices(len(found))), table)
        outcome = f"Found {counted(len(found), 'neighbour')}. {_describe(stored)}"
    summary.sum_up(quiet, f"Input: {rows.how}.\n{outcome}")


@vectors.command()
@argument("index", metavar="INDEX")
@argument("ids", nargs=-1, required=True, metavar="ID...")
@shared.quiet
def remove(index: str, ids: list[str], quiet: bool) -> None:
    """Remove rows from an index.

    \b
    Example:
      openlsh vectors remove words.index 10 20
    """
    from openlsh.vectors import Index

    with Index(index, create=False) as stored:
        removed, asked = stored.remove(ids), len(set(ids))
        if removed < asked:
            warn(f"The index does not have {asked - removed:,} of these ids.")
        summary.sum_up(quiet, f"Removed {counted(removed, 'row')}. {_describe(stored)}")


def _run(question: "Question", options: dict[str, Any]) -> None:
    if options["memory"]:  # Arrow's own allocator is quicker, but keeps about 100 MB more.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    shared.check_locate(options)
    from openlsh._jobs.common.writing import Destinations
    from openlsh._jobs.vectors import job
    from openlsh._jobs.vectors.settings import Settings

    settings = Settings(**shared.pick(options, [*_SETTINGS, *_RESOURCES]))
    rows, against = _find_sides(options, settings.metric, removes=question == "dedup")
    names = "output", "removed", "stats", "output_format", "mark", "copies"
    destinations = Destinations(**shared.pick(options, names))
    with progress_bar(options["quiet"]) as progress:
        result = job.run(
            question, rows, against, settings, progress, destinations, locate=options["locate"]
        )
    summary.sum_up(options["quiet"], _summary(result, settings, destinations.mark))
    if options["fail_on_match"] and len(result.answer):
        sys.exit(MATCHED)


def _find_sides(
    options: dict[str, Any], metric: str, *, removes: bool
) -> tuple["VectorFiles", "References | None"]:
    """The input's files, and a reference for each `against`, under the name that it was given."""
    from openlsh._cli.reading import by_reference, paths_or_stdin, refuse_inputs_among
    from openlsh._io.documents import References, make_request
    from openlsh._io.readers.vectors.columns import Wanted
    from openlsh._io.vector_files import VectorFiles, find_vector_files
    from openlsh._io.walk import Exclusions

    others = options.get("against", ())
    paths = paths_or_stdin(options["inputs"], others)
    exclude, skip_bad = options["exclude"], options["skip_bad"]
    request = make_request(None, options["id"], None, None, False, options["encoding"], skip_bad)
    wanted = Wanted(metric, ",".join(options["column"]) or None, options["id"], removes=removes)
    inputs = find_vector_files(paths, exclude, skip_bad=skip_bad)
    if not others:
        return VectorFiles(inputs, request, wanted), None
    exclude = Exclusions(exclude).for_reference(others).globs
    found = find_vector_files(others, exclude, skip_bad=skip_bad)
    refuse_inputs_among(found, inputs)
    references = References(
        (name, VectorFiles(files, request, wanted._replace(is_reference=True)))
        for name, files in by_reference(found)
    )
    return VectorFiles(inputs, request, wanted), references


def _summary(result: "Result", settings: "Settings", mark: str | None) -> str:
    notes = [summary.of_input(result.shards), *settings.describe()]
    notes += summary.of_disk(result.has_spilled, result.resumed)
    answer, stats = result.answer, result.stats
    outcome = summary.of_answer(answer, noun="row", marks=bool(mark))
    hits = summary.of_hits(result.hits, noun="row")
    read = f"Read {counted(stats.read, 'row')}"
    if stats.blank or result.skipped:
        read += f" ({stats.blank:,} blank, {result.skipped:,} skipped)"
    if answer.order.has_reference:
        read += f" against {answer.order.reference_count:,} in the reference"
    [(name, limit)] = settings.limit.items()
    rule = f"{'Radius' if name == 'radius' else 'Cosine at least'} {limit:g}"
    method = summary.of_method(answer.method)
    return f"{' '.join(notes)}\n{read}. {outcome}\n{hits}{rule}, {method}."


def _read(source: "Input", metric: str | None, options: dict[str, Any]) -> "Rows":
    from openlsh._io.readers.vectors.columns import Wanted
    from openlsh._io.readers.vectors.files import read_rows
    from openlsh._io.streams.encoding import check_encoding

    wanted = Wanted(metric, ",".join(options["column"]) or None, options["id"])
    return read_rows(source, wanted, options["encoding"] and check_encoding(options["encoding"]))


def _describe(index: "Index") -> str:
    unit = "bits, by Hamming distance" if index.metric == "hamming" else "dimensions, by cosine"
    kind = f" of {index.dimensions:,} {unit}" if index.dimensions else ""
    return f"The index has {counted(len(index), 'row')}{kind}."
