"""A domain's signed word that one run of one job may go ahead."""

from msgspec.structs import replace

from hanse.model.record import Record, digest


class Consent(Record, frozen=True):
    domain: str
    job_id: str
    run: int
    digest: str  # of the spec
    expires_at: int
    root: str = ""  # the signer's root certificate, PEM. The reader checks it against its pin
    signature: str = ""  # in hexadecimal

    @property
    def statement(self) -> bytes:
        """What is signed. The prefix keeps a signature that was made for another purpose from passing as one."""
        return b"hanse consent 1\n" + digest(replace(self, root="", signature="")).encode()
