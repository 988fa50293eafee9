"""`hanse simulate`, from the file to the figures."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from hanse.cli.commands.simulate import simulate
from hanse.model.errors import HanseError

EXAMPLES = Path(__file__).parents[2] / "examples" / "simulate"
HEAD = "apiVersion: hanse/v1\nkind: Simulation\n"
NODE = "nodes: [{name: n, capacity: {cpu: 4}}]\n"
JOB = "jobs: [{name: j, duration: 1}]\n"


def run(*arguments, text=None) -> str:
    result = CliRunner().invoke(simulate, [*map(str, arguments)], input=text, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def figures(*paths, text=None) -> dict:
    summary = json.loads(run(*paths or "-", "-o", "json", text=text))
    return summary | {row["name"]: row for row in summary["classes"] + summary["queues"]}


@pytest.mark.long
def test_kueues_baseline_finishes_within_80_seconds_and_large_jobs_hardly_wait():
    summary = figures(EXAMPLES / "kueue-baseline.yaml")
    assert summary["total"]["finished"] == 15_000
    assert 66 <= summary["seconds"] <= 80  # no schedule is shorter than 66
    assert summary["large"]["wait"]["mean"] < 0.05


def test_figures_of_a_case_that_can_be_worked_out_on_paper():
    # low: seated at 0, told to stop at 5, gone at 7. high: 7 to 12. low again: 12 to 23.
    summary = figures(
        text=f"""{HEAD}{NODE}
startTime: 1s
stopTime: 2s
jobs:
  - {{name: low, duration: 10s, resources: {{cpu: 4}}}}
  - {{name: high, duration: 4s, start: 5s, priority: 1, resources: {{cpu: 2}}}}
"""
    )
    assert summary["seconds"] == 23
    assert summary["low"] == {
        "name": "low",
        "jobs": 1,
        "finished": 1,
        "wait": {"mean": 5, "p95": 5, "max": 5},
        "preemptions": 1,
        "lost_seconds": 7,
        "utilisation": {"cpu": pytest.approx(18 / 23, abs=1e-6)},
    }
    assert summary["high"]["wait"]["mean"] == 2
    assert summary["default"]["utilisation"]["cpu"] == pytest.approx((18 * 4 + 5 * 2) / (23 * 4), abs=1e-6)


def test_joint_and_elastic_jobs_run_to_their_end():
    summary = figures(
        text=f"""{HEAD}
nodes: [{{name: n, capacity: {{cpu: 2}}}}, {{name: n, domain: bob, count: 2, capacity: {{cpu: 1}}}}]
jobs:
  - {{name: sweep, duration: 10, replicas: 4, minimum: 1, resources: {{cpu: 1}}}}
  - name: joint
    start: 5
    duration: 10
    parties: [{{resources: {{cpu: 1}}}}, {{domain: bob, replicas: 2, resources: {{cpu: 1}}}}]
"""
    )
    assert (summary["total"]["finished"], summary["seconds"], summary["joint"]["wait"]["max"]) == (2, 30, 0)
    assert (summary["sweep"]["lost_seconds"], summary["sweep"]["preemptions"]) == (5, 0)
    assert summary["bob/default"]["utilisation"] == {"cpu": pytest.approx(2 * 10 / (4 * 30), abs=1e-6)}


def test_a_further_file_tries_a_change_of_quota():
    before = figures(EXAMPLES / "two-teams.yaml")
    after = figures(EXAMPLES / "two-teams.yaml", EXAMPLES / "more-for-research.yaml")
    assert after["research"]["wait"]["max"] <= 10 < 3600 < before["research"]["wait"]["mean"]
    assert after["product"]["wait"]["mean"] > before["product"]["wait"]["mean"]


def test_kueues_own_sample_setup_is_taken_with_its_local_queue(shared):
    setup = shared / "outside/manifests/kueue/single-clusterqueue-setup.yaml"
    jobs = "jobs: [{name: j, queue: user-queue, count: 18, duration: 5, resources: {cpu: 1}}]"
    summary = figures("-", setup, text=f"{HEAD}nodes: [{{name: n, capacity: {{cpu: 99}}}}]\n{jobs}")
    assert (summary["seconds"], summary["cluster-queue"]["finished"]) == (10, 18)  # its quota is 9 cpu


def test_people_get_tables_a_timeline_and_why_a_job_never_starts(tmp_path):
    text = run(EXAMPLES / "two-teams.yaml", "--svg", tmp_path / "day.svg")
    assert text.startswith("156 of 157 jobs finished in 8.8 h\n")
    assert "1 giant job never starts in queue research\n  cause   needs 8 nvidia.com/gpu on one node" in text
    row = next(line for line in text.splitlines() if line.startswith("  research"))
    assert row.split("│")[1].startswith("▄")  # one job of 8 of the 16
    words = {element.text for element in ElementTree.parse(tmp_path / "day.svg").iter()}
    assert {"train", "research", "nvidia.com/gpu in use", "8 h"} <= words


@pytest.mark.parametrize("job", ["duration: 0", "duration: 1, count: 0", "duration: 1, resources: {'<x>&': 1}"])
def test_a_workload_in_which_nothing_happens_is_still_drawn(tmp_path, job):
    nodes = "nodes: [{name: n, capacity: {'<x>&': 1}}]\n"
    assert "jobs finished" in run("-", "--svg", tmp_path / "a.svg", text=f"{HEAD}{nodes}jobs: [{{name: j, {job}}}]")
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag.endswith("svg")


def jobs(fields: str) -> str:
    return f"{HEAD}{NODE}jobs: [{{name: j, duration: 1, {fields}}}]"


QUEUE = "---\napiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: %s}\nspec: {%s}\n"
REFUSED = {
    "empty": ("", "must be one document .* found none"),
    "two": (f"{HEAD}{NODE}{JOB}---\n{HEAD}", "found 2 .*line 6"),
    "a later version": (f"{HEAD.replace('v1', 'v2')}{NODE}{JOB}", '"hanse/v2" is not known to this hanse'),
    "a misspelt field": (jobs("replicsa: 2"), r'line 4: jobs\[0\].replicsa: unknown field; did you mean "replicas"'),
    "a misspelt queue": (jobs("queue: defualt"), 'no queue "defualt"; did you mean "default"'),
    "a bad time": (jobs("every: soon"), r"jobs\[0\].every: the time 'soon' is not a duration"),
    "a domain without nodes": (jobs("domain: bob"), '"bob" has no nodes'),
    "no such priority class": (jobs("priorityClass: high"), 'no priority class "high"'),
    "too many jobs": (jobs("count: 2000000000"), "limit of 250,000 replicas"),
    "too many nodes": (f"{HEAD}nodes: [{{name: n, count: 99999, capacity: {{}}}}]\n{JOB}", "limit of 10,000 nodes"),
    "a slip in a manifest": (f"{HEAD}{NODE}{JOB}" + QUEUE % ("a", "wieght: 1"), 'line 9: spec.wieght: .*"weight"'),
    "a loop of parents": (HEAD + NODE + JOB + QUEUE % ("a", "parent: b") + QUEUE % ("b", "parent: a"), "own ancestor"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_a_bad_file_is_refused_by_its_cause(text, message):
    with pytest.raises(HanseError, match=message):
        run("-", text=text)


def test_the_picture_never_overwrites_the_scenario(tmp_path):
    (path := tmp_path / "s.yaml").write_text(HEAD + NODE + JOB)
    with pytest.raises(HanseError, match="would overwrite"):
        run(path, "--svg", path)
    assert path.read_text() == HEAD + NODE + JOB
