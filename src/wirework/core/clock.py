"""Timestamps."""

import functools
import time


@functools.lru_cache(maxsize=4)
def _whole_seconds(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def iso_time(moment: float) -> str:
    """ISO 8601 in UTC, to the millisecond."""
    seconds = int(moment)
    return f"{_whole_seconds(seconds)}.{int((moment - seconds) * 1000):03d}Z"


def iso_now() -> str:
    return iso_time(time.time())
