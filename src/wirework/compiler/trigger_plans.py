"""What a flow's valid `triggers` compile to."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from wirework.core.expressions import Template


@dataclass(frozen=True, slots=True)
class Setting:
    """A value of a trigger, which may read secrets and nothing else."""

    written: Any = None
    template: Template | None = None

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset() if self.template is None else self.template.secrets

    def value(self, secrets: dict[str, str]) -> Any:
        """Raises `NodeError`."""
        return self.written if self.template is None else self.template.render({"secrets": secrets})


@dataclass(frozen=True, slots=True)
class Webhook:
    secret: Setting


@dataclass(frozen=True, slots=True)
class Schedule:
    cron: str
    zone: tzinfo
    message: Setting = Setting()
    data: Setting = Setting()

    def next_tick(self, after: float) -> float | None:
        """The first tick later than `after`, both in seconds since the epoch."""
        from cronsim import CronSim

        # In an hour that the clock repeats, cronsim can give a tick of its first pass, which is over.
        ticks = (tick.timestamp() for tick in CronSim(self.cron, datetime.fromtimestamp(after, self.zone)))
        return next((tick for tick in ticks if tick > after), None)


@dataclass(frozen=True, slots=True)
class Triggers:
    webhooks: tuple[Webhook, ...] = ()
    schedules: tuple[Schedule, ...] = ()

    @property
    def secrets(self) -> frozenset[str]:
        settings = [hook.secret for hook in self.webhooks]
        settings += [setting for schedule in self.schedules for setting in (schedule.message, schedule.data)]
        return frozenset().union(*(setting.secrets for setting in settings))
