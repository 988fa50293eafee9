"""Which runtime a node has, and the launcher that goes with it."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from hanse.agent.authority import Authority
from hanse.agent.folders import Folders
from hanse.agent.launch import Launcher
from hanse.agent.progress import ProgressServer
from hanse.agent.runtimes.process import ProcessRuntime
from hanse.agent.runtimes.runtime import Runtime
from hanse.model.errors import HanseError, Problem
from hanse.model.nodes import Node


class Choice(NamedTuple):
    runtime: Runtime
    launcher: Callable[[Node, Folders, Authority, ProgressServer], Launcher] = Launcher


def choose(node: Node, folders: Folders, hub_root: str, resized: Callable[[Node], None]) -> Choice:
    """`resized` is called with the node whenever its runtime finds it another capacity. Raises HanseError."""
    match node.runtime:
        case "process":
            return Choice(ProcessRuntime(folders.keeper))
        case "container":
            return _container(node, folders, hub_root)
        case "kubernetes":
            return _kubernetes(node, folders, hub_root, resized)


def _container(node: Node, folders: Folders, hub_root: str) -> Choice:
    from hanse.agent.runtimes.container.launcher import ContainerLauncher
    from hanse.agent.runtimes.container.runtime import ContainerRuntime

    runtime = ContainerRuntime(node, folders.root / "containers", hub_root)

    def launcher(node: Node, folders: Folders, authority: Authority, progress: ProgressServer) -> Launcher:
        runtime.sidecars.progress = progress
        return ContainerLauncher(node, folders, authority, progress, runtime.options.image)

    return Choice(runtime, launcher)


def _kubernetes(node: Node, folders: Folders, hub_root: str, resized: Callable[[Node], None]) -> Choice:
    try:
        from hanse.agent.runtimes.kubernetes.launcher import PodLauncher
        from hanse.agent.runtimes.kubernetes.runtime import KubernetesRuntime
    except ModuleNotFoundError as error:
        message = (
            f"node {node.name} needs {error.name}: install hanse with its extra, as in pip install '.[kubernetes]'"
        )
        raise HanseError(Problem.INVALID, message) from None

    runtime = KubernetesRuntime(
        node,
        folders.root / "kubernetes",
        hub_root,
        lambda found: resized(replace(node, capacity=found.amounts, sources=found.sources)),
    )

    def launcher(node: Node, folders: Folders, authority: Authority, progress: ProgressServer) -> Launcher:
        made = PodLauncher(node, folders, authority, progress, runtime.options.image)
        made.progress_url, runtime.sidecars.progress = runtime.sidecars.url, progress
        return made

    return Choice(runtime, launcher)
