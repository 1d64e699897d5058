"""Changes a test file's text as little as can be."""

import contextlib
from collections.abc import Iterator
from typing import Any

from wirework.core.problems import FlowError
from wirework.core.reading.documents import parse_yaml
from wirework.core.textfiles import decode_text
from wirework.editing.disk import encoded_like
from wirework.editing.patching.rewriting import Rewriter
from wirework.editing.patching.values import same
from wirework.testing.shapes import TEST_ENDING


def rewritten(raw: bytes, old: Any, new: Any) -> bytes | None:
    """A file that says `old`, changed as little as can be to say `new`. None if its layout cannot take that."""
    return next((encoded_like(text, raw) for text in _faithful(decode_text(raw), old, new)), None)


def _faithful(text: str, old: Any, new: Any) -> Iterator[str]:
    for edited in Rewriter(TEST_ENDING, text, old).attempts(new):
        with contextlib.suppress(FlowError):
            if same(parse_yaml(edited, TEST_ENDING)[0], new):
                yield edited
