"""How a party fails. A message may reach the others, so none here or elsewhere in the apps quotes a value."""

from hanse.model.resources import describe_duration


class Failure(Exception):
    def __init__(self, message: str, next: str = "", *, after: str = "") -> None:
        """`after` is the party whose failure this one merely follows."""
        super().__init__(message)
        self.message = message
        self.next = next
        self.after = after


def broken_protocol(party: str, what: str) -> Failure:
    return Failure(f"{party} broke the protocol: it sent {what}", f"check which program and version {party} runs")


def stalled(party: str, sign: str, seconds: float) -> Failure:
    return Failure(
        f"{party} has stalled: {sign} for {describe_duration(seconds)}",
        f"check the machine of {party} and the route to it, then run the job again",
    )
