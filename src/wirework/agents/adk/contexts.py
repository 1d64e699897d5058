"""The parts of ADK's context that need services of ADK's own. No runtime has those, so each says what to do instead."""

from collections.abc import Callable
from typing import Any, NoReturn

from google.adk.agents.context import Context


def _refusing(what: str, remedy: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"Wirework has no {what}. {remedy}")

    return refuse


class LimitedContext(Context):
    load_artifact = save_artifact = get_artifact_version = list_artifacts = _refusing(
        "ADK artifacts", "Keep JSON in state, or write a file from a tool."
    )
    add_session_to_memory = add_events_to_memory = add_memory = search_memory = delete_memory = _refusing(
        "ADK memory service", "Use state, or a Knowledge node."
    )
    save_credential = load_credential = get_credential = get_auth_response = request_credential = _refusing(
        "ADK credentials", "Give the tool a secret."
    )
    run_node = _refusing("ADK workflow nodes", "Wire a sub-agent or a flow to the agent's tools.")
    render_ui_widget = _refusing("ADK widgets", "Put it in the reply.")
