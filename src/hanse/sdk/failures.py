"""How waiting for a job can end, other than with its success."""

from hanse.model.errors import HanseError, Problem
from hanse.model.views import Why


class JobFailed(HanseError):
    """The job failed, or was cancelled or rejected. The message has the first cause, and what to do next."""

    def __init__(self, why: Why) -> None:
        super().__init__(Problem.CONFLICT, _explained(why))
        self.args = (why,)  # so that it can be pickled
        self.why = why
        self.reason = why.reason


class WaitTimeout(HanseError, TimeoutError):
    """The job carries on. The message says what it is doing or waiting for."""

    def __init__(self, message: str) -> None:
        super().__init__(Problem.CONFLICT, message)
        self.args = (message,)


def _explained(why: Why) -> str:
    if why.reason is None:
        return why.headline
    return f"{why.headline}: {why.reason.message}" + (f" (next: {why.reason.next})" if why.reason.next else "")


def timed_out(why: Why) -> WaitTimeout:
    return WaitTimeout(_explained(why))
