"""Which apps a site runs, for whom and on which tables. No approval overrides this."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from msgspec.structs import replace

from hanse.apps.builtin import BUILT_IN as BUILT_IN_APPS
from hanse.model.apps import BUILT_IN, OPERATOR, App, Program
from hanse.model.errors import HanseError, forbidden
from hanse.model.jobs import Party, Task
from hanse.model.record import digest
from hanse.model.settings import Allowance
from hanse.site.policy.file import PolicyFile
from hanse.site.policy.pods import check_pod
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

Judge = Callable[[Task, str], bool]


def content_of(program: Program) -> str:
    """How a policy names an app by what it runs: its command, image, variables, ports and config files."""
    return f"sha256:{digest(program)}"


class Rules:
    def __init__(self, domain: str, policy: PolicyFile, store: SiteStore) -> None:
        # `judge(task, initiator)` says whether this domain has agreed in another way to the task and to
        # its use of the tables. It may raise.
        self.judges: list[Judge] = []
        self._domain = domain
        self._file = policy
        self._apps: Shelf[App] = store.shelf("apps", App)  # by digest: a job keeps the version that it was given

    def allow(self, app: App) -> str | None:
        """Returns its digest if that was not allowed before."""
        own = replace(app, owner=self._domain, origin=None)
        if self._apps.get(digest(own)):
            return None
        self._apps.put(digest(own), own)
        return digest(own)

    def disallow(self, *, name: str = "", version: str = "") -> None:
        self._apps.update({key: None for key, app in self._apps.items() if app.name == name or key == version})

    def check(self, task: Task, initiator: str, opened_by: str, tables: Collection[str]) -> bool:
        """Raises for what is not allowed. Returns whether the task may go ahead without a person or a grant."""
        policy, askers = self._file.current, {initiator, opened_by} - {self._domain}
        if askers and self._file.fault:
            raise forbidden(f"the policy file of {self._domain} cannot be read; `hanse policy` tells its admin why")
        agreed, approvals = self._is_agreed(task, initiator), []
        for party in task.parties:
            if party.domain != self._domain:
                continue
            names = self.names(party, initiator)
            if party.program.pod:
                check_pod(party.program.pod, policy.pods, self._domain)
            if party.app and askers and policy.allow is not None:
                rules = [
                    self._rule(policy.allow, party, names, asker, () if agreed else tables) for asker in sorted(askers)
                ]
                approvals += [policy.approves if rule.approves is None else rule.approves for rule in rules]
        return agreed or all(approvals or [policy.approves])

    def _is_agreed(self, task: Task, initiator: str) -> bool:
        verdicts = [judge(task, initiator) for judge in self.judges]  # each may refuse
        return any(verdicts)

    def may_know_of(self, task: Task, table: str, asker: str) -> bool:
        """A partner is not told whether a table exists that it may not use."""
        rules = self._file.current.allow
        if rules is None or asker == self._domain:
            return True
        with suppress(HanseError):
            if self._is_agreed(task, asker):
                return True
        return any(_matches(asker, rule.initiators) and _matches(table, rule.tables) for rule in rules)

    def names(self, party: Party, initiator: str) -> set[str]:
        """By which a rule may name the party's app. The hub chose the name, so the program must bear it out."""
        if party.app is None:
            if initiator != self._domain:
                raise forbidden(f"{self._domain} runs no command of {initiator}'s, only allowed apps")
            return set()
        policy, ref, content = self._file.current, party.app, content_of(party.program)
        app = BUILT_IN_APPS.get(ref.name) if ref.owner == BUILT_IN else self._apps.get(ref.digest)
        if app and app.name == ref.name and app.role(party.role).program == party.program:
            return {ref.name, content}
        # A review and the SQL broker take a built-in app at its word, so no other program may pass as one.
        listed = ref.owner != BUILT_IN and any(content in rule.apps for rule in policy.allow or ())
        if listed or (ref.owner == OPERATOR and policy.trusts_hub):
            return {content}
        raise forbidden(f'{self._domain} has not allowed this app "{ref.name}", whose content is {content}')

    def app_names(self, task: Task, initiator: str) -> list[str]:
        """For each party here, its app's name if the program bears it out, and else its content."""
        own = (party for party in task.parties if party.domain == self._domain)
        trusted = self._file.current.trusts_hub
        return [
            party.app.name
            if party.app and (trusted or party.app.name in self.names(party, initiator))
            else content_of(party.program)
            for party in own
        ]

    def _rule(
        self, rules: Iterable[Allowance], party: Party, names: set[str], asker: str, tables: Collection[str]
    ) -> Allowance:
        """The first that allows all of it."""
        assert party.app is not None
        lead, app = f"the policy of {self._domain} does not allow", f'app "{party.app.name}"'
        if not (found := [rule for rule in rules if names & set(rule.apps) and _matches(asker, rule.initiators)]):
            content = "" if party.app.name in names else f", whose content is {content_of(party.program)},"
            raise forbidden(f"{lead} {app}{content} for {asker}")
        for table in tables:
            if not (found := [rule for rule in found if _matches(table, rule.tables)]):
                raise forbidden(f'{lead} {app} on table "{table}" for {asker}')
        if not (found := [rule for rule in found if _matches(party.queue, rule.queues)]):
            raise forbidden(f'{lead} {app} in queue "{party.queue}" for {asker}')
        return found[0]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
