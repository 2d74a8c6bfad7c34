"""The work of ``matrix add``."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

from openlsh._base.checks import whole_number
from openlsh._base.errors import UsageError, counted, import_extra, warn
from openlsh._base.threads import no_progress
from openlsh._cli import summary
from openlsh._cli.console import progress_bar, say
from openlsh._cli.matrix_arguments import store_and_rest, table_output
from openlsh._cli.options import MATRIX_SETTINGS, READ_OPTIONS, pick
from openlsh._cli.reading import read_inputs
from openlsh._io.sources.live import Source
from openlsh._io.writers.files import STDOUT
from openlsh._io.writers.tables import write_table
from openlsh._jobs.matrix.arrivals import Arrivals
from openlsh._jobs.matrix.fields import Fields
from openlsh._jobs.matrix.follow import Follower
from openlsh._jobs.matrix.intake import Intake, Supply
from openlsh._jobs.matrix.matrix import Matrix
from openlsh._jobs.matrix.settings import Settings, check_name
from openlsh._jobs.matrix.times import age
from openlsh.stores import Store, open_store


def run(options: dict[str, Any]) -> None:
    """Check the options, add the documents or the posts, and sum up. A mistake makes no store."""
    url, paths = store_and_rest(options["arguments"])
    name, given = check_name(options["name"]), pick(options, MATRIX_SETTINGS)
    if given["shingle"] == "auto":
        given["shingle"] = None
    ignore = Settings.of(given).ignore
    limit = whole_number("limit", options["limit"], 0, 2**31)
    ttl = None if options["ttl"] is None else age("ttl", options["ttl"]).total_seconds()
    fields = Fields.of(options["time"], options["meta"])
    lists_matches, to_stdout = not options["no_matches"], options["output"] == STDOUT
    if not lists_matches and not to_stdout:
        raise UsageError("With `no_matches` there is nothing to write to `output`. Leave one out.")
    if not lists_matches and options["more"]:
        raise UsageError("With `no_matches` there is nothing for `more` to count. Leave one out.")
    if options["source"]:
        documents, open_source = None, _check_source(options, paths)
        _refuse_sets(given["shingle"])
    elif options["max_posts"] is not None:
        raise UsageError("`max_posts` is for a `source`. Name one, or leave it out.")
    else:
        documents = read_inputs(paths, options)
    # Matches that go to the same terminal would be drawn over.
    hides_bar = options["quiet"] or (lists_matches and to_stdout and sys.stdout.isatty())

    with ExitStack() as stack:
        store = stack.enter_context(open_store(url))
        inputs = () if documents is None else documents._inputs
        output = stack.enter_context(table_output(options["output"], store, inputs))
        progress = stack.enter_context(progress_bar(hides_bar)) or no_progress
        supply: Supply
        is_new = store.settings(name) is None
        if is_new and ttl:
            given["ttl"] = ttl
        if documents is None:
            matrix = Matrix(store, name=name, **given)
            _refuse_sets(matrix.settings["shingle"])
            source = stack.enter_context(closing(open_source(store)))
            supply = Follower(source, matrix, options["max_posts"], say, progress)
        else:
            if not is_new:
                given["shingle"] = Matrix(store, name=name, **given).settings["shingle"]
            sets = given["shingle"] == "set"
            supply = Arrivals(documents, fields, sets=sets, progress=progress, ignore=ignore)
            stack.enter_context(supply)
            given["shingle"] = given["shingle"] or str(supply.suited_shingle())
            matrix = Matrix(store, name=name, **given)

        if ttl is not None:
            _use_ttl(matrix, ttl)
        intake = Intake(matrix)
        try:
            if lists_matches:
                found = intake.match(supply, limit, whole_batches=documents is None)
                from openlsh._jobs.matrix.tables import found_table

                columns = {"details": bool(fields), "more": options["more"]}
                write_table((found_table(some, **columns) for some in found), output, live=True)
            else:
                intake.load(supply)
        except BaseException as stop:
            say(f"Added {_salvage(supply, intake)} before stopping.")
            if intake.added and (stop is intake.stop or not isinstance(stop, Exception)):
                stack.close()  # As after a success, so that a file of matches is kept.
            raise

    plan = pick(matrix.settings, ["threshold", "shingle", "bands", "rows", "recall"])
    outcome = _outcome(supply, intake, lists_matches)
    if expired := matrix._expiry.removed:
        outcome += f" {expired:,} expired."
    if is_new and ttl:
        outcome += f"\nThe matrix keeps the `ttl` of {options['ttl']}, and every writer applies it."
    summary.sum_up(options["quiet"], outcome, summary.of_plan(**plan))


def _use_ttl(matrix: Matrix, ttl: float) -> None:
    """Have this run go by `ttl` seconds, whatever the matrix has stored."""
    stored, matrix._expiry.ttl = matrix.settings["ttl"], ttl
    if stored is not None and stored < ttl:
        warn(
            f"The matrix has a `ttl` of {stored:,.0f} s, which its other writers go on applying. "
            "To keep documents longer, copy it to a matrix that was made with a longer one."
        )


def _check_source(options: dict[str, Any], paths: Sequence[str]) -> Callable[[Store], Source]:
    """Check all of a live source that needs no store, and return the function that opens it."""
    if paths:
        raise UsageError("`source` takes the place of INPUT. Leave one out.")
    for name in (*READ_OPTIONS, "exclude", "time", "meta"):
        if options[name]:
            raise UsageError(f"`{name}` is for reading files. Leave it out with `source`.")
    if options["max_posts"] is not None:
        whole_number("max_posts", options["max_posts"], 1, 10**12)
    if options["source"] == "bluesky":
        import_extra("websockets", "web")
        from openlsh._io.sources.bluesky import BlueskySource

        source = BlueskySource()
        return lambda store: source
    if options["max_posts"] is None:
        raise UsageError("X bills every post that is read. Say how many with `max_posts`.")
    import_extra("httpx2", "web")
    from openlsh._io.sources.x import XSettings, XSource

    settings = XSettings.from_environment()
    if not settings.bearer_token:
        raise UsageError(
            "Set OPENLSH_X_BEARER_TOKEN to the app's token from X's developer console."
        )
    return lambda store: XSource(settings, store, follow=True)


def _salvage(supply: Supply, intake: Intake) -> str:
    """After a stop, store the live posts that had arrived. Return what was added, in words."""
    if isinstance(supply, Follower):
        return counted(supply.count if supply.salvage() else intake.added, "post")
    return counted(intake.added, "document")


def _outcome(supply: Supply, intake: Intake, lists_matches: bool) -> str:
    """Return the sentences that count what was added and matched."""
    if isinstance(supply, Follower):
        text = (
            f"Added {counted(intake.added, 'post')} ({counted(supply.repeats, 'repeat')} left "
            f"out, {supply.deleted:,} deleted by their authors)."
        )
    else:
        text = (
            f"{summary.of_input(supply.shards)}\nAdded {counted(intake.added, 'document')} "
            f"({intake.replaced:,} replaced one with the same id, {supply.blank:,} blank, "
            f"{supply.skipped:,} skipped)."
        )
    if lists_matches:
        more = f", {intake.truncated:,} of them more than `limit`" if intake.truncated else ""
        text += f" {intake.matched:,} had matches{more}."
    return text


def _refuse_sets(shingle: str | None) -> None:
    if shingle == "set":
        raise UsageError("Posts are text, but the `shingle` is set. Use a matrix for text.")
