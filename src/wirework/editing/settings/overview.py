"""The settings as the page may see them: where each secret is, never what it is. Nothing here uses the network."""

import importlib.util
import re
from typing import Literal

from wirework.core.errors import NodeError
from wirework.editing.settings.secrets import SecretState, secret_state
from wirework.editing.shapes import Shape
from wirework.models.endpoints import BUILT_IN, Endpoint, find_endpoint
from wirework.runtime.project import Project
from wirework.sdk.services import ProviderSettings, Settings

LOCAL = "local"
_TITLES = {"openai": "OpenAI", "anthropic": "Anthropic", "google": "Google", "ollama": "Ollama"}


class ProviderState(Shape):
    name: str
    title: str
    kind: Literal["hosted", "ollama", "local", "compatible"]
    is_connected: bool
    """Whether it is set up, not whether it answers."""
    fault: str | None
    key: SecretState | None
    base_url: str | None
    """From wirework.toml, without credentials."""
    default_url: str | None


class SettingsOverview(Shape):
    providers: list[ProviderState]
    model: str | None
    """The setting in wirework.toml."""
    default_model: str | None
    """The one in force, since WIREWORK_MODEL comes first."""


class _Lookups:
    """Meets `EndpointSources`."""

    def __init__(self, project: Project) -> None:
        self.settings = project.settings
        self._variables = project.variables

    def variable(self, name: str) -> str | None:
        return self._variables.get(name)

    secret = variable

    def hide(self, name: str, value: str) -> None:
        """There is no run to mask it in."""


def overview_of(project: Project) -> SettingsOverview:
    own = (name for name in project.settings.providers if name not in (*BUILT_IN, "gemini", LOCAL))
    providers = [*(_hosted(project, name) for name in BUILT_IN), _local(), *(_hosted(project, name) for name in own)]
    return SettingsOverview(providers=providers, model=project.settings.model, default_model=project.default_model())


def endpoint_of(project: Project, name: str) -> Endpoint:
    return find_endpoint(name, _Lookups(project))


def table_name(settings: Settings, name: str) -> str:
    return "gemini" if name == "google" and name not in settings.providers and "gemini" in settings.providers else name


def key_variables(settings: Settings, name: str) -> tuple[str, ...]:
    if own := _table(settings, name).api_key_env:
        return (own,)
    return BUILT_IN[name].key_variables if name in BUILT_IN else ()


def _table(settings: Settings, name: str) -> ProviderSettings:
    return settings.providers.get(table_name(settings, name), ProviderSettings())


def _hosted(project: Project, name: str) -> ProviderState:
    built_in, base_url = BUILT_IN.get(name), _table(project.settings, name).base_url
    keys = [secret_state(project, variable) for variable in key_variables(project.settings, name)]
    key = next((each for each in keys if each.source), keys[0] if keys else None)
    url_from_variable = built_in and built_in.url_variable and project.variables.get(built_in.url_variable)
    is_default = name == "ollama" and (project.default_model() or "").startswith("ollama:")
    is_wanted = bool(not built_in or base_url or url_from_variable or is_default or (key and key.source))
    fault = None
    if is_wanted:
        try:
            endpoint_of(project, name)
        except NodeError as error:
            fault = error.message
    return ProviderState(
        name=name,
        title=_TITLES.get(name, name),
        kind="ollama" if name == "ollama" else "hosted" if built_in else "compatible",
        is_connected=is_wanted and fault is None,
        fault=fault,
        key=key,
        base_url=_public(base_url),
        default_url=_public(url_from_variable or built_in.url) if built_in else None,
    )


def _local() -> ProviderState:
    is_installed = all(importlib.util.find_spec(package) for package in ("mistralrs", "huggingface_hub"))
    return ProviderState(
        name=LOCAL,
        title="On this computer",
        kind="local",
        is_connected=is_installed,
        fault=None if is_installed else 'The embedded model is not installed. Run: pip install ".[local]"',
        key=None,
        base_url=None,
        default_url=None,
    )


def _public(url: str | None) -> str | None:
    return url and re.sub(r"[^/]*@|[?#].*", "", url)
