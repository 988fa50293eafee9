"""Counts the bytes that this process has carried between domains."""

from collections import Counter
from typing import NamedTuple

from hanse.model.routes import Way


class Flow(NamedTuple):
    source: str  # domains
    destination: str
    way: Way


# A site or an agent counts what replicas and sites say; the hub counts ciphertext. It starts from 0 with the process.
CARRIED: Counter[Flow] = Counter()


def carried(source: str, destination: str) -> int:
    return CARRIED[Flow(source, destination, "direct")] + CARRIED[Flow(source, destination, "relayed")]
