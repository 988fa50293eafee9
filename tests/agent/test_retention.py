"""What stays of a job's earlier starts."""

from pathlib import Path

from hanse.agent.folders import Folders
from hanse.agent.retention import trim
from hanse.model import limits


def left_after_trimming(tmp_path, files, attempt, running=()):
    folders = Folders(tmp_path)
    job = Path(folders.job("j"))
    job.mkdir(parents=True)
    for name, size in files.items():
        (job / name).write_bytes(bytes(size))
    trim(folders, attempt, (), running)
    return sorted(path.name for path in job.iterdir())


def test_earlier_logs_share_one_bound_which_the_running_one_does_not_use_up(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOG_BYTES", 100)
    files = {"j-0-1.1.0-0.log": 1, "j-0-1.1.0-0.log.1": 30, "j-0-2.1.0-0.log": 30, "j-0-3.1.0-0.log": 40}
    left = left_after_trimming(tmp_path, files | {"j-0-4.1.0-0.log": 100}, "j-0-4", running={1})
    assert left == ["j-0-2.1.0-0.log", "j-0-3.1.0-0.log", "j-0-4.1.0-0.log"]


def test_the_only_log_of_an_index_and_all_of_another_task_stay(tmp_path):
    stay = ["j-0-1.2.0-1.log", "j-1-1.1", "j-1-1.released", "shared"]
    files = dict.fromkeys([*stay, "j-0-1.2", "j-0-1.2.last", "j-0-1.released"], 1)
    assert left_after_trimming(tmp_path, files, "j-0-50") == stay
