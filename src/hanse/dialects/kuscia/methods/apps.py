"""KusciaAPI's methods for apps, which it calls AppImages."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from hanse.dialects.kinds import Json
from hanse.dialects.kuscia import protojson
from hanse.dialects.kuscia.messages import apps as messages
from hanse.dialects.kuscia.messages.apps import AppImage, AppImageList
from hanse.dialects.kuscia.methods.as_manifest import translate_request
from hanse.dialects.kuscia.methods.method import Method, require, require_each
from hanse.model.apps import BUILT_IN, OPERATOR, App, Role
from hanse.model.calls import Define, ListDefinitions, Service, Undefine
from hanse.model.errors import HanseError, Problem, invalid

_PAGE = 10


async def create(service: Service, request: messages.CreateAppImageRequest, warnings: list[str]) -> None:
    await _define(service, request.name, _spec(request), warnings)


async def update(service: Service, request: messages.CreateAppImageRequest, warnings: list[str]) -> None:
    """Templates that the request leaves out are kept, with the fields that only a manifest has."""
    require("image.name", request.image and request.image.name)
    old = _named(await _apps(service), request.name)
    if old.origin is None or old.owner != (OPERATOR if service.caller.operator else service.caller.domain):
        owner = {BUILT_IN: "built in", OPERATOR: "the operator's"}.get(old.owner, f"{old.owner}'s")
        raise HanseError(Problem.FORBIDDEN, f'app "{old.name}" is {owner}; create one of your own instead')
    kept, given = json.loads(old.origin.document)["spec"], _spec(request)
    if "deployTemplates" in given and any(map(_is_confined, kept["deployTemplates"])):
        raise invalid("deploy_templates: this would lift the app's networkPolicy or securityContext; use a manifest")
    await _define(service, request.name, kept | given, warnings, old)


async def delete(service: Service, request: messages.AppImageRequest, warnings: list[str]) -> None:
    await service.call(Undefine("app", _named(await _apps(service), request.name).name))


async def query(service: Service, request: messages.AppImageRequest, warnings: list[str]) -> AppImage:
    return _app_image(_named(await _apps(service), request.name))


async def query_several(
    service: Service, request: messages.BatchQueryAppImageRequest, warnings: list[str]
) -> tuple[AppImage, ...]:
    require_each("names", request.names)
    apps = await _apps(service)
    found = {name: _app_image(_named(apps, name)) for name in dict.fromkeys(request.names)}
    return tuple(found.values())


async def list_all(service: Service, request: messages.ListAppImageRequest, warnings: list[str]) -> AppImageList:
    """A page's token is the last name of the page before it."""
    if request.page_size < 0:
        raise invalid("page_size: cannot be negative")
    apps = await _apps(service)
    rest = sorted(name for name in apps if name > request.page_token)
    page = rest[: request.page_size or _PAGE]
    return AppImageList(tuple(_app_image(apps[name]) for name in page), page[-1] if page != rest else "")


def _method(verb: str, request: Any, data: Any, handle: Callable[..., Any], failed: int) -> Method[Any]:
    codes = {Problem.NOT_FOUND: 13105, Problem.EXISTS: 13106}
    return Method(f"AppImageService/{verb}AppImage", request, data, handle, failed, codes)


METHODS: dict[str, Method[Any]] = {
    "appimage/create": _method("Create", messages.CreateAppImageRequest, None, create, 13100),
    "appimage/query": _method("Query", messages.AppImageRequest, AppImage, query, 13101),
    "appimage/update": _method("Update", messages.CreateAppImageRequest, None, update, 13102),
    "appimage/delete": _method("Delete", messages.AppImageRequest, None, delete, 13103),
    "appimage/batchQuery": _method(
        "BatchQuery", messages.BatchQueryAppImageRequest, tuple[AppImage, ...], query_several, 13104
    ),
    "appimage/list": _method("List", messages.ListAppImageRequest, AppImageList, list_all, 13107),
}


def _spec(request: messages.CreateAppImageRequest) -> Json:
    spec = protojson.write_populated(replace(request, header=None, name=""), camel=True)
    for template in spec.get("deployTemplates", ()):
        template["spec"] = {key: template.pop(key) for key in ("restartPolicy", "containers") if key in template}
    return spec


async def _define(service: Service, name: str, spec: Json, warnings: list[str], old: App | None = None) -> None:
    for_pods = old is not None and any(role.program.pod for role in old.roles)  # so that it keeps its pod templates
    call = translate_request("AppImage", {"name": name}, spec, {"metadata.name": "name"}, warnings, for_pods)
    assert isinstance(call, Define)
    warnings.extend((await service.call(replace(call, replace=old is not None))).warnings)


def _is_confined(template: Json) -> bool:
    return bool(template.get("networkPolicy")) or any(c.get("securityContext") for c in template["spec"]["containers"])


async def _apps(service: Service) -> dict[str, App]:
    """Of several with one name, the one that the caller's job would get."""
    known = [each.definition for each in await service.call(ListDefinitions("app"))]
    rank = {service.caller.domain: 3, OPERATOR: 2, BUILT_IN: 1}
    apps = sorted((app for app in known if isinstance(app, App)), key=lambda app: rank.get(app.owner, 0))
    return {app.name: app for app in apps}


def _named(apps: dict[str, App], name: str) -> App:
    require("name", name)
    if name not in apps:
        raise HanseError(Problem.NOT_FOUND, f'there is no app "{name}"')
    return apps[name]


def _app_image(app: App) -> AppImage:
    if app.origin:
        # A field that was ignored can hold what the API has no type for, and one such app must not fail a list.
        with suppress(HanseError):
            return _as_written(app.name, app.origin.document)
    return AppImage(
        app.name,
        messages.AppImageInfo(app.roles[0].program.image),
        {config.path: config.template for role in app.roles for config in role.program.configs},
        tuple(_deploy_template(app.name, role) for role in app.roles),
    )


def _as_written(name: str, document: str) -> AppImage:
    # As text, a number suits both the fields that are numbers and those that the API spells as strings.
    spec: Json = json.loads(document, parse_int=str, parse_float=str)["spec"]
    for template in spec["deployTemplates"]:
        template.update(template.pop("spec"), networkPolicy=None, replicas=template.get("replicas") or 1)
        for container in template["containers"]:
            container.pop("securityContext", None)
    # The API has fewer fields than the manifest, and Kuscia leaves the others out of its answer too.
    return protojson.read({**spec, "name": name}, AppImage, [])


def _deploy_template(name: str, role: Role) -> messages.DeployTemplate:
    program = role.program
    container = messages.Container(
        name,
        command=program.command,
        args=program.args,
        working_dir=program.working_dir,
        config_volume_mounts=tuple(messages.ConfigVolumeMount(each.path, each.path) for each in program.configs),
        ports=tuple(messages.ContainerPort(port.name, port.protocol, port.scope.value) for port in program.ports),
        env=tuple(messages.NamedValue(*variable) for variable in program.env.items()),
    )
    restart = "OnFailure" if role.restarts_on_failure else "Never"
    return messages.DeployTemplate(name, ",".join(role.names), role.replicas, restart, (container,))
