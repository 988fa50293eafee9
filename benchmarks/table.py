"""`make bench`: each target beside its rival, from one run. `--soak` adds 200,000 jobs, which take 10 minutes."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median


def measure(script, *parts):
    print(f"{script} {' '.join(parts)}", file=sys.stderr, flush=True)
    command = [sys.executable, Path(__file__).with_name(script), *parts]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(json.dumps(result), file=sys.stderr, flush=True)
    return result


def rows():
    """Each is the work, hanse's figure, the rival's, the ratio, the target, and whether it is met."""
    own = measure("jobs.py", "throughput", "latency", "idle")
    ours, theirs = median(own["throughput"]["hanse_per_s"]), median(own["throughput"]["hyperqueue_per_s"])
    yield (
        "1,000 `/bin/true` jobs",
        f"{ours:,.0f}/s",
        f"HyperQueue {theirs:,.0f}/s",
        ours / theirs,
        "1 or more",
        ours >= theirs,
    )
    ours, theirs = own["latency"]["hanse_ms"], own["latency"]["hyperqueue_ms"]
    yield (
        "One such job",
        f"{ours:.1f} ms",
        f"HyperQueue {theirs:.1f} ms",
        ours / theirs,
        "1/6 or less",
        ours <= theirs / 6,
    )

    hub = measure("hub.py", "placing", "kueue", "backlog")
    for way, work in (
        ("waiting", "5,000 waiting jobs placed on 1,000 nodes"),
        ("submitted", "The same, with submitting them"),
    ):
        ours, theirs = (median(hub["placing"].get(f"{who}_{way}_per_s", [0])) for who in ("hanse", "kube"))
        if theirs:
            yield (
                work,
                f"{ours:,.0f}/s",
                f"kube-scheduler {theirs:,.0f}/s",
                ours / theirs,
                "10 or more",
                ours >= 10 * theirs,
            )
        else:
            yield work, f"{ours:,.0f}/s", "kube-scheduler needs root", None, "10 or more", None
    seconds = hub["kueue"]["seconds"]
    yield "Kueue's baseline in real time", f"{seconds:.1f} s", "", None, "90 s", seconds <= 90
    backlog = hub["backlog"]
    few, many = backlog["decision_ms_at_10000"], backlog["decision_ms_at_100000"]
    yield (
        "A decision, 100,000 waiting",
        f"{many:.2f} ms",
        f"{few:.2f} ms at 10,000",
        many / few,
        "2 or less",
        many <= 2 * few,
    )
    memory = max(backlog["memory_mib"], backlog["memory_after_restart_mib"]) * 2**20
    yield "The hub's memory then", f"{memory / 1e9:.2f} GB", "", None, "1 GB", memory < 1e9
    yield "Its restart then", f"{backlog['restart_s']:.1f} s", "", None, "10 s", backlog["restart_s"] <= 10

    if "--soak" in sys.argv:
        samples = measure("jobs.py", "soak")["soak"]["samples"]
        for key, what in (("memory_mib", "Memory"), ("stores_mib", "Stores")):
            half, end = samples[4][key], samples[-1][key]
            yield (
                f"{what} after 200,000 jobs",
                f"{end} MiB",
                f"{half} MiB at 100,000",
                end / half,
                "level",
                end < 1.1 * half,
            )
    idle = own["idle"]
    yield "`hanse up`, idle: memory", f"{idle['pss_mib']:.0f} MiB", "", None, "200 MiB", idle["pss_mib"] < 200
    yield "Its cpu", f"{idle['cpu_percent']:.2f}%", "", None, "1%", idle["cpu_percent"] < 1
    yield "Its start in a new home", f"{idle['ready_s']:.2f} s", "", None, "2 s", idle["ready_s"] <= 2


if __name__ == "__main__":
    table = list(rows())
    print("| Work | hanse | Beside | Ratio | Target | Met |\n" + "| --- " * 6 + "|")
    for work, ours, theirs, ratio, target, met in table:
        verdict = "" if met is None else "yes" if met else "**no**"
        print(f"| {work} | {ours} | {theirs} | {'' if ratio is None else f'{ratio:.2f}'} | {target} | {verdict} |")
