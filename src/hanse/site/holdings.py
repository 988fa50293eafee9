"""Answering the calls about what a site keeps to itself: sources, configs, certificates and logs."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable
from pathlib import Path
from typing import Any

from hanse.model import site_calls as calls
from hanse.model.calls import Call, Caller
from hanse.model.errors import HanseError, Problem
from hanse.model.people import Role
from hanse.site.audit import Audit
from hanse.site.catalogue import Catalogue
from hanse.site.configs import Configs
from hanse.site.grants import Grants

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
        self._issuing = threading.Lock()

    async def answer(self, call: Call[Any], caller: Caller) -> object:
        catalogue = self._catalogue
        match call:
            case calls.DeleteTable():
                self._require_own(call.domain)
                if call.with_content:
                    caller.require(Role.ADMIN, "deleting a table with its content")
                await catalogue.unregister(call.name, call.with_content)
                self._grants.drop(table=call.name)
            case calls.ListSources():
                self._require_own(call.domain)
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
                return await asyncio.to_thread(self._issue, call)
            case calls.ReadLog():
                log = await self._read_log(call)
                self._audit.record(caller.person, "logs.read", call.name)
                return log
            case _:
                raise AssertionError(call)
        return None

    def _issue(self, call: calls.IssueCertificate) -> tuple[str, str, str]:
        from hanse.net.issuing import Issuer

        with self._issuing:
            issuer = Issuer(self._folder / "issuer", f"@{self._catalogue.domain}"[:64])
        return *issuer.issue(call.subject, call.seconds, call.pkcs8), issuer.certificate

    def _require_own(self, domain: str) -> None:
        if domain != self._catalogue.domain:
            fault = f"this token acts for {self._catalogue.domain} only, not {domain[:63]!r}"
            raise HanseError(Problem.FORBIDDEN, fault)
