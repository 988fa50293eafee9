"""How the `hanse` command ends. Scripts rely on these numbers."""

import signal
from enum import IntEnum


class ExitStatus(IntEnum):
    DONE = 0
    FAILED = 1  # a refusal, a server that cannot be reached, or a job that did not succeed
    USAGE = 2
    TIMED_OUT = 124  # as timeout(1)
    INTERRUPTED = 128 + signal.SIGINT
    PIPE_CLOSED = 128 + signal.SIGPIPE
