"""Telling a request that is sent again from a new one."""

import hashlib
import json
from typing import Annotated, Any

from fastapi import Header

IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=256, description="A request that repeats it gets the same run.")
]


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
