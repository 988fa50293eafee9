"""Answering the calls about a site's tables and sources. No rows pass here."""

import asyncio
from typing import Any

from hanse.model.calls import Call, Caller, GetTable, ListTables, PutTable
from hanse.model.people import Role
from hanse.model.site_calls import DeleteSource, DeleteTable, ListSources, PutSource
from hanse.site.people.session import require_own
from hanse.site.tables.catalogue import Catalogue

CALLS = (PutTable, GetTable, ListTables, DeleteTable, ListSources, PutSource, DeleteSource)


class TableCalls:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    async def answer(self, call: Call[Any], caller: Caller) -> object:
        """One of CALLS."""
        catalogue = self._catalogue
        match call:
            case PutTable():
                require_own(catalogue.domain, call.table.domain)
                return catalogue.put(call.table)
            case GetTable():
                require_own(catalogue.domain, call.domain)
                return catalogue.get(call.name)
            case ListTables():
                require_own(catalogue.domain, call.domain)
                return tuple(catalogue.all())
            case DeleteTable():
                if call.with_content:
                    caller.require(Role.ADMIN, "deleting a table with its content")
                await catalogue.unregister(call.name, call.with_content)
            case ListSources():
                return catalogue.sources.noted()
            case PutSource():
                catalogue.sources.describe(call.source, call.credentials, call.notes, call.replace)
            case DeleteSource():
                await asyncio.to_thread(catalogue.delete_source, call.name)
            case _:
                raise AssertionError(call)
        return None
