"""Print docs/commands.md, from the commands' own help."""

import inspect
import re
from collections.abc import Iterator

import click

from openlsh._cli import app

_HEAD = """# Commands

This page is generated from the code by `make format`, and says what `--help` says.

Data goes to stdout; progress, warnings and the summary go to stderr. The exit status is 0 for
success, 1 for bad data or a failed service, and 2 for bad usage. An option that has a twin in
Python or in the API has the same name there, with `_` for `-`.
"""


def reference() -> str:
    described: dict[tuple[str, str], str] = {}
    sections = (section for each in app.commands.values() for section in _sections(each, described))
    return "\n".join([_HEAD, *sections])


def _sections(
    command: click.Command, described: dict[tuple[str, str], str], parent: str = ""
) -> Iterator[str]:
    """`described` has, for each option that has been listed, the command under which it was."""
    name, context = f"{parent} {command.name}".strip(), click.Context(command)
    prose, _, examples = inspect.cleandoc(command.help or "").partition("Example:")
    yield f"{'###' if parent else '##'} {name}\n"
    if not isinstance(command, click.Group):
        yield f"`{' '.join(['openlsh', name, *command.collect_usage_pieces(context)])}`\n"
    yield _plain(prose.replace("\b\n", "").strip()) + "\n"
    if examples:
        yield "\n".join(["```text", *map(str.strip, examples.splitlines()), "```\n"])
    rows, repeated = [], {}
    for option in command.params:
        if record := isinstance(option, click.Option) and option.get_help_record(context):
            if (home := described.setdefault(record, name)) == name:
                flags, meaning = (cell.replace("|", r"\|") for cell in record)
                rows.append(f"| `{flags}` | {_plain(meaning).replace('  [', ' [')} |")
            else:
                repeated.setdefault(home, []).append(f"`{max(option.opts, key=len)}`")
    if rows:
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows, ""])
    for home, flags in repeated.items():
        yield f"As for [{home}](#{home.replace(' ', '-')}): {', '.join(flags)}.\n"
    for each in getattr(command, "commands", {}).values():
        yield from _sections(each, described, name)


def _plain(text: str) -> str:
    return re.sub(r"([*<])", r"\\\1", text)


if __name__ == "__main__":
    print(reference(), end="")
