"""Federated averaging of a linear model. Trainers send weights and a row count; their rows stay with them."""

import csv
import json
import os
import socket
import time
from pathlib import Path

config = json.loads(os.environ["TASK_INPUT_CONFIG"])
parties = json.loads(os.environ["TASK_CLUSTER_DEFINE"])["parties"]
tables = json.loads(Path(os.environ["HANSE_TABLES"]).read_text())


def send(other, value):
    print(json.dumps(value), file=other, flush=True)


def connect(host, port):
    while True:
        try:
            return socket.create_connection((host, int(port))).makefile("rw")
        except ConnectionRefusedError:  # within a domain, a port is closed until its owner listens
            time.sleep(0.1)


def aggregate():
    with socket.create_server(("127.0.0.1", int(os.environ["HANSE_PORT_UPDATES"]))) as server:
        trainers = [server.accept()[0].makefile("rw") for party in parties if party["role"] == "trainer"]
    weights = [0.0] * (len(config["features"]) + 1)
    for _ in range(config["rounds"]):
        for trainer in trainers:
            send(trainer, weights)
        updates = [json.loads(trainer.readline()) for trainer in trainers]
        total = sum(count for count, _ in updates)
        weights = [sum(count * update[i] for count, update in updates) / total for i in range(len(weights))]
    lines = [f"{term},{weight}\n" for term, weight in zip(["bias", *config["features"]], weights, strict=True)]
    Path(tables["outputs"][0]["path"]).write_text("".join(["term,weight\n", *lines]))


def train():
    own = next(table["path"] for table in tables["inputs"] if table["path"])
    with Path(own).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    samples = [([1.0, *(float(row[name]) for name in config["features"])], float(row["y"])) for row in rows]
    aggregator = next(party for party in parties if party["role"] == "aggregator")
    link = connect(*aggregator["services"][0]["endpoints"][0].split(":"))
    for _ in range(config["rounds"]):
        weights = json.loads(link.readline())
        for xs, y in samples:
            error = sum(w * x for w, x in zip(weights, xs, strict=True)) - y
            weights = [w - config["rate"] * error * x for w, x in zip(weights, xs, strict=True)]
        send(link, [len(samples), weights])
    link.read()  # until the aggregator has it all and hangs up


if os.environ["HANSE_ROLE"] == "aggregator":
    aggregate()
else:
    train()
