"""The ``overlap`` and ``decontaminate`` commands."""

import os
import sys
from typing import Any

from click import command, option

from openlsh._base.urls import without_credentials
from openlsh._cli import options as shared
from openlsh._cli import summary
from openlsh._cli.batch import MATCHED, WithReference, runs_on_spark
from openlsh._cli.console import progress_bar

RULE_OPTIONS = "min_words", "threshold", "common"

_job = shared.together(
    shared.inputs,
    option(
        "--against",
        multiple=True,
        required=True,
        metavar="INPUT",
        help="The items to look for, such as a benchmark's questions. Repeatable. "
        + shared.REFERENCE_OPTIONS,
    ),
    option(
        "--min-words",
        default=8,
        metavar="N",
        show_default=True,
        help="The fewest words in a row that count as shared. Case and punctuation do not matter.",
    ),
    option(
        "--threshold",
        default=0.5,
        metavar="T",
        show_default=True,
        help="The least share of an item's words that a document must hold, from 0 to 1.",
    ),
    option(
        "--common",
        default=20,
        metavar="N",
        show_default=True,
        help="Words in a row that more items hold are a template, and are left out.",
    ),
    shared.reading,
    shared.outputs,
    shared.report,
    option(
        "--memory",
        metavar="SIZE",
        help="The most to use beside the references, such as 512MB. Further rows wait on disk.",
    ),
    shared.running,
    shared.engine,
)


@command(cls=WithReference)
@shared.table_output
@_job
def overlap(**options: Any) -> None:
    """List the reference items that each document holds.

    The table is id,reference,reference_id,share,start,end: how much of the item the document holds,
    and between which of its characters.

    \b
    Example:
      openlsh overlap web.jsonl --against qa.csv --text text --text question
    """
    _run("overlap", options)


@command(cls=WithReference)
@shared.kept_output
@option("--removed", metavar="FILE", help="Also write the table of overlap for those that go.")
@_job
def decontaminate(**options: Any) -> None:
    """Write the records that hold no reference item.

    The input is streamed, and its own duplicates are left alone.

    \b
    Example:
      openlsh decontaminate shards/ --against benchmarks/ -o clean/
    """
    _run("decontaminate", options)


def _run(name: str, options: dict[str, Any]) -> None:
    # These jobs use no BLAS, whose idle threads would spin on the cores for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if runs_on_spark(options, "memory"):
        _run_on_spark(name, options)
        return
    shared.check_locate(options)
    _run_locally(name, options)


def _run_on_spark(name: str, options: dict[str, Any]) -> None:
    from openlsh._cli.spark_run import run_overlap
    from openlsh._engine.passages.overlap import OverlapRule

    rule = OverlapRule.checked(**shared.pick(options, RULE_OPTIONS))
    if run_overlap(rule, options, keeps=name == "decontaminate") and options["fail_on_match"]:
        sys.exit(MATCHED)


def _run_locally(name: str, options: dict[str, Any]) -> None:
    from openlsh._cli.reading import naming_fields, read_with_references
    from openlsh._engine.passages.overlap import OverlapRule
    from openlsh._io.documents import inputs_of
    from openlsh._jobs.overlap.job import run
    from openlsh._jobs.overlap.writing import Destinations

    rule = OverlapRule.checked(**shared.pick(options, RULE_OPTIONS))
    documents, against = read_with_references(options)
    destinations = Destinations(
        name,
        **shared.pick(options, ["output", "removed", "report", "stats", "output_format"]),
        input_names=[without_credentials(path) for path in options["inputs"]] or ["stdin"],
    )
    named = max(len(options["inputs"]), 1) + len(options["against"])
    from_folders = len(inputs_of(documents, against)) > named
    hints = naming_fields(1 + len(options["against"]), from_folders=from_folders)
    with progress_bar(options["quiet"]) as progress, hints:
        workers, own = options["workers"], shared.pick(options, ["locate", "memory"])
        result = run(documents, against, rule, workers, progress, destinations, **own)
    totals = summary.of_overlap(result.stats, rule, removes=name == "decontaminate")
    summary.sum_up(options["quiet"], summary.of_input(result.shards), totals)
    if options["fail_on_match"] and result.stats.removed:
        sys.exit(MATCHED)
