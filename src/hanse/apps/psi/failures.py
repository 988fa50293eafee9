"""How a party fails. No message here or elsewhere in this app may quote a key."""


class Failure(Exception):
    def __init__(self, message: str, next: str = "", *, after: str = "") -> None:
        """`after` is the party whose failure this one merely follows."""
        super().__init__(message)
        self.message = message
        self.next = next
        self.after = after


def nonsense(party: str, what: str) -> Failure:
    return Failure(f"{party} broke the PSI protocol: it sent {what}", f"check which program and version {party} runs")
