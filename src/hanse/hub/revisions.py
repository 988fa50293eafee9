"""Which stored jobs are revisions of a service."""

from collections.abc import Callable, Iterable

import sqlalchemy as sa

from hanse.core.state import Job
from hanse.core.world import ServiceKey, World
from hanse.model.errors import HanseError, Problem
from hanse.model.jobs import JobSpec
from hanse.model.names import qualified
from hanse.store.hub import HubStore
from hanse.store.shelf import Shelf


def require_one_creation(world: World, spec: JobSpec) -> None:
    """Whoever submits a first revision found no such service, but another may have been submitted since."""
    if spec.service is None or spec.service.since is not None:
        return
    revisions = world.services.get(ServiceKey.of(spec), {})
    if any(not job.state.run.halt for job in revisions.values()):
        raise HanseError(Problem.EXISTS, f'service "{qualified(spec.namespace, spec.service.name)}" already exists')


class Revisions:
    def __init__(self, store: HubStore) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._shelf: Shelf[str] = Shelf(store, "revisions", str)
        self._services = dict(self._shelf.items())  # by job id, until the job is deleted

    def ids(self, service: str = "") -> list[str]:
        return [id for id, name in self._services.items() if service in ("", name)]

    def write(self, connection: sa.Connection, changed: Iterable[Job]) -> None:
        self._shelf.write(connection, self._changes(changed))

    def note(self, changed: Iterable[Job]) -> None:
        """They are durable."""
        revisions = [job for job in changed if job.spec.service]
        for id, name in self._changes(revisions).items():
            if name is None:
                del self._services[id]
            else:
                self._services[id] = name
        if revisions:
            self.on_change()

    def _changes(self, changed: Iterable[Job]) -> dict[str, str | None]:
        names = {
            job.id: qualified(job.spec.namespace, job.spec.service.name) if job.state.deleted_at is None else None
            for job in changed
            if job.spec.service
        }
        return {id: name for id, name in names.items() if self._services.get(id) != name}
