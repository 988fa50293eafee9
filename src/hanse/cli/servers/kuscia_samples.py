"""The tables, grants and routes that Kuscia's tutorials start from. The columns are Kuscia's; the rows are made up."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from hanse.cli.client.http import Endpoints
from hanse.home.layout import site_dir
from hanse.net.files import write_atomically

_ROWS = 1000
_OFFSET = 100  # of the second table's ids, so that 900 are in both
_MEASURES = (
    "age",
    "education",
    "default",
    "balance",
    "housing",
    "loan",
    "day",
    "duration",
    "campaign",
    "pdays",
    "previous",
)
_CATEGORIES = (
    {
        "job": "blue-collar entrepreneur housemaid management retired self-employed services student technician "
        "unemployed",
        "marital": "divorced married single",
    },
    {
        "contact": "cellular telephone unknown",
        "month": "apr aug dec feb jan jul jun mar may nov oct sep",
        "poutcome": "failure other success unknown",
    },
)


def add_samples(home: Path, domains: Sequence[str]) -> None:
    """For the first two domains, once. Whatever has one of their names already is left alone."""
    done, endpoints, pair = home / "var" / "samples-added", Endpoints.read(home), domains[:2]
    if done.exists():
        return
    for side, domain in enumerate(pair):
        site, table = endpoints.site(domain), f"{domain}-table"
        rows = [_row(side, person + side * _OFFSET) for person in range(_ROWS)]
        content = "".join(",".join(line) + "\n" for line in (rows[0], *(row.values() for row in rows))).encode()
        file = site_dir(home, domain) / "data" / f"{domain}.csv"
        taken = {each["name"] for each in site.get("/tables", dict[str, list[dict[str, object]]])["tables"]}
        if table in taken or (file.exists() and file.read_bytes() != content):
            continue
        write_atomically(file, content)
        documents = [
            {"apiVersion": "kuscia.secretflow/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
            for kind, name, spec in _manifests(domain, table, list(rows[0]), set(pair) - {domain})
        ]
        site.call("POST", "/apply", object, body=msgspec.json.encode({"kind": "List", "items": documents}))
    _add_sql_files(home / "var" / "storage" / "data")
    write_atomically(done, b"")


def _add_sql_files(folder: Path) -> None:
    """The tutorial of SCQL registers them itself."""
    pick = random.Random(0).randrange
    files = {
        "scql-alice.csv": ["ID,credit_rank,income,age"]
        + [f"id{n:04},{pick(4, 7)},{pick(20, 500) * 1000},{pick(18, 50)}" for n in range(_ROWS)],
        "scql-bob.csv": ["ID,order_amount,is_active"]
        + [f"id{n + _OFFSET:04},{pick(100, 10_000)},{pick(2)}" for n in range(_ROWS)],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        if not (folder / name).exists():
            write_atomically(folder / name, "".join(f"{line}\n" for line in lines).encode())


def _manifests(domain: str, table: str, columns: list[str], others: set[str]) -> Iterator[tuple[str, str, object]]:
    typed = [{"name": name, "type": {"id1": "str", "id2": "str", "y": "int"}.get(name, "float")} for name in columns]
    about = {"description": f"{domain} demo data"}
    file = f"{domain}.csv"
    yield (
        "DomainData",
        table,
        {"name": file, "type": "table", "relativeURI": file, "columns": typed, "attributes": about},
    )
    for other in others:
        yield "DomainDataGrant", f"{table}-{other}", {"domainDataID": table, "grantDomain": other}
        yield (
            "ClusterDomainRoute",
            f"{domain}-{other}",
            {"source": domain, "destination": other, "authenticationType": "MTLS"},
        )


def _row(side: int, person: int) -> dict[str, str]:
    """One person's label depends on the other table's columns, so that a joint model has something to learn."""
    chance = random.Random(person)
    measures = {name: chance.gauss() for name in _MEASURES}
    label = measures["duration"] + measures["balance"] / 2 + chance.gauss() / 2 > 0.5
    row = {f"id{side + 1}": f"{person:04}"}
    if side == 0:
        row |= {name: f"{value:.4f}" for name, value in measures.items()}
    for prefix, words in _CATEGORIES[side].items():
        chosen = random.Random(f"{person} {prefix}").choice(words.split())
        row |= {f"{prefix}_{word}": f"{word == chosen:.1f}" for word in words.split()}
    return row | ({"y": f"{label:d}"} if side else {})
