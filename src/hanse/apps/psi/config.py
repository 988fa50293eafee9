"""Reads a task's config into a plan: hanse's own, or a call of one of SecretFlow's PSI components."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from hanse.apps.psi.plan import Duplicates, Join, Plan, Protocol, Side
from hanse.dialects.kuscia.secretflow import Attribute, Component, read_component
from hanse.model.errors import invalid

T = TypeVar("T")

_OLD, _NEW = "preprocessing/psi:0.0.1", "data_prep/psi:1.0.0"
_CURVES = {
    "CURVE_25519": Protocol.CURVE25519,
    "CURVE_FOURQ": Protocol.FOURQ,
    "CURVE_SM2": Protocol.SM2,
    "CURVE_SECP256K1": Protocol.SECP256K1,
}
_JOINS = {"inner_join": Join.INNER, "left_join": Join.LEFT, "full_join": Join.FULL, "difference": Join.DIFFERENCE}
# These choose the rows that take part, or where they go. To ignore one would disclose more than was meant.
_RESTRICTING = ("sf_input_partitions_spec", "sf_output_partitions_spec", "sf_storage_config")


def read_plan(config: str) -> Plan:
    component = read_component(config)
    if component is not None:
        return _from_component(component)
    try:
        return msgspec.convert(msgspec.json.decode(config), Plan)
    except msgspec.ValidationError as error:
        raise invalid(f"the PSI config has no sf_node_eval_param, and is not one of `hanse psi`: {error}") from None
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise invalid(f"the PSI config is not valid JSON: {error}") from None


class _Attributes:
    """Hands out each attribute once, so that what remains is what nobody understood."""

    def __init__(self, given: Mapping[str, Attribute]) -> None:
        self.unread = dict(given)

    def _take(self, path: str, field: str) -> Attribute | None:
        found = self.unread.pop(path, None)
        if found and (
            wrong := [other for other in found.__struct_fields__ if other != field and getattr(found, other)]
        ):
            raise invalid(f'attribute "{path}" takes its value in "{field}", not in "{wrong[0]}"')
        return found

    def flag(self, path: str, default: bool) -> bool:
        found = self._take(path, "b")
        return default if found is None else bool(found.b)

    def names(self, path: str) -> tuple[str, ...]:
        found = self._take(path, "ss")
        return () if found is None else found.ss or ()

    def given(self, path: str, field: str) -> bool:
        return self._take(path, field) is not None

    def choice(self, path: str, choices: Mapping[str, T]) -> T | None:
        found = self._take(path, "s")
        if found is None or not found.s:
            return None
        if found.s not in choices:
            raise invalid(f'attribute "{path}" is "{found.s[:40]}"; it may be {", ".join(choices)}')
        return choices[found.s]


def _from_component(component: Component) -> Plan:
    if component.id not in (_OLD, _NEW):
        raise invalid(
            f'the built-in app cannot run the SecretFlow component "{component.id[:80]}"; it has {_NEW} and {_OLD}. '
            "For any other, apply an AppImage that runs SecretFlow itself"
        )
    if restricting := [field for field in component.others if field in _RESTRICTING]:
        raise invalid(f"the built-in PSI cannot honour {restricting[0]}; register the rows that take part as a table")
    most = 1 if component.id == _OLD else 2
    if not (0 < len(component.outputs) <= most and component.outputs[0]):
        raise invalid(f"sf_output_ids must name the result table{' and at most a report' if most > 1 else ' alone'}")
    attributes = _Attributes(component.attributes)
    plan = (_old if component.id == _OLD else _new)(attributes, component.outputs)
    if attributes.unread:
        raise invalid(f'{component.id} has no attribute "{next(iter(attributes.unread))[:80]}"')
    # Every config describes SecretFlow's own devices, which say nothing about the result.
    ignored = (f"{field[:40]} has no effect" for field in component.others if field != "sf_cluster_desc")
    return replace(plan, notes=(*plan.notes, *ignored))


def _old(attributes: _Attributes, outputs: tuple[str, ...]) -> Plan:
    """The attributes of this component changed while its version did not, so those of every release are read."""
    notes = []
    curves = [attributes.choice(path, _CURVES) for path in ("curve_type", "ecdh_curve_type")]
    curve = curves[0] or curves[1]
    named = attributes.choice("protocol", {"ECDH_PSI_2PC": "ecdh", "KKRT_PSI_2PC": "kkrt", "BC22_PSI_2PC": "bc22"})
    protocol = {"ecdh": curve or Protocol.FOURQ, "kkrt": Protocol.KKRT, "bc22": None, None: curve}[named]
    if named == "bc22":
        notes.append("no engine has BC22_PSI_2PC, which was asked for")
    if attributes.given("bucket_size", "i64"):
        notes.append("bucket_size has no effect")
    if not attributes.flag("precheck_input", True):
        notes.append("precheck_input has no effect: keys are always checked")
    attributes.flag("sort", True)  # false only permits any order
    return Plan(
        version=1,
        sides=tuple(
            Side(attributes.names(path), keys_setting=path)
            for path in ("input/receiver_input/key", "input/sender_input/key")
        ),
        output=outputs[0],
        first_receives_alone=not attributes.flag("broadcast_result", True),
        protocol=protocol,
        notes=tuple(notes),
    )


def _new(attributes: _Attributes, outputs: tuple[str, ...]) -> Plan:
    curve = attributes.choice("protocol/PROTOCOL_ECDH", _CURVES) or Protocol.CURVE25519
    protocols = {"PROTOCOL_RR22": Protocol.RR22, "PROTOCOL_KKRT": Protocol.KKRT, "PROTOCOL_ECDH": curve}
    join = attributes.choice("join_type", _JOINS) or Join.INNER
    left = attributes.names("join_type/left_join/left_side")
    if join == Join.LEFT and len(left) != 1:
        raise invalid('a left join needs one party in the attribute "join_type/left_join/left_side"')
    attributes.flag("sort_result", True)  # false only permits any order
    return Plan(
        version=1,
        sides=tuple(
            Side(
                attributes.names(f"input/{table}/keys"),
                Duplicates.JOIN if attributes.flag(f"{table}_keys_duplicated", True) else Duplicates.REFUSE,
                keys_setting=f"input/{table}/keys",
                duplicates_setting=f"{table}_keys_duplicated",
            )
            for table in ("input_ds1", "input_ds2")
        ),
        output=outputs[0],
        report=outputs[-1] if outputs[-1] != outputs[0] else "",
        receivers=attributes.names("receiver_parties"),
        join=join,
        left=left[0] if join == Join.LEFT else "",
        padded=True,
        fail_if_empty=not attributes.flag("allow_empty_result", True),
        protocol=attributes.choice("protocol", protocols),
    )
