"""The ``matrix`` commands. The work of two is in ``matrix_add`` and ``matrix_query``."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from click import Choice, argument, group, option

from openlsh._base.errors import DataError, UsageError, counted, listed, warn
from openlsh._cli import options as shared
from openlsh._cli import summary
from openlsh._cli.completion import suggest
from openlsh._cli.console import progress_bar
from openlsh._cli.help import Group
from openlsh._cli.matrix_arguments import store_and, store_and_rest, table_output
from openlsh._cli.repeats import Once, comma_list

if TYPE_CHECKING:
    from openlsh._jobs.matrix.matrix import Matrix

_TIME = "a date or time in ISO 8601, or an age such as 90s, 30m, 12h or 7d"


def _arguments(shape: str) -> Callable[[Any], Any]:
    """Return the arguments, which are told apart later since STORE may be left out, and --name."""
    which = "Which of the store's matrices."
    name = option("--name", default="default", metavar="NAME", show_default=True, help=which)
    return shared.together(argument("arguments", nargs=-1, metavar=shape), name)


@group(
    cls=Group,
    headings={
        "Add and find": ("add", "query", "pairs", "groups"),
        "Maintain": ("info", "remove", "expire", "copy", "drop"),
    },
)
def matrix() -> None:
    """Store documents, and match each one as it arrives.

    A STORE is a SQLite file such as posts.db, memory:, postgresql://HOST/DATABASE, redis://HOST,
    cassandra://HOST:PORT/KEYSPACE or datastore://PROJECT/NAMESPACE. It may be left out when
    OPENLSH_STORE names one.
    """


@matrix.command(
    headings={
        "Time and meta": ["time", "meta", "ttl"],
        "Live posts": ["source", "max_posts"],
        "Settings of a new matrix": shared.MATRIX_SETTINGS,
    }
)
@_arguments("STORE [INPUT]...")
@shared.table_output
@option(
    "--limit",
    default=10,
    metavar="N",
    show_default=True,
    help="The most matches to list for each document.",
)
@option("--more", is_flag=True, help="Add the column more: how many matches are beyond the limit.")
@option("--no-matches", is_flag=True, help="Only store, which is much faster.")
@option("--time", cls=Once, metavar="FIELD", help="When each document happened. By default, now.")
@comma_list("--meta", metavar="FIELD[,FIELD]", help="Fields to store with it, such as its author.")
@option(
    "--ttl",
    metavar="AGE",
    help="Remove documents older than this, such as 12h. A new matrix stores it for every writer.",
)
@option("--source", type=Choice(["bluesky", "x"]), help="Follow live posts, in place of INPUT.")
@option(
    "--max-posts",
    type=int,
    metavar="N",
    help="Stop following after N new posts. Required for x, which bills every post that is read.",
)
@option(
    "--threshold",
    type=float,
    metavar="T",
    help="The least Jaccard similarity of a match, from 0.1 to 1.  [default: 0.8]",
)
@option(
    "--shingle",
    metavar="KIND",
    shell_complete=suggest("char:4 word:5 token:5 set"),
    help="char:K, word:K, token:K or set.  [default: chosen from files, char:4 for a stream]",
)
@comma_list(
    "--ignore",
    metavar="WHAT[,WHAT]",
    shell_complete=suggest(shared.IGNORABLE),
    help="Leave out of the comparison: urls, mentions, digits, emoji, punctuation, accents, "
    "lookalikes.",
)
@shared.plan
@option(
    "--seed",
    type=int,
    metavar="N",
    help="Chooses which few pairs are missed.  [default: 0]",
)
@option("--keep-signatures", is_flag=True, default=None, help="Also store the MinHashes.")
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
    answered line by line. A matrix keeps the settings that it was made with. With --time or --meta,
    each match comes with its time and meta.

    \b
    Examples:
      tail -f posts.jsonl | openlsh matrix add posts.db --ttl 1d
      openlsh matrix add posts.db --source bluesky --ttl 1h
    """
    from openlsh._cli import matrix_add

    matrix_add.run(options)


@matrix.command()
@_arguments("STORE TEXT")
@option(
    "--input",
    multiple=True,
    metavar="PATH",
    help="In place of TEXT, a file or folder of texts. Repeatable.",
)
@shared.table_output
@option("--threshold", type=float, metavar="T", help="The least similarity, if above the matrix's.")
@option("--limit", type=int, metavar="N", help="Only the best N.")
@shared.reading
@shared.quiet
def query(**options: Any) -> None:
    """List a text's matches, best first: id,similarity.

    A TEXT of - is read from standard input. A set is written as a JSON list. Matches that were
    given a time or a meta come with them. With --input the columns are
    id,match_id,similarity,time,meta.

    \b
    Examples:
      openlsh matrix query posts.db "Win a free cruise today"
      openlsh matrix query posts.db --input reported.csv
    """
    from openlsh._cli import matrix_query

    matrix_query.run(options)


@matrix.command()
@_arguments("STORE ID...")
@shared.quiet
def remove(arguments: Sequence[str], name: str, quiet: bool) -> None:
    """Remove documents. Put -- before ids that start with a dash.

    \b
    Example:
      openlsh matrix remove posts.db 42 43
    """
    url, ids = store_and_rest(arguments)
    if not ids:
        raise UsageError("Name the ids to remove, after the store.")
    with _open(url, name) as opened:
        removed = opened._remove(ids)
    if absent := len(set(ids)) - removed:
        warn(f"The matrix does not have {absent:,} of these ids.")
    summary.sum_up(quiet, f"Removed {counted(removed, 'document')}.")


@matrix.command()
@_arguments("STORE")
@option("--before", required=True, metavar="WHEN", help=f"The moment: {_TIME}.")
@shared.quiet
def expire(arguments: Sequence[str], name: str, before: str, quiet: bool) -> None:
    """Remove the documents whose time is before some moment.

    \b
    Example:
      openlsh matrix expire posts.db --before 7d
    """
    from openlsh._jobs.matrix.times import microseconds

    [url] = store_and(arguments)
    microseconds(before)  # A mistake in it is reported before the store is opened.
    with _open(url, name) as opened:
        summary.sum_up(quiet, f"Removed {counted(opened.expire(before=before), 'document')}.")


@matrix.command()
@_arguments("STORE")
@shared.table_output
@shared.running
def pairs(**options: Any) -> None:
    """List all matching pairs, by id: id_a,id_b,similarity."""
    summary.sum_up(options["quiet"], summary.of_pairs(len(_write_result("pairs", options))))


@matrix.command()
@_arguments("STORE")
@shared.table_output
@option("--since", metavar="WHEN", help=f"Only documents from then on: {_TIME}.")
@shared.min_size
@option(
    "--distinct",
    cls=Once,
    metavar="FIELD",
    help="Let --min-size count a group's different values of this meta field.",
)
@shared.running
def groups(**options: Any) -> None:
    """Group the documents that matches connect: group,id.

    With --since or --distinct the largest group comes first, and the columns are
    group,id,size,time,meta,text.

    \b
    Example:
      openlsh matrix groups posts.db --since 1h --min-size 5 --distinct author
    """
    wanted = shared.pick(options, ["since", "min_size", "distinct"])
    numbers = _write_result("groups", options, **wanted)["group"]
    count = numbers[-1].as_py() if len(numbers) else 0
    summary.sum_up(options["quiet"], summary.of_groups(count, len(numbers)))


@matrix.command()
@argument("arguments", nargs=-1, metavar="STORE")
@option("--name", cls=Once, required=True, metavar="NAME", help="Which of the store's matrices.")
@shared.quiet
def drop(arguments: Sequence[str], name: str, quiet: bool) -> None:
    """Delete a matrix, with its settings and all its documents.

    Stop its writers first.

    \b
    Example:
      openlsh matrix drop posts.db --name default
    """
    from openlsh.stores import open_store

    [url] = store_and(arguments)
    with open_store(url, create=False) as store:
        names = sorted(store.names())
        if not names:
            raise DataError(f"{store} holds no matrix.")
        if name not in names:
            raise UsageError(f"Set `name` to the matrix to drop. {store} has {listed(names)}.")
        count = store.count(name)
        store.drop(name)
    summary.sum_up(quiet, f"Dropped the matrix {name!r} and its {counted(count, 'document')}.")


@matrix.command()
@argument("arguments", nargs=-1, metavar="STORE")
@option("--name", metavar="NAME", help="Only this matrix.")
@shared.table_output
def info(arguments: Sequence[str], name: str | None, output: str) -> None:
    """List the store's matrices, with their sizes and settings."""
    import pyarrow as pa

    from openlsh._io.writers.tables import write_table
    from openlsh.stores import open_store

    [url] = store_and(arguments)
    with open_store(url, create=False) as store, table_output(output, store) as table:
        matrices = _open_all(store, name)
        rows = [{"name": each.name, "documents": len(each), **each.settings} for each in matrices]
        for row in rows:
            row["ignore"] = ",".join(row["ignore"]) or None
        found = pa.Table.from_pylist(rows)
        unused = [each for each in ("ignore", "ttl") if found[each].null_count == len(found)]
        write_table([found.drop_columns(unused)], table)


@matrix.command()
@argument("arguments", nargs=-1, metavar="STORE TARGET")
@option("--name", metavar="NAME", help="Only this matrix.")
@shared.quiet
def copy(arguments: Sequence[str], name: str | None, quiet: bool) -> None:
    """Copy the matrices to another store.

    Settings and times are kept. A document replaces any there with its id, so an interrupted copy
    can be run again.

    \b
    Example:
      openlsh matrix copy posts.db cassandra://localhost/posts
    """
    from openlsh._base.threads import no_progress
    from openlsh.stores import open_store

    source_url, target_url = store_and(arguments, "TARGET")
    with open_store(source_url, create=False) as source:
        matrices = _open_all(source, name)
        with open_store(target_url) as target:
            for each in matrices:
                with progress_bar(quiet) as progress:
                    done = each._copy_to(target, progress or no_progress)
                copied = f"{counted(done.written, 'document')} of {each.name!r}"
                summary.sum_up(quiet, f"Copied {copied} to {target} ({done.replaced:,} replaced).")


def _open(store: Any, name: str) -> "Matrix":
    from openlsh._jobs.matrix.matrix import Matrix

    return Matrix(store, name=name, create=False)


def _open_all(store: Any, name: str | None) -> list["Matrix"]:
    """Return the open store's matrix of this name, or without a name all its matrices."""
    names = sorted(store.names()) if name is None else [name]
    if not names:
        raise DataError(f"{store} holds no matrix yet. Add documents first.")
    return [_open(store, each) for each in names]


def _write_result(method: str, options: dict[str, Any], **wanted: Any) -> Any:
    """Write and return the Arrow table that the matrix's method of this name gives."""
    from openlsh._io.writers.tables import row_slices, write_table

    [url], path = store_and(options["arguments"]), options["output"]
    with _open(url, options["name"]) as opened, table_output(path, opened._store) as output:
        with progress_bar(options["quiet"]) as progress:
            table = getattr(opened, method)(workers=options["workers"], progress=progress, **wanted)
        write_table((table[rows] for rows in row_slices(len(table))), output)
    return table
