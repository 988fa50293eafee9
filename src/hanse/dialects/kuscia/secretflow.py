"""SecretFlow as an app of Kuscia's: the tables that its config names, and the component that it calls."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from hanse.model.apps import BUILT_IN, AppRef, Program
from hanse.model.errors import invalid
from hanse.model.jobs import Input, Output, Task
from hanse.model.record import Record
from hanse.model.tables import DEFAULT_SOURCE

R = TypeVar("R", bound=Record)

_TABLE_FIELDS = ("sf_input_ids", "sf_output_ids", "sf_output_uris")

# Protobuf's JSON accepts each field in both spellings.
_CAMEL_CASE = {"compId": "comp_id", "attrPaths": "attr_paths", "isNa": "is_na"}


class _Source(Record, frozen=True):
    id: str = ""


class _Tables(Record, frozen=True):
    sf_input_ids: tuple[str, ...] | None = None
    sf_output_ids: tuple[str, ...] | None = None
    sf_output_uris: tuple[str, ...] | None = None
    sf_datasource_config: dict[str, _Source] | None = None


class Attribute(Record, frozen=True, forbid_unknown_fields=True):
    """Protobuf leaves out a false or empty value, so None stands for that too."""

    s: str | None = None
    b: bool | None = None
    i64: int | str | None = None
    f: float | str | None = None
    ss: tuple[str, ...] | None = None
    bs: tuple[bool, ...] | None = None
    i64s: tuple[int | str, ...] | None = None
    fs: tuple[float | str, ...] | None = None
    is_na: bool = False


class _Call(Record, frozen=True):
    comp_id: str = ""
    domain: str = ""
    name: str = ""
    version: str = ""
    attr_paths: tuple[str, ...] = ()
    attrs: tuple[dict[str, Any], ...] = ()


class _Naming(Record, frozen=True):
    """Every way in which a call can name its component."""

    comp_id: str = ""  # "data_prep/psi:1.0.0"
    camel_id: str = msgspec.field(default="", name="compId")
    domain: str = ""  # the older spelling has these three
    name: str = ""
    version: str = ""


class _Named(Record, frozen=True):
    sf_node_eval_param: _Naming


class Component(Record, frozen=True):
    id: str  # `data_prep/psi:1.0.0`
    attributes: dict[str, Attribute]  # by path, without those marked as not given
    outputs: tuple[str, ...]  # table names, in the component's order
    others: tuple[str, ...]  # the config's remaining fields that hold something


def declare_tables(task: Task) -> Task:
    """Which party reads an input, or writes an output, is the component's secret: any may."""
    config = _document(task.config)
    if not any(field in config for field in _TABLE_FIELDS):
        return task
    tables = _tables(config)
    names, uris = tables.sf_output_ids or (), tables.sf_output_uris or ()
    if len(names) != len(uris):
        raise invalid(f'task "{task.name}" has {len(names)} sf_output_ids but {len(uris)} sf_output_uris')
    # Kuscia's own template gives a table and its report one id. The first use counts.
    written: dict[str, str] = {}
    for name, uri in zip(names, uris, strict=True):
        if name:
            written.setdefault(name, uri)
    sources = {domain: source.id for domain, source in (tables.sf_datasource_config or {}).items()}
    return replace(
        task,
        inputs=tuple(Input(name) for name in tables.sf_input_ids or () if name),
        outputs=tuple(
            Output(domain, name, uri, sources.get(domain) or DEFAULT_SOURCE, required=False)
            for domain in task.domains
            for name, uri in written.items()
        ),
    )


def is_secretflow(program: Program) -> bool:
    """By its entry point or its image."""
    words = " ".join((*program.command, *program.args))
    return "secretflow.kuscia" in words or program.image.rpartition("/")[2].startswith(("secretflow", "sf-dev"))


def component_names(config: str) -> tuple[str, ...]:
    """From the longest to the shortest. Grants go by them, so there are none unless the config names exactly one."""
    try:
        call = msgspec.json.decode(config, type=_Named).sf_node_eval_param
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return ()
    spelt = {call.comp_id, call.camel_id, f"{call.domain}/{call.name}:{call.version}" if call.name else ""} - {""}
    if len(spelt) != 1:
        return ()
    full = spelt.pop()
    unversioned = full.partition(":")[0]
    return full, unversioned, unversioned.rpartition("/")[2]


def app_for(name: str, config: str) -> AppRef:
    """SecretFlow has since dropped its first PSI, so that stays built in whatever is applied under the usual name."""
    is_dropped = name == "secretflow-image" and "preprocessing/psi:0.0.1" in component_names(config)
    return AppRef(name, BUILT_IN if is_dropped else "")


def read_component(config_text: str) -> Component | None:
    """None if this is not a SecretFlow config."""
    config = _document(config_text)
    spelt = config.get("sf_node_eval_param")
    if spelt is None:
        return None
    call = _read("sf_node_eval_param", spelt, _Call)
    if len(call.attr_paths) != len(call.attrs):
        raise invalid(f"sf_node_eval_param has {len(call.attr_paths)} attr_paths but {len(call.attrs)} attrs")
    attributes: dict[str, Attribute] = {}
    for path, value in zip(call.attr_paths, call.attrs, strict=True):
        if path in attributes:
            raise invalid(f'sf_node_eval_param gives the attribute "{path}" twice')
        attributes[path] = _read(f'attribute "{path}"', value, Attribute)
    read = {"sf_node_eval_param", *_Tables.__struct_fields__}
    return Component(
        id=call.comp_id or f"{call.domain}/{call.name}:{call.version}",
        attributes={path: value for path, value in attributes.items() if not value.is_na},
        outputs=_tables(config).sf_output_ids or (),
        others=tuple(field for field, value in config.items() if field not in read and _holds_something(value)),
    )


def _document(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return {}


def _tables(config: dict[str, Any]) -> _Tables:
    try:
        return msgspec.convert(config, _Tables)
    except msgspec.ValidationError as error:
        raise invalid(f"the task's config: {error}") from None


def _read(what: str, value: object, kind: type[R]) -> R:
    if isinstance(value, dict):
        value = {_CAMEL_CASE.get(field, field): each for field, each in value.items() if each is not None}
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise invalid(f"{what}: {error}") from None


def _holds_something(value: object) -> bool:
    return any(value) if isinstance(value, list) else bool(value)
