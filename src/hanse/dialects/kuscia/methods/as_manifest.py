"""Reads a KusciaAPI request as the manifest that it stands for, so that both have one translator."""

import re
from collections.abc import Mapping

from hanse.dialects.documents import dump
from hanse.dialects.kinds import Act, Json
from hanse.dialects.kuscia.manifests.names import API_VERSION
from hanse.dialects.manifests import translate
from hanse.model.calls import Define, Service, SubmitJob
from hanse.model.errors import HanseError
from hanse.model.names import DEFAULT

_WHERE = re.compile(r"line \d+: (?:((?:spec|metadata)(?:\..*?)?): )?")


def translate_request(
    kind: str, metadata: Json, spec: Json, renames: Mapping[str, str], warnings: list[str], for_pods: bool = False
) -> SubmitJob | Define:
    """Warnings and refusals get the request's own paths. `renames` has the parts that differ by more than case."""
    call = _translated(kind, metadata, spec, renames, warnings, for_pods)
    assert not isinstance(call, Act)
    return call


async def carry_out_request(
    service: Service,
    kind: str,
    metadata: Json,
    spec: Json,
    renames: Mapping[str, str],
    warnings: list[str],
    *,
    create: bool = False,
) -> None:
    """For a kind that takes several calls to apply."""
    act = _translated(kind, metadata, spec, renames, warnings)
    assert isinstance(act, Act)
    run = act.create if create else act.run
    assert run is not None
    await run(service, warnings)


def _translated(
    kind: str, metadata: Json, spec: Json, renames: Mapping[str, str], warnings: list[str], for_pods: bool = False
) -> SubmitJob | Define | Act:
    document = {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
    try:
        # No kind that a request stands for depends on who applies it.
        (translated,) = translate(dump(document).encode(), DEFAULT, for_pods)
    except HanseError as error:
        message = re.sub("^the file ", "the request ", _respell(error.message, renames))
        raise HanseError(error.problem, message) from None
    warnings.extend(_respell(warning, renames) for warning in translated.warnings)
    return translated.call


def _respell(message: str, renames: Mapping[str, str]) -> str:
    where = _WHERE.match(message)
    if not where:
        return message
    path = where[1] or ""
    for old, new in renames.items():
        path = path.replace(old, new)
    # What follows the name of a map is the caller's own key.
    fields, *key = re.split(r"(?<=custom_fields)\.|(?<=configTemplates)\.", path, maxsplit=1)
    fields = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\bspec\.", "", fields)).lower()
    return ": ".join(filter(None, (".".join([fields, *key]), message[where.end() :])))
