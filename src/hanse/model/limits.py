"""The stated limits on input and on what is kept."""

BODY_BYTES = 4 * 2**20  # any request but a table upload
HEAD_BYTES = 2**16  # a request's line and headers
# What one token may have in progress at a server:
OPEN_CHANGES = 512
OPEN_BODIES_BYTES = 64 * 2**20
OPEN_READS = 4096
TASKS = 128  # in a job
PARTIES = 64  # in a task
REPLICAS = 10_000  # in a task, and completions likewise
UNFINISHED_JOBS = 120_000  # of one initiator, which the hub holds in memory
UNFINISHED_BYTES = 256 * 2**20  # their specs together, as JSON
RETRIES = 2**31 - 1
SECONDS = 100 * 365 * 86_400  # any duration
MESSAGE_CHARS = 400  # a reason's message; with its prefix a dialect's error stays under 500
TIMELINE_ENTRIES = 200
RUNS_KEPT = 20
DELETED_JOBS_KEPT = 100_000
LOG_BYTES = 64 * 2**20  # the output of one start of a replica; and of its earlier starts together
AUDIT_SEGMENT_BYTES = 16 * 2**20
STARTS_KEPT = 10  # how many of a replica's earlier starts keep their logs and folders
