"""Reading a date or a time whose spelling leaves no doubt about the day."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import product

LONGEST_TIME = 64  # Characters.
# What can be read in only one way beside ISO 8601, without its commas. 01/02/2026 is not here.
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%a %d %b %Y", "%d-%b-%Y"]
_DAYS += ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"
_LAYOUTS = ["%a %b %d %H:%M:%S %z %Y"]  # Twitter's.
_LAYOUTS += map("".join, product(_DAYS, _CLOCKS, ("", " %z")))
# Trying every layout takes milliseconds, so a shape must first consist of their pieces.
_PIECES = re.compile(
    r"([-+/.: 1z]|[ap]m|mon|tue|wed|thu|fri|sat|sun"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})++",
    re.IGNORECASE,
)


def parse_moment(text: str) -> datetime:
    """The moment that a text spells, or else a ValueError.

    It has a zone only if the text names one. Which zone the others are in is the caller's choice.
    """
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    plain = " ".join(re.sub(r" (UTC|GMT)$", " +0000", text).replace(",", " ").split())
    shape = re.sub("[0-9]", "1", plain)
    if len(shape) <= LONGEST_TIME and _PIECES.fullmatch(shape) and (layout := _layout(shape)):
        return datetime.strptime(plain, layout)
    raise ValueError(text)


@lru_cache(maxsize=1024)
def _layout(shape: str) -> str | None:
    """The layout for a time whose digits have all been made ones. A file has few such shapes."""
    for layout in _LAYOUTS:
        with suppress(ValueError):
            datetime.strptime(shape, layout)
            return layout
    return None
