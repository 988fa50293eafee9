"""SCQL's own regression queries. To run them all: python -m tests.apps.sql.outside [NUMBER...]"""

import gzip
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq

from hanse.apps.sql.query import NotGranted, Unsupported
from tests.apps.parties import installed_engines
from tests.apps.sql.parties import Project, same_rows

SUITE = Path(__file__).resolve().parents[4] / "shared/outside/scql"


def cases():
    return json.loads(gzip.decompress((SUITE / "queries.json.gz").read_bytes()))


def project(folder, engines=None):
    return Project(folder, engines, **{file.stem: pq.read_table(file) for file in sorted(SUITE.glob("*.parquet"))})


def verdict(project, case):
    try:
        outcome = project.attempt(case["query"])
    except (NotGranted, Unsupported) as refusal:
        return "refused", refusal.message
    if any(outcome.failures.values()):
        return "failed", outcome.cause.message
    return "right" if same_rows(outcome.rows, case["rows"]) else "wrong", ""


def main():
    tally, wanted = Counter(), list(map(int, sys.argv[1:]))
    with tempfile.TemporaryDirectory() as folder:
        tables = project(folder, installed_engines())
        for number, case in enumerate(cases()):
            if number in wanted or not wanted:
                began = time.monotonic()
                word, why = verdict(tables, case)
                tally[word] += 1
                print(f"{number:2} {word:7} {time.monotonic() - began:5.1f} s  {case['name']}  {why}", flush=True)
    print(", ".join(f"{count} {word}" for word, count in tally.items()))
    return 1 if tally["wrong"] or tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
