"""Podman or Docker, driven by the commands that both take."""

import asyncio
import csv
import io
import json
import os
import re
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from hanse.agent.contained.command import ImageCommand, Mount
from hanse.model.errors import invalid
from hanse.model.resources import CPU, GPU, MEMORY

LABEL = "hanse.agent"
SIDECAR_FOLDER, SOCKET_FOLDER = "/hanse/sidecar", "/hanse/hatch"

_AT_ONCE = 8
_LONGEST_LINE = 32_000  # in a file of variables; both engines stop reading at 64 KiB
_MISSING = re.compile(r"no such (container|object|image)|no container with|image not known|failed to find image", re.I)
_AWAY = re.compile(r"cannot connect to|error during connect|permission denied while trying to connect", re.I)


class EngineError(Exception):
    def __init__(self, said: str) -> None:
        last = said.strip().rpartition("\n")[2] or "it failed and said nothing"
        self.message = re.sub(r"^(Error( response from daemon)?: )+", "", last)
        if "failed to start containers" in last:  # Docker's summary, after the cause
            self.message = said.strip().partition("\n")[0].removeprefix("Error response from daemon: ")
        self.is_missing, self.is_away = bool(_MISSING.search(said)), bool(_AWAY.search(said))
        super().__init__(self.message)


class Engine:
    def __init__(self, program: str) -> None:
        """Raises HanseError."""
        found = shutil.which(program) if program else shutil.which("podman") or shutil.which("docker")
        if found is None:
            missing = f'the container engine "{program}" was' if program else "podman and docker were"
            raise invalid(f"{missing} not found; install one, or give the node engine=PROGRAM")
        self.program, self.name = found, Path(found).name
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._is_podman: bool | None = None
        self._user = ""

    async def introduce(self) -> None:
        """Learns what it is. `docker` may be another name for Podman."""
        if self._is_podman is None:
            info = await self.call("info")
            is_rootless = re.search(r"^\s*rootless(: true)?$", info, re.M)
            # The agent's own user, so that each can use the other's files.
            self._user = "0:0" if is_rootless else f"{os.geteuid()}:{os.getegid()}"
            self._is_podman = "conmon:" in info

    @asynccontextmanager
    async def running(
        self, *arguments: str, cwd: str | None = None, stderr: int = subprocess.PIPE
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        try:
            process = await asyncio.create_subprocess_exec(
                self.program,
                *arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd=cwd,
                start_new_session=True,  # Ctrl-C in the agent's terminal is not meant for replicas
            )
        except (OSError, ValueError) as error:
            raise EngineError(f"{self.name} cannot be run with these arguments: {error}") from None
        try:
            yield process
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    process.terminate()
                await process.communicate()

    async def wait(self, *arguments: str, cwd: str | None = None) -> str:
        """For a command that may take any time."""
        async with self.running(*arguments, cwd=cwd) as process:
            output, said = await process.communicate()
        if process.returncode:
            raise EngineError(said.decode(errors="replace"))
        return output.decode(errors="replace")

    async def call(self, *arguments: str, cwd: str | None = None) -> str:
        async with self._turns:
            return await self.wait(*arguments, cwd=cwd)

    async def inspect(self, kind: str, name: str) -> dict[str, Any] | None:
        try:
            found: dict[str, Any] = json.loads(await self.call(kind, "inspect", "--", name))[0]
        except EngineError as error:
            if error.is_missing:
                return None
            raise
        return found

    async def remove(self, name: str) -> None:
        for arguments in (("kill",), ("rm", "--force", "--volumes")):  # Podman's rm alone gives it ten seconds
            try:
                await self.call(*arguments, name)
            except EngineError as error:
                if error.is_missing:
                    return
                if arguments[0] == "rm":
                    raise

    def _common(self, name: str, agent: str, mounts: Iterable[Mount]) -> list[str]:
        arguments = ["create", "--name", name, "--label", f"{LABEL}={agent}", "--pull", "never", "--user", self._user]
        arguments += ["--security-opt", "no-new-privileges", "--security-opt", "label=disable", "--no-healthcheck"]
        if self._is_podman:
            arguments += ["--log-driver", "k8s-file", "--http-proxy=false"]
        else:
            arguments += ["--log-driver", "json-file", "--log-opt", "max-size=1t"]
        for mount in mounts:
            line = io.StringIO()
            fields = ["type=bind", f"source={mount.source}", f"target={mount.at}", *["readonly"] * mount.is_read_only]
            csv.writer(line, lineterminator="").writerow(fields)
            arguments += ["--mount", line.getvalue()]
        return arguments

    def for_sidecar(
        self, name: str, host: str, agent: str, image: str, command: ImageCommand, socket_folder: Path
    ) -> list[str]:
        """It owns the network in which the replica then runs."""
        mounts = Mount(SIDECAR_FOLDER, f"{command.folder}/sidecar"), Mount(SOCKET_FOLDER, str(socket_folder), True)
        arguments = [*self._common(name, agent, mounts), "--network", "none", "--read-only", "--cap-drop", "ALL"]
        arguments += ["--hostname", host]
        arguments += ["--sysctl", "net.ipv4.ip_unprivileged_port_start=0", "--entrypoint", "python3", "--", image]
        return [*arguments, "-I", "-S", f"{SIDECAR_FOLDER}/sidecar.py", "serve", f"{SIDECAR_FOLDER}/plan.json"]

    def for_replica(self, name: str, agent: str, command: ImageCommand, network: str, variables: Path) -> list[str]:
        """Writes its variables to a file, since anyone on the machine can read a command line."""
        program, mounts = command.program, list(command.mounts)
        if command.sidecar:
            mounts.append(Mount("/etc/hosts", f"{command.folder}/hosts", True))
        arguments = [*self._common(name, agent, mounts), "--network", network, "--env-file", str(variables)]
        lines = []
        for variable, value in command.env.items():
            line = f"{variable}={value}"
            if re.fullmatch(r"[A-Za-z_][\w.-]*=[^\r\n]*", line, re.ASCII) and len(line.encode()) < _LONGEST_LINE:
                lines.append(line + "\n")
            else:
                arguments.append(f"--env={line}")
        variables.write_text("".join(lines))
        if program.working_dir:
            arguments += ["--workdir", program.working_dir]
        if cpu := program.limits.get(CPU):
            arguments += ["--cpus", str(max(cpu, 10) / 1000)]
        if memory := program.limits.get(MEMORY):
            arguments += ["--memory", str(memory), "--memory-swap", str(memory)]
        if gpus := command.devices.get(GPU):
            own = [f"--device={GPU}={gpu}" for gpu in gpus]
            arguments += own if self._is_podman else [f'--gpus="device={",".join(gpus)}"']
        words = list(command.argv)
        if program.command:
            arguments.append(f"--entrypoint={json.dumps([words.pop(0)]) if self._is_podman else words.pop(0)}")
        return [*arguments, "--", program.image, *words]


def qualified(image: str) -> str:
    """As Docker and Kubernetes read a short name. Podman would ask which registry is meant."""
    first, slash, _ = image.partition("/")
    return image if slash and (first == "localhost" or "." in first or ":" in first) else f"docker.io/{image}"
