"""Commands whose ``--help`` lists their options, or their subcommands, under headings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from openlsh._cli.completion import complete_paths
from openlsh._cli.repeats import check_repeats

Headings = Mapping[str, Sequence[str]]  # The names of the options or commands under each.

COMMON = "Common options"
HEADINGS: Headings = {
    "Comparing": ("shingle", "ignore", "within", "exact", "semantic", "model"),
    "Reading": ("id", "role", "format", "sheet", "html", "encoding", "skip_bad", "exclude"),
    "Writing": ("mark", "copies", "output_format", "locate", "stats", "fail_on_match"),
    "Recall": ("recall", "bands", "rows", "seed"),
    "Running": ("workers", "memory", "work_dir", "cache", "no_cache", "quiet"),
    "Spark": ("engine", "master"),
}
_FEW_OPTIONS = 9  # So many need no headings.
_FLAGS_WIDTH = 22  # Columns. Longer flags get a line of their own.


class Command(click.Command):
    """An option is under its heading in `headings`, or else in HEADINGS, or else is COMMON."""

    def __init__(self, *arguments: Any, headings: Headings | None = None, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.headings = headings or {}
        complete_paths(self.params)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # Or the shell is completing a line.
            *_, given = self.make_parser(ctx).parse_args(list(args))
            check_repeats(given)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        if len(options) <= _FEW_OPTIONS:
            super().format_options(ctx, formatter)
            return
        for heading, own in by_heading(options, self.headings).items():
            rows = filter(None, (option.get_help_record(ctx) for option in own))
            _write_section(formatter, heading, rows, _FLAGS_WIDTH)


class Group(click.Group):
    """`headings` names every subcommand, in the order in which they are listed."""

    command_class = Command

    def __init__(self, *arguments: Any, headings: Headings, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.headings = headings

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in self.headings.values() for name in names]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in self.headings.items():
            rows = ((name, self.commands[name].get_short_help_str(limit=100)) for name in names)
            _write_section(formatter, heading, rows, width)
        click.Command.format_options(self, ctx, formatter)


def by_heading(options: Iterable[click.Option], own: Headings) -> dict[str, list[click.Option]]:
    """Sort options under COMMON, then a command's `own` headings, then the other HEADINGS."""
    heading_of = {
        name: heading for heading, names in (*HEADINGS.items(), *own.items()) for name in names
    }
    order = COMMON, *(heading for heading in own if heading not in HEADINGS), *HEADINGS
    sections: dict[str, list[click.Option]] = {heading: [] for heading in order}
    for option in options:
        sections[heading_of.get(str(option.name), COMMON)].append(option)
    return {heading: listed for heading, listed in sections.items() if listed}


def _write_section(
    formatter: click.HelpFormatter, heading: str, rows: Iterable[tuple[str, str]], width: int
) -> None:
    """The first column is padded to `width`, so that all sections line up."""
    padded = [(name.ljust(width), meaning) for name, meaning in rows]
    with formatter.section(heading):
        formatter.write_dl(padded, col_max=width)
