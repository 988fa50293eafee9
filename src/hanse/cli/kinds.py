"""The kinds of thing that `get` and `delete` know, under all the names that people type for them."""

from difflib import get_close_matches

import click

from hanse.model.names import DEFAULT

# A kind -> its other names, upstream's among them.
_NAMES = {
    "job": "kusciajob kj vcjob vj pytorchjob tfjob xgboostjob jaxjob jobflow jf",
    "service": "kusciadeployment kd serving",
    "queue": "q clusterqueue cq cohort",
    "queuealias": "localqueue lq",
    "node": "",
    "domain": "",
    "table": "domaindata kdd",
    "app": "appimage aimg",
    "flavor": "resourceflavor rf",
    "priorityclass": "pc workloadpriorityclass",
    "template": "jobtemplate jt",
    "schedule": "cronjob cj cronvcjob",
}
KINDS = tuple(_NAMES)
_OWN_COMMANDS = ("context", "engine", "grant", "image", "partner", "peer", "source", "token", "webhook")
NAMESPACED = ("job", "service", "queuealias", "template", "schedule")
# Those that have only the form of Kuscia's manifests, by their short names.
KUSCIAS = {"cdr": "clusterdomainroute", "dds": "domaindatasource", "ddg": "domaindatagrant"}


def plural(kind: str) -> str:
    return kind + ("es" if kind.endswith("s") else "s")


_SPELLINGS = {
    spelling: kind
    for kind, others in _NAMES.items()
    for name in (kind, *others.split())
    for spelling in (name, plural(name))
}


# Upstream's short names of jobs, in full.
_JOB_KINDS = {"kj": "kusciajob", "jf": "jobflow", "vj": "job.batch.volcano.sh", "vcjob": "job.batch.volcano.sh"}


def is_job_of(word: str, kind: str) -> bool:
    """Whether `get WORD` lists a job whose manifest is of this kind, such as "PyTorchJob.kubeflow.org"."""
    name, dot, group = word.lower().partition(".")
    name = name.removesuffix("s")
    wanted = _JOB_KINDS.get(name, name + dot + group)
    return wanted in ("job", kind.lower(), kind.lower().partition(".")[0])


def namespace_named(word: str, namespace: str | None) -> str | None:
    """Kuscia's users look for their jobs in `cross-domain`, which is the default namespace here."""
    if namespace == "cross-domain" and kind_named(word) == "service":
        return DEFAULT
    is_kuscias = (
        namespace == "cross-domain" and not is_job_of(word, "") and is_job_of(word, "KusciaJob.kuscia.secretflow")
    )
    return DEFAULT if is_kuscias else namespace


def in_namespace(kind: str, name: str, namespace: str | None) -> str:
    return f"{namespace}/{name}" if namespace and kind in NAMESPACED and "/" not in name else name


def kind_named(word: str) -> str:
    """Also reads kubectl's `jobs.batch.volcano.sh`."""
    if kind := _SPELLINGS.get(word.lower().partition(".")[0]):
        return kind
    raise click.UsageError(f"{word!r} is not a kind. {_advice(word.lower())}")


def _advice(word: str) -> str:
    kind, slash, name = word.partition("/")
    if slash and kind in _SPELLINGS:
        return f"Write {kind} {name}, with a space."
    if (singular := word.removesuffix("s")) in _OWN_COMMANDS:
        return f"See `hanse {singular} --help`."
    if singular == "pod":
        return "`hanse get job NAME` shows a job's replicas."
    close = get_close_matches(word, [*_SPELLINGS, *KUSCIAS.values()], n=1, cutoff=0.75)
    return f"Did you mean {close[0]!r}?" if close else f"The kinds are: {', '.join([*KINDS, *KUSCIAS.values()])}."
