"""A hub and its sites for the length of one command."""

import contextlib
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from hanse.agent.leftovers import end_all
from hanse.cli.servers.supervisor import Supervisor
from hanse.home.layout import node_dirs
from hanse.home.up_file import UpFile


@contextlib.contextmanager
def temporary_cluster(domains: Sequence[str]) -> Iterator[Path]:
    """Gives its home folder. Nothing of it is left afterwards, neither a file nor a process."""
    file = UpFile(domains=tuple(domains))
    file.check()
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hanse-")))
        stack.callback(_end_replicas, home)
        supervisor = Supervisor(home, lambda text: print(text, file=sys.stderr))
        stack.callback(supervisor.close)
        supervisor.start(file, None)
        watch = threading.Thread(target=supervisor.keep_running, daemon=True)
        watch.start()
        stack.callback(watch.join)
        stack.callback(supervisor.stop)
        yield home


def _end_replicas(home: Path) -> None:
    for folder in node_dirs(home):
        end_all(folder)
