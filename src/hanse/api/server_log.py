"""A server's log: lines for people, or one JSON object a line."""

import logging
import logging.handlers
import os
from datetime import UTC, datetime

import msgspec

from hanse.model.errors import invalid

FORMAT_VARIABLE = "HANSE_LOG_FORMAT"


class _Json(logging.Formatter):
    """`extra={"facts": {...}}` adds fields."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _encodable(record.getMessage()),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            entry["exception"] = _encodable(self.formatException(record.exc_info))
        return msgspec.json.encode(entry, enc_hook=str).decode()


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


class LogFile(logging.handlers.RotatingFileHandler):
    """Keeps the last `size` bytes or so, in two halves."""

    def __init__(self, path: str, size: int) -> None:
        super().__init__(path, maxBytes=size // 2, backupCount=1, delay=True)

    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """Each job logs a line, and the inherited test formats it a second time and looks at the file twice."""
        return self.stream is not None and os.fstat(self.stream.fileno()).st_size >= self.maxBytes


def start_logging(handler: logging.Handler) -> None:
    match os.environ.get(FORMAT_VARIABLE) or "text":
        case "json":
            handler.setFormatter(_Json())
        case "text":
            handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        case other:
            raise invalid(f"${FORMAT_VARIABLE} is {other[:20]!r}; use text or json")
    logging.basicConfig(handlers=[handler])
    logging.getLogger("hanse").setLevel(logging.INFO)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # no format shows them
    logging.raiseExceptions = False  # the disk may be full
