"""KusciaAPI's methods for what stays at a site: configs, certificates and logs."""

import base64
import codecs
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from hanse.dialects.kuscia.messages import site as messages
from hanse.dialects.kuscia.messages.site import ConfigData, ConfigKeysRequest, KeyCerts, Log, PodNode, PutConfigRequest
from hanse.dialects.kuscia.methods.method import Method, require, require_each
from hanse.dialects.kuscia.methods.sources import follow_configs
from hanse.model.calls import ListJobs, Service
from hanse.model.errors import HanseError, Problem, invalid
from hanse.model.names import qualified
from hanse.model.site_calls import ChangeConfigs, IssueCertificate, ReadConfigs, ReadLog
from hanse.model.views import JobView, PartyView, TaskView

_DAY = 86_400
_LOG_CHARS = 2**18  # in one message, well within what gRPC's clients take by default


async def put_configs(service: Service, request: PutConfigRequest, warnings: list[str]) -> None:
    require("data", request.data)
    for position, each in enumerate(request.data):
        require(f"data[{position}].key", each.key)
    await service.call(ChangeConfigs({each.key: each.value for each in request.data}))
    await follow_configs(service, {each.key for each in request.data}, warnings)


async def delete_configs(service: Service, request: ConfigKeysRequest, warnings: list[str]) -> None:
    require_each("keys", request.keys)
    await service.call(ChangeConfigs(dict.fromkeys(request.keys)))
    await follow_configs(service, set(request.keys), warnings)


async def query_config(service: Service, request: messages.QueryConfigRequest, warnings: list[str]) -> ConfigData:
    """As in Kuscia, a key that is not set has the empty value."""
    require("key", request.key)
    return ConfigData(request.key, (await service.call(ReadConfigs((request.key,)))).get(request.key, ""))


async def query_configs(service: Service, request: ConfigKeysRequest, warnings: list[str]) -> tuple[ConfigData, ...]:
    require_each("keys", request.keys)
    return tuple(ConfigData(*pair) for pair in (await service.call(ReadConfigs(request.keys))).items())


async def generate(service: Service, request: messages.GenerateKeyCertsRequest, warnings: list[str]) -> KeyCerts:
    require("common_name", request.common_name)
    if request.key_type not in ("", "PKCS#1", "PKCS#8"):
        raise invalid("key_type: must be PKCS#1 or PKCS#8")
    subject = {
        "C": request.country,
        "ST": request.province,
        "L": request.locality,
        "STREET": request.street_address,
        "O": request.organization,
        "OU": request.organization_unit,
        "CN": request.common_name,
    }
    given = {name: value for name, value in subject.items() if value}
    issued = await service.call(IssueCertificate(given, request.duration_sec or _DAY, request.key_type == "PKCS#8"))
    key, *chain = (base64.b64encode(pem.encode()).decode() for pem in issued)
    return KeyCerts(key, tuple(chain))


async def query_log(service: Service, request: messages.QueryLogRequest, warnings: list[str]) -> AsyncIterator[Log]:
    """Each message holds whole lines without the last line's end. A replica has one container, whatever its name."""
    job, task, party = await _find(service, request.task_id, service.caller.domain or "")
    if request.replica_idx < 0:
        raise invalid("replica_idx: cannot be negative")
    name = qualified(job.namespace, job.name)
    decoder, rest = codecs.getincrementaldecoder("utf-8")("replace"), ""
    async with aclosing(
        await service.call(ReadLog(name, task.name, party.role, request.replica_idx, request.follow))
    ) as log:
        async for chunk in log:
            rest += decoder.decode(chunk)
            while (end := rest.rfind("\n", 0, _LOG_CHARS)) >= 0 or len(rest) >= _LOG_CHARS:
                yield Log(rest[: end if end >= 0 else _LOG_CHARS])
                rest = rest[end + 1 if end >= 0 else _LOG_CHARS :]
    if rest := rest + decoder.decode(b"", final=True):
        yield Log(rest)


async def query_node(service: Service, request: messages.QueryPodNodeRequest, warnings: list[str]) -> PodNode:
    """Agents dial out, so a node has no address to give."""
    domain = request.domain or service.caller.domain or ""
    require("domain", domain)
    if service.caller.domain not in (None, domain):
        raise HanseError(Problem.FORBIDDEN, f"the nodes of {domain} are not shown to {service.caller.domain}")
    *_, party = await _find(service, request.task_id, domain)
    for replica in party.replicas:
        if replica.index == request.replica_idx:
            return PodNode(replica.node.rpartition("/")[2])
    fault = f'replica {request.replica_idx} of task "{request.task_id}" has not been placed at {domain}'
    raise HanseError(Problem.NOT_FOUND, fault)


async def _find(service: Service, task_id: str, domain: str) -> tuple[JobView, TaskView, PartyView]:
    """In the newest job that has such a task, the domain's first party."""
    require("task_id", task_id)
    call = ListJobs(limit=50)
    while True:
        page = await service.call(call)
        for job, task in [(j, t) for j in page.jobs for t in j.tasks if t.id == task_id]:
            if party := next((party for party in task.parties if party.domain == domain), None):
                return job, task, party
        if page.next is None:
            raise HanseError(Problem.NOT_FOUND, f'there is no task "{task_id}" at {domain}')
        call = ListJobs(before=page.next)


def _config(verb: str, request: Any, data: Any, handle: Callable[..., Any], failed: int) -> Method[Any]:
    return Method(f"ConfigService/{verb}Config", request, data, handle, failed, flat=verb == "Query", site_only=True)


METHODS: dict[str, Method[Any]] = {
    "config/create": _config("Create", PutConfigRequest, None, put_configs, 11900),
    "config/query": _config("Query", messages.QueryConfigRequest, ConfigData, query_config, 11901),
    "config/update": _config("Update", PutConfigRequest, None, put_configs, 11902),
    "config/delete": _config("Delete", ConfigKeysRequest, None, delete_configs, 11903),
    "config/batchQuery": _config("BatchQuery", ConfigKeysRequest, tuple[ConfigData, ...], query_configs, 11904),
    "certificate/generate": Method(
        "CertificateService/GenerateKeyCerts",
        messages.GenerateKeyCertsRequest,
        KeyCerts,
        generate,
        2200,
        flat=True,
    ),
    "log/task/query": Method(
        "LogService/QueryLog", messages.QueryLogRequest, Log, query_log, 13200, flat=True, streams=True, site_only=True
    ),
    "log/node/query": Method(
        "LogService/QueryPodNode", messages.QueryPodNodeRequest, PodNode, query_node, 13201, flat=True
    ),
}
