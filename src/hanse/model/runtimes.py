"""The settings of the runtimes that run images, as a node's options spell them."""

from typing import Annotated, Literal, TypeVar

import msgspec

from hanse.model.errors import invalid
from hanse.model.nodes import Node
from hanse.model.record import Record
from hanse.model.resources import parse_duration


class KubernetesOptions(Record, frozen=True, rename="kebab", forbid_unknown_fields=True):
    kubeconfig: str = ""  # empty: the pod's account, $KUBECONFIG or ~/.kube/config
    context: str = ""
    namespace: str = ""  # empty: the context's
    image: str = ""  # has hanse: it runs the built-in apps, programs without an image, and sidecars
    template: str = ""  # a file that is merged into every pod
    address: str = ""  # at which pods reach the agent
    listen: str = ""
    port: Annotated[int, msgspec.Meta(ge=0, le=65_535)] = 0
    gang_timeout: str = "5m"
    network_policy: bool = True

    @property
    def gang_seconds(self) -> float:
        return parse_duration("gang-timeout", self.gang_timeout)

    def __post_init__(self) -> None:
        _ = self.gang_seconds


class ContainerOptions(Record, frozen=True, rename="kebab", forbid_unknown_fields=True):
    engine: str = ""  # a program that takes Docker's arguments. Empty: podman, else docker
    image: str = ""
    pull: Literal["missing", "never", "always"] = "missing"


OPTIONS: dict[str, type[KubernetesOptions | ContainerOptions]] = {
    "kubernetes": KubernetesOptions,
    "container": ContainerOptions,
}
FILE_OPTIONS = ("kubeconfig", "template")

T = TypeVar("T", bound=KubernetesOptions | ContainerOptions)


def option_names(runtime: str) -> tuple[str, ...]:
    return OPTIONS[runtime].__struct_encode_fields__ if runtime in OPTIONS else ()


def read_options(node: Node, kind: type[T]) -> T:
    try:
        return msgspec.convert(node.options, kind, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(f"node {node.name}: {str(error).replace('`$.', '`')}") from None
