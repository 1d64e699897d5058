"""Timestamps."""

import functools
import time


@functools.lru_cache(maxsize=4)
def _whole_seconds(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


@functools.lru_cache(maxsize=4)
def _milliseconds(count: int) -> str:
    return f"{_whole_seconds(count // 1000)}.{count % 1000:03d}Z"


def iso_time(moment: float) -> str:
    """ISO 8601 in UTC, to the millisecond."""
    return _milliseconds(int(moment * 1000))


def iso_now() -> str:
    return iso_time(time.time())
