"""One run's view of its project."""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wirework.core.masking import Masker
from wirework.engine.storage import CONVERSATION, RunInfo, Store
from wirework.models.catalog import CREDENTIAL_NAMES
from wirework.runtime.variables import Variables
from wirework.sdk.services import Settings


@functools.lru_cache(maxsize=64)
def _masker_of(secrets: tuple[tuple[str, str], ...]) -> Masker:
    return Masker(dict(secrets))


def credential_names(settings: Settings) -> Iterable[str]:
    """Masked from the start, since a user's code can read and print them before any node of ours does."""
    own = (provider.api_key_env for provider in settings.providers.values())
    return (*CREDENTIAL_NAMES, *filter(None, own))


class ProjectServices:
    """Meets `RunServices`."""

    def __init__(self, root: Path, settings: Settings, variables: Variables, store: Store, info: RunInfo) -> None:
        self.root = root
        self.settings = settings
        self.default_model = info.request.model
        self.masker = _masker_of(())
        self._variables = variables
        self._store = store
        self._info = info
        self._secrets: dict[str, str] = {}
        for name in credential_names(settings):
            self.secret(name)

    def variable(self, name: str) -> str | None:
        return self._variables.get(name)

    def secret(self, name: str) -> str | None:
        value = self._secrets.get(name) or self._variables.get(name)
        if value is not None:
            self.hide(name, value)
        return value

    def hide(self, name: str, value: str) -> None:
        if self._secrets.get(name) != value:
            self._secrets[name] = value
            self.masker = _masker_of(tuple(self._secrets.items()))

    def environment(self) -> Mapping[str, str]:
        return self._variables.all()

    async def recall(self, owner: str, turns: int) -> list[Any]:
        session = self._info.session_key
        return [] if session is None or turns == 0 else await self._store.recall(session, owner, turns)

    async def conversation(self, turns: int) -> list[dict[str, Any]]:
        sent = self._info.request.history
        if sent is None:
            return [message for turn in await self.recall(CONVERSATION, turns) for message in turn]
        openings = [index for index, message in enumerate(sent) if message["role"] == "user"]
        first = 0 if turns >= len(openings) else openings[-turns] if turns else len(sent)
        # Instructions from the caller are no turn, so they are never trimmed away.
        return [dict(message) for index, message in enumerate(sent) if index >= first or message["role"] == "system"]
