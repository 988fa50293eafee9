"""The line that says why a program failed, among all else that it wrote."""

import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hanse.agent.error_lines import clean_lines, find_error


def cause(output: str | bytes) -> str | None:
    error = find_error(clean_lines(output.encode() if isinstance(output, str) else output))
    return error and error.text


def traceback(raised: str, where: str = "<module>") -> str:
    return f'Traceback (most recent call last):\n  File "app.py", line 9, in {where}\n    main()\n{raised}\n'


STARTUP = """\
2026-03-01 10:00:00,101 INFO loaded 12 plugins, 0 errors, failures=0
2026-03-01 10:00:00,102 WARNING cannot find a GPU; error reporting is off
app.py:3: DeprecationWarning: invalid escape sequence
"""
SHUTDOWN = (
    "2026-03-01 10:00:09,000 INFO Shutting down\n"
    + "2026-03-01 10:00:09,001\tVINFO scripts.py:1 -- Send termination request to `raylet --error-log=x`\n" * 300
    + "2026-03-01 10:00:09,500 ERROR worker 3 did not stop in time\n"
    + "E0301 10:00:09.600000  4242 channel.cc:77] Connection reset by peer\n"
    + "Exception ignored in: <function Pool.__del__ at 0x7f>\n"
    + traceback("OSError: [Errno 9] Bad file descriptor", "__del__")
    + "INFO stopping the proxy\n"
    + traceback("RuntimeError: the proxy is not running", "stop")
    + "Stopped all 7 processes with 0 errors\n"
)
GO_STACK = "\ngoroutine 1 [running]:\nmain.main()\n\t/app/main.go:8 +0x1d\nexit status 2\n"

CASES = {
    "python": (traceback("KeyError: 'id1'"), "KeyError: 'id1'"),
    "python, any class name": (traceback("app.NoRows: t is empty"), "app.NoRows: t is empty"),
    "python, the message on the next line": (
        traceback("RuntimeError: what: \n\t[Enforce fail at csv.cc:45] no column id1\nStacktrace:\n#0 read()"),
        "RuntimeError: what: [Enforce fail at csv.cc:45] no column id1",
    ),
    "python, another thread in between": (
        traceback("10:00:01 INFO heartbeat\nValueError: bad"),
        "ValueError: bad",
    ),
    "python, after one that was survived": (
        "WARNING fetch failed\n" + traceback("TimeoutError: slow", "fetch") + "step 1\n" + traceback("KeyError: 1"),
        "KeyError: 1",
    ),
    "python, long after one that was followed by a clean-up": (
        traceback("OSError: x", "load") + "cleaning up the cache\n" + "step\n" * 99 + traceback("KeyError: 1"),
        "KeyError: 1",
    ),
    "python, after a logged error and a warning": (
        "ERROR no cache\nWARNING slow\n" + traceback("KeyError: 1"),
        "KeyError: 1",
    ),
    "ray": (
        traceback(
            "ray.exceptions.RayTaskError(RuntimeError): \x1b[36mray::Worker.psi()\x1b[39m (pid=77, ip=10.0.0.1)\n"
            '  File "spu.py", line 4, in psi\n    run()\nRuntimeError: no column id1'
        ),
        "RuntimeError: no column id1",
    ),
    "ray worker": (
        "".join(f"\x1b[2m\x1b[36m(Worker pid=7)\x1b[0m {line}\n" for line in traceback("KeyError: 2").splitlines()),
        "KeyError: 2",
    ),
    "torchrun": (
        "".join(f"[rank1]: {line}\n" for line in traceback("ValueError: loss is nan").splitlines())
        + "E0301 10:00:02.1 99 api.py:869] failed (exitcode: 1) local_rank: 1\n"
        + traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n=====\ntrain.py FAILED"),
        "ValueError: loss is nan",
    ),
    "java": (
        'Exception in thread "main" java.lang.IllegalStateException: cannot load\n\tat App.main(App.java:5)\n'
        "Caused by: java.io.FileNotFoundException: a.csv\n\tat App.load(App.java:9)\n\t... 1 more\n",
        "java.lang.IllegalStateException: cannot load (after java.io.FileNotFoundException: a.csv)",
    ),
    "node": ("app.js:1\nx.y\n^\n\nTypeError: x is null\n    at main (app.js:1:1)\n", "TypeError: x is null"),
    "go": (
        "panic: runtime error: index out of range [5]\n" + GO_STACK,
        "panic: runtime error: index out of range [5]",
    ),
    "rust": (
        "thread 'main' panicked at a.rs:2:5:\nno rows\nnote: run with `RUST_BACKTRACE=1`\n",
        "thread 'main' panicked at a.rs:2:5: no rows",
    ),
    "c++": (
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  no rows\n",
        "std::runtime_error: no rows",
    ),
    "glog fatal": (
        "E0301 10:00:01.000001    12 a.cc:1] slow\nF0301 10:00:01.000002    12 a.cc:2] Check failed: n > 0\n",
        "Check failed: n > 0",
    ),
    "glog error": (
        "I0301 10:00:01.000001    12 a.go:1] error budget ok\nE0301 10:00:01.000002    12 a.go:2] no such table\n",
        "no such table",
    ),
    "spdlog": ("[2026-03-01 10:00:01.1] [error] [io.cc:9] bad header\n", "[error] [io.cc:9] bad header"),
    "logging": ("2026-03-01 10:00:01,5|alice|ERROR|app| no key\n", "ERROR|app| no key"),
    "the first of a burst": ("error: no such option\nerror: see the manual\n", "error: no such option"),
    "shell": ("+ cat a.csv\ncat: a.csv: No such file or directory\n", "cat: a.csv: No such file or directory"),
    "argparse": ("usage: app [-h]\napp: error: too few arguments\n", "app: error: too few arguments"),
    "colours and CRLF": ("\x1b[1;31mError:\x1b[0m no rows\r\n", "Error: no rows"),
    "after a progress bar": (" 10%|#\r 20%|##" + "\r" + traceback("MemoryError"), "MemoryError"),
    "glued to a progress bar": (" 20%|## | 2/10" + traceback("MemoryError"), "MemoryError"),
    "another script": ("错误：找不到文件\n", "错误：找不到文件"),
}


@pytest.mark.parametrize(("output", "expected"), CASES.values(), ids=CASES)
def test_the_cause_is_found_alone_and_amid_noise(output, expected):
    assert cause(output) == expected
    assert cause(STARTUP + output + SHUTDOWN) == expected
    junk = random.Random(1).randbytes(20_000)
    assert cause(junk + b"\n" + output.encode() + junk) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("try: 1/0\nexcept Exception as e: raise KeyError(1) from e", "KeyError: 1 (after ZeroDivisionError: "),
        ("try: int('x')\nfinally: [].pop()", "IndexError: pop from empty list (after ValueError: invalid literal"),
        ("raise ExceptionGroup('g', [ValueError('inner')])", "ValueError: inner"),
        ("x = (", "SyntaxError: '(' was never closed"),
        ("import atexit; atexit.register(lambda: 1/0); assert 0, 'no rows'", "AssertionError: no rows"),
        ("import subprocess; subprocess.run(['ls', '/no/where'], check=True)", "ls: "),
        ("raise ConnectionResetError('by bob')", "ConnectionResetError: by bob"),
    ],
)
def test_what_this_python_really_prints(script, expected):
    done = subprocess.run([sys.executable, "-S", "-c", script], stderr=subprocess.PIPE, check=False)
    assert cause(done.stderr).startswith(expected)


@pytest.mark.parametrize(
    "line",
    [
        "finished with 0 errors and no failures",
        "epoch 3: error=0.0312 loss=1.2",
        "errors: 0",
        "INFO retry after error",
        "I0301 10:00:01.000001    12 a.go:1] failed attempts so far: 2",
        "warning: cannot set locale",
        "+ grep error log.txt",
        "loading error_handler.py",
    ],
)
def test_harmless_lines_are_no_cause(line):
    assert cause(line) is None


FRAGMENTS = sorted({line for output, _ in CASES.values() for line in (output + SHUTDOWN).split("\n")})


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*FRAGMENTS, "During handling of the above exception"]), max_size=12))
def test_any_shuffle_of_lines_gives_one_line_or_none(lines):
    found = cause("\n".join(lines))
    assert found is None or (found and "\n" not in found)
