"""The public JSON of what users define. As in model/views.py, a field is never removed or renamed."""

from datetime import datetime

from msgspec import Struct

from hanse.model.apps import App
from hanse.model.calls import Defined
from hanse.model.definitions import Schedule, Template
from hanse.model.queues import Flavor, PriorityClass, Queue, QueueAlias


class AppView(Struct, frozen=True):
    name: str
    owner: str
    roles: tuple[str, ...]
    images: tuple[str, ...]
    created_at: datetime


class QueueAliasView(Struct, frozen=True):
    domain: str
    namespace: str
    name: str
    queue: str
    state: str
    created_at: datetime


class FlavorView(Struct, frozen=True):
    domain: str
    name: str
    labels: dict[str, str]
    taints: tuple[str, ...]
    created_at: datetime


class PriorityClassView(Struct, frozen=True):
    domain: str
    name: str
    value: int
    default: bool
    preempts: bool
    created_at: datetime


class TemplateView(Struct, frozen=True):
    domain: str
    namespace: str
    name: str
    created_at: datetime


class ScheduleView(Struct, frozen=True):
    domain: str
    namespace: str
    name: str
    cron: str
    time_zone: str
    suspended: bool
    active: tuple[str, ...]
    last_run_at: datetime | None
    problem: str  # why its last turn made no job
    created_at: datetime


DefinitionView = AppView | QueueAliasView | FlavorView | PriorityClassView | TemplateView | ScheduleView


def view_of(defined: Defined) -> DefinitionView:
    created = defined.created_at
    match it := defined.definition:
        case App():
            roles = tuple(name for role in it.roles for name in role.names)
            images = tuple(dict.fromkeys(role.program.image for role in it.roles if role.program.image))
            return AppView(it.name, it.owner, roles, images, created)
        case QueueAlias():
            return QueueAliasView(it.domain, it.namespace, it.name, it.queue, it.state, created)
        case Flavor():
            taints = tuple(f"{t.key}{'=' if t.value else ''}{t.value}:{t.effect}" for t in it.taints)
            return FlavorView(it.domain, it.name, it.labels, taints, created)
        case PriorityClass():
            return PriorityClassView(it.domain, it.name, it.value, it.is_default, it.preempts, created)
        case Template():
            return TemplateView(it.domain, it.namespace, it.name, created)
        case Schedule():
            turns = (defined.active, defined.last_run_at, defined.problem)
            return ScheduleView(it.domain, it.namespace, it.name, it.cron, it.time_zone, it.suspended, *turns, created)
        case Queue():
            raise TypeError("a queue's view comes from the scheduler")
