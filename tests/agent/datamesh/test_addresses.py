import pytest

from hanse.agent.datamesh.addresses import with_datamesh, with_reporter
from hanse.model.apps import ConfigFile, Program

FLAG = "--datamesh_addr=127.0.0.1:9"


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (("-c", "python -m secretflow.kuscia.entry c"), ("-c", f"python -m secretflow.kuscia.entry {FLAG} c")),
        (("-m", "secretflow.kuscia.entry", "c"), ("-m", "secretflow.kuscia.entry", FLAG, "c")),
        (("--mesh=datamesh:8071",), ("--mesh=127.0.0.1:9",)),
    ],
)
def test_a_command_is_told_where_datamesh_is(args, expected):
    assert with_datamesh(Program(("x",), args), "127.0.0.1:9").args == expected


def test_kuscias_names_in_a_template_become_real_addresses():
    template = "datamesh:8071 kusciaapi:8083 http://reporter.master.svc/report/progress?task_id=t"
    program = with_reporter(with_datamesh(Program(configs=(ConfigFile("c", template),)), "127.0.0.1:9"))
    assert program.configs[0].template == "127.0.0.1:9 127.0.0.1:9 {{.HANSE_PROGRESS_URL}}?task_id=t"
