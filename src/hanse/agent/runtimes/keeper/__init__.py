"""The process that spawns and reaps an agent's replicas, and outlives that agent.

It imports only the standard library: a small parent starts and spawns faster. Both directions of its socket
carry lines of JSON: requests (`start`, `stop`, `drop`) one way; a greeting and then states the other.
"""

VERSION = 1  # of the socket's messages and of the journal
SOCKET = "socket"
LOCK = "lock"  # held for as long as a keeper lives
JOURNAL = "journal"
