"""Kubeflow's kinds: who decides a job's success, and what a failure restarts.

A collective whose ranks restart at different times never meets again, so those restart as one gang.
"""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from hanse.dialects.fields import Fields
from hanse.dialects.kinds import Kind, Manifest
from hanse.dialects.kubeflow.contracts import MASTER, WORKER
from hanse.dialects.kubeflow.training import Trainer, Training, show_job
from hanse.dialects.kubernetes.pods import Framework
from hanse.model import limits
from hanse.model.jobs import Action, Contract, JobSpec

_PYTORCH = Trainer("pytorchReplicaSpecs", ("Master", "Worker"), Framework(("pytorchjob-port",), "pytorch"), "OnFailure")
_TENSORFLOW = Trainer(
    "tfReplicaSpecs", ("Chief", "Master", "PS", "Worker", "Evaluator"), Framework(("tfjob-port",), "tensorflow")
)
_XGBOOST = Trainer("xgbReplicaSpecs", ("Master", "Worker"), Framework(("xgboostjob-port",), "xgboost"))
_JAX = Trainer("jaxReplicaSpecs", ("Worker",), Framework(("jaxjob-port",), "jax"))


def _pytorch(manifest: Manifest) -> JobSpec:
    training, spec = Training(manifest, _PYTORCH), manifest.spec
    elastic, per_node = spec.section("elasticPolicy"), spec.text("nprocPerNode")
    if per_node not in ("", "auto", "cpu", "gpu", "xpu") and not (per_node.isdecimal() and len(per_node) < 7):
        raise spec.error("nprocPerNode", "must be a number, auto, cpu or gpu")
    if per_node and elastic.has("nProcPerNode"):
        raise elastic.error("nProcPerNode", "cannot stand beside spec.nprocPerNode")
    variables = {"PET_NPROC_PER_NODE": per_node or "auto"}
    if elastic.given:
        variables |= _elastic(elastic, training)
    if MASTER in training.parties:
        training.ends_with(MASTER)
    elif elastic.given:
        training.ends_with(WORKER, any_one=True)
    restart = Action.RESTART_REPLICA if elastic.given else Action.RESTART_TASK
    return training.job(Contract("pytorch", variables), restart)


def _elastic(policy: Fields, training: Training) -> dict[str, str]:
    """Sizes the workers, and gives torchrun's settings."""
    if WORKER not in training.parties:
        raise policy.error("", "needs Worker replicas")
    workers = training.parties[WORKER]
    least, most = (policy.integer(key, least=1, most=limits.REPLICAS) for key in ("minReplicas", "maxReplicas"))
    least, most = least or most or workers.replicas, most or least or workers.replicas
    if least > most:
        raise policy.error("minReplicas", f"is {least}, but maxReplicas is {most}")
    masters = int(MASTER in training.parties)
    if workers.replicas + masters < least:
        raise policy.error("minReplicas", f"is {least}, but the job has {workers.replicas + masters} replicas")
    training.parties[WORKER] = replace(workers, minimum=max(least - masters, 1))
    policy.warn("metrics", "the job grows with free room, up to the Worker's replicas, and not by metrics")
    settings = [f"{each.text('key')}={each.text('value')}" for each in policy.sections("rdzvConf")]
    host, port = policy.text("rdzvHost"), policy.integer("rdzvPort", least=1, most=65_535)
    if not host:
        policy.warn("rdzvPort", "hanse picks a free port on worker 0")
    variables = {
        "PET_NNODES": f"{least}:{most}",
        "PET_RDZV_BACKEND": policy.text("rdzvBackend") or "c10d",
        "PET_RDZV_ENDPOINT": host and f"{host}:{port or 23456}",
        "PET_RDZV_ID": policy.text("rdzvId"),
        "PET_RDZV_CONF": ",".join(settings),
        "PET_STANDALONE": "1" if policy.flag("standalone") else "",
    }
    for name, key in (("PET_MAX_RESTARTS", "maxRestarts"), ("PET_NPROC_PER_NODE", "nProcPerNode")):
        number = policy.integer(key)
        variables[name] = "" if number is None else str(number)
    return {name: value for name, value in variables.items() if value}


def _tensorflow(manifest: Manifest) -> JobSpec:
    training = Training(manifest, _TENSORFLOW)
    all_workers = manifest.spec.choice("successPolicy", ("AllWorkers",))
    dynamic = manifest.spec.flag("enableDynamicWorker")
    leaders = [role for role in ("chief", MASTER) if role in training.parties]
    if len(leaders) > 1:
        raise training.specs.error("", "can have a Chief or a Master, not both")
    if leaders:
        manifest.spec.warn("successPolicy", f"as upstream, the {leaders[0]} decides")
        training.ends_with(leaders[0])
    elif WORKER in training.parties:
        training.ends_with(WORKER, index=None if all_workers else 0)
    if dynamic and WORKER in training.parties:
        training.parties[WORKER] = replace(training.parties[WORKER], min_succeeded=0 if leaders else 1)
    contract = Contract("tensorflow", {"dynamic": "true"} if dynamic else {})
    return training.job(contract, Action.RESTART_REPLICA, expendable=WORKER if dynamic else "")


def _xgboost(manifest: Manifest) -> JobSpec:
    training = Training(manifest, _XGBOOST)
    if MASTER not in training.parties:
        raise training.specs.error("Master", "is required")
    training.ends_with(MASTER)
    return training.job(Contract("xgboost"), Action.RESTART_TASK)


def _jax(manifest: Manifest) -> JobSpec:
    return Training(manifest, _JAX).job(Contract("jax"), Action.RESTART_TASK)


def _kind(name: str, trainer: Trainer, translate: Callable[[Manifest], JobSpec]) -> Kind:
    return Kind("kubeflow.org", name, ("v1",), translate, partial(show_job, {t.lower(): t for t in trainer.types}))


KINDS = (
    _kind("PyTorchJob", _PYTORCH, _pytorch),
    _kind("TFJob", _TENSORFLOW, _tensorflow),
    _kind("XGBoostJob", _XGBOOST, _xgboost),
    _kind("JAXJob", _JAX, _jax),
)
