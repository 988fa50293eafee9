"""What the SDK raises and warns of, besides HanseError."""

from hanse.model.errors import HanseError, Problem
from hanse.model.views import Why, in_one_line


class JobFailed(HanseError):
    """The job failed, or was cancelled or rejected. The message has the first cause, and what to do next."""

    def __init__(self, why: Why) -> None:
        super().__init__(Problem.CONFLICT, in_one_line(why))
        self.args = (why,)  # so that it can be pickled
        self.why = why
        self.reason = why.reason


class WaitTimeout(HanseError, TimeoutError):
    """The job carries on. The message says what it is doing or waiting for."""

    def __init__(self, message: str) -> None:
        super().__init__(Problem.CONFLICT, message)
        self.args = (message,)


class HanseWarning(UserWarning):
    """The request was carried out, but not quite as it was written."""
