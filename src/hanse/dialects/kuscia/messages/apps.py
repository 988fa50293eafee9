"""KusciaAPI's messages for AppImages."""

from hanse.dialects.kuscia.messages.base import Message, Request
from hanse.net.protobuf import Int32, Int64


class Named(Message, frozen=True):
    name: str = ""


class NamedValue(Named, frozen=True):
    value: str = ""


class ExecAction(Message, frozen=True):
    command: tuple[str, ...] = ()


class HTTPGetAction(Message, frozen=True):
    path: str = ""
    port: str = ""
    host: str = ""
    scheme: str = ""
    http_headers: tuple[NamedValue, ...] = ()


class TCPSocketAction(Message, frozen=True):
    port: str = ""
    host: str = ""


class GRPCAction(Message, frozen=True):
    port: Int32 = 0
    service: str = ""


class Probe(Message, frozen=True):
    exec: ExecAction | None = None
    http_get: HTTPGetAction | None = None
    tcp_socket: TCPSocketAction | None = None
    grpc: GRPCAction | None = None
    initial_delay_seconds: Int32 = 0
    timeout_seconds: Int32 = 0
    period_seconds: Int32 = 0
    success_threshold: Int32 = 0
    failure_threshold: Int32 = 0
    termination_grace_period_seconds: Int64 = 0


class ConfigVolumeMount(Message, frozen=True):
    mount_path: str = ""
    sub_path: str = ""


class ContainerPort(Named, frozen=True):
    protocol: str = ""
    scope: str = ""


class EnvFromSource(Message, frozen=True):
    prefix: str = ""
    config_map_ref: Named | None = None
    secret_ref: Named | None = None


class ResourceSpec(Message, frozen=True):
    cpu: str = ""
    memory: str = ""


class ResourceRequirements(Message, frozen=True):
    limits: ResourceSpec | None = None
    requests: ResourceSpec | None = None


class Container(Named, frozen=True):
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    working_dir: str = ""
    config_volume_mounts: tuple[ConfigVolumeMount, ...] = ()
    ports: tuple[ContainerPort, ...] = ()
    env_from: tuple[EnvFromSource, ...] = ()
    env: tuple[NamedValue, ...] = ()
    resources: ResourceRequirements | None = None
    liveness_probe: Probe | None = None
    readiness_probe: Probe | None = None
    startup_probe: Probe | None = None
    image_pull_policy: str = ""


class DeployTemplate(Named, frozen=True):
    role: str = ""
    replicas: Int32 = 0
    restart_policy: str = ""
    containers: tuple[Container, ...] = ()


class AppImageInfo(Named, frozen=True):
    tag: str = ""
    id: str = ""
    sign: str = ""


class AppImage(Named, frozen=True):
    image: AppImageInfo | None = None
    config_templates: dict[str, str] = {}
    deploy_templates: tuple[DeployTemplate, ...] = ()


class AppImageRequest(Request, frozen=True):
    name: str = ""


class CreateAppImageRequest(AppImageRequest, frozen=True):
    image: AppImageInfo | None = None
    config_templates: dict[str, str] = {}
    deploy_templates: tuple[DeployTemplate, ...] = ()


class BatchQueryAppImageRequest(Request, frozen=True):
    names: tuple[str, ...] = ()


class ListAppImageRequest(Request, frozen=True):
    page_size: Int64 = 0
    page_token: str = ""


class AppImageList(Message, frozen=True):
    appimage_list: tuple[AppImage, ...] = ()
    next_page_token: str = ""
