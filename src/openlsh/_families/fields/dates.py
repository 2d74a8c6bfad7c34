"""Reading dates however they are spelt, as the eight digits of year, month and day."""

import datetime
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

# The starts of the months' names, as plain() gives them, in the larger Western European languages.
_MONTH_NAMES = (
    "jan ene gen",
    "feb fev",
    "mar maa mrt mrz",
    "apr avr abr",
    "may mai mei mag",
    "jun juin giu",
    "jul juil lug",
    "aug aou ago",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec dez dic",
)
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_TIME = re.compile(r"[t ,]+\d{1,2}:\d\d.*|(?<=\d) \d\d?\.\d\d\.\d\d\b.*")
_PARTS = re.compile(r"\d+|[^\W\d_]{3,}")
_SERIAL = re.compile(r"([1-6][0-9]{4})(\.[0-9]+)?")  # From 1927 to 2091.
_PACKED = re.compile(r"([0-9]{7,8})(\.0)?")  # As a number, it may lose a zero and gain a fraction.
_SHORT = re.compile(r"([0-9]{2})[-/.]([0-9]{1,2})[-/.]([0-9]{2})")
_SERIAL_ZERO = datetime.date(1899, 12, 30)
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*")


class _Parts(NamedTuple):
    year: str  # Two digits or four.
    month: int
    day: int
    is_ambiguous: bool = False  # Whether the month and the day may be the other way round.


def is_date(text: str) -> bool:
    """Whether a text as plain() gives it could be a real day."""
    if is_serial(text):
        return False
    if not (parts := _parts(text)) or (len(parts.year) == 4 and not "1000" <= parts.year < "2200"):
        return False
    month, day = sorted(parts[1:3]) if parts.is_ambiguous else parts[1:3]
    return 1 <= month <= 12 and 1 <= day <= 31


def is_serial(text: str) -> bool:
    """Whether it could be a spreadsheet's count of days, as a date is once its format is lost."""
    return bool(_SERIAL.fullmatch(text))


def as_digits(texts: Sequence[str], others: Sequence[str] = ()) -> list[str | None]:
    """One table's dates as YYYYMMDD, or YYMMDD without a century. None for what is no date.

    03/04/2020 follows the order that most of the table's unambiguous dates have. If they show none,
    it follows those with the same punctuation among `others`, the dates of a second table, so that
    equal texts are the same day. Failing that, the day comes first and the year last.
    """
    marks = set(map(_mark, texts)) if others else set()
    alike = [text for text in others if _mark(text) in marks]
    has_year_first = (_year_first_votes(texts) or _year_first_votes(alike)) > 0
    read = partial(_parts, has_year_first=has_year_first)
    all_parts = list(map(read, texts))
    has_day_first = (_day_first_votes(all_parts) or _day_first_votes(map(read, alike))) >= 0

    def digits(parts: _Parts) -> str:
        year, month, day, is_ambiguous = parts
        if is_ambiguous and day <= 12 and (month > 12 or has_day_first):
            month, day = day, month
        return f"{year}{month:02}{day:02}"

    return [digits(parts) if parts else None for parts in all_parts]


def _mark(text: str) -> str:
    """What follows a date's first number, such as a slash."""
    return text.lstrip("0123456789")[:1]


def _year_first_votes(texts: Iterable[str]) -> int:
    """How many more of the dates of three short numbers must start with the year than end in it."""
    short = filter(None, map(_SHORT.fullmatch, texts))
    return sum((each[1] > "31") - (each[3] > "31") for each in short)


def _day_first_votes(dates: Iterable[_Parts | None]) -> int:
    """How many more of the dates must have the day before the month than after it."""
    return sum((each.month > 12) - (each.day > 12) for each in dates if each and each.is_ambiguous)


def _parts(text: str, *, has_year_first: bool = False) -> _Parts | None:
    """The year, month and day that a text spells, or None if it is no date.

    `has_year_first` is for three short numbers, such as 24-01-31.
    """
    if (short := _SHORT.fullmatch(text)) and (has_year_first or short[1] > "31"):
        return _Parts(short[1], int(short[2]), int(short[3]))
    if serial := _SERIAL.fullmatch(text):
        date = _SERIAL_ZERO + datetime.timedelta(int(serial[1]))
        return _Parts(str(date.year), date.month, date.day)
    if packed := _PACKED.fullmatch(text):
        text = packed[1].zfill(8)
        if text[:2] in ("18", "19", "20") and text[4:6] not in ("19", "20"):
            return _Parts(text[:4], int(text[4:6]), int(text[6:]))
        return _Parts(text[4:], int(text[:2]), int(text[2:4]), True)
    if len(text) > 60:
        return None
    found = [part for part in _PARTS.findall(_TIME.sub("", text)) if not _WEEKDAY.fullmatch(part)]
    numbers = [str(int(part)).zfill(len(part)) for part in found if part.isdecimal()]
    if len(found) != 3 or len(numbers) < 2:
        return None
    year = numbers.pop(0 if len(numbers[0]) == 4 else -1)
    if len(year) not in (2, 4) or any(len(number) > 2 for number in numbers):
        return None
    if len(numbers) == 2:
        return _Parts(year, int(numbers[0]), int(numbers[1]), is_ambiguous=len(found[0]) != 4)
    [name] = [part for part in found if not part.isdecimal()]
    month = _MONTHS.get(name[:4]) or _MONTHS.get(name[:3])
    return _Parts(year, month, int(numbers[0])) if month else None
