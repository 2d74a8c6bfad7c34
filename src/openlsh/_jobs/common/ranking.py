"""The order of a field's values, as numbers, dates or strings, for ``keep``."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC
from decimal import Decimal
from itertools import pairwise
from unicodedata import normalize

import numpy as np

from openlsh._base.arrays import Int32s
from openlsh._base.errors import DataError, warn
from openlsh._base.moments import parse_moment
from openlsh._io.readers.fields import LIST, FieldValues

_NUMBER = re.compile(r"[-+]?(\d++\.?\d*|\.\d+)([eE][-+]?\d{1,4})?|[-+]?inf(inity)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?")
_DAY = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4})(?:,? (.+))?")
_NOTHING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
# What people order by its meaning, and never by code point: $5, 12%, 1/2/24, 3 May, 9:30 PM.
_UNREAD_QUANTITY = re.compile(
    r"^[-+(]?[$€£¥₹] *([-(]?\d|-$)|^[-+]?\d[\d.,' ]*[$€£¥₹%]$"
    r"|^\d\d?/\d\d?/\d\d|^\d\d?[-.]\d\d?[-.]\d{4}"
    r"|^\d\d[-.]\d\d[-.]\d\d$|^\d\d?:\d\d(:\d\d)? ?[ap]m|^(\w+,? )?(\d\d?\w{0,2}[-./ ]+)?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[-.,/ ]+\d"
    r"|^([^\W\d]+\.?,? )?\d\d?\.?[-/ ]\D{3,24}[-/ ]\d{4}\b",  # 20. März 2021, in any language.
    re.IGNORECASE,
)
_AMOUNT = re.compile(  # Such as $1,200.50, -$5, ($5), 5,20 € and 12%.
    r"[-+(]?(?P<before>[$€£¥₹]?) *[-(]?(?P<digits>\d(?:[\d.,' ]*\d)?)\)? ?(?P<after>[$€£¥₹%]?)\)?"
)
_DIGITS = re.compile(r"([0-9]+)")


def rank_values(
    field: str,
    pieces: Callable[[], Iterable[FieldValues]],
    *,
    semicolons: bool,
    strings: bool = False,
) -> Int32s:
    """Each value's rank, exactly; a missing one ranks lowest. `pieces` gives the values.

    `semicolons` is for a CSV from a place where 1.234 may well be a thousand and more. With
    `strings`, a field that holds no number and no date is ordered by code point.
    """
    written: dict[str, int] = {}
    for part in pieces():
        if (part.kinds >= LIST).any():
            raise DataError(
                f"`keep` needs a number or a date in {field!r}, not a list or an object."
            )
        written |= dict.fromkeys(part.spans.strings(), -1)
    distinct = [text for text in written if text.strip().lower() not in _NOTHING]
    texts = [normalize("NFKC", text).strip().replace("−", "-") for text in distinct]
    if strings and _are_strings(texts):
        ordered = sorted(filter(str.strip, written))
        _warn_of_digits(ordered, field)
        written.update((text, place) for place, text in enumerate(ordered))
    else:
        written.update(zip(distinct, _places(_parse(texts, field, semicolons)), strict=True))
    parts = (np.fromiter(map(written.get, part.spans.strings()), np.int32) for part in pieces())
    return np.concatenate([np.empty(0, np.int32), *parts])


def _are_strings(texts: list[str]) -> bool:
    """Whether none is a number or a date, and they are not all amounts, times or truth values."""
    if all(map(_NUMBER.fullmatch, texts)) or {text.lower() for text in texts} <= {"true", "false"}:
        return False
    return not any(map(_is_quantity, texts)) and not all(map(_UNREAD_QUANTITY.match, texts))


def _is_quantity(text: str) -> bool:
    if not re.search(r"\d", text):
        return False
    if _NUMBER.fullmatch(text) or any(_grouped_number(text, mark) is not None for mark in ".,"):
        return True
    may_be_date = re.match(r"([A-Za-z]{3,9}[-, ]+){0,2}\d", text) and re.search(r"\d{4}", text)
    return bool(may_be_date) and any(_seconds(text, first) is not None for first in (True, False))


def _warn_of_digits(ordered: list[str], field: str) -> None:
    """Warn if two strings that differ only in their numbers are not in those numbers' order."""
    for lower, higher in pairwise(map(_DIGITS.split, ordered)):
        if lower[::2] == higher[::2] and _numbers(lower) > _numbers(higher):
            warn(
                f"`keep` orders {field!r} by code point, so {''.join(higher)[:40]!r} is higher "
                f"than {''.join(lower)[:40]!r}. To order by number, write plain numbers."
            )
            return


def _numbers(pieces: list[str]) -> list[Decimal]:
    return [Decimal(digits) for digits in pieces[1::2]]


def _parse(texts: list[str], field: str, semicolons: bool) -> list[Decimal]:
    def refuse(text: str, why: str) -> DataError:
        return DataError(
            f"`keep` cannot order {text[:40]!r} in {field!r}: {why}. Write all its values as plain "
            "numbers, such as 1234.5, or all as dates, such as 2024-01-31."
        )

    texts = _without_unit(texts)
    for mark, pattern in (".", _NUMBER), (",", _DECIMAL_COMMA):
        if all(map(pattern.fullmatch, texts)):
            marked = [text for text in texts if mark in text]
            grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}\{mark}\d{{3}}")
            doubtful = (mark == ",") != semicolons and 0 < len(marked) < len(texts)
            if doubtful and all(map(grouped.fullmatch, marked)):
                raise refuse(marked[0], f"its {mark!r} may mark decimals or thousands")
            return [Decimal(text.replace(",", ".")) for text in texts]
    if {text.lower() for text in texts} <= {"true", "false"}:
        return [Decimal(text.lower() == "true") for text in texts]
    readings = [[_grouped_number(text, mark) for text in texts] for mark in ".,"]
    readings += [[_seconds(text, day_first) for text in texts] for day_first in (True, False)]
    whole = [[v for v in values if v is not None] for values in readings if None not in values]
    if not whole:
        best = min(readings, key=lambda values: values.count(None))
        raise refuse(texts[best.index(None)], "it is not a number or a date like the others")
    if _places(whole[0]) != _places(whole[-1]):
        example = next(t for t, a, b in zip(texts, whole[0], whole[-1], strict=True) if a != b)
        raise refuse(example, "it can be read in two ways, and the order depends on that")
    return whole[0]


def _without_unit(texts: list[str]) -> list[str]:
    """Amounts that all have the same currency's sign, a percent sign or none, as signed numbers."""
    zeroed = (re.sub(r"^([$€£¥₹]) *-$", r"\g<1>0", text) for text in texts)  # As accounts write it.
    amounts = [amount for text in zeroed if (amount := _AMOUNT.fullmatch(text))]
    units = {amount["before"] + amount["after"] for amount in amounts}
    if len(amounts) < len(texts) or len(units) != 1:
        return texts
    return [("-" if re.search("[-(]", each[0]) else "") + each["digits"] for each in amounts]


def _places(values: list[Decimal]) -> list[int]:
    places = {value: place for place, value in enumerate(sorted(set(values)))}
    return [places[value] for value in values]


def _grouped_number(text: str, mark: str) -> Decimal | None:
    """Such as 1,234.5 or 1 234,5. `mark` is the one before the decimals."""
    group = f"[ '’{'.,'.replace(mark, '')}]"
    if re.fullmatch(rf"[-+]?(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)(\{mark}\d+)?", text):
        return Decimal(re.sub(group, "", text).replace(",", "."))
    return None


def _seconds(text: str, day_first: bool) -> Decimal | None:
    """A date's seconds since 1970. Without a zone it is in UTC, so that every machine agrees."""
    if local := _DAY.fullmatch(text):
        day, month = local.group(1, 2) if day_first else local.group(2, 1)
        clock = re.sub(r"^(?=\d:)", "0", local[4] or "00:00")
        text = f"{local[3]}-{month:0>2}-{day:0>2} {clock}"
    spellings = [text.replace("/", "-")]
    if re.search("[A-Za-z]{3}", text):  # Such as Oct-1, 2020.
        spellings.append(re.sub("[-, ]+", " ", text))
    for spelling in spellings:
        with suppress(ValueError):
            moment = parse_moment(spelling)
            return Decimal(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return None
