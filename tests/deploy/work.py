"""Jobs that show that a deployment works."""

from tests.cluster import unique, until


def add_table(site, name, ids):
    path = site.home.with_name(f"{site.name}-{name}.csv")
    path.write_text("id,note\n" + "".join(f"{id},{site.name}\n" for id in ids))
    site.hanse("data", "add", name, path)


def intersect(first, second, *flags):
    """A PSI of two new tables. Each party must get exactly its own matched rows."""
    name = unique("people")
    add_table(first, name, range(100, 200))
    add_table(second, name, range(170, 300))
    first.hanse("psi", f"{first.name}/{name}:id", f"{second.name}/{name}:id", "--output", f"{name}-both", *flags)
    for site in (first, second):
        rows = site.hanse("data", "show", f"{name}-both").stdout.splitlines()[1:]
        assert sorted(rows) == [f"{id},{site.name}" for id in range(170, 200)]
    return name


def allow(script, *sites):
    """The same app at each site."""
    name = unique("app")
    template = {"name": "t", "containers": [{"name": "main", "command": ["sh", "-c", script]}]}
    body = {"name": name, "image": {"name": "none", "tag": "1"}, "deploy_templates": [template]}
    for site in sites:
        status = site.http("POST", "/api/v1/appimage/create", json=body).json()["status"]
        assert status["code"] == 0, status
    return name


def submit_together(app, *sites):
    name, parties = unique("joint"), [{"domain_id": site.name} for site in sites]
    task = {"alias": "main", "app_image": app, "parties": parties, "task_input_config": "{}"}
    body = {"job_id": name, "initiator": sites[0].name, "tasks": [task]}
    status = sites[0].http("POST", "/api/v1/job/create", json=body).json()["status"]
    assert status["code"] == 0, status
    return name


def printed(site, job):
    """The first line of the job's output at that site, once there is one."""
    return until(lambda: (answer := site.http("GET", f"/hanse/v1/jobs/{job}/logs")).is_success and answer.text).split()[
        0
    ]


def hold_together(*sites):
    """A joint job that runs until it is stopped, and its process at each site."""
    name = submit_together(allow("echo `exec sh -c 'echo $PPID'`; exec sleep 3600", *sites), *sites)
    sites[0].reach(name, "Running")
    return name, {site.name: int(printed(site, name)) for site in sites}


def hops(checkup, title):
    """Of the one section of a doctor's checkup whose title starts so."""
    (section,) = (section for section in checkup["sections"] if section["title"].startswith(title))
    return {finding["hop"]: finding for finding in section["findings"]}


def faults(checkup):
    return [f for section in checkup["sections"] for f in section["findings"] if f["health"] == "broken"]
