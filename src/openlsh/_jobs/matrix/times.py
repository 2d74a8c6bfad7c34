"""Ages and moments as users give them, and a row's time: microseconds since 1970."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from numbers import Real

from openlsh._base.errors import UsageError
from openlsh._base.moments import LONGEST_TIME, parse_moment

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
LAST_MOMENT = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_LONGEST_AGE = 1e8  # Seconds. As a moment it is in 1973, so a smaller number was meant as an age.
_LONGEST_TTL = 1e15  # Seconds: more than any age that can be written.
# A number of 9 to 11 digits is seconds. Each three more are a unit a thousand times as fine.
_UNIX_TIME = re.compile(r"([0-9]{9,20})(?:\.([0-9]*))?")
_BASIC_ISO = re.compile(r"(?:19|20)[0-9]{2}[01][0-9][0-3][0-9][0-2][0-9](?:[0-5][0-9]){1,2}")


def now() -> int:
    return time.time_ns() // 1000


def as_datetime(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def age(option: str, text: str) -> timedelta:
    """Parse an age such as 90s or 7d, which the user gave for `option`."""
    match = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) ?([smhdw])", text.strip())
    if not match:
        raise UsageError(f"`{option}` must be an age such as 90s, 30m, 12h or 7d, not {text!r}.")
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


def ttl_seconds(ttl: object) -> float | None:
    """Check a time to live: None, an age, a timedelta or seconds."""
    if ttl is None:
        return None
    length = age("ttl", ttl) if isinstance(ttl, str) else ttl
    if isinstance(length, timedelta):
        length = length.total_seconds()
    if isinstance(length, Real) and not isinstance(length, bool) and 0 < length < _LONGEST_TTL:  # type: ignore[operator]
        return float(length)
    raise UsageError(f"`ttl` must be an age over zero, such as 12h or 7d, not {ttl!r:.80}.")


def microseconds(given: object, option: str = "before") -> int:
    """Return a row's time for a date, a time (local if it has no zone), an age or a Unix time."""
    moment = _age_or_moment(given) if isinstance(given, str) else given
    if isinstance(moment, timedelta) and moment >= timedelta(0):
        return max(now() - moment // _MICROSECOND, 0)
    if isinstance(moment, date):
        return _of_date(moment)
    if isinstance(moment, Real) and not isinstance(moment, bool):
        seconds = float(moment) if abs(moment) < 1e11 else -1  # type: ignore[operator]
        if seconds == 0 or seconds > _LONGEST_AGE:
            return round(seconds * 1e6)
        raise UsageError(
            f"A number as `{option}` is seconds since 1970, as from time.time(), not "
            f'{given!r:.80}. Give an age as a timedelta, or as "12h".'
        )
    raise UsageError(
        f"`{option}` must be a date such as 2026-12-01, a time such as 2026-12-01T08:00Z, or an "
        f"age such as 12h or 7d, not {given!r:.80}."
    )


def document_time(given: object) -> int:
    """Return a row's time for a document's `time`. One without a zone is local.

    It may be a date or datetime, ISO 8601 or another spelling that leaves no doubt about the day,
    or a Unix time in seconds, milliseconds, microseconds or nanoseconds.
    """
    moment = None
    with suppress(ValueError, OverflowError):
        if isinstance(given, date):
            moment = _of_date(given)
        elif len(text := str(given).strip()) <= LONGEST_TIME:
            moment = _of_text(text)
    if moment is None or not 0 <= moment < LAST_MOMENT:
        raise UsageError(
            f"`time` must be a moment since 1970, such as 2026-12-01T08:00Z or a Unix time, not "
            f"{given!r:.80}."
        )
    return moment


def _of_text(text: str) -> int:
    if number := _UNIX_TIME.fullmatch(text):
        if _BASIC_ISO.fullmatch(text):  # 20261201080000 is a date: as a Unix time it is absurd.
            return _of_date(datetime.fromisoformat(f"{text[:8]}T{text[8:]}"))
        whole, fraction = number[1], number[2] or ""
        places = 6 - (len(whole) - 9) // 3 * 3  # By which the point moves right, to microseconds.
        return int((whole + fraction.ljust(6, "0"))[: len(whole) + places])
    return _of_date(parse_moment(text))


def _of_date(moment: date) -> int:
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if moment.tzinfo is None:  # The first and last years cannot be shifted, and need not be.
        moment = moment.replace(tzinfo=UTC) if moment.year in (1, 9999) else _local(moment)
    return (moment - _EPOCH) // _MICROSECOND


def _local(moment: datetime) -> datetime:
    return datetime.astimezone(moment)  # pandas' own method refuses a time without a zone.


def _age_or_moment(text: str) -> timedelta | datetime | None:
    with suppress(UsageError):
        return age("", text)
    with suppress(ValueError, OverflowError):
        if _UNIX_TIME.fullmatch(text.strip()):
            return as_datetime(_of_text(text.strip()))
        return datetime.fromisoformat(text.strip())
    return None
