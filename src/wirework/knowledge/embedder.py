"""Text as vectors, with all-MiniLM-L6-v2 on ONNX Runtime. Importing this needs the `knowledge` extra."""

import heapq
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from wirework.knowledge.download import TOKENIZER, WEIGHTS

_MOST_TOKENS = 256
_LEAST_SIMILARITY = 0.25
"""Below this cosine, two texts are taken to be unrelated."""
_LETTER = re.compile(r"[^\W\d_]")


class Embedder:
    def __init__(self, folder: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
        import onnxruntime  # type: ignore[import-untyped]

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(folder / WEIGHTS, options, providers=["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER)).compile()

    def vector(self, text: str) -> bytes:
        """Of length 1. Empty for text that is not mostly in Latin letters, which all looks alike to this model."""
        letters = _LETTER.findall(text)
        if sum(letter < "\u0250" for letter in letters) * 2 <= len(letters):
            return b""
        tokens = self._tokenizer.encode(text, padding=None, truncation=None).ids
        ids = np.array([tokens[:-1][: _MOST_TOKENS - 1] + tokens[-1:]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return bytes((mean / np.linalg.norm(mean)).astype("<f4").tobytes())

    def nearest(self, query: str, batches: Iterable[list[tuple[int, bytes]]], most: int) -> list[int]:
        if not (vector := self.vector(query)):
            return []
        wanted = np.frombuffer(vector, "<f4")
        near: list[tuple[float, int]] = []
        for batch in batches:
            cosines = np.frombuffer(b"".join(blob for _, blob in batch), "<f4").reshape(len(batch), -1) @ wanted
            near += [(-float(cosines[at]), batch[at][0]) for at in np.flatnonzero(cosines >= _LEAST_SIMILARITY)]
        return [row for _, row in heapq.nsmallest(most, near)]
