"""Works out how a replica ended and why, from what its runtime saw and what it wrote."""

import errno
import os
import re
import signal
from pathlib import Path
from typing import NamedTuple

import msgspec

from hanse.agent.folders import read_end
from hanse.agent.launch import program_missing
from hanse.agent.refusals import NO_SPACE, disk_full
from hanse.agent.runtimes.keeper.output import OLDER
from hanse.agent.runtimes.runtime import State
from hanse.model.apps import Program
from hanse.model.reasons import Code
from hanse.model.record import Record

_LAST_WORDS_BYTES = 64 * 1024
_SEARCHED_BYTES = 4 * 2**20
_CHILD_KILLED = re.compile(r"SIGKILL|\b[Ss]ignal:? 9\b|\bKilled\b|exit ?code ?:? ?-9\b")
_MORE_MEMORY = "ask for more memory, so that less runs beside it, or use less"
_HIGHER_LIMIT = "raise its memory limit, or use less"


class _Fields(Record, frozen=True):
    message: str | None = None
    next: str | None = None
    follows: bool | None = None


class LastWords(NamedTuple):
    message: str
    next: str
    follows: bool


class Cause(NamedTuple):
    code: Code
    message: str
    next: str = ""
    public: str = ""  # set where the message quotes the app: what may be said without doing so


def read_last_words(path: str) -> tuple[LastWords, float] | None:
    """The termination message, and when it was written."""
    content, written_at = read_end(path, _LAST_WORDS_BYTES)
    if not content:
        return None
    text = content.decode("utf-8-sig", errors="replace")
    try:
        fields = msgspec.json.decode(text, type=_Fields)
    except (msgspec.DecodeError, RecursionError):
        fields = _Fields()
    if fields == _Fields():
        fields = _Fields(text)
    words = LastWords(_gist(fields.message or ""), fields.next or "", bool(fields.follows))
    return (words, written_at) if words.message or words.follows else None


def _gist(text: str) -> str:
    """Some apps write a whole traceback there, whose first 400 characters say nothing."""
    if (text := text.strip()).isprintable():
        return text
    from hanse.agent.error_lines import Weight, clean_lines, find_error

    lines = clean_lines(text.encode())
    error = find_error(lines)
    if error and error.weight is Weight.FATAL and error.last > error.first:
        return error.text
    return " ".join(line.strip() for line in lines if line)


def read_output(log: str, state: State) -> bytes:
    output = read_end(log, _SEARCHED_BYTES)[0]
    return read_end(log + OLDER, _SEARCHED_BYTES - len(output))[0] + output + state.unlogged.encode()


def failure(state: State, program: Program, words: LastWords | None, log: str) -> Cause:
    if state.errno == errno.ENOENT and state.started_at is not None:  # the sandbox started, and looked for it
        message = f'program "{program.command[0]}", or its interpreter, is not among what the sandbox shows'
        return Cause(Code.PROGRAM_MISSING, message, "list its folder under sandbox.readable in the site's policy")
    if state.errno is not None:
        return _not_started(state.errno, program)
    ending = _ending(state)
    public = f"{ending.message}; what it wrote stays at its site"
    if words and words.message:
        return Cause(Code.APP_ERROR, words.message, words.next, public)
    if state.lost or not (output := read_output(log, state)):
        return ending
    # Compiling its patterns would slow every start of a site.
    from hanse.agent.error_lines import Weight, clean_lines, find_error

    lines = clean_lines(output)
    error = find_error(lines)
    if state.near_out_of_memory and any(map(_CHILD_KILLED.search, lines[-200:])):  # as a data loader's worker is
        message = f"lost a child process, which the kernel killed for lack of memory (it then {ending.message})"
        return Cause(Code.OUT_OF_MEMORY, message, _HIGHER_LIMIT if state.over_limit else _MORE_MEMORY)
    if state.signal or state.out_of_memory:
        # A signal can strike long after an error that the program survived, so both are told.
        if error is None or error.weight < Weight.ERROR:
            return ending
        if error.weight is Weight.FATAL and not state.out_of_memory:
            return Cause(Code.APP_ERROR, f"{error.text[:340]} (it then {ending.message})", public=public)
        return ending._replace(message=f"{ending.message}; its last error was: {error.text}", public=public)
    if error and error.weight >= Weight.ERROR:
        if state.status == 127 and error.text.endswith("not found"):
            return Cause(Code.PROGRAM_MISSING, error.text, program_missing("", program.image).next, public)
        return Cause(Code.APP_ERROR, error.text, _remedy(error.text, program), public)
    if error:
        return Cause(Code.APP_ERROR, f"{error.text[:340]} (it {ending.message})", public=public)
    last = next((line.strip() for line in reversed(lines) if line.strip()), "")
    if len(last) < 3 or b"\0" in output[-200:]:
        return ending
    return ending._replace(message=f"{ending.message}; its last output was: {last[:200]}", public=public)


def _remedy(error: str, program: Program) -> str:
    """Without an environment for its image, an app gets whichever Python the node has."""
    if program.image and "No module named" in error:
        return f'map image "{program.image}" to an environment that has that module (`hanse image create`)'
    return ""


def _ending(state: State) -> Cause:
    if state.lost:
        return Cause(Code.REPLICA_LOST, f"was lost because {state.lost}")
    if state.out_of_memory and state.over_limit:
        message = f"was killed for using more memory than its limit (status {state.status})"
        return Cause(Code.OUT_OF_MEMORY, message, _HIGHER_LIMIT)
    if state.out_of_memory:
        message = f"was killed by the kernel for lack of memory (status {state.status})"
        return Cause(Code.OUT_OF_MEMORY, message, _MORE_MEMORY)
    if state.signal:
        names = {number.value: number.name for number in signal.Signals}
        name = names.get(state.signal, f"signal {state.signal}")
        return Cause(Code.SIGNAL, f"was killed by {name} (status {state.status})")
    return Cause(Code.EXIT_STATUS, f"exited with status {state.status}")


def _not_started(number: int, program: Program) -> Cause:
    name = program.command[0] if program.command else ""
    if number == errno.ENOENT and "/" in name and Path(program.host_dir or "/", name).is_file():
        return Cause(Code.PROGRAM_MISSING, f'the interpreter that "{name}" names in its first line was not found')
    if number == errno.ENOENT or number in NO_SPACE:
        refusal = program_missing(name, program.image) if number == errno.ENOENT else disk_full()
        return Cause(refusal.code, refusal.message, refusal.next)
    why = {
        errno.EACCES: "it is not an executable file",
        errno.ENOEXEC: 'it is neither a program for this machine nor a script that starts with "#!"',
        errno.ENOTDIR: "the folder to run in cannot be entered",
        errno.E2BIG: "its arguments and variables are too long",
        errno.EINVAL: 'an argument or variable holds a NUL, or a variable\'s name holds "="',
    }.get(number, os.strerror(number))
    return Cause(Code.START_FAILED, f'program "{name}" cannot be started: {why}')
