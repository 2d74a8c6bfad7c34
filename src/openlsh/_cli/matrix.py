"""The ``matrix`` commands. Their work is in ``matrix_add`` and ``matrix_run``."""

from collections.abc import Callable
from typing import Any

from click import Choice, argument, group, option

from openlsh._cli import options as shared

_TIME = "a date or time in ISO 8601, or an age such as 90s, 30m, 12h or 7d"

_name = option(
    "--name",
    default="default",
    metavar="NAME",
    show_default=True,
    help="Which of the store's matrices.",
)
_settings = shared.together(
    option(
        "--threshold",
        type=float,
        metavar="T",
        help="The least Jaccard similarity of a match, from 0.1 to 1.  [for a new matrix: 0.8]",
    ),
    option(
        "--shingle",
        metavar="KIND",
        help="char:K, word:K or set.  [for a new matrix: chosen from files, char:4 for a stream]",
    ),
    shared.plan,
    option(
        "--seed",
        type=int,
        metavar="N",
        help="Chooses which few pairs are missed.  [for a new matrix: 0]",
    ),
    option("--keep-signatures", is_flag=True, default=None, help="Also store the MinHashes."),
)


def _arguments(shape: str) -> Callable[[Any], Any]:
    """They are told apart later, since the first may be left out."""
    return shared.together(argument("arguments", nargs=-1, metavar=shape), _name)


@group()
def matrix() -> None:
    """Keep documents in a store, where each arrival finds its near-duplicates.

    \b
    A STORE is a SQLite file such as posts.db, memory:, cassandra://HOST:PORT/KEYSPACE or
    datastore://PROJECT/NAMESPACE. It may be left out when OPENLSH_STORE names one.
    """


@matrix.command()
@_arguments("STORE [INPUT]...")
@shared.table_output
@option(
    "--limit",
    default=10,
    metavar="N",
    show_default=True,
    help="The most matches to list for each document.",
)
@option("--no-matches", is_flag=True, help="Only store, which is much faster.")
@option("--ttl", metavar="AGE", help="Meanwhile remove documents older than this, such as 12h.")
@option("--source", type=Choice(["bluesky", "x"]), help="Follow live posts, in place of INPUT.")
@option(
    "--max-posts",
    type=int,
    metavar="N",
    help="Stop following after N new posts. Required for x, which bills every post that is read.",
)
@_settings
@shared.text
@option(
    "--id",
    multiple=True,
    metavar="FIELD",
    help="The id's field. By default id, or a new, unique id.",
)
@shared.file_reading
@shared.quiet
def add(**options: Any) -> None:
    """Add documents, and list each one's matches: id,match_id,similarity.

    A document replaces any with its id, and gets a new id if it has none. Standard input is
    answered line by line. The settings are fixed when the matrix is made.

    \b
    Example:  tail -f posts.jsonl | openlsh matrix add posts.db --ttl 1d
              openlsh matrix add posts.db --source bluesky --ttl 1h
    """
    from openlsh._cli import matrix_add

    matrix_add.run(options)


@matrix.command()
@_arguments("STORE TEXT")
@shared.table_output
@option("--threshold", type=float, metavar="T", help="Stricter than the matrix's own.")
@option("--limit", type=int, metavar="N", help="Only the best N.")
@shared.quiet
def query(**options: Any) -> None:
    """List a text's matches, best first: id,similarity.

    A TEXT of - is read from standard input. A set is written as a JSON list.

    \b
    Example:  openlsh matrix query posts.db "Win a free cruise today"
    """
    _run("query", options)


@matrix.command()
@_arguments("STORE ID...")
@shared.quiet
def remove(**options: Any) -> None:
    """Remove documents. Put -- before ids that start with a dash.

    \b
    Example:  openlsh matrix remove posts.db 42 43
    """
    _run("remove", options)


@matrix.command()
@_arguments("STORE")
@option("--before", required=True, metavar="WHEN", help=f"Either {_TIME}.")
@shared.quiet
def expire(**options: Any) -> None:
    """Remove the documents that were added before some time.

    \b
    Example:  openlsh matrix expire posts.db --before 7d
    """
    _run("expire", options)


@matrix.command()
@_arguments("STORE")
@shared.table_output
@shared.running
def pairs(**options: Any) -> None:
    """List all matching pairs, by id: id_a,id_b,similarity."""
    _run("pairs", options)


@matrix.command()
@_arguments("STORE")
@shared.table_output
@shared.running
def groups(**options: Any) -> None:
    """Group the documents that matches connect: group,id."""
    _run("groups", options)


@matrix.command()
@argument("arguments", nargs=-1, metavar="STORE")
@option("--name", metavar="NAME", help="Only this matrix.")
@shared.table_output
def info(**options: Any) -> None:
    """List the store's matrices, with their sizes and settings."""
    _run("info", options)


@matrix.command()
@argument("arguments", nargs=-1, metavar="STORE TARGET")
@option("--name", metavar="NAME", help="Only this matrix.")
@shared.quiet
def copy(**options: Any) -> None:
    """Copy the matrices to another store, with their settings and their documents' ages.

    A document replaces any there with its id, so an interrupted copy can be run again.

    \b
    Example:  openlsh matrix copy posts.db cassandra://localhost/posts
    """
    _run("copy", options)


def _run(name: str, options: dict[str, Any]) -> None:
    from openlsh._cli import matrix_run

    getattr(matrix_run, name)(options)
