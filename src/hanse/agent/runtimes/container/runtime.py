"""The container runtime: a supervisor for each replica. The engine keeps containers running while no agent does."""

from contextlib import suppress
from pathlib import Path

from hanse.agent.contained.command import short_digest
from hanse.agent.contained.journal import Entry, Journal
from hanse.agent.contained.sidecar_server import SidecarServer
from hanse.agent.contained.supervision import SupervisingRuntime
from hanse.agent.runtimes.container.engine import LABEL, SOCKET_FOLDER, Engine, EngineError
from hanse.agent.runtimes.container.supervisor import ContainerContext, ContainerSupervisor, remove
from hanse.model.nodes import Node
from hanse.model.runtimes import ContainerOptions, read_options


class ContainerRuntime(SupervisingRuntime[ContainerSupervisor]):
    def __init__(self, node: Node, folder: Path, hub_root: str) -> None:
        """Raises HanseError."""
        self.options = read_options(node, ContainerOptions)
        engine, journal = Engine(self.options.engine), Journal(folder)
        try:
            sidecars = SidecarServer.on_socket(folder, SOCKET_FOLDER)
        except BaseException:
            journal.close()
            raise
        super().__init__(journal, sidecars)
        agent = journal.mark(short_digest(hub_root, node.id))
        self._context = ContainerContext(engine, agent, self.options, sidecars, journal, lambda s: self._report(s))

    def _supervisor(self, entry: Entry, is_new: bool) -> ContainerSupervisor:
        return ContainerSupervisor(entry, self._context)

    async def _watch(self) -> None:
        """Removes this node's containers of which it has no record."""
        engine, own = self._context.engine, f"label={LABEL}={self._context.agent}"
        with suppress(EngineError):
            found = set((await engine.call("ps", "--all", "--filter", own, "--format", "{{.Names}}")).split())
            known = {name for each in self._supervisors.values() for name in (each.name, each.sidecar_name)}
            for name in sorted(found - known):  # a replica before its sidecar, whose network it is in
                await remove(engine, name)
