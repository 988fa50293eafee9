"""Puts what the cluster says of a pod into hanse's reasons."""

import re
from collections.abc import Iterator, Sequence

from hanse.agent.contained.supervision import seconds
from hanse.agent.runtimes.kubernetes.api import ApiError, Json
from hanse.agent.runtimes.kubernetes.pods import PREPARE, SIDECAR
from hanse.model.reasons import Code, Reason

_IMAGE = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "RegistryUnavailable", "ImageInspectError")
_SETUP = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady")
_OWN_FAULT = re.compile(r"exceeds the (total )?limit|exceeded its local ephemeral storage limit")
_MORE_RIGHTS = "give the agent's account the Role in deploy/rbac.yaml"


def of_refusal(error: ApiError, doing: str) -> Reason:
    """A code of ADMISSION means that asking again is pointless."""
    said = re.sub(r'^\w+(\.[\w.]+)? "[^"]*" is forbidden: |^\w+ is forbidden: ', "", error.message)
    if error.is_passing and "webhook" not in said:
        how = "is throttling the agent" if error.status == 429 else "does not answer"
        return Reason(Code.CLUSTER_UNREACHABLE, f"the Kubernetes API server {how} ({said}), so it cannot {doing}")
    if error.status == 401:
        message = f"the cluster does not accept the agent's credentials ({said}), so it cannot {doing}"
        return Reason(Code.PERMISSION, message, next="renew the agent's kubeconfig or token")
    if error.status == 403 and re.search(r"cannot \w+ resource", said):
        return Reason(Code.PERMISSION, f"RBAC forbids the agent to {doing}: {said}", next=_MORE_RIGHTS)
    if re.match(r"exceeded quota|status unknown for quota|insufficient quota", said):
        message = f"the namespace's ResourceQuota has no room for it: {said}"
        return Reason(Code.CLUSTER_QUOTA, message, next="wait for other pods to end, or raise the quota")
    may_pass = error.is_passing or error.status in (404, 409) or re.search(r"looking up service account", said)
    if may_pass and "denied the request" not in said:
        return Reason(Code.POD_SETUP, f"the agent cannot {doing} yet: {said}")
    return Reason(
        Code.ADMISSION, f"the cluster refused to {doing}: {said}", next="change the job, or the cluster's rule"
    )


def statuses(pod: Json) -> Iterator[Json]:
    status = pod.get("status", {})
    yield from (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))


def main_statuses(pod: Json, names: Sequence[str]) -> list[Json]:
    """Of the job's own containers. A mesh may have added others, which never end."""
    known = {status["name"]: status for status in statuses(pod)}
    return [known.get(name, {"name": name}) for name in names]


def state_of(status: Json, kind: str) -> Json:
    found: Json = status.get("state", {}).get(kind) or {}
    return found


def started_at(status: Json) -> float:
    ended = state_of(status, "terminated")
    return (
        0 if ended.get("reason") == "StartError" else seconds((state_of(status, "running") or ended).get("startedAt"))
    )


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def is_placed(pod: Json) -> bool:
    return bool(pod["spec"].get("nodeName"))


def obstacle(pod: Json, events: Sequence[Json]) -> Reason | None:
    """Why a pod has not started, if that is more than a matter of moments."""
    name = pod["metadata"]["name"]
    if gates := [gate["name"] for gate in pod["spec"].get("schedulingGates", ())]:
        message = f"pod {name} is held back by the scheduling gate {', '.join(gates)}"
        return Reason(Code.GATED, message, next="it starts when the gate's controller admits it")
    if not is_placed(pod):
        if (scheduled := _condition(pod, "PodScheduled")).get("status") != "False":
            return None
        said = re.split(r"(?: no new claims to deallocate,)? preemption:", scheduled.get("message", ""))[0]
        message = f"the cluster cannot place pod {name}: {said.strip(' .') or scheduled.get('reason')}"
        return Reason(Code.UNSCHEDULABLE, message, next="ask for less, or add a node to the cluster")
    for status in statuses(pod):
        waiting = state_of(status, "waiting")
        if waiting.get("reason") in _IMAGE:
            told = (event.get("message", "") for event in reversed(events))
            said = next((text for text in told if text.startswith("Failed to pull")), waiting.get("message", ""))
            said = re.sub(r'^Failed to pull image "[^"]*": (rpc error: code = \w+ desc = )?', "", said)
            said = re.sub(r'failed to (pull and unpack image|resolve reference) "[^"]*": ', "", said)
            message = f'the cluster cannot pull image "{status["image"]}" ({waiting["reason"]}): {said}'
            return Reason(Code.IMAGE, message, next="check the image's name and the pod's imagePullSecrets")
        if waiting.get("reason", "").startswith("CreateContainer"):
            return Reason(Code.POD_SETUP, f'container "{status["name"]}" cannot be created: {waiting.get("message")}')
    lasting = (each for each in reversed(events) if not _is_hiccup(each))
    latest = next((each for each in lasting if each.get("reason") in (*_SETUP, "Pulling", "Pulled")), {})
    if latest.get("reason") in _SETUP and not any(map(started_at, statuses(pod))):
        return Reason(Code.POD_SETUP, f"pod {name} cannot be set up: {latest.get('message')}")
    if latest.get("reason") == "Pulling":
        return Reason(Code.STARTING, f"pod {name} waits for its image: {latest.get('message')}")
    return None


def _is_hiccup(event: Json) -> bool:
    """A busy kubelet gives up on a new Secret or ConfigMap after a second, and then tries again."""
    return bool(re.search(r"failed to sync \w+ cache", event.get("message", ""))) and (event.get("count") or 1) < 4


def failure(pod: Json, status: Json | None) -> Reason | None:
    """What the cluster knows of a failure that the replica's output would not tell. `status` is the container's."""
    overall = pod.get("status", {})
    if overall.get("reason") == "DeadlineExceeded":
        return Reason(Code.DEADLINE, "its pod ran past its activeDeadlineSeconds", next="give it a longer deadline")
    if overall.get("reason") == "Evicted" and _OWN_FAULT.search(overall.get("message", "")):
        return Reason(
            Code.DISK_FULL, f"its pod was evicted: {overall['message']}", next="raise that limit, or write less"
        )
    if status is None:
        return None
    name, ended, waiting = status["name"], state_of(status, "terminated"), state_of(status, "waiting")
    if waiting:
        return Reason(Code.IMAGE, f'the image name "{status["image"]}" is not valid: {waiting.get("message")}')
    said = ended.get("message", "").strip()
    if ended.get("reason") == "OOMKilled":
        specs = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
        limit = (
            next(each for each in specs if each["name"] == name).get("resources", {}).get("limits", {}).get("memory")
        )
        why = f"for using more than its memory limit of {limit}" if limit else "as its machine ran out of memory"
        return Reason(
            Code.OUT_OF_MEMORY, f'container "{name}" was OOMKilled {why}', next="ask for more memory, or use less"
        )
    if ended.get("reason") in ("StartError", "ContainerCannotRun"):
        said = said.rpartition("process: ")[2].removesuffix(": unknown")
        code = Code.PROGRAM_MISSING if re.search("not found|no such file", said) else Code.START_FAILED
        return Reason(code, f'container "{name}" of image "{status["image"]}" cannot be started: {said}')
    if name in (PREPARE, SIDECAR):
        last = said.rpartition("\n")[2] or f"it exited with status {ended.get('exitCode')}"
        return Reason(Code.START_FAILED if name == PREPARE else Code.REPLICA_LOST, f"its sidecar failed: {last}")
    return None


def failed_probe(events: Sequence[Json]) -> Reason | None:
    """Only its events say that the kubelet killed a container for that."""
    told = [event.get("message", "") for event in reversed(events)]
    for text in told:
        if killed := re.match(r"Container (\S+) failed (liveness|startup) probe", text):
            lead = f"{killed[2].capitalize()} probe failed"
            detail = next((each.removeprefix(lead) for each in told if each.startswith(lead)), "").rstrip(": \n")
            return Reason(Code.UNHEALTHY, f'container "{killed[1]}" failed its {killed[2]} probe{detail}')
    return None


def first_fault(pod: Json) -> Json | None:
    """The status of a container that keeps the pod from ever succeeding. Main containers are judged elsewhere."""
    restarting = {each["name"] for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy")}
    inits = {each["name"] for each in pod["spec"].get("initContainers", ())} - restarting
    for status in statuses(pod):
        if state_of(status, "waiting").get("reason") == "InvalidImageName":
            return status
        ended = state_of(status, "terminated")
        if ended and (status["name"] == SIDECAR or (status["name"] in inits and ended.get("exitCode"))):
            return status
    return None


def removal(pod: Json, events: Sequence[Json]) -> tuple[Reason, float] | None:
    """Why the cluster is taking the pod away, and since when; 0 if that is not known."""
    metadata, status, target = pod["metadata"], pod.get("status", {}), _condition(pod, "DisruptionTarget")
    asked_at = seconds(metadata.get("deletionTimestamp"))
    asked_at -= metadata.get("deletionGracePeriodSeconds", 0) if asked_at else 0
    rejected = status.get("phase") == "Failed" and status.get("reason") and failure(pod, None) is None
    # Kueue marks a pod in this way before it deletes it.
    if target.get("status") != "True":
        target = _condition(pod, "TerminationTarget")
    if target.get("status") == "True" and (asked_at or rejected):
        how, asked_at = f"{target.get('reason')}: {target.get('message')}", seconds(target.get("lastTransitionTime"))
    elif rejected:
        how = f"{status['reason']}: {status.get('message')}"
    elif asked_at:
        told = next((e for e in reversed(events) if e.get("reason") in ("Preempted", "Stopped", "Evicted")), None)
        how = f"{told['reason']}: {told.get('message')}" if told else "it was deleted"
    else:
        return None
    return Reason(Code.EVICTED, f"the cluster took pod {metadata['name']} away ({how})"), asked_at
