"""Fits a small network on several ranks, and goes on from its checkpoint whenever it is started again."""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("--epochs", type=int, default=300)
epochs = options.parse_args().epochs

torch.set_num_threads(1)
dist.init_process_group("gloo")  # reads MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE
rank, ranks = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
points = torch.rand(3072, 2) * 4 - 2
heights = points[:, :1].sin() * points[:, 1:].cos()
own_points, own_heights = points[rank::ranks], heights[rank::ranks]

# The folder outlives a preemption, but it belongs to one node. Across nodes, use shared storage.
checkpoint = Path(os.environ["HANSE_JOB_DIR"]) / "checkpoint.pt"
done = 0
if checkpoint.exists():
    state = torch.load(checkpoint)
    network.load_state_dict(state["network"])
    optimiser.load_state_dict(state["optimiser"])
    done = state["epoch"]
    print(f"rank {rank} of {ranks} resumes after epoch {done}")

model = DistributedDataParallel(network)
for epoch in range(done + 1, epochs + 1):
    for inputs, wanted in zip(own_points.chunk(16), own_heights.chunk(16), strict=True):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), wanted).backward()
        optimiser.step()
    if rank == 0:
        # A replica can be stopped at any moment, so the checkpoint is replaced in one step.
        draft = checkpoint.with_suffix(".draft")
        torch.save({"network": network.state_dict(), "optimiser": optimiser.state_dict(), "epoch": epoch}, draft)
        draft.replace(checkpoint)
        print(f"saved epoch {epoch}")

print(f"rank {rank} of {ranks} ends with loss {torch.nn.functional.mse_loss(network(points), heights):.8f}")
dist.barrier()
dist.destroy_process_group()
