"""The facts that a JSON Schema states."""

import json

import msgspec

from tests.surface.listing import Listing

PRIVATE_FIELDS = {"withheld"}  # of a Reason, between a site and its hub


class Schemas:
    """Collects the named types that it meets, each as a subject of its own."""

    def __init__(self, components):
        self._components = components
        self.types: Listing = {}

    def fields(self, schema, *, given, prefix=""):
        """Of an object. Defaults and demands matter only where the caller has `given` it."""
        schema = self._components[_name(schema)] if "$ref" in schema else schema
        facts = []
        for name, field in schema.get("properties", {}).items():
            if name not in PRIVATE_FIELDS:
                facts += self.field(prefix + name, field, given=given, required=name in schema.get("required", ()))
        return facts

    def field(self, name, schema, *, given, required=False):
        default = schema.get("default") if given else None
        fact = f"{name}: {self.type(schema, given=given)}" + (f" = {json.dumps(default)}" if default else "")
        choices = [f"{name}={value}" for each in schema.get("anyOf", [schema]) for value in _choices(each)]
        return [fact, *choices, *[f"needs {name}"] * (given and required)]

    def type(self, schema, *, given):
        if "$ref" in schema:
            return self._named(_name(schema), given)
        if "anyOf" in schema:
            return "|".join(sorted(self.type(each, given=given) for each in schema["anyOf"]))
        if "enum" in schema:
            return "choice"
        if "items" in schema and not isinstance(schema["items"], bool):
            return f"[{self.type(schema['items'], given=given)}]"
        if isinstance(schema.get("additionalProperties"), dict):
            return f"{{{self.type(schema['additionalProperties'], given=given)}}}"
        return {"string": "str", "integer": "int", "boolean": "bool"}.get(kind := schema.get("type", "any"), kind)

    def _named(self, name, given):
        schema, known = self._components[name], self.types.setdefault(f"type {name}", [])
        facts = [str(value) for value in schema["enum"]] if "enum" in schema else self.fields(schema, given=given)
        known += [fact for fact in facts if fact not in known]
        return name


def _name(schema):
    return schema["$ref"].rpartition("/")[2]


def _choices(schema):
    return schema.get("enum") or (_choices(schema["items"]) if isinstance(schema.get("items"), dict) else [])


def of_structs(given, printed) -> Listing:
    """For subjects that are read as a msgspec struct, and subjects that are written from one."""
    subjects = {**given, **printed}
    found, components = msgspec.json.schema_components(subjects.values())
    schemas = Schemas(components)
    listing = {name: schemas.fields(each, given=name in given) for name, each in zip(subjects, found, strict=True)}
    return listing | dict(sorted(schemas.types.items()))
