"""Runs the parties of a PSI in threads of the test, over real sockets and files."""

import csv
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pytest

from hanse.apps.failures import Failure
from hanse.apps.psi.party import intersect
from hanse.apps.psi.plan import Duplicates, Engine, Plan, Side
from hanse.apps.psi.report import Report
from hanse.apps.psi.setup import PsiSetup
from hanse.apps.session import take_part
from hanse.model.tables import StagedInput
from tests.apps.parties import installed_engines, ports, through_tunnels

NAMES = ("alice", "bob", "carol", "dave")
ENGINES = [Engine.BUILT_IN, pytest.param(Engine.SPU, marks=pytest.mark.spu)]

# A file, its text, or its rows with the header first.
Content = Path | str | Sequence[Sequence[str]]


def ids(*keys: object) -> list[list[str]]:
    return [["id"], *([str(key)] for key in keys)]


@dataclass
class Party:
    setup: PsiSetup
    outcome: Report | Failure | None = None
    progress: list[float] = field(default_factory=list)

    def start(self) -> "Party":
        arguments = (
            self.setup,
            lambda session: intersect(self.setup, session, self.progress.append),
            lambda outcome: setattr(self, "outcome", outcome),
        )
        self._thread = threading.Thread(target=take_part, args=arguments, daemon=True)
        self._thread.start()
        return self

    def wait(self) -> "Party":
        self._thread.join()
        return self

    @property
    def report(self) -> Report:
        assert isinstance(self.outcome, Report), self.outcome
        return self.outcome

    @property
    def failure(self) -> Failure:
        assert isinstance(self.outcome, Failure), self.outcome
        return self.outcome

    @property
    def output(self) -> Path:
        assert self.report
        return self.setup.outputs["out"]

    @property
    def rows(self) -> list[list[str]]:
        """Without the header."""
        with self.output.open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))[1:]

    @property
    def keys(self) -> list[str]:
        return [row[0] for row in self.rows]


def setups(
    folder: Path, *tables: Content, keys: str = "id", duplicates: str = "refuse", **settings: Any
) -> list[PsiSetup]:
    folder, owners = Path(mkdtemp(dir=folder)), NAMES[: len(tables)]
    engines = settings.pop("engines", None)
    engines = engines or (installed_engines() if settings.get("engine") == Engine.SPU else folder)
    settings.setdefault("sides", (Side(tuple(keys.split(",")), Duplicates(duplicates)),) * len(tables))
    plan = Plan(version=1, output="out", **settings)
    control, spu = ports(owners), ports(owners)
    return [
        PsiSetup(
            me=me,
            parties=owners,
            control=control[me],
            spu=spu[me],
            engines=engines,
            plan=plan,
            table=StagedInput(f"{me}-table", (me,), str(_file(folder / f"{me}.csv", table))),
            outputs={name: folder / f"{me}-{name}.csv" for name in ("out", "report")},
        )
        for me, table in zip(owners, tables, strict=True)
    ]


def run(all_setups: Sequence[PsiSetup]) -> list[Party]:
    with through_tunnels(all_setups) as rerouted:
        return [party.wait() for party in [Party(setup).start() for setup in rerouted]]


def psi(folder: Path, *tables: Content, **settings: Any) -> list[Party]:
    return run(setups(folder, *tables, **settings))


def _file(path: Path, content: Content) -> Path:
    if isinstance(content, Path):
        return content
    with path.open("w", newline="", encoding="utf-8") as file:
        if isinstance(content, str):
            file.write(content)
        else:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(content)
    return path
