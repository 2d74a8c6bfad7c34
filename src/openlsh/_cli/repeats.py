"""What it means to give an option twice. Left to itself, Click drops all values but the last."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from openlsh._base.errors import UsageError, warn


class Once(click.Option):
    """An option whose second value is refused."""


class LastCounts(click.Option):
    """An option whose last value replaces the others, with a warning. Scripts may rely on that."""


def comma_list(flag: str, *, help: str, **settings: Any) -> Callable[[Any], Any]:
    """An option whose values add up: the command gets them joined with commas, or None."""
    return click.option(
        flag, multiple=True, callback=_joined, help=f"{help} Repeatable.", **settings
    )


def _joined(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> str | None:
    return ",".join(values) if values else None


def check_repeats(given: Sequence[click.Parameter]) -> None:
    """Refuse or warn of lost values. `given` has a parameter for each time that it was typed."""
    for each in dict.fromkeys(given):
        if given.count(each) == 1:
            continue
        if isinstance(each, Once):
            raise UsageError(f"Give `{each.name}` once. It takes only one value.")
        if isinstance(each, LastCounts):
            hint = " Commas join several." if "," in (each.metavar or "") else ""
            warn(f"Only the last `{each.name}` counts.{hint}")
