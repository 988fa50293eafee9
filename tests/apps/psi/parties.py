"""Runs the parties of a PSI in threads of the test, over real sockets and files."""

import csv
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pytest

from hanse.apps.psi.engines import find_spu
from hanse.apps.psi.failures import Failure
from hanse.apps.psi.party import take_part
from hanse.apps.psi.plan import Duplicates, Engine, Plan, Side
from hanse.apps.psi.report import Report
from hanse.apps.psi.seat import Ports, Seat
from hanse.model.tables import StagedInput
from tests.cluster import until

NAMES = ("alice", "bob", "carol", "dave")
INSTALLED = Path(__file__).parents[3] / ".cache/engines"
ENGINES = [Engine.BUILT_IN, pytest.param(Engine.SPU, marks=pytest.mark.spu)]

# A file, its text, or its rows with the header first.
Content = Path | str | Sequence[Sequence[str]]


def installed_engines() -> Path:
    assert find_spu(INSTALLED), "spu is missing: run scripts/real/spu.sh"
    return INSTALLED


def ids(*keys: object) -> list[list[str]]:
    return [["id"], *([str(key)] for key in keys)]


@dataclass
class Party:
    seat: Seat
    outcome: Report | Failure | None = None
    progress: list[float] = field(default_factory=list)

    def start(self) -> "Party":
        arguments = (self.seat, self.progress.append, lambda outcome: setattr(self, "outcome", outcome))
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
        return self.seat.outputs["out"]

    @property
    def rows(self) -> list[list[str]]:
        """Without the header."""
        with self.output.open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))[1:]

    @property
    def keys(self) -> list[str]:
        return [row[0] for row in self.rows]


def seats(folder: Path, *tables: Content, keys: str = "id", duplicates: str = "refuse", **settings: Any) -> list[Seat]:
    folder, owners = Path(mkdtemp(dir=folder)), NAMES[: len(tables)]
    engines = settings.pop("engines", None)
    engines = engines or (installed_engines() if settings.get("engine") == Engine.SPU else folder)
    settings.setdefault("sides", (Side(tuple(keys.split(",")), Duplicates(duplicates)),) * len(tables))
    plan = Plan(version=1, output="out", **settings)
    with ExitStack() as held:
        control, spu = (
            {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname() for name in owners}
            for _ in range(2)
        )
    return [
        Seat(
            plan,
            owners,
            me,
            StagedInput(f"{me}-table", (me,), str(_file(folder / f"{me}.csv", table))),
            {name: folder / f"{me}-{name}.csv" for name in ("out", "report")},
            *(Ports(ports[me][1], {name: ports[name] for name in owners if name != me}) for ports in (control, spu)),
            engines,
        )
        for me, table in zip(owners, tables, strict=True)
    ]


class Tunnel:
    """Holds early connections open, as an agent's does. After a refused one, spu waits for three seconds."""

    def __init__(self, target: tuple[str, int]) -> None:
        self._target, self._listener = target, socket.create_server(("127.0.0.1", 0))
        self.address = self._listener.getsockname()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as near, until(self._dial) as far:
                    back = threading.Thread(target=self._copy, args=(far, near), daemon=True)
                    back.start()
                    self._copy(near, far)
                    back.join()

    def _dial(self) -> socket.socket | None:
        with suppress(ConnectionRefusedError):
            return socket.create_connection(self._target)
        return None

    @staticmethod
    def _copy(source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def run(all_seats: Sequence[Seat]) -> list[Party]:
    with ExitStack() as tunnels:
        parties = []
        for seat in all_seats:
            if find_spu(seat.engines):
                others = {
                    name: tunnels.enter_context(closing(Tunnel(at))).address for name, at in seat.spu.others.items()
                }
                seat = replace(seat, spu=Ports(seat.spu.own, others))
            parties.append(Party(seat))
        return [party.wait() for party in [party.start() for party in parties]]


def psi(folder: Path, *tables: Content, **settings: Any) -> list[Party]:
    return run(seats(folder, *tables, **settings))


def _file(path: Path, content: Content) -> Path:
    if isinstance(content, Path):
        return content
    with path.open("w", newline="", encoding="utf-8") as file:
        if isinstance(content, str):
            file.write(content)
        else:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows(content)
    return path
