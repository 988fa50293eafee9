"""Jobs that show that a deployment works."""

from tests.cluster import unique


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
