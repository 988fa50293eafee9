"""KusciaAPI's methods for apps, which it calls AppImages."""

import json
from typing import Any

from msgspec.structs import replace

from hanse.dialects.kinds import Json
from hanse.dialects.kuscia import app_messages as messages
from hanse.dialects.kuscia import protojson
from hanse.dialects.kuscia.as_manifest import translate_request
from hanse.dialects.kuscia.methods import Method, require
from hanse.model.apps import BUILT_IN, OPERATOR, App, Role
from hanse.model.calls import Define, ListDefinitions, Service
from hanse.model.errors import HanseError, Problem


async def create(service: Service, request: messages.CreateAppImageRequest, warnings: list[str]) -> None:
    spec = protojson.write_populated(replace(request, header=None, name=""), camel=True)
    for template in spec.get("deployTemplates", ()):
        template["spec"] = {key: template.pop(key) for key in ("restartPolicy", "containers") if key in template}
    call = translate_request("AppImage", {"name": request.name}, spec, {"metadata.name": "name"}, warnings)
    assert isinstance(call, Define)
    warnings.extend((await service.call(replace(call, replace=False))).warnings)


async def query(service: Service, request: messages.QueryAppImageRequest, warnings: list[str]) -> messages.AppImage:
    require("name", request.name)
    known = (defined.definition for defined in await service.call(ListDefinitions("app")))
    namesakes = {app.owner: app for app in known if isinstance(app, App) and app.name == request.name}
    for owner in (service.caller.domain, OPERATOR, BUILT_IN, *namesakes):
        if owner is not None and owner in namesakes:
            return _app_image(namesakes[owner])
    raise HanseError(Problem.NOT_FOUND, f'there is no app "{request.name}"')


METHODS: dict[str, Method[Any]] = {
    "appimage/create": Method(messages.CreateAppImageRequest, create, 13100, {Problem.EXISTS: 13106}, has_data=False),
    "appimage/query": Method(messages.QueryAppImageRequest, query, 13101, {Problem.NOT_FOUND: 13105}),
}


def _app_image(app: App) -> messages.AppImage:
    if app.origin is None:
        return messages.AppImage(
            app.name,
            messages.AppImageInfo(app.roles[0].program.image),
            {config.path: config.template for role in app.roles for config in role.program.configs},
            tuple(_deploy_template(app.name, role) for role in app.roles),
        )
    # As text, a number suits both the fields that are numbers and those that the API spells as strings.
    spec: Json = json.loads(app.origin.document, parse_int=str, parse_float=str)["spec"]
    for template in spec["deployTemplates"]:
        template.update(template.pop("spec"), networkPolicy=None, replicas=template.get("replicas") or 1)
        for container in template["containers"]:
            container.pop("securityContext", None)
    # The API has fewer fields than the manifest, and Kuscia leaves the others out of its answer too.
    return protojson.read({**spec, "name": app.name}, messages.AppImage, [])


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
