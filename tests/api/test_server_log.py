import logging

from hanse.api.server_log import LogFile


def test_a_log_keeps_its_last_lines_within_its_size(tmp_path):
    handler = LogFile(str(tmp_path / "hub.log"), 1000)
    for number in range(500):
        handler.handle(logging.makeLogRecord({"msg": f"line {number:04}"}))
    handler.close()
    kept = (tmp_path / "hub.log.1").read_text() + (tmp_path / "hub.log").read_text()
    assert kept.splitlines() == [f"line {number:04}" for number in range(400, 500)]
    assert len(list(tmp_path.iterdir())) == 2
