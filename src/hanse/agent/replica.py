"""One replica as its agent follows it: turns the runtime's states into reports."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from hanse.agent import health
from hanse.agent.authority import Authority
from hanse.agent.cause import Cause, LastWords, failure, read_last_words
from hanse.agent.folders import Folders, key_of
from hanse.agent.launch import Expander
from hanse.agent.probes import passes, until_ready
from hanse.agent.refusals import Refusal, disclose
from hanse.agent.runtimes.runtime import Command, State
from hanse.agent.sandbox.control import ControlSocket
from hanse.model.apps import Probe, Program
from hanse.model.jobs import Task
from hanse.model.orders import Evicted, Exited, Held, Probed, Progressed, Report, Start, Started
from hanse.model.reasons import Code, Reason

log = logging.getLogger(__name__)

_PROGRESS_EVERY = 0.2


def prefix_of(task: Task, party: int, index: int | None = None) -> str:
    """Says whom a message is about, where its domain alone does not."""
    own = task.parties[party]
    if index is not None and own.indexes > 1:
        return f"{own.role or 'replica'} {index}: "
    return f"{own.role}: " if own.role and sum(other.domain == own.domain for other in task.parties) > 1 else ""


class Replica:
    def __init__(
        self,
        attempt: str,
        serial: int,
        domain: str,
        folders: Folders,
        authority: Authority,
        report: Callable[[Report], None],
        end: Callable[[str, float], None],
    ) -> None:
        self.key = key_of(attempt, serial)
        self.serial = serial
        self.start: Start | None = None  # None if it was stopped before it was launched
        self.ports: dict[str, int] = {}
        self.is_claimed = False  # the runtime has it, or is about to
        self.has_ended = False
        self.control: ControlSocket | None = None  # into its sandbox
        self._attempt = attempt
        self._domain = domain
        self._folders = folders
        self._authority = authority
        self._report = report
        self._stop = end
        self._program = Program()
        self._serves = False
        self._grace = 0.0
        self._unhealthy = ""  # why this agent is ending it
        self._probed: Probed | None = None
        self._prefix = ""
        self._command: Command | None = None  # kept only for the probe
        self._is_probed_here = True
        self._held: Held | None = None
        self._started: Started | None = None
        self._evicted: Evicted | None = None
        self._progress: Progressed | None = None
        self._exited: Exited | None = None
        self._throttle: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None

    def assign(self, start: Start, task: Task, ports: dict[str, int]) -> None:
        self.start, self.ports, self._program = start, ports, task.parties[start.party].program
        self._prefix = prefix_of(task, start.party, start.index)
        self._serves, self._grace = task.serves, task.grace

    def launched(self, command: Command) -> None:
        self.is_claimed = True
        self._command = command if self._program.readiness or self._serves else None

    def reports(self) -> Iterator[Report]:
        yield from filter(
            None, (self._started or self._held, self._probed, self._evicted, self._progress, self._exited)
        )

    def changed(self, state: State) -> None:
        self.is_claimed = True
        self._is_probed_here = state.ready is None
        if state.held and state.started_at is None:
            held = Held(self._attempt, self.serial, self._own(state.held))
            if held != self._held:
                self._held = held
                self._report(held)
        if state.started_at is not None and (self._started is None or (state.ready and not self._started.ready)):
            ready = not (self._program.readiness or self._serves) or bool(state.ready)
            self._started = Started(self._attempt, self.serial, state.started_at, self.ports, ready)
            self._report(self._started)
            if self._command and self._is_probed_here:
                self.watch_readiness(self._command)
        if self._serves and self._started and state.ready not in (None, self._probed and self._probed.ready):
            self._turn(bool(state.ready))
        if state.evicted and self._evicted is None:
            self._evicted = Evicted(self._attempt, self.serial, state.evicted_at, self._own(state.evicted))
            self._report(self._evicted)
        if state.ended_at is not None:
            self.has_ended = True
            self.close()
            self._end(state, state.ended_at)

    def _own(self, reason: Reason) -> Reason:
        return replace(reason, message=self._prefix + reason.message, party=self._domain)

    def close(self) -> None:
        for pending in (self._task, self._throttle):
            if pending:
                pending.cancel()

    # Readiness and progress

    @property
    def awaits_probe(self) -> bool:
        return self._is_probed_here and self._started is not None and not self._started.ready and not self.has_ended

    def watch_readiness(self, command: Command) -> None:
        self._task = asyncio.create_task(self._watch_health(command) if self._serves else self._probe(command))

    def _expanded(self, probe: Probe, command: Command) -> Probe:
        with suppress(Refusal):
            if self._program.expands:
                return replace(probe, command=tuple(map(Expander(command.env), probe.command)))
        return probe

    def _turn(self, ready: bool) -> None:
        at = max(time.time(), self._probed.at + 1e-3 if self._probed else 0)
        self._probed = Probed(self._attempt, self.serial, at, ready)
        self._report(self._probed)

    async def _watch_health(self, command: Command) -> None:
        assert self._started

        async def check(probe: Probe) -> bool:
            return await passes(self._expanded(probe, command), command, self.ports, self.control)

        self._unhealthy = await health.watch(self._program, self._started.at, check, self._turn)
        self._stop(self.key, self._grace)

    async def _probe(self, command: Command) -> None:
        probe, started = self._program.readiness, self._started
        assert probe
        assert started
        probe = self._expanded(probe, command)
        await until_ready(probe, started.at + probe.delay - time.time(), command, self.ports, self.control)
        self._started = replace(started, ready=True)
        self._report(self._started)

    def progressed(self, fraction: float) -> None:
        self._progress = Progressed(self._attempt, self.serial, fraction)
        if self._throttle is None:
            self._pass_on_progress(None)

    def _pass_on_progress(self, sent: Progressed | None) -> None:
        self._throttle = None
        if self._progress and self._progress != sent:
            self._report(self._progress)
            loop = asyncio.get_running_loop()
            self._throttle = loop.call_later(_PROGRESS_EVERY, self._pass_on_progress, self._progress)

    # Its end

    def _end(self, state: State, at: float) -> None:
        exited = Exited(self._attempt, self.serial, at, state.started_at, state.status)
        ended_for = state.failure.message if state.failure and state.failure.code is Code.UNHEALTHY else self._unhealthy
        if ended_for:
            fault, _, probes_output = ended_for.partition(": ")  # a kubelet adds what the probe printed
            self._announce(exited, Cause(Code.UNHEALTHY, ended_for, public=fault if probes_output else ""))
            return
        if state.evicted or (state.stopped_at is not None and not (state.spoke_first and state.status != 0)):
            self._announce(replace(exited, stopped=True), None)
            return
        if known := state.failure:
            self._announce(exited, Cause(known.code, known.message, known.next))
            return
        words, written_at = read_last_words(self._folders.last_words(self.key)) or (None, None)
        if state.status == 0 and not state.lost and self._serves:
            self._announce(exited, Cause(Code.EXIT_STATUS, "exited with status 0, and a service must keep running"))
            return
        if state.status == 0 and not state.lost:
            note = (
                Cause(Code.NOTE, words.message, words.next, "left a note, which stays at its site") if words else None
            )
            self._announce(exited, note if words and words.message else None)
            return
        if words and written_at:
            # File times come from a coarser clock than the runtime's.
            exited = replace(exited, follows=words.follows, failed_at=min(max(written_at, state.started_at or 0), at))
        self._task = asyncio.create_task(self._explain(exited, state, words))

    async def _explain(self, exited: Exited, state: State, words: LastWords | None) -> None:
        output = self._folders.log(self.key, self.start) if self.start else ""
        try:
            cause = await asyncio.to_thread(failure, state, self._program, words, output)
        except Exception:  # whatever it wrote, its exit is reported
            log.exception("cannot read the output of %s", self.key)
            cause = failure(replace(state, unlogged=""), self._program, None, "")
        self._announce(exited, cause)

    def _announce(self, exited: Exited, cause: Cause | None) -> None:
        if cause:
            prefix = self._prefix
            reason = Reason(cause.code, prefix + cause.message, self._domain, cause.next)
            exited = replace(
                exited, reason=disclose(self._authority, self.key, reason, cause.public and prefix + cause.public)
            )
        self._exited = exited
        self._report(exited)
