"""Tasks as a user of flytekitplugins-kfpytorch has them. It runs in flytekit's environment."""

import os
import socket
import time
from pathlib import Path

from flytekit import Resources, Secret, task
from flytekit.core.base_task import IgnoreOutputs
from flytekit.exceptions.user import FlyteRecoverableException
from flytekitplugins.kfpytorch import PyTorch, RunPolicy, Worker


@task(task_config=PyTorch(worker=Worker(replicas=1)), requests=Resources(cpu="1", mem="200Mi"))
def add_ranks(gate: str, start: int) -> int:
    """The ranks meet where torch.distributed would."""
    while not Path(gate).exists():
        time.sleep(0.1)
    address, rank = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])), os.environ["RANK"]
    if rank == "0":
        with socket.create_server(address) as server:
            return start + int(server.accept()[0].recv(1))
    while True:
        with socket.socket() as master:
            if master.connect_ex(address) == 0:
                master.sendall(rank.encode())
                raise IgnoreOutputs
        time.sleep(0.1)


@task(task_config=PyTorch(worker=Worker(replicas=0), increase_shared_mem=False))
def fail(recoverable: bool) -> None:
    raise (FlyteRecoverableException if recoverable else ValueError)("the loss is not a number")


@task(task_config=PyTorch(worker=Worker(replicas=1)), secret_requests=[Secret(group="lab", key="token")])
def with_secret() -> None:
    pass


@task(
    task_config=PyTorch(worker=Worker(replicas=9, requests=Resources(cpu="1")), run_policy=RunPolicy(backoff_limit=2))
)
def large() -> None:
    pass
