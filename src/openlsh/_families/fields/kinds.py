"""What kind of values a column holds, and the one spelling in which each is compared."""

import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from openlsh._base.arrays import Array, evenly_spaced
from openlsh._base.spans import Spans, to_arrow
from openlsh._families.fields import dates
from openlsh._families.names.grams import words_of
from openlsh._families.names.strings import plain

Kind = Literal["name", "long text", "number", "date", "phone", "code"]

_SAMPLE = 500  # The rows that decide a column's kind,
_MOST = 0.8  # and the share of them that must fit it.
_LONG_WORDS = 4  # On average.
_NO_VALUE = (
    r"^(n/?a|null|none|nan|nat|nil|unknown|missing|\W*"
    # A spreadsheet's errors, and a day zero as Excel and MySQL write it.
    r"|#(n/a|ref!|value!|name\?|div/0!|num!|null!)|(0?1/0?0/|00[./]01[./])1900|0000-00-00)$"
)
_NUMBER = re.compile(r"\D{0,4}?(-?\d[\d,.' ]*(?:e[+-]?\d+)?) ?[^\d\s]{0,4}")
_PHONE = re.compile(r"\+?[\d\s().\-‐-–/]{7,24}((x|ext|#)\D{0,3}\d+)?")
_NEGATIVE = re.compile(r"[-−]\D{0,4}\d.*|\D{0,4}\(.*\)\D{0,4}")  # As -$5, and as ($5) in accounts.
_ROUNDED = r"^\d([.,]\d{1,5})?e\+1\d$"  # What Excel saves of a number with twelve digits or more.
_DATE_HEADER = re.compile(r"\bdate|birth|\bdob\b|\bborn\b|datum")
_PHONE_HEADER = re.compile(r"phone|mobil|\btel|\bfax|\bcell|handy")
_CODE_HEADER = re.compile(r"zip|post|plz|code|\bid\b|ssn|\bno\b|\bnr\b|number|isbn|sku")


def unwrapped(values: Any) -> Any:
    """Arrow strings without the ="..." or the apostrophe that keeps a spreadsheet's cell text."""
    if not any(pc.any(pc.starts_with(values, mark)).as_py() for mark in "='"):
        return values
    return pc.replace_substring_regex(values, r"""^="([^"]*)"$|^'([-+=@0-9])""", r"\1\2")


def plain_values(values: Any) -> Any:
    """Arrow strings as plain() gives them, but for their spacing. A word for no value is empty."""
    values = unwrapped(values)
    is_other = pc.invert(pc.string_is_ascii(values))
    others = [plain(text).encode() for text in Spans.from_arrow(values.filter(is_other)).tolist()]
    values = pc.ascii_trim_whitespace(pc.ascii_lower(values))
    values = pc.replace_with_mask(values, is_other, Spans.of(others).to_arrow())
    is_none = pc.and_(pc.match_substring_regex(values, _NO_VALUE), pc.string_is_ascii(values))
    return pc.if_else(is_none, "", values)


def header_words(header: str) -> str:
    """A column's name as lower-case words: DateOfBirth and date_of_birth give the same."""
    return plain(re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", header).encode("utf-8", "replace"))


def kind_of(header: str, values: Any, places: Array) -> Kind:
    """The kind of a column, whose rows have the plain_values() at `places`.

    The header only settles doubts.
    """
    filled = places[(Spans.from_arrow(values).sizes > 0)[places]]
    sample = values.take(to_arrow(evenly_spaced(filled, _SAMPLE))).to_pylist()
    words = header_words(header)

    def mostly(test: Callable[[str], object], share: float = _MOST) -> bool:
        return sum(bool(test(value)) for value in sample) > share * len(sample)

    has_dates = mostly(dates.is_date, 0.05) or _DATE_HEADER.search(words)
    is_dated = has_dates and mostly(lambda value: dates.is_date(value) or dates.is_serial(value))
    if is_dated and not _PHONE_HEADER.search(words):
        return "date"
    if mostly(_may_be_phone):
        is_dialled = mostly(lambda value: value[0] == "+" or "(" in value, 0.02)
        if is_dialled or _PHONE_HEADER.search(words):
            return "phone"
    if mostly(_is_quantity) and not _CODE_HEADER.search(words):
        widths = np.bincount([_count_digits(value.removesuffix(".0")) for value in sample])
        has_fractions = mostly(lambda value: as_number(value) % 1, 0.1)
        if has_fractions or (widths.max() <= _MOST * len(sample) and widths.argmax() < 7):
            return "number"
    if mostly(lambda value: len(value) <= 40 and 4 * _count_digits(value) >= len(value)):
        return "code"
    word_count = sum(len(re.findall(r"\w+", value)) for value in sample)
    return "long text" if word_count >= _LONG_WORDS * max(len(sample), 1) else "name"


def spelt_alike(kind: Kind, values: Any, tables: Array) -> Any:
    """The plain_values() in one spelling, in which only spaces may still differ without meaning.

    `tables` says which table each value is from.
    """
    if kind == "date":
        return _dates(values, tables)
    if kind in ("phone", "code"):
        values = pc.if_else(pc.match_substring_regex(values, _ROUNDED), "", values)
    if kind == "phone":
        return _phones(values)
    if kind == "number":
        numbers = [as_number(value) for value in values.to_pylist()]
        return pa.array(["" if n != n else repr(n) for n in numbers], pa.large_string())
    if kind == "code":
        # A spreadsheet drops leading zeros and adds a fraction. ZIP codes may have an extension.
        values = pc.replace_substring_regex(values, r"^(?:(\d+)\.0+|(\d{5})-\d{4})$", r"\1\2")
        values = pc.replace_substring(words_of(values), " ", "")
        return pc.replace_substring_regex(values, r"^0+(\d+)$", r"\1")
    return words_of(values)


def as_number(text: str) -> float:
    """The number in a text such as $1,200.50, 1.200,50 € or 12 kg. NaN if there is none."""
    if len(text) > 40 or not (match := _NUMBER.fullmatch(text)):
        return np.nan
    digits = re.sub(r"[' ]", "", match[1])
    if re.fullmatch(r"-?[\d.]*,(\d{1,2}|\d{4,})|-?\d+(\.\d{3}){2,}|-?\d+\.[\d.]+,\d+", digits):
        digits = digits.replace(".", "").replace(",", ".")
    try:
        number = float(digits.replace(",", ""))
    except ValueError:
        return np.nan
    if _NEGATIVE.fullmatch(text):
        number = -abs(number)
    return number + 0.0 if abs(number) < 1e300 else np.nan


def _may_be_phone(text: str) -> bool:
    if re.match(_ROUNDED, text):
        return True
    return bool(_PHONE.fullmatch(text)) and 7 <= _count_digits(text) <= 18


def _is_quantity(text: str) -> bool:
    return not np.isnan(as_number(text)) and not re.match(r"[a-z]+\d", text)


def _count_digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def _dates(values: Any, tables: Array) -> Any:
    texts, digits = np.array(values.to_pylist(), object), np.full(len(values), None, object)
    for table in np.unique(tables):
        is_own = tables == table
        digits[is_own] = dates.as_digits(texts[is_own].tolist(), texts[~is_own].tolist())
    lacks_century = any(date and len(date) == 6 for date in digits)
    spelt = [
        (date[-6:] if lacks_century else date) if date else "".join(filter(str.isdigit, text))
        for date, text in zip(digits, texts, strict=True)
    ]
    return pa.array(spelt, pa.large_string())


def _phones(values: Any) -> Any:
    """As many last digits as the column's numbers have without a country's or a trunk's prefix."""
    digits = pc.replace_substring_regex(values, r"(x|ext|#)\D{0,3}\d+$|\.0$|\D", "")
    digits = pc.ascii_ltrim(digits, "0")
    lengths = Spans.from_arrow(digits).sizes
    usual = np.quantile(lengths[lengths >= 7], 0.1) if (lengths >= 7).any() else 7
    return pc.utf8_slice_codeunits(digits, -min(int(usual), 10))
