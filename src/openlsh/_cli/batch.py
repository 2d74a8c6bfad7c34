"""The ``dedup``, ``pairs`` and ``groups`` commands."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Context, command, get_current_context, option
from click.core import ParameterSource

from openlsh._base.errors import UsageError, warn
from openlsh._base.urls import hide_credentials, without_credentials
from openlsh._cli import options as shared
from openlsh._cli import summary
from openlsh._cli.completion import suggest
from openlsh._cli.console import progress_bar
from openlsh._cli.help import Command
from openlsh._cli.repeats import LastCounts, Once

if TYPE_CHECKING:
    from openlsh._engine.order import Question
    from openlsh._jobs.text.job import Result

MATCHED = 3  # The exit status.
_NOT_ON_SPARK = "mark", "copies", "output_format", "locate", "stats"
_LOCAL_SETTINGS = "workers", "work_dir", "semantic", "model", "store", "name"
_GROUP_SETTINGS = "min_size", "distinct"


class WithReference(Command):
    """The shell turns --against tests/* into one reference, and inputs that were meant as more."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        words = [word for arg in args for word in _split_reference(arg)]
        rest = super().parse_args(ctx, args)
        if ctx.resilient_parsing:  # The shell is completing a line that is not finished.
            return rest
        inputs = ctx.params["inputs"]
        for flag, reference, following in zip(words, words[1:], words[2:], strict=False):
            if flag == "--against" and following in inputs:
                doubt = hide_credentials(
                    f"`against` takes only {reference}, so {following} counts as an input. For "
                    "several references, put their pattern in quotes or name their folder"
                )
                if following != inputs[0]:
                    raise UsageError(f"{doubt}. Name all inputs together.")
                folder = Path(reference).parent
                if Path(following).parent == folder != Path(inputs[-1]).parent:
                    warn(f"{doubt}.")
        return rest


def _split_reference(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--against=") else [word]


@command(cls=WithReference, headings={"Writing": ["move_to"], "Across runs": ["store", "name"]})
@shared.kept_output
@option("--removed", metavar="FILE", help="Also write id,kept_id,similarity for those that go.")
@shared.added_fields
@option(
    "--move-to",
    metavar="DIR",
    help="Where each file is a document: move those that go to this folder. None is deleted.",
)
@shared.against
@option(
    "--store",
    metavar="STORE",
    help="Remember across runs, in this file or URL of a matrix: its documents count as kept, and "
    "those that this run keeps are added. Its settings hold. It is safe to run again.",
)
@option("--name", metavar="NAME", help="Which of the store's matrices.  [default: default]")
@option(
    "--keep",
    cls=LastCounts,
    default="first",
    metavar="RULE[,RULE]",
    shell_complete=suggest("first longest newest oldest"),
    show_default=True,
    help="Which of two matching records stays: first, longest, max:FIELD or min:FIELD (a number, "
    "date or string); for whole files, newest or oldest. Further rules, after commas, settle ties.",
)
@shared.outputs
@shared.report
@shared.job
@shared.engine
def dedup(**options: Any) -> None:
    """Write the records without their near-duplicates.

    A record goes if it matches one that was kept. An INPUT is a file, a folder, an archive, a glob
    or a URL; - or none is standard input.

    \b
    Example:
      openlsh dedup posts.jsonl.gz -o clean.jsonl --removed removed.csv
    """
    _run("dedup", options)


@command(cls=WithReference)
@shared.table_output
@shared.against
@shared.outputs
@shared.report
@shared.job
@shared.engine
def pairs(**options: Any) -> None:
    """List the matching pairs: id_a,id_b,similarity.

    \b
    Example:
      openlsh pairs news.jsonl --threshold 0.5 -o pairs.csv
    """
    _run("pairs", options)


@command(cls=Command)
@shared.table_output
@shared.min_size
@option(
    "--distinct",
    cls=Once,
    metavar="FIELD",
    help="Let --min-size count a group's different values of this field, such as author.",
)
@shared.outputs
@shared.report
@shared.job
@shared.engine
def groups(**options: Any) -> None:
    """Group the records that matches connect: group,id.

    \b
    Example:
      openlsh groups posts.jsonl --shingle char:4 -o groups.csv
    """
    _run("groups", options)


def runs_on_spark(options: dict[str, Any], *also_refused: str) -> bool:
    """Whether the engine is Spark. An option that the chosen engine lacks is an error."""
    if options["engine"] != "spark":
        if options["master"] is not None:
            raise UsageError("`master` is for Spark. Also set `engine` to spark.")
        return False
    for name in *_NOT_ON_SPARK, *also_refused:
        if options.get(name) is not None and options[name] is not False:
            raise UsageError(
                f"`{name}` does not work with the `engine` spark. Leave it out, or use the "
                "local one."
            )
    return True


def _run(question: "Question", options: dict[str, Any]) -> None:
    # These jobs use no threads of BLAS, which would spin on the cores for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if options["memory"]:  # Arrow's own allocator is quicker, but keeps about 100 MB more.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if options.get("min_size") == 2:  # That drops no group, and so suits Spark too.
        del options["min_size"]
    for name in "threshold", "seed":  # Their defaults depend on `exact`, `semantic` and `store`.
        if get_current_context().get_parameter_source(name) is ParameterSource.DEFAULT:
            del options[name]
    if runs_on_spark(
        options, "fail_on_match", "semantic", "model", "store", "name", *_GROUP_SETTINGS
    ):
        from openlsh._cli import spark_run

        spark_run.run(question, options)
        return
    shared.check_locate(options)
    if options.get("mark") and options["move_to"]:
        raise UsageError("`mark` removes nothing, and `move_to` does. Leave one of them out.")
    from openlsh._cli.reading import naming_fields, read_with_references
    from openlsh._io.documents import inputs_of
    from openlsh._jobs.common.writing import Destinations
    from openlsh._jobs.text import job
    from openlsh._jobs.text.settings import Settings

    given = shared.pick(options, [*shared.JOB_OPTIONS, *_LOCAL_SETTINGS, *_GROUP_SETTINGS])
    settings = Settings(**given)
    documents, against = read_with_references(options)
    names = [without_credentials(path) for path in options["inputs"]] or ["stdin"]
    removed, move_to = options.get("removed"), options.get("move_to")
    if move_to and removed and Path(removed).is_file():
        raise UsageError(
            f"{removed} exists, and may be the record of an earlier move. With `move_to`, name a "
            "new file as `removed`."
        )
    destinations = Destinations(
        options["output"],
        removed,
        options["report"],
        names,
        **shared.pick(options, ["stats", "output_format", "mark", "copies"]),
    )
    from_folders = len(inputs_of(documents)) > max(len(options["inputs"]), 1)
    hints = naming_fields(1 + len(options.get("against", ())), from_folders=from_folders)
    with progress_bar(options["quiet"]) as progress, hints:
        result = job.run(
            question,
            documents,
            against,
            settings,
            progress,
            destinations,
            move_to,
            locate=options["locate"],
        )
    summary.sum_up(
        options["quiet"], _summary(result, settings.describe(), move_to, destinations.mark)
    )
    if options["fail_on_match"] and len(result.answer):
        sys.exit(MATCHED)


def _summary(result: "Result", controls: list[str], move_to: str | None, mark: str | None) -> str:
    from openlsh._engine.result import Removals

    notes = [summary.of_input(result.shards), *controls]
    if result.embedding:
        notes.append(summary.of_embedding(result.embedding))
    notes += summary.of_disk(result.has_spilled, result.resumed)
    answer, stats = result.answer, result.stats
    reference = sum(each.items for each in result.hits) if result.hits else None
    outcome = summary.of_answer(answer, marks=bool(mark))
    if result.stored:
        assert isinstance(answer, Removals)
        in_reference = answer.count_in_reference() if result.hits else None
        outcome = summary.of_dedup(
            stats.removed, stats.read, in_reference, result.stored.twins, marks=bool(mark)
        )
    if move_to:
        outcome += f" Moved {result.moved:,} to {move_to}."
    if result.stored:
        outcome += f"\n{summary.of_store(result.stored, stats.read - stats.blank)}"
    return f"{' '.join(notes)}\n{summary.of_job(stats, reference, outcome, result.hits)}"
