"""Which SecretFlow component a task's config asks for."""

import msgspec


class _Node(msgspec.Struct):
    comp_id: str = ""  # "data_prep/psi:1.0.0"
    domain: str = ""  # the older spelling has these three
    name: str = ""
    version: str = ""


class _Config(msgspec.Struct):
    sf_node_eval_param: _Node


def component_names(config: str) -> tuple[str, ...]:
    """Its names from the longest to the shortest. There are none unless the config names exactly one."""
    try:
        node = msgspec.json.decode(config, type=_Config).sf_node_eval_param
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return ()
    spelt = {node.comp_id, f"{node.domain}/{node.name}:{node.version}" if node.name else ""} - {""}
    if len(spelt) != 1 or '"compId"' in config:  # protobuf's JSON reads that spelling too
        return ()
    full = spelt.pop()
    unversioned = full.partition(":")[0]
    return full, unversioned, unversioned.rpartition("/")[2]
