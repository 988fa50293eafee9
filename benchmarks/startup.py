"""How long `hanse --help` takes, and how long `hanse up` takes to be ready."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HANSE = Path(sys.executable).with_name("hanse")


def run(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def up(home):
    began = time.perf_counter()
    with subprocess.Popen([HANSE, "up", "--home", home], stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        took = time.perf_counter() - began
        process.terminate()
    if not line.startswith("ready"):
        sys.exit("hanse up did not start")
    return took


def report(what, seconds):
    print(f"{what:34} median {statistics.median(seconds):.3f} s, slowest {max(seconds):.3f} s, of {len(seconds)}")


if __name__ == "__main__":
    report("python -c pass", [run(sys.executable, "-c", "pass") for _ in range(21)])
    report("hanse --help", [run(HANSE, "--help") for _ in range(21)])
    with tempfile.TemporaryDirectory() as folder:
        homes = [Path(folder, str(number)) for number in range(7)]
        report("hanse up, two domains, new home", [up(home) for home in homes])
        report("hanse up, two domains, again", [up(home) for home in homes])
