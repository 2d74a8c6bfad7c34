"""The ``strip`` command."""

import os
import shlex
from typing import TYPE_CHECKING, Any

from click import Choice, command, option

from openlsh._base.errors import counted
from openlsh._base.urls import without_credentials
from openlsh._cli import options as shared
from openlsh._cli import summary
from openlsh._cli.console import progress_bar
from openlsh._cli.help import Command

if TYPE_CHECKING:
    from openlsh._jobs.strip.job import Result

_SETTINGS = "min_words", "unit", "lines", "drop_over", "workers", "memory", "work_dir"


@command(cls=Command)
@shared.inputs
@shared.kept_output
@option(
    "--removed", metavar="FILE", help="Also write id,start,end,source_id,source_start for each cut."
)
@option(
    "--min-words",
    default=50,
    metavar="N",
    show_default=True,
    help="The fewest words in a row that count as a repeat. Case and punctuation do not matter.",
)
@option(
    "--unit",
    type=Choice(["sentence", "line", "word"]),
    default="sentence",
    show_default=True,
    help="What is cut if all its words are repeats.",
)
@option(
    "--lines",
    type=int,
    metavar="N",
    help="Also cut each line that over N documents hold, from all but the first.",
)
@option(
    "--drop-over",
    type=float,
    metavar="SHARE",
    help="Drop a document that loses over this share of its words. One that loses all always goes.",
)
@shared.reading
@shared.output_details
@shared.report
@shared.spilling
@shared.running
def strip(**options: Any) -> None:
    """Write the records without passages seen before.

    The first occurrence stays. Other fields, and records without a cut, keep their bytes.

    \b
    Example:
      openlsh strip shards/ -o stripped/ --removed cuts.csv
    """
    # The job uses no BLAS, whose idle threads would spin on the cores for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if options["memory"]:  # Arrow's own allocator is quicker, but keeps about 100 MB more.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    shared.check_locate(options)
    from openlsh._cli.reading import naming_fields, read_inputs
    from openlsh._io.documents import inputs_of
    from openlsh._jobs.strip.job import run
    from openlsh._jobs.strip.settings import StripSettings
    from openlsh._jobs.strip.writing import StripDestinations

    settings = StripSettings(**shared.pick(options, _SETTINGS))
    documents = read_inputs(options["inputs"], options)
    names = [without_credentials(path) for path in options["inputs"]]
    destinations = StripDestinations(
        **shared.pick(options, ["output", "removed", "report", "stats", "output_format"]),
        input_names=names or ["stdin"],
        arguments=shlex.join([*(names or ["-"]), *_reading_flags(options)]),
    )
    from_folders = len(inputs_of(documents)) > max(len(names), 1)
    with progress_bar(options["quiet"]) as progress, naming_fields(1, from_folders=from_folders):
        outcome = run(documents, settings, progress, destinations, locate=options["locate"])
    summary.sum_up(options["quiet"], *_summary(outcome), settings.describe())


def _reading_flags(options: dict[str, Any]) -> list[str]:
    """The options for reading that were given, as they would be typed."""
    words: list[str] = []
    for name in (*shared.READ_OPTIONS, "exclude"):
        flag, given = f"--{name.replace('_', '-')}", options[name]
        for value in filter(None, given if isinstance(given, tuple) else [given]):
            words += [flag] if value is True else [flag, value]
    return words


def _summary(outcome: "Result") -> tuple[str, str]:
    stats = outcome.stats
    notes = summary.of_input(outcome.shards), *summary.of_disk(outcome.has_spilled, outcome.resumed)
    return " ".join(notes), (
        f"Read {counted(stats.read, 'document')} ({stats.skipped:,} skipped). Cut "
        f"{stats.cut_words:,} of {counted(stats.words, 'word')} "
        f"({stats.cut_words / max(stats.words, 1):.1%}) from "
        f"{counted(stats.cut_documents, 'document')}. Dropped {stats.dropped:,}, kept "
        f"{stats.read - stats.dropped:,}."
    )
