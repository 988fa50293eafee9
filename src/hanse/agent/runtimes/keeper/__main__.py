"""Starts a keeper in the background, and exits once it listens."""

import fcntl
import json
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from hanse.agent.runtimes.keeper import LOCK, SOCKET
from hanse.agent.runtimes.keeper.journal import Journal
from hanse.agent.runtimes.keeper.loop import Keeper
from hanse.agent.runtimes.keeper.oom import OomKills
from hanse.agent.runtimes.keeper.trees import LinuxTrees, PosixTrees


def main(folder: str, options: str) -> None:
    settings = json.loads(options)
    os.chdir(folder)  # so the socket's address is short however deep the folder is
    lock = os.open(LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        time.sleep(0.02)  # the holder is arriving or leaving, and the agent tries again
        return
    journal = Journal(Path(folder))
    Path(SOCKET).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(SOCKET)
    listener.listen()
    if os.fork():
        os._exit(0)
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    with suppress(OSError):
        os.dup2(os.open("errors", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
    _reset_signals()
    journal.note(keeper=os.getpid())
    trees = LinuxTrees.if_possible() if settings["linux"] else None
    kills = OomKills(settings["oom_counter"], look=settings["linux"])
    Keeper(listener, journal, trees or PosixTrees(), kills, settings["log_bytes"]).run()


def _reset_signals() -> None:
    """What `nohup` or a shell ignored or blocked for the agent must not be inherited by replicas."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


if __name__ == "__main__":
    main(*sys.argv[1:])
