"""What a pod template may ask of a cluster. Whatever reaches beyond the pod needs the site's consent."""

import json
import posixpath
from collections.abc import Iterator
from typing import Any

from hanse.model.errors import HanseError, Problem, forbidden
from hanse.model.settings import PodPolicy, Privilege

_HARMLESS_VOLUMES = {"configMap", "secret", "emptyDir", "downwardAPI", "projected", "image"}
_HARMLESS_VOLUMES |= {"persistentVolumeClaim", "ephemeral"}
# Those of Kubernetes' baseline Pod Security Standard.
_USUAL_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_USUAL_SELINUX = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_SECRET_FIELDS = ("secret", "secretRef", "secretKeyRef", "nodePublishSecretRef")


def check_pod(template: str, policy: PodPolicy, domain: str) -> None:
    """Raises HanseError. The template may come from a hub that is not trusted, so nothing is assumed of it."""
    lead = f"the policy of {domain} does not allow"
    try:
        pod = json.loads(template)
        spec = pod["spec"]
        privileges = list(_privileges(pod.get("metadata", {}), spec))
        paths = [posixpath.normpath(v["hostPath"]["path"]) for v in spec.get("volumes", ()) if "hostPath" in v]
        accounts = [
            spec[key] for key in ("serviceAccountName", "serviceAccount") if spec.get(key, "default") != "default"
        ]
        secrets = list(_secrets(spec))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise HanseError(Problem.INVALID, "its pod template is malformed") from None
    for privilege, field in privileges:
        if privilege not in policy.allow:
            raise forbidden(f'{lead} a pod with {field}; its admin can add "{privilege}" to pods.allow')
    for path in paths:
        if not any(f"{path}/".startswith(f"{posixpath.normpath(ok).rstrip('/')}/") for ok in policy.host_paths):
            raise forbidden(f'{lead} the hostPath "{path}"; its admin can add it to pods.host_paths')
    for account in accounts:
        if account not in policy.service_accounts:
            raise forbidden(f'{lead} the service account "{account}"; its admin can add it to pods.service_accounts')
    for secret in secrets:
        if secret.startswith("hanse-"):
            raise forbidden(f'no pod may use the Secret "{secret}": those that begin with "hanse-" belong to hanse')


def _privileges(metadata: Any, spec: Any) -> Iterator[tuple[Privilege, str]]:
    containers = [each for key in ("initContainers", "containers", "ephemeralContainers") for each in spec.get(key, ())]
    for key in ("hostNetwork", "hostPID", "hostIPC"):
        if spec.get(key):
            yield "hostNamespaces", key
    for container in containers:
        probes = (container.get(key) for key in ("readinessProbe", "livenessProbe", "startupProbe"))
        for handler in filter(None, (*probes, *container.get("lifecycle", {}).values())):
            if any(isinstance(way, dict) and way.get("host") for way in handler.values()):
                yield "hostNamespaces", "a probe or hook that names a host, which the kubelet would dial"
    if any(port.get("hostPort") for container in containers for port in container.get("ports", ())):
        yield "hostPorts", "a hostPort"
    for volume in spec.get("volumes", ()):
        for kind in sorted(volume.keys() - _HARMLESS_VOLUMES - {"name", "hostPath"}):
            yield "anyVolume", f"a volume of type {kind}"
    for context in (owner.get("securityContext", {}) for owner in (spec, *containers)):
        if context.get("privileged") or context.get("windowsOptions", {}).get("hostProcess"):
            yield "privileged", "a privileged container"
        for capability in context.get("capabilities", {}).get("add", ()):
            if capability.upper().removeprefix("CAP_") not in _USUAL_CAPABILITIES:
                yield "capabilities", f"the capability {capability}"
        for key in ("seccompProfile", "appArmorProfile"):
            if context.get(key, {}).get("type") == "Unconfined":
                yield "unconfined", f"an unconfined {key}"
        linux = context.get("seLinuxOptions", {})
        if linux.get("user") or linux.get("role") or linux.get("type", "") not in _USUAL_SELINUX:
            yield "unconfined", "seLinuxOptions of its own"
        if context.get("procMount", "Default") != "Default":
            yield "unconfined", "an unmasked /proc"
    for key, value in metadata.get("annotations", {}).items():
        if ("apparmor.security." in key or "seccomp.security." in key) and value == "unconfined":
            yield "unconfined", f"the annotation {key}"


def _secrets(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in _SECRET_FIELDS and isinstance(inner, dict):
                yield from (str(inner[name]) for name in ("name", "secretName") if name in inner)
            yield from _secrets(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _secrets(inner)
