"""A model's files: in a folder, in the hub's cache, or still to be downloaded."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Progress = Callable[[str, float, float], None]

_NEEDED = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.j*",
    "model*.safetensors",
    "model.safetensors.index.json",
]


class Unusable(Exception):
    """The message goes on from "The model X ..."."""


def model_folder(source: str, progress: Progress) -> Path:
    folder = Path(source)
    if not folder.is_absolute():
        folder = _cached(source) or _download(source, progress)
    if missing := _missing(folder):
        raise Unusable(f"lacks {' and '.join(missing)} in {folder}. Copy the model's files there, in safetensors form.")
    if not _chat_template(folder):
        raise Unusable("has no chat template, so it cannot hold a conversation. Choose its Instruct or Chat variant.")
    return folder


def can_call_tools(folder: Path) -> bool:
    return bool(re.search(r"\btools\b", _chat_template(folder)))


def _chat_template(folder: Path) -> str:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8")
    for file in (folder / "chat_template.json", folder / "tokenizer_config.json"):
        if file.is_file() and (template := json.loads(file.read_bytes()).get("chat_template")):
            return template if isinstance(template, str) else "".join(each["template"] for each in template)
    return ""


def _missing(folder: Path) -> list[str]:
    names = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    if (index := folder / "model.safetensors.index.json").is_file():
        names += sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    elif not any(folder.glob("*.safetensors")):
        names.append("model.safetensors")
    return [name for name in names if not (folder / name).is_file()]


def _cached(name: str) -> Path | None:
    """A whole model in the cache is used as it is, without asking the hub."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError as error:
        raise Unusable("is neither a folder in the project nor a hub name, which looks like OWNER/NAME.") from error
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    return folder if not _missing(folder) and _chat_template(folder) else None


def _download(name: str, progress: Progress) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    text = f"Downloading {name}"
    try:
        files = snapshot_download(name, allow_patterns=_NEEDED, ignore_patterns="*/*", dry_run=True)
        if not any(file.filename.endswith(".safetensors") for file in files):
            raise Unusable("has no safetensors weights. Choose a repository that has them; GGUF files run in Ollama.")
        total, done = sum(file.file_size or 0 for file in files), 0
        progress(text, done, total)
        # The weights come last, so that a folder with them has the rest.
        for file in sorted(files, key=lambda file: file.filename.endswith(".safetensors")):
            path = hf_hub_download(name, file.filename, tqdm_class=progress_bar(progress, text, done, total))
            done += file.file_size or 0
            progress(text, done, total)
    except Unusable:
        raise
    except Exception as error:
        raise Unusable(_download_fault(error)) from error
    return Path(path).parent


def _download_fault(error: Exception) -> str:
    cause = error.__cause__ or error
    status = next((r.status_code for e in (error, cause) if (r := getattr(e, "response", None)) is not None), None)
    if status in (401, 403, 404):
        return (
            f"is not a folder in the project, and the Hugging Face hub answered {status} for it. Check the name. "
            "For a gated or private model, accept its terms and put HF_TOKEN in .env."
        )
    words = str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__
    return f"could not be downloaded: {words}. Check the connection and the free disk space, or name a folder."


def progress_bar(progress: Progress, text: str, before: int, total: int) -> Any:
    """The hub reports bytes only to a progress bar class."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**{**options, "disable": True})  # type: ignore[no-untyped-call]
            self._bytes, self._told = options.get("initial") or 0, 0.0

        def update(self, n: float | None = 1) -> None:
            self._bytes += n or 0
            if time.monotonic() - self._told > 0.2:
                self._told = time.monotonic()
                progress(text, min(before + self._bytes, total), total)

    return Bar
