"""Answering the calls about what a site keeps to itself: sources, configs, certificates and logs."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from pathlib import Path
from typing import Any

from hanse.model import site_calls as calls
from hanse.model.calls import Call, Caller
from hanse.model.people import Role
from hanse.net.issuing import issue
from hanse.site.approval.grants import Grants
from hanse.site.audit import Audit
from hanse.site.configs import Configs
from hanse.site.tables.catalogue import Catalogue

CALLS = (
    calls.DeleteTable,
    calls.ListSources,
    calls.PutSource,
    calls.DeleteSource,
    calls.ChangeConfigs,
    calls.ReadConfigs,
    calls.IssueCertificate,
    calls.ReadLog,
)


class Holdings:
    def __init__(
        self,
        folder: Path,
        catalogue: Catalogue,
        configs: Configs,
        grants: Grants,
        audit: Audit,
        read_log: Callable[[calls.ReadLog], Awaitable[AsyncGenerator[bytes]]],
    ) -> None:
        self._folder = folder
        self._catalogue = catalogue
        self._configs = configs
        self._grants = grants
        self._audit = audit
        self._read_log = read_log

    async def answer(self, call: Call[Any], caller: Caller) -> object:
        catalogue = self._catalogue
        match call:
            case calls.DeleteTable():
                if call.with_content:
                    caller.require(Role.ADMIN, "deleting a table with its content")
                await catalogue.unregister(call.name, call.with_content)
                self._grants.drop(table=call.name)
            case calls.ListSources():
                return catalogue.sources.noted()
            case calls.PutSource():
                catalogue.sources.describe(call.source, call.credentials, call.notes, call.replace)
            case calls.DeleteSource():
                await asyncio.to_thread(catalogue.delete_source, call.name)
            case calls.ChangeConfigs():
                self._configs.change(call.values)
            case calls.ReadConfigs():
                values = self._configs.values()
                return {key: values[key] for key in call.keys if key in values}
            case calls.IssueCertificate():
                return await asyncio.to_thread(issue, self._folder, catalogue.domain, call)
            case calls.ReadLog():
                log = await self._read_log(call)
                self._audit.record(caller.person, "logs.read", call.name)
                return log
            case _:
                raise AssertionError(call)
        return None
