"""Which of one domain's tables a job's tasks read: those that it is given, and those that it makes itself."""

from hanse.model.jobs import JobSpec, Task


def tasks_at(domain: str, spec: JobSpec) -> list[Task]:
    return [task for task in spec.tasks if domain in task.domains]


def read(domain: str, task: Task) -> list[str]:
    return [table.name for table in task.inputs if domain in table.domains]


def made(domain: str, spec: JobSpec, task: Task) -> tuple[str, ...]:
    """Those that an earlier task may write. Whether it did is checked at admission."""
    outputs = (output for earlier in _ancestors(spec, task) for output in earlier.outputs)
    written = {output.name for output in outputs if output.domain == domain}
    return tuple(table for table in read(domain, task) if table in written)


def given(domain: str, spec: JobSpec, task: Task) -> list[str]:
    results = made(domain, spec, task)
    return [table for table in read(domain, task) if table not in results]


def origins(domain: str, spec: JobSpec, task: Task) -> set[str]:
    """All that were given to it or to an earlier task, and so may have gone into what it reads."""
    return {table for earlier in (task, *_ancestors(spec, task)) for table in given(domain, spec, earlier)}


def _ancestors(spec: JobSpec, task: Task) -> list[Task]:
    if not task.after:
        return []
    by_name, names = {other.name: other for other in spec.tasks}, dict.fromkeys(task.after)
    queue = list(names)
    for name in queue:
        for earlier in by_name[name].after if name in by_name else ():
            if earlier not in names:
                names[earlier] = None
                queue.append(earlier)
    return [by_name[name] for name in names if name in by_name and name != task.name]
