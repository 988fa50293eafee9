"""Finds, in a failed program's output, the one line that says why it failed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

_LINES = 60_000  # searched, from the end
_LINE_CHARS = 2000
_BURST_LINES = 40  # errors this close together belong to one failure
_LOOK_AHEAD = 5


class Weight(IntEnum):
    AFTERMATH = 0  # handled, or the kind of error that another one causes
    COMPLAINT = 1  # says that something failed
    ERROR = 2  # is labelled as an error
    FATAL = 3  # is how a runtime reports its own end


@dataclass
class ErrorLine:
    text: str
    weight: Weight
    first: int  # line numbers
    last: int


_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\(B)")
_JUNK = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ufffd]+")
_WORKER = re.compile(r"(?:\([\w. ]{0,80}pid=\d+[^)]{0,80}\)|\[(?:rank|default)\d+\]:) ?")
# A line without any of these is passed over, which saves trying every pattern on it.
_WORDS = (
    *("err", "exception", "fatal", "critical", "severe", "panic", "traceback", "caused by", "fail", "not ", "n't "),
    *("no such", "no module", "no space", "denied", "unable", "invalid", "unbound", "fault", "abort", "killed"),
    *("terminat", "what():", "illegal", "missing", "unknown", "unrecognized", "refused", "timed out", "错误", "失败"),
)

_TRACEBACK = re.compile(r"\s*(?:\+ Exception Group )?Traceback \(most recent call last\):")
_CHAIN = ("During handling of the above exception", "The above exception was the direct cause")
_NAME = r"(?:[A-Za-z_][\w$]{0,80}\.){0,12}"
_EXCEPTION = re.compile(rf"{_NAME}(?:[A-Z][\w$]{{0,80}})?(?:Error|Exception)(?:\(\w+\)| \[\w+\])?(?::|$)")
_RAISED = re.compile(r"[A-Za-z_][\w.<>]{0,200}(?:\([\w.]+\))?(?::|$)")
_JAVA = re.compile(r'Exception in thread "([^"]*)" (.+)')
_GLOG = re.compile(r"\[?([IWEF])(?:\d{4}|\d{8}) \d\d:\d\d:\d\d\S* +(?:\d+ )?(?:[^\]]{0,200})\] *(.*)")
_CRASH = re.compile(r"panic: |fatal error: |Fatal Python error: |terminate called |thread '.*' .*panicked at ")
_LEVEL = re.compile(
    r"(?:^|[\s\[|:<-])(?:(TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|SEVERE|FATAL|CRITICAL|PANIC)(?=$|[\s\]|:>-]))"
    r"|(?:\[|level=|\"level\": ?\")(?i:(trace|debug|info|warn|warning|error|fatal|critical|panic))[\]\s\"]"
    r"|^(?i:(warning|info|note|hint))\b|\b\w*(Warning): "
)
_LABELLED = re.compile(
    r"(?:^|: |\] |\d )(?:fatal|fatal error|(?:syntax )?error|错误)(?:\[\w+\]| in .{1,200}?)? ?[:：]", re.I
)
_SYSTEM = re.compile(
    r": (?:command )?not found$|No such file or directory|Permission denied|No space left on device|unbound variable"
    r"|parameter not set|syntax error|Segmentation fault|Bus error|Illegal instruction|Assertion .* failed"
    r"|No module named"
)
_COMPLAINT = re.compile(
    r"\b(?:error|exception|fatal|fail(?:ed|ure)|cannot|can't|could not|couldn't|unable to|invalid|not found|denied"
    r"|refused|timed out|unrecognized|illegal|missing|aborted)\b|失败",
    re.I,
)
_HARMLESS = re.compile(
    r"\b(?:0|no|zero|without) (?:\w+ )?(?:errors?|fail\w*|exceptions?|missing|invalid)\b"
    r"|\b(?:errors?|fail\w*|missing|invalid)(?:[ _]\w+)?\"? ?[=:] ?(?:0|\d*\.\d\S*|none|null|nil|<nil>|false)"
    r"(?=$|[\s,;)}])",
    re.I,
)
_SIDELINE = re.compile(r"Exception ignored|Error in atexit|Exception in thread|--- Logging error|never retrieved")
_HANDLED = re.compile(r"[Rr]etrying|will retry|\b[Ii]gnor(?:ed|ing)\b")
_WARNED = re.compile(r"\bWARN(?:ING)?\b")
_OUTERMOST = ("in <module>", "in _run_module_as_main")
_SHUTDOWN = re.compile(
    r"shut(?:ting)?[ _-]?down|\bstopping\b|clean(?:ing)?[ -]?up|tear(?:ing)? ?down|\bexiting\b|\bterminating\b|SIGTERM",
    re.I,
)
_CONSEQUENCE = re.compile(
    r"broken ?pipe|connection (?:reset|closed)|(?:socket|channel|loop|transport|already) (?:is )?clos|cancell?ed"
    r"|ChildFailedError|CalledProcessError|failed \(exitcode|^make.*\*\*\*",
    re.I,
)


def clean_lines(output: bytes) -> list[str]:
    """Without colours, binary junk, empty lines, and the labels that Ray and torchrun put before a line."""
    text = _JUNK.sub("\n", _ESCAPES.sub("", output.decode(errors="replace")))
    lines = []
    for line in text.rsplit("\n", _LINES)[-_LINES:]:
        label = _WORKER.match(line) if line.startswith(("(", "[")) else None
        lines.append(line[label.end() if label else 0 : _LINE_CHARS].rstrip())
    return lines


def find_error(lines: list[str]) -> ErrorLine | None:
    """The weightiest error; among equals, the one that began the last burst, since a program survived the others."""
    found = list(_errors(lines))
    _discount_aftermath(found, lines)
    if not found:
        return None
    weight = max(error.weight for error in found)
    equals = [error for error in found if error.weight == weight]
    chosen = equals.pop()
    if weight is not Weight.FATAL:
        while equals and chosen.first - equals[-1].last <= _LOOK_AHEAD:
            chosen = equals.pop()
    return chosen


def _discount_aftermath(found: list[ErrorLine], lines: list[str]) -> None:
    """Once a program has begun to shut down right after an error, its further errors are not the cause."""
    first = next((n for n in range(len(found)) if _is_followed_by_shutdown(found, n, lines)), None)
    if first is None:
        return
    error = found[first]
    # A crash is discounted only amid the shutdown, and more readily after another crash.
    reach = _BURST_LINES if error.weight is Weight.FATAL else _LOOK_AHEAD
    for later in found[first + 1 :]:
        around = lines[max(error.last, later.first - reach) : later.last + 1]
        if later.weight < Weight.FATAL or any(map(_SHUTDOWN.search, around)):
            later.weight = Weight.AFTERMATH


def _is_followed_by_shutdown(found: list[ErrorLine], number: int, lines: list[str]) -> bool:
    """Lesser errors may come in between, such as those of the program that started it."""
    error = found[number]
    if error.weight < Weight.ERROR:
        return False
    until = error.last + _BURST_LINES
    for later in found[number + 1 : number + _BURST_LINES]:
        if later.first >= until or later.weight >= error.weight:
            until = min(until, later.first + 1)
            break
        until = later.last + _BURST_LINES
    return any(map(_SHUTDOWN.search, lines[error.last : until]))


def _errors(lines: list[str]) -> Iterator[ErrorLine]:
    at = 0
    while at < len(lines):
        lowered = lines[at].lower()
        if lowered[:1] in "ef[" or any(word in lowered for word in _WORDS):
            error = _python(lines, at) or _stack(lines, at) or _crash(lines, at) or _single(lines, at)
            if error:
                if _CONSEQUENCE.search(error.text):
                    error.weight = Weight.COMPLAINT if error.weight is Weight.FATAL else Weight.AFTERMATH
                yield error
                at = error.last
        at += 1


def _python(lines: list[str], first: int) -> ErrorLine | None:
    """A traceback with all that are chained to it: the exception that ended it, and the one that began it."""
    raised: list[str] = []
    at = last = first
    while at < len(lines) and _TRACEBACK.match(lines[at]) and (found := _raised(lines, at)):
        text, last = found
        raised.append(text)
        ahead = range(last + 1, min(last + _BURST_LINES, len(lines)))
        link = next((n for n in ahead if lines[n].startswith(_CHAIN) or _TRACEBACK.match(lines[n])), None)
        if link is None or not lines[link].startswith(_CHAIN):
            break
        at = next((n for n in range(link + 1, len(lines)) if lines[n]), len(lines))
    if not raised:
        return None
    text = raised[-1]
    if (raised[0].partition(": ")[2] or raised[0]) not in text:
        text = f"{text[:220]} (after {raised[0]})"
    before = lines[first - 1] if first else ""
    logged = _WARNED.search(before) and not lines[first + 1].endswith(_OUTERMOST)
    survived = any(lines[last + 1 : last + 3]) and (logged or _HANDLED.search(before + lines[last + 1]))
    return ErrorLine(text, Weight.COMPLAINT if survived or _SIDELINE.search(before) else Weight.FATAL, first, last)


def _raised(lines: list[str], start: int) -> tuple[str, int] | None:
    group = "Exception Group" in lines[start]
    skipped = 0
    for at in range(start + 1, len(lines)):
        line = lines[at].lstrip(" |") if group else lines[at]
        if not line or line[0].isspace() or (group and not _EXCEPTION.match(line)):
            if group and not lines[at].lstrip().startswith(("|", "+")):
                return None
            continue
        if not _RAISED.match(line) or _LEVEL.match(line):  # another thread wrote in between
            if (skipped := skipped + 1) > _LOOK_AHEAD or _TRACEBACK.match(line):
                return None
        elif "RayTaskError" in line.partition(":")[0]:  # the remote frames and the real exception follow
            inner = next((n for n in range(at + 1, min(at + 500, len(lines))) if lines[n][:1].strip()), at)
            if not _RAISED.match(lines[inner]) or inner == at:
                return line, at
        else:
            return _continued(line, lines, at)
    return None


def _continued(text: str, lines: list[str], at: int) -> tuple[str, int]:
    """A message that ends in a colon goes on in the next line."""
    for ahead in range(at + 1, min(at + 4, len(lines))):
        if text.endswith(":") and (more := lines[ahead].strip(" \t=")):
            text, at = f"{text} {more}", ahead
    return text, at


def _stack(lines: list[str], first: int) -> ErrorLine | None:
    """Java's and Node's way, with the exception first and the frames after it; or an exception alone."""
    uncaught = _JAVA.match(lines[first])
    text = uncaught[2] if uncaught else lines[first]
    if not uncaught and not _EXCEPTION.match(text):
        return None
    last, root = first, ""
    while last + 1 < len(lines) and lines[last + 1].lstrip().startswith(("at ", "... ", "Caused by: ", "Suppressed: ")):
        last += 1
        if lines[last].startswith("Caused by: "):
            root = lines[last].removeprefix("Caused by: ")
    if root not in text:
        text = f"{text[:220]} (after {root})"
    if last == first:
        text, last = _continued(text, lines, first)
    if first and not uncaught and last > first and any(p.search(lines[first - 1]) for p in (_HANDLED, _WARNED)):
        return ErrorLine(text, Weight.COMPLAINT, first, last)
    fatal = uncaught[1] == "main" if uncaught else last > first or text.startswith(("Syntax", "Indentation"))
    return ErrorLine(text, Weight.FATAL if fatal else Weight.ERROR, first, last)


def _crash(lines: list[str], at: int) -> ErrorLine | None:
    """Go, Rust, C++ and the Python interpreter itself."""
    line = lines[at]
    if not _CRASH.match(line):
        return None
    if at + 1 < len(lines) and (what := lines[at + 1].strip()).startswith("what():"):
        kind = line.partition("'")[2].rstrip("'")
        text, last = _continued(f"{kind}: {what.removeprefix('what():').strip()}".rstrip(), lines, at + 1)
    else:
        text, last = _continued(line, lines, at)
    return ErrorLine(text, Weight.FATAL, at, last)


def _single(lines: list[str], at: int) -> ErrorLine | None:
    line = text = lines[at].strip()
    if glog := _GLOG.match(line):
        weight, text = {"F": Weight.FATAL, "E": Weight.ERROR}.get(glog[1]), glog[2]
    elif level := _LEVEL.search(line[:120]):
        name = level[level.lastindex or 0].upper()
        fatal = name in ("FATAL", "CRITICAL", "PANIC")
        weight = Weight.FATAL if fatal else Weight.ERROR if name in ("ERROR", "SEVERE") else None
        if line[:1].isdigit() or line[1:2].isdigit():  # the time stamp says nothing
            text = line[level.start() :].lstrip(" |:-")
    elif line.startswith(("+ ", "++ ", "at ", 'File "')):  # `set -x`, and frames
        return None
    elif _LABELLED.search(line) or _SYSTEM.search(line):
        weight = Weight.ERROR
    else:
        weight = Weight.COMPLAINT if _COMPLAINT.search(line) else None
    if weight is None or not text or (weight < Weight.FATAL and _HARMLESS.search(line) and not _still_bad(line)):
        return None
    if weight is Weight.ERROR and _HANDLED.search(line):
        weight = Weight.AFTERMATH
    return ErrorLine(text, weight, at, at)


def _still_bad(line: str) -> bool:
    rest = _HARMLESS.sub("", line)
    return bool(_COMPLAINT.search(rest) or _SYSTEM.search(rest))
