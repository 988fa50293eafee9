"""Both domains allow the app in app.yaml, and alice runs it on bob's table."""

from pathlib import Path

import hanse

HERE = Path(__file__).parent

with hanse.Client("alice") as alice, hanse.Client("bob") as bob:
    alice.apply(HERE / "app.yaml")
    bob.apply(HERE / "app.yaml")
    bob.add_table("visits", HERE / "visits.csv", replace=True)

    step = hanse.Step("count", app="row-count", parties=["alice/asker", "bob/teller"], inputs=["bob/visits"])
    job = alice.run_graph([step])
    job.wait()
    print(job.logs(), end="")
