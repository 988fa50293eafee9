import contextlib
import errno
import socket
import subprocess

import pytest

from hanse.cli.servers.supervisor import Supervisor
from hanse.home.up_file import UpFile
from hanse.model.errors import HanseError


@pytest.fixture(autouse=True)
def no_memory(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr(subprocess, "Popen", refuse)


def test_a_process_that_cannot_be_made_is_named_and_tried_again(tmp_path):
    told = []

    def tell(text):
        told.append(text)
        if len(told) == 4:
            supervisor.stop()

    with contextlib.closing(Supervisor(tmp_path, tell)) as supervisor:
        with pytest.raises(HanseError, match=r"the hub cannot start: .*Cannot allocate memory"):
            supervisor.start(UpFile(domains=("alice",)), None)
        supervisor.keep_running()
    assert sum(text.startswith("the site of alice could not be started") for text in told) == 2


def test_a_site_whose_port_is_taken_gets_another(tmp_path):
    told, file = [], UpFile(domains=("alice",))
    with contextlib.ExitStack() as stack:
        while True:
            taken = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", taken - 1)):
                break
        supervisor = stack.enter_context(contextlib.closing(Supervisor(tmp_path, told.append)))
        with pytest.raises(HanseError, match="Cannot allocate memory"):
            supervisor.start(file, taken - 1)
    assert file.ports["hub"] == taken - 1
    assert told == [f"port {taken} cannot be used for alice: Address already in use; it gets {file.ports['alice']}"]
