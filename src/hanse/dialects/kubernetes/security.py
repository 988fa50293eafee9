"""Refuses what would confine a replica, since running it unconfined instead would betray the file's author."""

from hanse.dialects.fields import Fields
from hanse.dialects.kubernetes.shapes import shape

_UNCONFINED = "a replica has the user and rights of its agent; remove this field to run it that way"
_NO_MORE = "a replica has the user and rights of its agent, and no more"


def check_security(owner: Fields) -> None:
    """Reads the `securityContext` of a pod or a container."""
    context = owner.section("securityContext")
    for key in ("runAsUser", "runAsGroup"):
        if (number := context.integer(key)) is not None:
            context.refuse(key, _UNCONFINED, unless=[0])
            if number == 0:
                context.warn(key, _NO_MORE)
    for key, loose in (("runAsNonRoot", False), ("readOnlyRootFilesystem", False), ("allowPrivilegeEscalation", True)):
        context.flag(key)
        context.refuse(key, _UNCONFINED, unless=[loose])
    for key in ("seccompProfile", "appArmorProfile"):
        context.refuse(key, _UNCONFINED, [{"type": "Unconfined"}], shape("type localhostProfile"))
    context.refuse("seLinuxOptions", _UNCONFINED, shape=shape("level role type user"))
    context.refuse("supplementalGroupsPolicy", _UNCONFINED, unless=["Merge"])
    context.refuse("windowsOptions", "there are no Windows nodes")
    context.section("capabilities").refuse("drop", _UNCONFINED)
    context.section("capabilities").warn("add", _NO_MORE)
    context.warn("privileged", _NO_MORE, unless=[False])
    context.warn("procMount", _NO_MORE, unless=["Default"])
    context.warn("sysctls", "the host's settings apply", shape=shape("name value"))
    for key in ("fsGroup", "fsGroupChangePolicy", "seLinuxChangePolicy", "supplementalGroups"):
        context.warn(key, _NO_MORE)


def check_pod_security(metadata: Fields, pod: Fields) -> None:
    check_security(pod)
    pod.refuse("hostUsers", _UNCONFINED, unless=[True])
    pod.refuse("runtimeClassName", f"it may name a sandbox, and {_UNCONFINED}", unless=["nvidia", "runc", "crun"])
    pod.warn("runtimeClassName", "replicas run as processes of the host")
    # No token is ever mounted, and the host's namespaces are always shared.
    for key in ("automountServiceAccountToken", "hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"):
        pod.flag(key)
    for key in ("serviceAccount", "serviceAccountName"):
        pod.warn(key, "there is no Kubernetes API to call", unless=["default"])
    annotations = metadata.section("annotations")
    for name in annotations.names():
        if "apparmor.security." in name or "seccomp.security." in name:
            annotations.refuse(name, _UNCONFINED, unless=["unconfined"])
