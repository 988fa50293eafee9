"""Times `hanse psi` beside bare spu and openmined-psi, with both parties on this machine.

    .venv/bin/python benchmarks/psi.py [--runs 3] [fast] [default] [scale] [memory]

It installs the rivals under .cache/. Every result is checked. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import platform
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import duckdb
import psutil

from hanse.apps.engines.installation import find_spu, follow_log, spu_python
from hanse.apps.workspace import cores

CACHE = Path(__file__).resolve().parents[1] / ".cache"
RIVALS = Path(__file__).resolve().with_name("psi_rivals.py")
HANSE = Path(sys.executable).with_name("hanse")
OPENMINED = "openmined-psi==2.0.6"
DOMAINS = ("alice", "bob")


@dataclass
class Run:
    seconds: float
    peak: int  # bytes, at the party that needed more


@contextmanager
def peak_memory(find_parties):
    """Gives a dictionary of each party's largest sum of resident memory, over it and its children."""
    peaks, over = defaultdict(int), threading.Event()

    def sample():
        parties, families, turn = [], {}, 0
        while not over.wait(0.05):
            # Listing processes costs far more than reading their sizes, and would slow what is being timed.
            if turn % 5 == 0:
                parties = parties if len(parties) == len(DOMAINS) else find_parties()
                for party in parties:
                    with suppress(psutil.Error):
                        families[party.pid] = [party, *party.children(recursive=True)]
            turn += 1
            for pid, family in families.items():
                peaks[pid] = max(peaks[pid], sum(map(_resident, family)))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peaks
    finally:
        over.set()
        sampler.join()


def _resident(process):
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


class Bench:
    def __init__(self, folder, runs):
        self.folder, self.runs, self.missed = folder, runs, False
        self.env = {**os.environ, "HANSE_HOME": str(folder / "home"), "HANSE_ENGINES": str(CACHE / "engines")}
        self.hanse("engine", "install", "spu")

    def hanse(self, *arguments):
        return subprocess.run([HANSE, *arguments], env=self.env, check=True, stdout=subprocess.PIPE, text=True).stdout

    def files(self, rows):
        """Ids of 18 digits in no order, half of them in common. Adds them as tables the first time."""
        paths = [self.folder / f"{domain}-{rows}.csv" for domain in DOMAINS]
        for domain, path, first in zip(DOMAINS, paths, (0, rows // 2), strict=True):
            if not path.exists():
                duckdb.sql(f"{_ids(first, first + rows)} ORDER BY hash(id, '{domain}')").write_csv(str(path))
                self.hanse("data", "add", f"ids-{rows}", path, "--domain", domain)
        return paths

    def ours(self, rows, engine):
        self.files(rows)
        tables = [f"{domain}/ids-{rows}:id" for domain in DOMAINS]
        with peak_memory(self._replicas) as peaks:
            start = time.perf_counter()
            said = self.hanse("psi", *tables, "--output", "common", "--engine", engine)
            seconds = time.perf_counter() - start
        assert f"with the {engine} engine" in said, said
        expected = self.folder / f"common-{rows}.csv"
        if not expected.exists():
            duckdb.sql(f"{_ids(rows // 2, rows)} ORDER BY id").write_csv(str(expected))
        for domain in DOMAINS:
            assert (self.folder / f"home/domains/{domain}/data/common.csv").read_bytes() == expected.read_bytes()
        return Run(seconds, max(peaks.values()))

    def _replicas(self):
        return [
            process
            for process in psutil.process_iter(["cmdline", "cwd"])
            if "hanse.apps.psi" in (process.info["cmdline"] or ())
            and Path(process.info["cwd"] or "/").is_relative_to(self.folder)
        ]

    def bare_spu(self, rows):
        python = spu_python(CACHE / "engines", find_spu(CACHE / "engines"))
        with ExitStack() as stack:
            ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in DOMAINS]
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            parties, folder = [], Path(name)
            for rank, path in enumerate(self.files(rows)):
                source = folder / path.name  # spu keeps notes beside an input, which would speed up the next run
                source.hardlink_to(path)
                addresses = (f"127.0.0.1:{port}" for port in ports)
                with (folder / f"{rank}.log").open("w") as log:
                    command = [python, "-I", RIVALS, "spu", str(rank), source, folder / f"{rank}.csv", *addresses]
                    parties.append(psutil.Popen(command, stdout=log, stderr=log, env={**os.environ, "TMPDIR": name}))
            with peak_memory(lambda: parties) as peaks:
                for party in parties:
                    party.wait()
            results = [_result((folder / f"{rank}.log").read_text(), rows) for rank in range(2)]
        return Run(max(result["seconds"] for result in results), max(peaks.values()))

    def openmined(self, rows):
        python = CACHE / "openmined/bin/python"
        if not python.exists():
            subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", OPENMINED], check=True)
        command = [python, "-I", RIVALS, "openmined", *self.files(rows)]
        return _result(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout, rows)

    def in_turn(self, *contestants):
        """Alternating, so that a busy spell hits them alike."""
        return list(zip(*([contestant() for contestant in contestants] for _ in range(self.runs)), strict=True))

    def target(self, claim, met):
        print(f"  {'met' if met else 'MISSED'}: {claim}", flush=True)
        self.missed |= not met


def _ids(first, end):
    scattered = "100000000000000000 + range::HUGEINT * 777767777777777777 % 899999999999999999"
    return f"SELECT ({scattered})::VARCHAR AS id FROM range({first}, {end})"


def _result(output, rows):
    last = follow_log(output.splitlines())
    results = [json.loads(line[7:]) for line in output.splitlines() if line.startswith("RESULT ")]
    assert results, "\n".join(last)
    assert results[0]["matches"] == rows // 2, results
    return results[0]


def show(what, runs):
    times = sorted(run.seconds for run in runs)
    middle = Run(median(times), median(run.peak for run in runs))
    memory = f", {middle.peak / 1e9:.2f} GB a party" if middle.peak else ""
    print(f"{what}: {middle.seconds:.1f} s ({times[0]:.1f} to {times[-1]:.1f}){memory}", flush=True)
    return middle


def fast(bench):
    ours, bare = bench.in_turn(lambda: bench.ours(2**20, "spu"), lambda: bench.bare_spu(2**20))
    ratio = show("2^20 ids, hanse with spu", ours).seconds / show("2^20 ids, bare spu RR22", bare).seconds
    bench.target(f"{ratio:.2f} times bare spu (at most 1.4)", ratio <= 1.4)


def default(bench):
    ours, rival = bench.in_turn(lambda: bench.ours(2**17, "built-in"), lambda: bench.openmined(2**17))
    seconds = show("2^17 ids, hanse built-in", ours).seconds
    ratio = show("2^17 ids, openmined-psi", [Run(run["seconds"], 0) for run in rival]).seconds / seconds
    show("  were its first two steps taken at once", [Run(run["overlapped"], 0) for run in rival])
    bench.target(f"{ratio:.2f} times as fast as openmined-psi (at least 2.5)", ratio >= 2.5)


def scale(bench):
    small, large = bench.in_turn(lambda: bench.ours(10**6, "spu"), lambda: bench.ours(10**7, "spu"))
    one, ten = show("1 million ids, hanse with spu", small), show("10 million ids, hanse with spu", large)
    ratio = ten.seconds / one.seconds
    bench.target(f"{ratio:.1f} times as long as one million (at most 15)", ratio <= 15)
    bench.target("under 2 GB a party", ten.peak < 2e9)


def memory(bench):
    run = show("2^20 ids, hanse built-in, one run", [bench.ours(2**20, "built-in")])
    bench.target("under 1 GB a party", run.peak < 1e9)


def main():
    parts = {part.__name__: part for part in (fast, default, scale, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("parts", nargs="*", help="default: all")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    print(f"{platform.machine()}, {cores()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory(prefix="hanse-benchmark-") as folder:
        bench = Bench(Path(folder).resolve(), options.runs)
        with subprocess.Popen([HANSE, "up", "--port", "0"], env=bench.env, stdout=subprocess.PIPE) as cluster:
            try:
                assert cluster.stdout.readline().startswith(b"ready")
                for name in options.parts or parts:
                    parts[name](bench)
            finally:
                cluster.terminate()
    sys.exit(bench.missed)


if __name__ == "__main__":
    main()
