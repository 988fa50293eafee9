"""The OpenAPI document of a server's native API, made from its routes and from the types that they read and write."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from starlette.routing import BaseRoute, Route

from hanse import __version__
from hanse.api.requests import PREFIX
from hanse.model.errors import Problem

Json = dict[str, Any]

_PARAMETER = re.compile(r"\{(\w+)(?::\w+)?\}")


@dataclass(frozen=True)
class Operation:
    """An `answer` or a `body` is a type, which is sent as JSON, or the media types of anything else."""

    summary: str
    answer: Any = None
    status: int = 200  # 204 if there is no answer
    body: Any = None
    query: type[msgspec.Struct] | None = None
    keyed: bool = False  # it takes an Idempotency-Key
    values: tuple[str, ...] = ()  # all that its path's first parameter can be, if they are few


class Refusal(msgspec.Struct):
    code: Annotated[str, msgspec.Meta(examples=[*map(str, Problem), "Internal"])]
    message: str


class Error(msgspec.Struct):
    error: Refusal


_UNDESCRIBED = Operation("Not described")


def listing(plural: str, item: Any) -> type:
    return msgspec.defstruct(f"{plural.title()}Listing", [(plural, list[item])])


def native_routes(routes: Sequence[BaseRoute]) -> Iterator[str]:
    """Each as "GET /jobs/{name}"."""
    for route in routes:
        if isinstance(route, Route) and route.path.startswith(f"{PREFIX}/"):
            path = _PARAMETER.sub(r"{\1}", route.path.removeprefix(PREFIX))
            yield from (f"{method} {path}" for method in sorted(route.methods or ()) if method != "HEAD")


def document(routes: Sequence[BaseRoute], operations: Mapping[str, Operation]) -> Json:
    """A route that `operations` does not describe is still listed."""
    served = {name: operations.get(name, _UNDESCRIBED) for name in native_routes(routes)}
    parts = (part for each in served.values() for part in (each.answer, each.body, each.query))
    types = [Error, *dict.fromkeys(part for part in parts if part is not None and not isinstance(part, str))]
    found, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, found, strict=True))
    paths: dict[str, Json] = {}
    for name, operation in served.items():
        method, path = name.split()
        paths.setdefault(PREFIX + path, {})[method.lower()] = _describe(name, operation, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "hanse", "version": __version__},
        "paths": paths,
        "security": [{"bearer": []}, {"token": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "token": {"type": "apiKey", "in": "header", "name": "Token"},
            },
        },
    }


def _describe(name: str, operation: Operation, schemas: Mapping[Any, Json], components: Json) -> Json:
    def content(part: Any) -> Json:
        if isinstance(part, str):
            return {"content": {media: {"schema": {"type": "string"}} for media in part.split()}}
        return {} if part is None else {"content": {"application/json": {"schema": schemas[part]}}}

    def resolved(part: Any) -> Json:
        found: Json = components.get(schemas.get(part, {}).get("$ref", "").rpartition("/")[2], {})
        return found

    word = {"type": "string", **({"enum": list(operation.values)} if operation.values else {"minLength": 1})}
    parameters: list[Json] = [
        {"name": each, "in": "path", "required": True, "schema": {"type": "string"} if position else word}
        for position, each in enumerate(_PARAMETER.findall(name))
    ]
    asked = resolved(operation.query).get("properties", {})
    parameters += [{"name": each, "in": "query", "schema": _without_null(schema)} for each, schema in asked.items()]
    about = "At the hub: the domain that the operator acts for."
    parameters.append({"name": "domain", "in": "query", "description": about, "schema": {"type": "string"}})
    if operation.keyed:
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": 256}})
    described: Json = {
        "operationId": "_".join(re.findall(r"[a-z]+", name.lower())),
        "summary": operation.summary,
        "tags": [name.split("/")[1]],
        "parameters": parameters,
        "responses": {
            str(operation.status if operation.answer else 204): {"description": "Done", **content(operation.answer)},
            "default": {"description": "Refused", **content(Error)},
        },
    }
    if operation is _UNDESCRIBED:
        described["responses"] = {"default": {"description": "Not described"}}
    if operation.body is not None:
        required = isinstance(operation.body, str) or bool(resolved(operation.body).get("required"))
        described["requestBody"] = {"required": required, **content(operation.body)}
    return described | ({"security": []} if name == "GET /health" else {})


def _without_null(schema: Json) -> Json:
    """A query has no null: the parameter is left out."""
    others = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    return others[0] if len(others) == 1 else schema
