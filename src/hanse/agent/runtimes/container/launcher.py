"""What a container sees: the host's network for a domain's own jobs, and for joint ones only the other replicas."""

import re
from pathlib import Path

from msgspec.structs import replace

from hanse.agent.contained.command import (
    JOB,
    LAST_WORDS,
    LOOPBACK,
    TABLES,
    WORK,
    Exit,
    ImageCommand,
    ImageLauncher,
    Mount,
    Network,
    SidecarSpec,
    tables_inside,
)
from hanse.agent.launch import Expander, Supplies
from hanse.agent.ports import stand_in_ports
from hanse.agent.refusals import Refusal
from hanse.agent.sandbox.policy import allow_unisolated, wants_isolation
from hanse.agent.staging import MANIFEST, has_tables
from hanse.model.apps import Program, Scope
from hanse.model.orders import Start, Work, job_of
from hanse.model.reasons import Code
from hanse.model.wiring import Addresses, ReplicaAddress

_REFERENCE = re.compile(r"[A-Za-z0-9][\w.\-/:@]{0,400}", re.ASCII)
# Podman would read these from the host's files, or from another engine.
_TRANSPORT = re.compile(r"(containers-storage|dir|docker-archive|docker-daemon|oci|oci-archive|ostree|sif|tarball):")


class ContainerLauncher(ImageLauncher):
    def check(self, program: Program) -> None:
        super().check(program)
        if program.image and (not _REFERENCE.fullmatch(program.image) or _TRANSPORT.match(program.image)):
            raise Refusal(Code.IMAGE, f'"{program.image[:100]}" is not the name of an image')
        if program.host_dir and not Path(program.host_dir).is_dir():
            raise Refusal(Code.START_FAILED, f'the node has no folder "{program.host_dir}" to run in')

    def command(
        self, work: Work, start: Start, ports: dict[str, int], addresses: Addresses, supplies: Supplies | None = None
    ) -> ImageCommand:
        """Creates the folders and files that it mounts. Raises OSError or Refusal."""
        command = super().command(work, start, ports, addresses, supplies)
        program, folder, env = command.program, Path(command.folder), dict(command.env)
        env.pop("CUDA_VISIBLE_DEVICES", None)  # it is shown only its own, numbered from 0
        expand = Expander(env) if program.expands else str
        for name, value in program.env.items():
            if not (name.startswith("HANSE_") and name in env):
                env[name] = expand(value)
        probes = {
            kind: replace(probe, command=tuple(map(expand, probe.command)))
            for kind in ("readiness", "startup", "liveness")
            if (probe := getattr(program, kind))
        }
        program = replace(program, working_dir=program.host_dir or program.working_dir, **probes)

        (folder / "work").mkdir(parents=True, exist_ok=True)
        Path(command.last_words).touch()
        mounts = [Mount(JOB, self._folders.shared(job_of(command.key))), Mount(LAST_WORDS, command.last_words)]
        if program.host_dir:
            mounts.append(Mount(program.host_dir, self._host_folder(work, program.host_dir)))
        elif program.working_dir == WORK:
            mounts.append(Mount(WORK, str(folder / "work")))
        files = dict(command.files)
        if has_tables(work.task):
            tables = tables_inside(staged := self._folders.tables(work.attempt))
            mounts.append(Mount(TABLES, str(staged)))
            # Each is a mount point in every container of the attempt, so no replica can swap it for a link.
            mounts += (Mount(f"{TABLES}/{name}", path, True) for name, path in tables.inputs.items())
            folders = sorted({name.partition("/")[0] for name in tables.inputs})
            for name, path in tables.inputs.items():
                if not (point := staged / name).exists() and Path(path).exists():
                    point.touch()
            mounts += (Mount(f"{TABLES}/{name}", str(staged / name), True) for name in folders)
            files[f"{TABLES}/{MANIFEST}"] = tables.manifest
        for number, (path, content) in enumerate(files.items()):
            if not (file := folder / f"file-{number}").exists():
                (folder / "fresh").write_text(content)
                (folder / "fresh").replace(file)
            mounts.append(Mount(path, str(file), True))
        argv = tuple(map(expand, command.argv))
        return replace(command, argv=argv, env=env, program=program, files={}, mounts=tuple(sorted(mounts)))

    def _network(self, work: Work, start: Start, ports: dict[str, int], addresses: Addresses) -> Network:
        if not self.has_own_network(work):
            return Network(addresses, None)
        stand_ins, here = stand_in_ports(), self._here(work)
        exits = [Exit(LOOPBACK, self._progress.port, self._progress.port), *self._named_exits(work)]
        seen: Addresses = tuple({} for _ in addresses)
        for party, placed in enumerate(addresses):
            for index, address in placed.items():
                host = LOOPBACK if (party, index) in here else address.host
                local = {name: port if host == LOOPBACK else next(stand_ins) for name, port in address.ports.items()}
                if (party, index) != (start.party, start.index):
                    exits += (Exit(LOOPBACK, local[name], port, host) for name, port in address.ports.items())
                seen[party][index] = ReplicaAddress(LOOPBACK, local)
        declared = work.task.parties[start.party].program.ports
        entrances = tuple(ports[port.name] for port in declared if port.scope is not Scope.LOCAL)
        return Network(seen, SidecarSpec(tuple(exits), entrances, self._listening_at(work)))

    def has_own_network(self, work: Work) -> bool:
        """By the rules of the process runtime's sandbox. Raises Refusal."""
        domain, policy = self._node.domain, self._authority.confinement
        is_wanted = wants_isolation(work, domain, policy)
        if is_wanted and "sandbox" in policy.require:
            self._require_own_image(f"{domain} requires a network of its own for it, which takes a sidecar")
        if is_wanted and self._own_image:
            return True
        allow_unisolated(work, domain, policy, "does not isolate it", "give the node image=NAME")
        return False

    def _host_folder(self, work: Work, named: str) -> str:
        """Whoever submits the job names it, so where a sandbox is wanted the policy must show it. Raises Refusal."""
        policy = self._authority.confinement
        if not wants_isolation(work, self._node.domain, policy):
            return named
        folder, home = Path(named).resolve(), self._folders.home.resolve()
        if folder.is_relative_to(home) or home.is_relative_to(folder):
            problem, remedy = "which overlaps the home of its site", "or name another"
        elif not any(folder.is_relative_to(Path(shown).resolve()) for shown in policy.writable):
            problem, remedy = "which the policy does not show", "or list it under sandbox.writable in the policy"
        else:
            return str(folder)
        message = f'it is to run in the folder "{named}", {problem}'
        raise Refusal(Code.START_FAILED, message, f'pass --folder "" to run in a new one, {remedy}')
