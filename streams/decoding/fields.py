"""The fields that samples and objects share."""

import functools
import re
from datetime import datetime

from streams.decoding.batch import BadInputError
from streams.units import HOUR

EARLIEST = 946_684_800  # 2000
LATEST = 7_258_118_400  # 2200
MAX_AHEAD_SECONDS = HOUR
MAX_NAME_LENGTH = 253

BAD_TIME = "`time` must be RFC 3339 with a zone (2027-01-04T09:00:00Z) or Unix seconds"
TIME_TOO_LARGE = "`time` is too large for Unix seconds; divide milliseconds by 1000"
TIME_TOO_SMALL = "`time` is before the year 2000; give RFC 3339 or Unix seconds"
TIME_AHEAD = "`time` is more than an hour ahead of the record's timestamp; check the producer's clock and zone"

_NUMBER = re.compile(r"\d{1,20}(\.\d*)?", re.A)


@functools.lru_cache(maxsize=65_536)
def _seconds(text: str) -> float:
    text = text.strip().upper()
    if _NUMBER.fullmatch(text):
        return float(text)
    return seconds(datetime.fromisoformat(text))


def seconds(value: object) -> float:
    """Unix seconds, of any size."""
    if isinstance(value, datetime) and value.tzinfo:
        return value.timestamp()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(max(min(value, LATEST), 0))
    if isinstance(value, str) and len(value) < 64:
        try:
            return _seconds(value)
        except (ValueError, OverflowError):
            pass
    raise BadInputError(BAD_TIME)


def checked_time(value: object, received: float | None) -> float:
    time = seconds(value)
    if time >= LATEST:
        raise BadInputError(TIME_TOO_LARGE)
    if not time >= EARLIEST:
        raise BadInputError(TIME_TOO_SMALL)
    if received is not None and time > received + MAX_AHEAD_SECONDS:
        raise BadInputError(TIME_AHEAD)
    return time


def cluster_name(value: object) -> str:
    if isinstance(value, str) and 0 < len(value) <= MAX_NAME_LENGTH and value.isprintable():
        return value
    raise BadInputError(f"`cluster` must be printable text of at most {MAX_NAME_LENGTH} characters")
