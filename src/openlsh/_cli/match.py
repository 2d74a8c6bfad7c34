"""The ``match`` command."""

import os
from typing import Any

from click import Choice, argument, command, option

from openlsh._base.errors import UsageError
from openlsh._cli import options as shared
from openlsh._cli import summary
from openlsh._cli.completion import suggest
from openlsh._cli.console import progress_bar
from openlsh._cli.help import Command
from openlsh._cli.repeats import Once

_MEASURE = "metric", "threshold", "max_distance", "shingle", "recall", "seed"
_CHOICES = "one_to_one", "best", "join", "show", "keep", "fill", "workers"


@command(
    cls=Command,
    headings={
        "The table of links": ["best", "one_to_one", "join", "show"],
        "A clean table": ["clean", "keep", "fill"],
        "Comparing": ["max_distance"],
    },
)
@argument("table", metavar="TABLE")
@argument("other", required=False, metavar="[TABLE]")
@option(
    "--text",
    multiple=True,
    metavar="FIELD[,FIELD]",
    help="The columns to compare. With --metric fields, by default all but the id.",
)
@option(
    "--metric",
    type=Choice(["fields", "tfidf", "jaccard", "jaro-winkler", "edit"]),
    help="fields learns what each column is worth, and suits records. tfidf suits names, "
    "companies and products, jaro-winkler short names, and edit typos.  [default: jaccard]",
)
@option(
    "--threshold",
    type=float,
    metavar="T",
    help="The least probability or similarity. By default 0.5, or 0.95 for jaro-winkler.",
)
@option("--max-distance", type=int, metavar="D", help="For edit: the most characters to change.")
@option(
    "--within",
    multiple=True,
    metavar="FIELD[,FIELD]",
    help="Only records that agree in these fields can match. A second one is for the second table.",
)
@option("--best", is_flag=True, help="Give each row of the first table only its best match.")
@option("--one-to-one", is_flag=True, help="Take the best pairs first, and each row only once.")
@option(
    "--join",
    type=Choice(["left", "outer"]),
    help="Add both tables' columns, and the unmatched rows of the first table, or of both.",
)
@option(
    "--show",
    is_flag=True,
    help="Add both rows' values, for review in a spreadsheet; for fields, with their weights.",
)
@shared.table_output
@option("--clean", metavar="FILE", help="Also write the rows that match none kept before them.")
@option(
    "--keep",
    cls=Once,
    metavar="RULE[,RULE]",
    shell_complete=suggest("first longest"),
    help="For --clean, which of two matching rows stays: first (the default), longest, max:FIELD "
    "or min:FIELD. Further rules, after commas, settle ties.",
)
@option("--fill", is_flag=True, help="For --clean: fill a kept row's blanks from its duplicates.")
@shared.report
@shared.id_field
@shared.file_reading
@option("--shingle", metavar="KIND", help="For jaccard: char:K or word:K.  [default: char:3]")
@shared.recall
@shared.seed
@shared.running
def match(**options: Any) -> None:
    """Find the duplicate rows of a table, or link two tables.

    It lists id_a,id_b and a score. Case, accents and spacing are ignored. A TABLE is any input that
    dedup takes. Give --text, --id, --within, --format or --sheet twice if the two differ in it.

    \b
    Examples:
      openlsh match people.xlsx --metric fields --clean clean.xlsx --fill
      openlsh match a.csv b.csv --metric tfidf --text name --best --join left
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle ones would spin for a while.
    from openlsh._cli.reading import naming_fields, read_sides
    from openlsh._io.readers.fields import FieldError
    from openlsh._jobs.records.job import Destinations, run
    from openlsh._jobs.records.settings import Measure, Settings

    other_paths, within = (
        [options["other"]] if options["other"] else [],
        options["within"] or [None],
    )
    if len(within) > 1 + len(other_paths):
        raise UsageError("Give `within` once, or once for each of two tables. Commas join fields.")
    settings = Settings(
        Measure.of(**shared.pick(options, _MEASURE)),
        within=(within[0], within[-1]),
        clean=bool(options["clean"]),
        **shared.pick(options, _CHOICES),
    )
    overlap = "Each row would match itself. To find a table's duplicates, name it once."
    table, other = read_sides([options["table"]], other_paths, options, overlap)
    destinations = Destinations(**shared.pick(options, Destinations._fields))
    try:
        with progress_bar(options["quiet"]) as progress, naming_fields(2 if other else 1):
            result = run(table, other, settings, progress, destinations)
    except FieldError as error:
        if any(options[name] for name in ("text", "id", "within", "keep", "metric")):
            raise
        raise FieldError(f"{error}\nTo compare every column, set `metric` to fields.") from error
    summary.sum_up(
        options["quiet"], summary.of_input(result.shards), *summary.of_match(result.totals)
    )
