"""Kinds, key names and index values in Datastore. All of this is a stored format.

=======  ========================  ==========================================================
Kind     Key name                  Properties (* if indexed)
=======  ========================  ==========================================================
STORE    ``layout``                version
MATRIX   From its name             settings
ROW      From its id               buckets*, age*, id, added_at, stamp, and data or chunks
CHUNK    ``STAMP.NUMBER``          data
LOOSE    ``STAMP``, under its row  chunks, and began_at for an upload
VALUE    From its key              purge_at*, value, expires_at, trail
=======  ========================  ==========================================================

Times are microseconds since 1970 by the writer's clock, but began_at is in seconds. age and
purge_at are sharded by the key name's first digit.
"""

import hashlib
import re
import secrets
from urllib.parse import unquote

LAYOUT = 1

STORE = "openlsh.store"
MATRIX = "openlsh.matrix"
VALUE = "openlsh.value"
# A matrix's name follows each of these.
ROW = "openlsh.row."
CHUNK = "openlsh.chunk."
LOOSE = "openlsh.loose."

SHARDS = "0123456789abcdef"
_NAME_BYTES = 200  # Far under the limit, since every index entry repeats the key.
_ESCAPED = re.compile(r"[\x00-\x1f\x7f%/]")


def key_name(text: str) -> str:
    """``HASH:TEXT``, or only a longer hash if the text is long.

    The hash scatters ids that count upwards, and keeps names clear of the reserved ``__x__``.
    """
    digest = hashlib.sha256(text.encode()).hexdigest()
    name = f"{digest[:8]}:" + _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)
    return name if len(name.encode()) <= _NAME_BYTES else digest


def text_in(name: str) -> str:
    """Undoes :func:`key_name`. Empty if the name is only a hash."""
    return unquote(name.partition(":")[2])


def sharded_time(shard: str, microseconds: int) -> str:
    """Sorts by shard, then by time. An index of bare times would take all writes at its end."""
    return f"{shard}{min(max(microseconds + 2**63, 0), 2**64 - 1):016x}"


def new_stamp() -> str:
    """Tells one write from every other."""
    return secrets.token_hex(12)
