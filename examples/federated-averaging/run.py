"""Three domains fit y = 1 + 2a - 3b together. Start with `hanse up --domains alice,bob,carol`."""

import random
import tempfile
from pathlib import Path

import hanse

DOMAINS = ["alice", "bob", "carol"]
CONTAINER = {
    "name": "main",
    "command": ["$(HANSE_PYTHON)", "app.py"],
    "workingDir": "/work",
    "configVolumeMounts": [{"mountPath": "/work/app.py", "subPath": "app.py"}],
    "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
}
LISTENING = {**CONTAINER, "ports": [{"name": "updates", "scope": "Cluster"}]}
APP = {
    "apiVersion": "kuscia.secretflow/v1alpha1",
    "kind": "AppImage",
    "metadata": {"name": "fedavg"},
    "spec": {
        "image": {"name": "python", "tag": "3"},
        "configTemplates": {"app.py": Path(__file__).with_name("app.py").read_text()},
        "deployTemplates": [
            {"name": "aggregator", "role": "aggregator", "spec": {"containers": [LISTENING]}},
            {"name": "trainer", "role": "trainer", "spec": {"containers": [CONTAINER]}},
        ],
    },
}

# What each domain's own people would do: allow the app, and add their rows. Each has another range of `a`.
for shift, domain in enumerate(DOMAINS):
    chance = random.Random(shift)
    points = [(chance.gauss(shift - 1), chance.gauss()) for _ in range(200 * (shift + 1))]
    with hanse.Client(domain) as client, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "samples.csv")
        file.write_text(
            "a,b,y\n" + "".join(f"{a},{b},{1 + 2 * a - 3 * b + chance.gauss(0, 0.05)}\n" for a, b in points)
        )
        client.apply(APP)
        client.add_table(f"{domain}-samples", file, replace=True)

with hanse.Client("alice") as alice:
    step = hanse.Step(
        "train",
        app="fedavg",
        parties=["alice/aggregator", *(f"{domain}/trainer" for domain in DOMAINS)],
        config={"features": ["a", "b"], "rounds": 10, "rate": 0.01},
        inputs=[f"{domain}/{domain}-samples" for domain in DOMAINS],
        outputs=["model"],
    )
    alice.run_graph([step]).wait()
    for row in alice.table("model", types={"weight": "float64"}).to_pylist():
        print(f"{row['term']} = {row['weight']:.1f}")
