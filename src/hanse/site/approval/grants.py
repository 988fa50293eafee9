"""A domain's grants: keeping them, finding those that cover a job, and counting their uses."""

import secrets
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from typing import Literal

from msgspec.structs import replace

from hanse.dialects.kuscia.secretflow import component_names
from hanse.model.errors import HanseError, Problem, forbidden, invalid
from hanse.model.grants import Grant, GrantView, Use
from hanse.model.jobs import JobSpec, Task
from hanse.model.names import check_loose_name, check_name
from hanse.model.record import Record, digest
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

_USES_KEPT = 100
_MOST = 10_000


class _Kept(Record, frozen=True):
    grant: Grant
    signature: str
    used: int = 0
    uses: tuple[Use, ...] = ()

    @property
    def state(self) -> Literal["Ready", "Expired", "UsedUp"]:
        if self.grant.expires_at and self.grant.expires_at <= datetime.now(UTC):
            return "Expired"
        return "UsedUp" if self.grant.uses is not None and self.used >= self.grant.uses else "Ready"


class Grants:
    def __init__(self, domain: str, store: SiteStore, sign: Callable[[bytes], str]) -> None:
        self._domain = domain
        self._sign = sign
        self._shelf: Shelf[_Kept] = store.shelf("grants", _Kept)
        self._kept = dict(self._shelf.items())

    def all(self) -> tuple[GrantView, ...]:
        return tuple(self._view(kept) for _, kept in sorted(self._kept.items()))

    def _view(self, kept: _Kept) -> GrantView:
        return GrantView(kept.grant, self._domain, kept.state, kept.used, kept.uses, kept.signature)

    def put(self, grant: Grant, may_replace: bool) -> GrantView:
        grant = replace(grant, name=grant.name or f"grant-{secrets.token_hex(6)}")
        self._check(grant)
        if (old := self._kept.get(grant.name)) and not may_replace:
            raise HanseError(Problem.EXISTS, f'{self._domain} already has a grant "{grant.name}"')
        if old is None and len(self._kept) >= _MOST:
            raise HanseError(Problem.CONFLICT, f"{self._domain} has {_MOST} grants, which is the limit; delete some")
        signature = self._sign(f"hanse grant 1\n{self._domain}\n{digest(grant)}".encode())
        kept = replace(old, grant=grant, signature=signature) if old else _Kept(grant, signature)
        self._change({grant.name: kept})
        return self._view(kept)

    def _check(self, grant: Grant) -> None:
        check_loose_name("the grant's name", grant.name, 253)
        if check_name("the domain that it is for", grant.to, 63) == self._domain:
            raise invalid(f"{self._domain} needs no grant for its own table")
        if grant.initiator:
            check_name("the initiator", grant.initiator, 63)
        if grant.uses is not None and not 1 <= grant.uses < 2**31:
            raise invalid(f"a grant's uses must be from 1 to {2**31 - 1}; leave them out for any number")
        if grant.expires_at and grant.expires_at.tzinfo is None:
            raise invalid("a grant's expiry needs a time zone, as in 2030-01-31T00:00:00Z")
        if not all(grant.components):
            raise invalid("the name of a component is empty")

    def delete(self, name: str) -> None:
        if name not in self._kept:
            raise HanseError(Problem.NOT_FOUND, f"{self._domain} has no grant {name[:253]!r}")
        self._change({name: None})

    def drop(self, *, to: str = "", table: str = "") -> list[str]:
        """For a partner or a table that has gone, whose name another may take. Returns the grants' names."""
        names = [name for name, kept in self._kept.items() if kept.grant.to == to or kept.grant.table == table]
        if names:
            self._change(dict.fromkeys(names))
        return names

    def any_on(self, tables: Collection[str]) -> bool:
        return any(kept.grant.table in tables for kept in self._kept.values())

    def covering(
        self, spec: JobSpec, task: Task, apps: Collection[str], table: str, readers: Collection[str]
    ) -> list[str] | None:
        """The names of one grant for each reader, or None if a reader has none. `apps` are what the task runs here."""
        fitting: dict[str, str] = {}
        for name, kept in sorted(self._kept.items(), reverse=True):
            if kept.grant.table == table and kept.state == "Ready" and self._fits(kept.grant, spec, task, apps):
                fitting[kept.grant.to] = name
        return [fitting[reader] for reader in readers] if fitting.keys() >= set(readers) else None

    def _fits(self, grant: Grant, spec: JobSpec, task: Task, apps: Collection[str]) -> bool:
        limits = ((grant.initiator, spec.initiator), (grant.job, spec.full_name), (grant.config, task.config))
        if any(wanted and wanted != given for wanted, given in limits):
            return False
        allowed = set(grant.components)
        return not allowed or set(apps) <= allowed or bool(allowed & set(component_names(task.config)))

    def _apps(self, task: Task) -> list[str]:
        return [party.app.name if party.app else "" for party in task.parties if party.domain == self._domain]

    def spend(self, uses: dict[str, Task], spec: JobSpec, job_id: str, run: int) -> None:
        """One use of each grant, however many tasks of the run need it."""
        changes: dict[str, _Kept | None] = {}
        for name, task in uses.items():
            kept, outputs = self._kept[name], tuple(f"{output.domain}/{output.name}" for output in task.outputs)
            component = (*component_names(task.config), *self._apps(task))[0]
            use = Use(datetime.now(UTC), spec.full_name, job_id, run, component, outputs)
            changes[name] = replace(kept, used=kept.used + 1, uses=(*kept.uses, use)[-_USES_KEPT:])
        self._change(changes)

    def require_standing(self, names: Iterable[str]) -> None:
        """A run that a grant let through may have waited in a queue since."""
        for name in names:
            if (kept := self._kept.get(name)) is None or kept.state == "Expired":
                fate = "has expired" if kept else "was deleted"
                raise forbidden(f'the grant "{name}" of {self._domain} {fate}')

    def _change(self, changes: dict[str, _Kept | None]) -> None:
        self._shelf.update(changes)
        self._kept = {name: kept for name, kept in (self._kept | changes).items() if kept}
