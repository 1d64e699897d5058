"""Changing `wirework.toml`, with its comments kept."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from wirework.core.textfiles import unify_line_ends
from wirework.editing.settings.saved_text import SavedText
from wirework.runtime.settings import SETTINGS_FILE, read_settings
from wirework.runtime.toml_text import key_lines

_NOT_ONE_SETTING = re.compile(r"""=\s*(\{|"{3}|'{3})""")


def open_toml(root: Path) -> SavedText:
    """Raises FlowError for a broken file."""
    read_settings(root)
    return SavedText.read(root / SETTINGS_FILE)


def with_model(toml: SavedText, model: str | None) -> SavedText:
    document = _parsed(toml)
    if model is None:
        document.pop("model", None)
    elif "model" in document:
        document["model"] = model
    else:
        # tomlkit would put it between the first table and the comment above that.
        rest = document.as_string()
        return _with_text(toml, tomlkit.dumps({"model": model}) + (rest and f"\n{rest}"))
    return _with_text(toml, document.as_string())


def with_provider(toml: SavedText, name: str, values: Mapping[str, str]) -> SavedText:
    """An empty value removes its setting."""
    document = _parsed(toml)
    given = {key: value for key, value in values.items() if value}
    providers = document.get("providers", {})
    if name in providers:
        for key in values.keys() - given.keys():
            providers[name].pop(key, None)
        providers[name].update(given)
    elif isinstance(providers, InlineTable) and given:
        providers[name] = given
    elif given:
        before = document.as_string()
        gap = "" if not before or before.endswith("\n\n") else "\n" if before.endswith("\n") else "\n\n"
        return _with_text(toml, before + gap + tomlkit.dumps({"providers": {name: given}}))
    return _with_text(toml, document.as_string())


def without_provider(toml: SavedText, name: str) -> SavedText:
    text = unify_line_ends(toml.text)
    lines = dict(enumerate(text.split("\n"), 1))
    own = {number for path, number in key_lines(text).items() if path[:2] == ("providers", name)}
    if own and not any(_NOT_ONE_SETTING.search(lines[number]) for number in own):
        # tomlkit counts the comments above the next table as this one's, and would drop them.
        return _with_text(toml, "\n".join(line for number, line in lines.items() if number not in own))
    document = _parsed(toml)
    document.get("providers", {}).pop(name, None)
    return _with_text(toml, document.as_string())


def _parsed(toml: SavedText) -> Any:
    return tomlkit.parse(unify_line_ends(toml.text))


def _with_text(toml: SavedText, text: str) -> SavedText:
    tomllib.loads(text)  # Better to fail here than to save what the runtime cannot read.
    return replace(toml, text=text.replace("\n", toml.line_end))
