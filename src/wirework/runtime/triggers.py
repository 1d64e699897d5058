"""What a trigger means in a project, whoever fires it."""

import hashlib
from collections import Counter
from typing import Any

from wirework.compiler.trigger_plans import Schedule, Setting
from wirework.core.clock import iso_time
from wirework.core.errors import NodeError
from wirework.core.values import text_of
from wirework.engine.storage import Request
from wirework.runtime.loading import LoadedFlow
from wirework.runtime.runs import Runs
from wirework.runtime.variables import Variables


def webhook_secrets(flow: LoadedFlow, variables: Variables) -> list[str]:
    """A webhook whose secret is unset or blank admits nobody."""
    secrets = []
    for webhook in flow.plan.triggers.webhooks:
        try:
            value = _value(webhook.secret, variables)
        except NodeError:
            continue
        if isinstance(value, str) and value.strip():
            secrets.append(value.strip())
    return secrets


def named_schedules(flow: LoadedFlow) -> dict[str, Schedule]:
    """A name rests on the times alone, so that editing a message or moving a trigger repeats no tick."""
    seen: Counter[str] = Counter()
    named = {}
    for schedule in flow.plan.triggers.schedules:
        times = hashlib.sha256(f"{schedule.cron} {schedule.zone}".encode()).hexdigest()[:16]
        seen[times] += 1
        named[f"schedule:{times}-{seen[times]}:"] = schedule
    return named


def tick_key(name: str, tick: float) -> str:
    return name + iso_time(tick)


def tick_request(schedule: Schedule, runs: Runs) -> Request:
    """Raises `NodeError` if a secret is not set, and `RequestError`."""
    variables = runs.project.variables
    variables.refresh()
    message = _value(schedule.message, variables)
    return runs.request(message and text_of(message), data=_value(schedule.data, variables))


def _value(setting: Setting, variables: Variables) -> Any:
    return setting.value({name: value for name in setting.secrets if (value := variables.get(name)) is not None})
