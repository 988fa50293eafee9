"""SCQL's tutorial query under its restrictive grants, through `/intra/query` of a real `hanse up`.

It needs `hanse engine install spu`. The result is compared with SQLite's on the pooled rows.
"""

import argparse
import contextlib
import csv
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

HANSE = Path(sys.executable).with_name("hanse")
QUERY = (
    "SELECT ta.credit_rank, COUNT(*) as cnt, AVG(ta.income) as avg_income, AVG(tb.order_amount) as avg_amount "
    "FROM ta INNER JOIN tb ON ta.ID = tb.ID WHERE ta.age >= 20 AND ta.age <= 30 AND tb.is_active=1 "
    "GROUP BY ta.credit_rank"
)
# Owner, partner, table, and each column's type and the partner's level
TABLES = (
    ("alice", "bob", "ta", {"ID": "string after-join", "credit_rank": "int after-group-by",
                            "income": "int after-aggregate", "age": "int after-compare"}),
    ("bob", "alice", "tb", {"ID": "string after-join", "order_amount": "double after-aggregate",
                            "is_active": "int after-compare"}),
)  # fmt: skip


def generate(count, all_pass):
    """Half the ids are shared."""
    pick = random.Random(1).randrange
    ages, least = ((20, 31), 1) if all_pass else ((18, 70), 0)
    return {
        "ta": [(f"id{n}", pick(10), pick(10**6), pick(*ages)) for n in range(count)],
        "tb": [(f"id{n}", pick(10**6) / 100, pick(least, 2)) for n in range(count // 2, count // 2 + count)],
    }


def set_up(home, rows):
    def hanse(domain, *arguments):
        subprocess.run([HANSE, "--home", home, "--domain", domain, *arguments], check=True, stdout=subprocess.DEVNULL)

    hanse("alice", "sql", "create", "demo", "--invite", "bob")
    hanse("bob", "sql", "accept", "demo")
    for owner, partner, table, columns in TABLES:
        path = home.with_name(f"{table}.csv")
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([columns, *rows[table]])
        hanse(owner, "data", "add", table, path)
        hanse(owner, "sql", "table", table, *(f"{name}:{facts.split()[0]}" for name, facts in columns.items()))
        for name, facts in columns.items():
            hanse(owner, "sql", "grant", partner, facts.split()[1], f"{table}.{name}")


def ask(home):
    alice = json.loads((home / "client.json").read_text())["domains"]["alice"]
    headers = {"Host": "scql-broker-intra.alice.svc", "Token": alice["token"]}
    body = json.dumps({"project_id": "demo", "query": QUERY}).encode()
    request = urllib.request.Request(alice["ingress"] + "/intra/query", body, headers)
    began = time.perf_counter()
    answer = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
    if answer["status"]["code"]:
        sys.exit(answer["status"]["message"])
    columns = ([*map(int, t["int64_data"]), *t["double_data"]] for t in answer["result"]["out_columns"])
    return sorted(zip(*columns, strict=True)), time.perf_counter() - began


def memory(home, domain):
    """Of the site, and of every process that works in its folder."""
    site, folder, total = int((home / "run" / f"{domain}.pid").read_text()), str(home / "domains" / domain), 0
    own = {site}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid == site or folder in " ".join([process.cwd(), *process.cmdline()]):
                own |= {process.pid, *(child.pid for child in process.children(recursive=True))}
    for pid in own:
        with contextlib.suppress(psutil.Error):
            total += psutil.Process(pid).memory_info().rss
    return total


def plainly(rows):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        for _, _, table, columns in TABLES:
            database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows[table])
        return sorted(database.execute(f"{QUERY} HAVING COUNT(*) >= 4"))


def measure(home, rows):
    set_up(home, rows)
    peaks = {"alice": 0, "bob": 0}
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask, home)
        while not wait([asking], 0.25).done:
            peaks = {domain: max(peak, memory(home, domain)) for domain, peak in peaks.items()}
    found, seconds = asking.result()
    pairs = (pair for both in zip(found, plainly(rows), strict=True) for pair in zip(*both, strict=True))
    error = max(abs(ours - theirs) for ours, theirs in pairs)
    used = ", ".join(f"{domain} {peak / 2**20:.0f} MiB" for domain, peak in peaks.items())
    print(f"{seconds:.1f} s; peak memory {used}; {len(found)} groups, at most {error:.1e} from SQLite's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="a side")
    parser.add_argument("--all-pass", action="store_true", help="every row passes the filters")
    options = parser.parse_args()
    print(f"{options.rows:,} rows a side on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve() / "home"
        with subprocess.Popen([HANSE, "up", "--home", home, "--port", "0"], stdout=subprocess.PIPE) as up:
            try:
                if not up.stdout.readline().startswith(b"ready"):
                    sys.exit("hanse up did not start")
                measure(home, generate(options.rows, options.all_pass))
            finally:
                up.terminate()
