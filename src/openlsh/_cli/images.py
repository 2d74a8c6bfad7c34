"""The ``images`` commands."""

import sys
from typing import TYPE_CHECKING, Any

from click import MissingParameter, argument, command, get_current_context, group, option
from click.core import ParameterSource

from openlsh._base.errors import UsageError, counted
from openlsh._base.urls import without_credentials
from openlsh._cli import images_search, summary
from openlsh._cli import options as shared
from openlsh._cli.batch import MATCHED, WithReference
from openlsh._cli.completion import suggest
from openlsh._cli.console import progress_bar
from openlsh._cli.help import Command, Group
from openlsh._cli.repeats import Once
from openlsh._jobs.images import DEFAULT_RADIUS, DEFAULT_THRESHOLD

if TYPE_CHECKING:
    from openlsh._engine.order import Question
    from openlsh._jobs.images.job import Result
    from openlsh._jobs.images.measure import Measure

_JOB_OPTIONS = "workers", "exclude", "keep", "move_to", "clean", "output", "report", "min_size"
_PLAN_OPTIONS = "plan", "move_to", "against", "output", "encoding"
_MEASURE_OPTIONS = "radius", "recall", "seed", "exact", "semantic", "model", "threshold"
_HARMLESS_WITH_PLAN = "quiet", "workers", "cache", "no_cache", *_MEASURE_OPTIONS
_HEADINGS = {"Comparing": ["radius", "threshold"], "Writing": ["clean"]}

_folders = argument("inputs", nargs=-1, required=True, metavar="DIR...")
_against = option(
    "--against",
    multiple=True,
    metavar="DIR",
    help="Reference images to match the input with. They are never moved or written, also if they "
    "lie inside the input. Repeatable.",
)
_scan = shared.together(
    shared.exclude,
    shared.report,
    shared.fail_on_match,
    option(
        "--radius",
        default=DEFAULT_RADIUS,
        metavar="R",
        show_default=True,
        help="The greatest distance of a match, from 0 to 80 of 256 bits. Plain copies are "
        "within about 12, and cropped or captioned ones within 40.",
    ),
    option("--exact", is_flag=True, help="Only images with the same pixels match."),
    option(
        "--semantic",
        is_flag=True,
        help="Also match photos by a model's features: crops, flips and slight turns. It gives "
        "their cosine as similarity, and takes a tenth of a second for each new image.",
    ),
    option(
        "--model",
        metavar="PATH",
        help="Your own ONNX file, or a folder with DINOv2-small's model.safetensors. It implies "
        "--semantic.",
    ),
    option(
        "--threshold",
        type=float,
        metavar="T",
        help=f"With --semantic: the least cosine of a match.  [default: {DEFAULT_THRESHOLD}]",
    ),
    shared.full_recall,
    shared.seed,
    option(
        "--cache",
        metavar="DIR",
        help="Where hashes are kept for the next scan. By default ~/.cache/openlsh.",
    ),
    option("--no-cache", is_flag=True, help="Decode every image, and keep no hashes."),
    shared.running,
)


@command(cls=WithReference, headings=_HEADINGS)
@_folders
@shared.table_output
@_against
@_scan
def pairs(**options: Any) -> None:
    """List the pairs of images that are copies: id_a,id_b,distance.

    \b
    Examples:
      openlsh images pairs ~/Pictures -o pairs.csv --report pairs.html
      openlsh images pairs data/train --against data/test --fail-on-match
    """
    _run("pairs", options)


@command(cls=Command, headings=_HEADINGS)
@_folders
@shared.table_output
@shared.min_size
@_scan
def groups(**options: Any) -> None:
    """Group the images that matches connect: group,id.

    \b
    Example:
      openlsh images groups ~/Pictures -o groups.csv --report groups.html
    """
    _run("groups", options)


@command(cls=WithReference, headings=_HEADINGS)
@argument("inputs", nargs=-1, metavar="DIR...")
@shared.table_output
@option(
    "--move-to",
    metavar="DIR",
    help="Carry the plan out: move the worse copies here. Nothing is deleted or overwritten.",
)
@option(
    "--plan",
    metavar="FILE",
    help="In place of DIR...: a plan that the report saved or -o wrote, edited or not. It is "
    "checked, and with --move-to carried out.",
)
@option(
    "--encoding", metavar="NAME", help="The plan's encoding, such as cp1252. Recognised by default."
)
@option(
    "--clean",
    metavar="FILE",
    help="Write the data set anew without its copies: one file of the input's format, or DIR/ for "
    "a file from each input.",
)
@_against
@option(
    "--keep",
    cls=Once,
    default="best",
    metavar="RULE[,RULE]",
    shell_complete=suggest("best first newest oldest largest smallest"),
    show_default=True,
    help="Which copy stays: best, first, or the newest, oldest, largest or smallest file. Further "
    "rules, after commas, settle ties.",
)
@_scan
def dedup(**options: Any) -> None:
    """Plan which copies can go, keeping the best: id,kept_id,distance.

    No file is touched without --move-to, and archives and tables never are. On the page of --report
    you can change the plan, and save it for --plan. Videos and raw files match their byte-identical
    copies.

    \b
    Examples:
      openlsh images dedup ~/Pictures --report review.html
      openlsh images dedup --plan plan.csv --move-to ~/duplicates
      openlsh images dedup data/train --against data/test --clean clean/
    """
    if options["plan"] is not None:
        _carry_out(options)
    elif options["encoding"]:
        raise UsageError("`encoding` is that of a `plan`. Leave it out.")
    elif options["inputs"]:
        _run("dedup", options)
    else:
        raise MissingParameter(param_hint="'DIR...'", param_type="argument")


@group(
    cls=Group,
    commands=[dedup, pairs, groups, images_search.add, images_search.search, images_search.remove],
    headings={
        "Copies in folders": ("dedup", "pairs", "groups"),
        "An index, for search by example": ("add", "search", "remove"),
    },
)
def images() -> None:
    """Find copies of images, and search them by example.

    A DIR is a folder, with all below it; or a file, a glob or a URL. Images are also read inside
    zip, tar, Parquet and Arrow files.
    """


def _run(question: "Question", options: dict[str, Any]) -> None:
    images_search.prepare()
    from openlsh._jobs.images.job import run

    cache, measure = _cache(options), _measure(options)
    with progress_bar(options["quiet"]) as progress:
        result = run(
            question,
            options["inputs"],
            measure,
            cache=cache,
            progress=progress,
            against=options.get("against") or None,
            **shared.pick(options, _JOB_OPTIONS),
        )
    summary.sum_up(
        options["quiet"],
        _reading(result, is_exact=options["exact"]),
        _plan(result, options) if question == "dedup" else _findings(result),
        "Only images with the same pixels match, and none is missed."
        if options["exact"]
        else _limits(result),
    )
    if options["fail_on_match"] and len(result.answer):
        sys.exit(MATCHED)


def _cache(options: dict[str, Any]) -> bool | str:
    if options["no_cache"] and options["cache"] is not None:
        raise UsageError("Give `cache` or `no_cache`, not both.")
    return not options["no_cache"] if options["cache"] is None else str(options["cache"])


def _measure(options: dict[str, Any]) -> "Measure":
    from openlsh._jobs.images.measure import choose_measure

    return choose_measure(**shared.pick(options, _MEASURE_OPTIONS))


def _limits(result: "Result") -> str:
    stats, recall = result.stats, summary.of_recall(result.stats.recall)
    if stats.threshold is None:
        return f"Radius {stats.radius} of 256 bits, {recall}."
    from openlsh._jobs.images.semantic import count_drawings

    limits = f"Cosine at least {stats.threshold:g}, or radius {stats.radius} of 256 bits, {recall}."
    if drawings := count_drawings(result.described.fingerprints):
        limits += f" Only the hash counts for {counted(drawings, 'image')} of text or drawings."
    return limits


def _reading(result: "Result", *, is_exact: bool) -> str:
    stats, order = result.stats, result.answer.order
    by_bytes = sum(image.is_video_or_raw for image in result.described.images[: stats.read])
    count, plain = stats.read - by_bytes, 0 if is_exact else stats.exact_only - by_bytes
    return (
        f"Read {counted(count, 'image')} ({stats.decoded:,} decoded, "
        f"{count - stats.decoded:,} from the cache"
        + (f", {plain:,} plain or animated" if plain else "")
        + f"; {stats.skipped:,} skipped)"
        + (f" and {counted(by_bytes, 'video or raw file')} with a copy" if by_bytes else "")
        + (f" against {order.reference_count:,} in the reference." if order.has_reference else ".")
    )


def _findings(result: "Result") -> str:
    answer = result.answer
    found = summary.of_answer(answer, noun="image")
    if not answer.order.has_reference:
        return found
    own, hit = (len(set(rows.tolist())) for rows in answer.matches()[:2])
    return f"{found} They join {own:,} of the input's images with {hit:,} of the reference's."


def _plan(result: "Result", options: dict[str, Any]) -> str:
    stats, images = result.stats, result.described.images
    plan = f"Keep {stats.read - stats.removed:,}; {stats.removed:,} can go"
    if result.answer.order.has_reference:
        leaks = sum(images[row].is_reference for row in result.removed.b)
        plan += f", {leaks:,} of them for a copy in the reference"
    if options["clean"]:
        return f"{plan}. Wrote the rest to {without_credentials(options['clean'])}."
    movable = sum(images[row].is_loose for row in result.removed.a)
    if packed := stats.removed - movable:
        plan += f" ({packed:,} in archives, tables or remote files, which `clean` DIR/ writes anew)"
    if options["move_to"]:
        return f"{plan}. Moved {stats.moved:,} to {options['move_to']}."
    return f"{plan}. Nothing was moved; to do that, add `move_to` DIR." if movable else f"{plan}."


def _carry_out(options: dict[str, Any]) -> None:
    source_of = get_current_context().get_parameter_source
    for name in options:
        is_for_scan = name not in (*_PLAN_OPTIONS, *_HARMLESS_WITH_PLAN)
        if is_for_scan and source_of(name) == ParameterSource.COMMANDLINE:
            given = "the folders" if name == "inputs" else f"`{name}`"
            raise UsageError(f"`plan` says which files go. Leave out {given}.")
    images_search.prepare()
    from openlsh._jobs.images.carrying_out import carry_out
    from openlsh._jobs.images.plain_plans import Rescan

    rescan = Rescan(lambda: _measure(options), options["workers"], _cache(options))
    with progress_bar(options["quiet"]) as progress:
        planned, gone, movable, moved = carry_out(
            **shared.pick(options, _PLAN_OPTIONS), rescan=rescan, progress=progress
        )
    counts = f"{movable:,} can go, {planned - gone - movable:,} must stay, {gone:,} gone already"
    summary.sum_up(
        options["quiet"],
        f"The plan removes {counted(planned, 'file')}: {counts}.",
        f"Moved {moved:,} to {options['move_to']}."
        if options["move_to"]
        else "Nothing was moved; to do that, add `move_to` DIR.",
    )
