"""What a task may learn besides its rows: its tables' descriptions, its partners', and the configs of its templates."""

import time
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from msgspec.structs import replace

from hanse.dialects.kuscia.templates import variables
from hanse.model.briefings import Briefing, SourceFacts
from hanse.model.errors import forbidden
from hanse.model.jobs import Party
from hanse.model.orders import Work
from hanse.model.record import Record
from hanse.model.tables import DEFAULT_SOURCE, Layout, Table
from hanse.site.audit.log import Audit
from hanse.site.configs import Configs
from hanse.site.partners.exchange import Exchange, Topic
from hanse.site.policy.file import PolicyFile
from hanse.site.policy.rules import Rules, content_of
from hanse.site.tables.catalogue import Catalogue
from hanse.store.shelf import Shelf
from hanse.store.site import SiteStore

_KEPT_SECONDS = 30 * 86_400


class _Question(Record, frozen=True):
    attempt: str
    table: str


class _Shown(Record, frozen=True):
    """The inputs of an attempt that was admitted here, as they were then."""

    domains: tuple[str, ...]
    tables: tuple[Table, ...]
    at: float


_DESCRIBE = Topic("table.describe", _Question, Table)


class Briefings:
    def __init__(
        self,
        store: SiteStore,
        catalogue: Catalogue,
        configs: Configs,
        policy: PolicyFile,
        rules: Rules,
        exchange: Exchange,
        audit: Audit,
    ) -> None:
        self._domain = catalogue.domain
        self._shown: Shelf[_Shown] = store.shelf("shown", _Shown)
        self._catalogue = catalogue
        self._configs = configs
        self._policy = policy
        self._rules = rules
        self._exchange = exchange
        self._audit = audit
        self._sweep_at = 0.0
        exchange.handle(_DESCRIBE, self._answer)

    def brief(self, work: Work) -> Briefing:
        """For work that has been admitted. From now on its other parties may ask for its inputs' descriptions."""
        task, domain = work.task, self._domain
        tables = tuple(self._catalogue.get(table.name) for table in task.inputs if domain in table.domains)
        used = {DEFAULT_SOURCE, *(t.source for t in tables), *(o.source for o in task.outputs if o.domain == domain)}
        sources = {
            each.source.name: SourceFacts(each.source.kind, each.notes.title, each.notes.direct)
            for each in self._catalogue.sources.noted()
            if each.source.name in used
        }
        configs = dict(pair for party in task.parties if party.domain == domain for pair in self._read(work, party))
        if configs:
            self._audit.record(f"job {work.job}", "config.read", ", ".join(configs), f"attempt {work.attempt}")
        if tables and task.domains != (domain,):
            told = tuple(replace(table, layout=Layout(), written_by="", written_in="") for table in tables)
            self._shown.update({**dict.fromkeys(self._stale()), work.attempt: _Shown(task.domains, told, time.time())})
        return Briefing(tables, sources, configs)

    def _read(self, work: Work, party: Party) -> Iterator[tuple[str, str]]:
        named = {name for config in party.program.configs for name in variables(config.template)}
        values = self._configs.values() if named else {}
        for key in sorted(named & set(values) - {name.upper() for name in party.program.env}):
            if not self._may_read(party, work.initiator, key):
                app = party.app.name if party.app else content_of(party.program)
                raise forbidden(
                    f'the policy of {self._domain} does not let app "{app}" read the config "{key}"; '
                    "list it under [configs] in the site's policy.toml"
                )
            yield key, values[key]

    def _may_read(self, party: Party, initiator: str, key: str) -> bool:
        policy = self._policy.current
        names = self._rules.names(party, initiator) | {content_of(party.program)}
        if party.app and policy.trusts_hub:
            names.add(party.app.name)
        return any(_matches(names, app) and fnmatchcase(key, k) for app, keys in policy.configs.items() for k in keys)

    def _stale(self) -> list[str]:
        if (now := time.time()) < self._sweep_at:
            return []
        self._sweep_at = now + 86_400
        return [attempt for attempt, shown in self._shown.items() if shown.at < now - _KEPT_SECONDS]

    async def describe(self, attempt: str, domain: str, table: str) -> Table:
        """A partner's input, from its own site."""
        found = await self._exchange.ask(domain, _DESCRIBE, _Question(attempt, table))
        return replace(found, domain=domain, name=table)  # or it could pass one of this domain's off as the input

    async def _answer(self, asker: str, question: _Question) -> Table:
        shown = self._shown.get(question.attempt)
        for table in shown.tables if shown and asker in shown.domains else ():
            if table.name == question.table:
                self._audit.record(f"site:{asker}", "table.describe", table.name, f"attempt {question.attempt}")
                return table
        raise forbidden(f"{self._domain} runs no task with {asker} that has that input")


def _matches(names: Collection[str], pattern: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in names)
