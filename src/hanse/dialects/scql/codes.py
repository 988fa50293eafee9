"""The codes in the status of the broker's answers."""

from enum import IntEnum

from hanse.model.errors import Problem


class Code(IntEnum):
    OK = 0
    BAD_REQUEST = 100
    SQL_PARSE_ERROR = 102
    INVALID_ARGUMENT = 103
    NOT_READY = 104
    DDL_PERMISSION_DENIED = 131
    NOT_FOUND = 140
    CCL_CHECK_FAILED = 160
    DATA_INCONSISTENCY = 170
    PROJECT_CONFLICT = 171
    STORAGE_ERROR = 201
    INTERNAL = 300
    ENGINE_RUNSQL_ERROR = 332
    NOT_SUPPORTED = 340


def problem_of(number: int) -> Problem:
    """For a client, which may be older than the broker."""
    match next((code for code in Code if code == number), None):
        case Code.DDL_PERMISSION_DENIED | Code.CCL_CHECK_FAILED:
            return Problem.FORBIDDEN
        case Code.NOT_FOUND:
            return Problem.NOT_FOUND
        case Code.NOT_READY | Code.DATA_INCONSISTENCY | Code.PROJECT_CONFLICT | Code.ENGINE_RUNSQL_ERROR:
            return Problem.CONFLICT
        case Code.STORAGE_ERROR:
            return Problem.DISK_FULL
        case Code.INTERNAL:
            return Problem.UNAVAILABLE
        case Code.OK | Code.BAD_REQUEST | Code.SQL_PARSE_ERROR | Code.INVALID_ARGUMENT | Code.NOT_SUPPORTED | None:
            return Problem.INVALID
