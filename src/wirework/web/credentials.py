"""Recognises a credential that was typed into a flow."""

import re

_CREDENTIAL_NAME = re.compile(r"(^|[-_])(authorization|cookie|(api)?key|token|secret|passw(or)?d|pat)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/@:\s]*:[^/@\s]+@")

INLINE_REMEDY = 'which would be committed with the flow. Put it in .env, and write "{{secrets.NAME}}" here.'


def has_password(url: str) -> bool:
    return _URL_PASSWORD.search(url) is not None


def is_credential(name: str, value: object) -> bool:
    """For a header or an environment variable."""
    return bool(value) and (_CREDENTIAL_NAME.search(name) is not None or has_password(str(value)))
