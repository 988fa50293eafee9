"""The routes that run, follow and explain queries."""

import asyncio
from collections.abc import Iterable
from typing import Any

import msgspec

from hanse.apps.sql.query import Unsupported
from hanse.dialects.scql import messages as m
from hanse.dialects.scql.codes import Code
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import check_loose_name
from hanse.site.sql.intra.settings import LONGEST_RESULT, check_seconds, ignored, protocol_notes
from hanse.site.sql.intra.visit import Json, Visit
from hanse.site.sql.queries import RESULT_SECONDS, Planned
from hanse.site.sql.records import Ticket

_START_SECONDS, _START_SECONDS_SUBMITTED, _LONGEST_START = 60, 3600, 86_400


async def _planned(visit: Visit, request: m.Query) -> Planned:
    config = request.job_config
    if config.time_zone.upper() not in ("", "UTC", "Z", "+00:00", "-00:00"):
        raise Unsupported(f"the time zone {config.time_zone[:40]!r}", "times are in UTC")
    planned = await visit.broker.queries.plan(request.project_id, request.query)
    notes = protocol_notes(visit.broker.projects.get(request.project_id).charter) if planned.plan.needs_spu else []
    notes += ignored("job_config", config)
    if request.debug_opts.enable_psi_detail_log:
        notes.append("debug_opts.enable_psi_detail_log: ignored, as no key is logged")
    return planned._replace(notes=(*planned.notes, *notes))


async def _started(visit: Visit, request: m.Query, patience: int) -> Ticket:
    config, charter = request.job_config, visit.broker.projects.get(request.project_id).charter
    kept = check_seconds("job_config.session_expire_seconds", config.session_expire_seconds, LONGEST_RESULT)
    kept = kept or charter.result_seconds or RESULT_SECONDS
    start = check_seconds("job_config.start_timeout_seconds", config.start_timeout_seconds, _LONGEST_START)
    id = request.job_id and check_loose_name("job_id", request.job_id)
    planned = await _planned(visit, request)
    return await visit.broker.queries.submit(planned, visit.caller, id, start or min(patience, kept), kept)


def _outcome(notes: Iterable[str], seconds: float = 0, columns: object = ()) -> Json:
    warnings = [{"reason": note} for note in notes]
    return {"result": {"affected_rows": "0", "warnings": warnings, "cost_time_s": seconds, "out_columns": columns}}


async def _result(visit: Visit, ticket: Ticket) -> Json:
    table = await visit.broker.queries.result(ticket, visit.caller)

    def encoded() -> msgspec.Raw:
        from hanse.dialects.scql.tensors import tensors

        return msgspec.Raw(msgspec.json.encode(tensors(table)))

    return _outcome(ticket.notes, (ticket.ended_at or 0) - ticket.accepted_at, await asyncio.to_thread(encoded))


async def query(visit: Visit, request: m.Query) -> Json:
    queries = visit.broker.queries
    if request.dry_run:
        await queries.agree(planned := await _planned(visit, request))
        return _outcome(planned.notes)
    ticket, is_wanted = await _started(visit, request, _START_SECONDS), False
    try:
        return await _result(visit, await queries.ended(ticket))
    except HanseError as error:
        is_wanted = error.problem is Problem.TOO_LARGE  # its caller has been told where the result is
        raise
    finally:
        if not is_wanted:
            queries.abandon(ticket)


async def submit(visit: Visit, request: m.Query) -> Json:
    if request.dry_run:
        raise invalid("dry_run is for /intra/query, not for /intra/query/submit")
    ticket = await _started(visit, request, _START_SECONDS_SUBMITTED)
    visit.notes += ticket.notes
    return {"job_id": ticket.id}


async def fetch(visit: Visit, request: m.OfJob) -> Json:
    ticket = visit.broker.queries.find(request.job_id)
    if ticket.ended_at:
        return await _result(visit, ticket)
    summary = await visit.broker.queries.progress(ticket)
    visit.code, visit.notes = Code.NOT_READY, [f"the result is not ready: {summary}"]
    return {"job_status": {"summary": summary, "progress": None}}


async def cancel(visit: Visit, request: m.OfJob) -> Json:
    ticket = visit.broker.queries.find(request.job_id)
    await visit.broker.queries.cancel(ticket, visit.caller)
    visit.record("cancel", ticket.job)
    return {}


async def explain(visit: Visit, request: m.Query) -> Json:
    planned = await _planned(visit, request)
    from hanse.apps.sql.explain import explain as describe

    text = describe(planned.plan)
    visit.notes += [text, *(note for note in planned.notes if note not in text)]
    label = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\l")
    return {"explain": {"exe_graph_dot": f'digraph G {{\n  plan [shape=box label="{label}\\l"]\n}}\n'}}


async def engine_callback(visit: Visit, request: Any) -> Json:
    raise Unsupported("the engine's callback", "hanse's engine leaves its result at the site")
