"""Two engines that stay connected, to run many queries without starting anything for each."""

import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from hanse.apps.engines.spu import Spu
from hanse.apps.links.mesh import Mesh
from hanse.apps.sql.engine.cheetah import Cheetah
from hanse.apps.sql.engine.clear import Database
from hanse.apps.sql.engine.execution import Execution, Partner
from hanse.apps.sql.engine.link import Link
from hanse.apps.sql.engine.matching import Matcher
from hanse.apps.sql.engine.ring import Ring
from hanse.apps.start import Setup
from hanse.apps.workspace import Workspace
from hanse.model.tables import StagedInput
from tests.apps.parties import ports, through_tunnels
from tests.apps.sql.parties import OTHER


class Ideal:
    """What spu's four operations compute, for the tests that must run without it."""

    def __init__(self, link):
        self._link, self._random = link, random.Random(0)

    def _opened(self, values, width):
        modulus = 1 << 8 * width
        own = b"".join((value % modulus).to_bytes(width) for value in values)
        theirs = self._link.swap(own)
        sums = (v + int.from_bytes(theirs[n * width : (n + 1) * width]) for n, v in enumerate(values))
        return [(total + modulus // 2) % modulus - modulus // 2 for total in sums]

    def _shared(self, values, width=16):
        masks = [self._random.getrandbits(8 * width) for _ in values]
        return (
            [(v - mask) % (1 << 8 * width) for v, mask in zip(values, masks, strict=True)]
            if self._link.first
            else masks
        )

    def select(self, bits, values):
        return self._shared([(b & 1) * v for b, v in zip(self._opened(bits, 1), self._opened(values, 16), strict=True)])

    def multiply(self, left, right):
        return self._shared([a * b for a, b in zip(self._opened(left, 16), self._opened(right, 16), strict=True)])

    def negative(self, values, width):
        return self._shared([int(value < 0) for value in self._opened(values, width)], width)

    def zero(self, values, width):
        return self._shared([int(value == 0) for value in self._opened(values, width)], width)


class Session:
    """With `engines` it uses the real spu. After a failure that only one party met, it connects anew."""

    def __init__(self, folder, engines=None):
        self._folder, self._engines = folder, engines
        self._pool = ThreadPoolExecutor(2)
        self._held = ExitStack()
        self._own = {}
        for me in OTHER:
            (folder / me).mkdir()
            work = Workspace(folder / me)
            self._own[me] = Database(work), work
        self._connect()

    def _connect(self):
        self._partners, at, engines = {}, ports(tuple(OTHER)), self._engines or self._folder
        setups = [Setup(me=me, parties=tuple(OTHER), control=at[me], spu=at[me], engines=engines) for me in OTHER]
        for setup, end in zip(self._held.enter_context(through_tunnels(setups)), socket.socketpair(), strict=True):
            me = setup.me
            mesh = self._held.enter_context(closing(Mesh({OTHER[me]: end}, self._folder, lambda error: None)))
            end.settimeout(None)  # it may be idle for long between two tests
            link, work = Link(mesh, me, OTHER[me], me == "alice"), self._own[me][1]
            primitives = Ideal(link)
            if self._engines:
                spu = Spu(setup, mesh, work)
                self._held.callback(spu.stop)
                spu.start()
                primitives = Cheetah(spu)
            self._partners[me] = Partner(link, Matcher(link, work, None), Ring(link, primitives))

    def rows(self, project, text, /, **settings):
        plan = project.plan(text, **settings)
        errors, once = [], threading.Lock()

        def part(me):
            tables = {
                t.name: StagedInput(t.name, (me,), str(project.files[t.name])) for t in plan.tables if t.owner == me
            }
            try:
                return Execution(me, tables, self._own[me][0], self._partners[me]).run(plan, lambda _: None)
            except Exception as error:
                errors.append(error)
                with once:
                    self._held.close()
                return None

        columns, *_ = list(self._pool.map(part, plan.parties))
        if errors:
            self._connect()
            raise errors[0]
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def close(self):
        self._held.close()
        self._pool.shutdown()
        for _, work in self._own.values():
            work.close()
