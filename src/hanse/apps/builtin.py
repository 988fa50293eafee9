"""The apps that every hub has, and what they check when a job is submitted."""

from msgspec.structs import replace

from hanse.apps.psi.config import read_plan
from hanse.apps.psi.plan import check_plan
from hanse.apps.sql import job as sql
from hanse.dialects.kuscia.contract import with_kuscia_contract
from hanse.model import apps
from hanse.model.apps import App, ConfigFile, Port, Program, Role, Scope
from hanse.model.errors import invalid
from hanse.model.jobs import Task
from hanse.model.resources import CPU, MEMORY

APP_RESTARTS = 6  # for any app's role that restarts on failure, in a task that sets no limit

_CONFIG = ConfigFile(
    "task-config.conf",
    """{
  "task_id": "{{.TASK_ID}}",
  "task_input_config": "{{.TASK_INPUT_CONFIG}}",
  "task_cluster_def": "{{.TASK_CLUSTER_DEFINE}}",
  "allocated_ports": "{{.ALLOCATED_PORTS}}"
}
""",
)


def _app(name: str, module: str, *more_ports: Port) -> App:
    program = Program(
        # -P: nothing in the working directory can stand in for a module.
        command=("$(HANSE_PYTHON)", "-P", "-m", f"hanse.apps.{module}", _CONFIG.path),
        expands=True,
        ports=(Port("spu", Scope.CLUSTER, "GRPC"), Port("fed", Scope.CLUSTER, "GRPC"), *more_ports),
        configs=(_CONFIG,),
    )
    return App(name, (Role((), program, resources={CPU: 1000, MEMORY: 2**30}),), owner=apps.BUILT_IN)


# Nothing listens on `global`. Callers of KusciaAPI expect to find it among a party's endpoints.
BUILT_IN: dict[str, App] = {
    app.name: app
    for app in (
        _app("psi", "psi"),
        _app("secretflow-image", "psi", Port("global", Scope.DOMAIN, "GRPC")),
        _app(sql.APP, "sql"),
    )
}


def bind(app_name: str, task: Task) -> Task:
    """The task as the built-in app will run it. Raises HanseError for what that app cannot do."""
    if app_name == sql.APP:
        return sql.bind(task)
    plan = read_plan(task.config)
    domains = [party.domain for party in task.parties]
    check_plan(plan, domains)
    if len(task.inputs) != len(domains):
        raise invalid(f'{app_name} takes one table from each party: task "{task.name}" names {len(task.inputs)}')
    inputs = task.inputs
    if len({table.name for table in inputs}) == 1 and not any(table.domains for table in inputs):
        # The name cannot tell whose table is meant, so the order of the parties does.
        inputs = tuple(replace(table, domains=(domain,)) for table, domain in zip(inputs, domains, strict=True))
    # Who owns the first input may not be known yet. Then either party may turn out to write.
    certain = not plan.first_receives_alone
    receivers = plan.receiving(domains) if certain else domains
    outputs = tuple(replace(output, required=certain) for output in task.outputs if output.domain in receivers)
    wanted = {(domain, name) for domain in receivers for name in (plan.output, plan.report) if name}
    if differing := sorted(wanted ^ {(output.domain, output.name) for output in outputs}):
        raise invalid(f'task "{task.name}" and its config disagree on output "{differing[0][1]}" at {differing[0][0]}')
    return replace(with_kuscia_contract(task), inputs=inputs, outputs=outputs, one_input_each=True)
