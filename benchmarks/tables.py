"""Times the table reader and writer on large files: python benchmarks/tables.py [ROWS]"""

import gzip
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from hanse.model.tables import Layout
from hanse.tables.reader import open_table
from hanse.tables.survey import survey
from hanse.tables.writer import write_csv

COLUMNS = ["id", "name", "age", "amount"]
RUNS = 3


def batches(rows: int, name: str):
    for start in range(0, rows, 100_000):
        numbers = pa.array(range(start, min(rows, start + 100_000)))
        ids = pc.add(pc.multiply(numbers, 7919), 110101199003074514).cast(pa.string())
        names = pc.binary_join_element_wise(name, numbers.cast(pa.string()), "")
        ages = pc.bit_wise_and(numbers, 63).cast(pa.string())
        yield pa.RecordBatch.from_arrays([ids, names, ages, pc.divide(numbers, 8.0).cast(pa.string())], COLUMNS)


def make(folder: Path, rows: int) -> None:
    write_csv(folder / "plain.csv", COLUMNS, batches(rows, "张伟"))
    write_csv(folder / "quoted.csv", COLUMNS, batches(rows, 'Doe, "Jo"'))
    with (folder / "plain.csv").open(encoding="utf-8") as text, (folder / "gb18030.csv").open("wb") as file:
        while block := text.read(2**22):
            file.write(block.replace(",", ";").encode("gb18030"))
    with (folder / "plain.csv").open("rb") as plain, gzip.open(folder / "plain.csv.gz", "wb", 1) as file:
        shutil.copyfileobj(plain, file)
    with pyarrow.parquet.ParquetWriter(folder / "table.parquet", next(batches(1, "")).schema) as file:
        for batch in batches(rows, "张伟"):
            file.write_batch(batch)


def measure(action: str, path: Path) -> None:
    started, cpu = time.perf_counter(), time.process_time()
    if action == "read":
        rows = sum(batch.num_rows for batch in open_table(path).batches())
    elif action == "check":
        rows = survey(path, Layout()).rows
    else:
        rows = write_csv(path.with_name("copy"), COLUMNS, open_table(path).batches())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(rows, time.perf_counter() - started, time.process_time() - cpu, peak)


def child(*arguments: object) -> list[float]:
    """Each step has a process of its own, so that its peak memory is its own."""
    return [float(word) for word in subprocess.check_output([sys.executable, __file__, *map(str, arguments)]).split()]


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        child("make", folder, rows)
        reads = [("read", path) for path in sorted(Path(folder).iterdir())]
        print(f"{rows:,} rows, medians of {RUNS}\n{'':22}{'MB':>6}{'wall s':>8}{'cpu s':>8}{'peak MB':>9}")
        for action, path in [*reads, *((action, Path(folder, "plain.csv")) for action in ("check", "rewrite"))]:
            runs = [child(action, path) for _ in range(RUNS)]
            counted, wall, cpu, peak = map(statistics.median, zip(*runs, strict=True))
            assert counted == rows
            print(f"{action:8}{path.name:14}{path.stat().st_size / 1e6:6.0f}{wall:8.1f}{cpu:8.1f}{peak:9.0f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["make", folder, rows]:
            make(Path(folder), int(rows))
        case [action, path]:
            measure(action, Path(path))
        case given:
            main(int(given[0]) if given else 10_000_000)
