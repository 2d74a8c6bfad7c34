"""The options that several commands share. Each has the name that it has in Python."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from click import Choice, argument, option

from openlsh._base.errors import UsageError
from openlsh._cli.completion import suggest
from openlsh._cli.repeats import Once, comma_list

F = TypeVar("F", bound=Callable[..., Any])

JOB_OPTIONS = (
    "threshold",
    "shingle",
    "ignore",
    "exact",
    "within",
    "recall",
    "bands",
    "rows",
    "seed",
    "keep",
    "memory",
)
READ_OPTIONS = "text", "id", "role", "format", "sheet", "html", "encoding", "skip_bad"
_PLAN_OPTIONS = "recall", "bands", "rows", "seed"
MATRIX_SETTINGS = "threshold", "shingle", "ignore", *_PLAN_OPTIONS, "keep_signatures"
IGNORABLE = "urls mentions digits emoji punctuation accents lookalikes"  # In a single text.
_FORMATS = "jsonl json csv tsv parquet arrow xlsx xls ods sqlite warc mbox webdataset lines"


def pick(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def check_locate(options: dict[str, Any]) -> None:
    """A command that has `removed` writes records, and has no other table to locate in."""
    if options["locate"] and "removed" in options and not options["removed"]:
        raise UsageError("`locate` adds columns to the table of `removed`. Name a file for that.")


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


inputs = argument("inputs", nargs=-1, metavar="[INPUT]...")
table_output = option(
    "--output",
    "-o",
    default="-",
    metavar="FILE",
    help="Where the table goes: a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file. By default, "
    "CSV on standard output.",
)
within = comma_list(
    "--within", metavar="FIELD[,FIELD]", help="Only records that agree in these fields can match."
)
similarity = together(
    option(
        "--threshold",
        default=0.8,
        metavar="T",
        show_default=True,
        help="The least Jaccard similarity of a match, from 0.1 to 1.",
    ),
    option(
        "--shingle",
        default="auto",
        metavar="KIND",
        shell_complete=suggest("auto char:4 word:5 token:5 set"),
        show_default=True,
        help="What is compared: char:K, word:K, token:K (for code), set (a list's items), or "
        "auto, which is char:4 for short texts and word:5 for long ones.",
    ),
    comma_list(
        "--ignore",
        metavar="WHAT[,WHAT]",
        shell_complete=suggest(f"{IGNORABLE} common-lines"),
        help="Leave out of the comparison: urls, mentions, digits, emoji, punctuation, accents, "
        "lookalikes (letters of other scripts), common-lines (in over 20 documents).",
    ),
    within,
)
encoding = option(
    "--encoding", metavar="NAME", help="The files' encoding, such as cp1250. Recognised by default."
)
exclude = option(
    "--exclude",
    multiple=True,
    metavar="GLOB",
    help="Leave out the files and folders that match, such as '*.md' or old. Repeatable.",
)
skip_bad = option("--skip-bad", is_flag=True, help="Leave out and count the broken records.")
file_reading = together(
    option(
        "--format",
        multiple=True,
        metavar="NAME",
        shell_complete=suggest(f"{_FORMATS} document tweet peerbelt"),
        help="jsonl, json, csv, tsv, parquet, arrow, xlsx, xls, ods, sqlite, warc, mbox, "
        "webdataset, lines, document (each file is one), tweet, "
        "peerbelt, or your own module:Class or file.py:Class. Recognised by default.",
    ),
    option(
        "--sheet",
        multiple=True,
        metavar="NAME",
        help="A workbook's sheet, or a SQLite file's table. Found by default.",
    ),
    option("--html", is_flag=True, help="Drop tags, scripts and styles before comparing."),
    encoding,
    skip_bad,
    exclude,
)
text = together(
    option(
        "--text",
        multiple=True,
        metavar="FIELD[,FIELD]",
        help="The fields that hold the text; a dot leads into a nested one, or into a list as in "
        "answers.text. In a table with no header, the column's number. Found by default, if "
        "that is beyond doubt.",
    ),
    comma_list(
        "--role",
        metavar="ROLE[,ROLE]",
        help="The turns of a chat to compare, such as user. By default all but the system's.",
    ),
)
id_field = option(
    "--id",
    multiple=True,
    metavar="FIELD",
    help="The id's field. By default id, or the record's number.",
)
reading = together(text, id_field, file_reading)
recall = option(
    "--recall",
    type=float,
    metavar="P",
    help="The least chance of finding a pair exactly at the threshold.  [default: 0.99]",
)
full_recall = option(
    "--recall",
    default=0.99,
    metavar="P",
    show_default=True,
    help="The least chance of finding each true result; 1 misses nothing.",
)
plan = together(
    recall,
    option("--bands", type=int, metavar="B", help="Fix the number of bands, instead of --recall."),
    option("--rows", type=int, metavar="R", help="Fix the number of hashes in each band."),
)
seed = option(
    "--seed", default=0, metavar="N", show_default=True, help="Chooses which few pairs are missed."
)
tuning = together(plan, seed)
quiet = option("--quiet", "-q", is_flag=True, help="No progress bar and no summary, only warnings.")
running = together(
    option("--workers", type=int, metavar="N", help="Threads. By default, one for each core."),
    quiet,
)
spilling = together(
    option(
        "--memory",
        metavar="SIZE",
        help="The most to use, such as 512MB; more goes to disk. By default half of what there is.",
    ),
    option(
        "--work-dir",
        metavar="DIR",
        help="Spill here, and save finished work, so that a run that is killed can resume.",
    ),
)
settings = together(inputs, similarity, reading, tuning)
exact = option("--exact", is_flag=True, help="Only texts of the same characters match.")
meaning = together(
    option(
        "--semantic",
        is_flag=True,
        help="Compare by meaning, not by shingles. --threshold is then the least cosine of a "
        "model's embeddings, and 0.9 by default. --work-dir keeps those for later runs.",
    ),
    option(
        "--model",
        metavar="NAME|DIR",
        help="A sentence-transformers model with an ONNX file, or a model2vec one. It implies "
        "--semantic. By default Xenova/all-MiniLM-L6-v2, which knows English only.",
    ),
)
job = together(settings, exact, meaning, spilling, running)
REFERENCE_OPTIONS = (
    "If their --text, --id, --format or --sheet differs, repeat that option: first for the input, "
    "then once for all references or once for each."
)
against = option(
    "--against",
    multiple=True,
    metavar="INPUT",
    help="Reference documents to match the input with. They are never written. Repeatable. "
    + REFERENCE_OPTIONS,
)
min_size = option(
    "--min-size", default=2, metavar="N", show_default=True, help="Only groups of at least N."
)
report = option("--report", metavar="FILE.html", help="Also write a page that shows what matched.")
kept_output = option(
    "--output",
    "-o",
    default="-",
    metavar="FILE",
    help="Where the kept records go: a file, in its suffix's format or else the input's; or DIR/ "
    "for a file from each input. By default, standard output.",
)
engine = together(
    option(
        "--engine",
        type=Choice(["local", "spark"]),
        default="local",
        show_default=True,
        help="spark runs the job on a cluster, from JSONL or Parquet, with the same answer.",
    ),
    option(
        "--master",
        metavar="URL",
        help="For spark: such as local[*], spark://HOST:7077 or yarn. By default, Spark's setting.",
    ),
)
output_details = together(
    option(
        "--output-format",
        metavar="FORMAT",
        shell_complete=suggest("jsonl json csv tsv lines parquet arrow xlsx"),
        help="For standard output, or each file of DIR/: jsonl, json, csv, tsv, lines, parquet, "
        "arrow or xlsx. Add a compression as in jsonl.zst, or give one alone.",
    ),
    option("--locate", is_flag=True, help="Add each side's file and row to the table of matches."),
    option(
        "--stats",
        metavar="FILE.json",
        help="Also write the settings, totals, times, and counts for each file.",
    ),
)
fail_on_match = option(
    "--fail-on-match",
    is_flag=True,
    help="Write the outputs, then exit with status 3 if anything matched.",
)
outputs = together(output_details, fail_on_match)
added_fields = together(
    option(
        "--mark",
        cls=Once,
        metavar="FIELD",
        help="Remove nothing, and add this field: the id of the kept twin, or null.",
    ),
    option(
        "--copies",
        cls=Once,
        metavar="FIELD",
        help="Add this field: how many records each kept one stands for, itself included.",
    ),
)
