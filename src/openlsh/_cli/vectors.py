"""The ``vectors`` commands. Their work is in ``vectors_run``."""

from collections.abc import Callable
from typing import Any

from click import Choice, argument, group, option

from openlsh._cli import options as shared

_reading = shared.together(
    argument("file"),
    option(
        "--column",
        multiple=True,
        metavar="FIELD[,FIELD]",
        help="A table's column of lists or hexadecimal codes, or its columns of numbers, also as a "
        "pattern such as 'x*'. Found by default.",
    ),
    option(
        "--id", metavar="FIELD", help="The ids' column, or its number from 1. Found by default."
    ),
    shared.encoding,
)
_limits = shared.together(
    option("--radius", type=int, metavar="R", help="For hamming: the most bits that may differ."),
    option("--threshold", type=float, metavar="T", help="For cosine: the least similarity."),
    shared.full_recall,
)


def _metric(default: str) -> Callable[[shared.F], shared.F]:
    choices = Choice(["hamming", "cosine"])
    return option("--metric", type=choices, help=f"For bit codes, or for vectors. {default}")


@group()
def vectors() -> None:
    """Find close bit codes or float vectors: all pairs, or the nearest in an index.

    A FILE is .npy, Parquet, CSV or TSV, with a row for each item; - is standard input.
    """


@vectors.command()
@_metric("By default it follows from --radius or --threshold.")
@_limits
@shared.table_output
@_reading
@shared.seed
@shared.running
def pairs(**options: Any) -> None:
    """List the close pairs: id_a,id_b and distance or similarity.

    \b
    Example:  openlsh vectors pairs hashes.npy --metric hamming --radius 4
    """
    _run("pairs", options)


@vectors.command()
@argument("index")
@_metric("By default the index's, or for a new one that of the file's type.")
@_reading
@shared.running
def add(**options: Any) -> None:
    """Store a file's rows in an index, which is a folder.

    Rows without ids get the next numbers of the index's counter.

    \b
    Example:  openlsh vectors add words.index embeddings.npy
    """
    _run("add", options)


@vectors.command()
@argument("index")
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
def search(**options: Any) -> None:
    """List the nearest stored rows for each row of a file: query,id and distance or similarity.

    \b
    Example:  openlsh vectors search words.index queries.npy -k 10
    """
    _run("search", options)


@vectors.command()
@argument("index")
@argument("ids", nargs=-1, required=True, metavar="ID...")
@shared.quiet
def remove(**options: Any) -> None:
    """Remove rows from an index.

    \b
    Example:  openlsh vectors remove words.index 10 20
    """
    _run("remove", options)


def _run(name: str, options: dict[str, Any]) -> None:
    from openlsh._cli import vectors_run

    vectors_run.run(name, options)
