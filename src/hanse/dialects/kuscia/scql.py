"""SCQL's image, for which the broker and the engine that are built into each site stand in."""

NOTE = "nothing is started for it: each site has a SQL broker built in, at scql-broker-intra.DOMAIN.svc in its ingress"


def is_scql(image: str) -> bool:
    """From any registry, with any tag."""
    path, _, last = image.partition("@")[0].rpartition("/")
    return (path.rpartition("/")[2], last.partition(":")[0]) == ("secretflow", "scql")
